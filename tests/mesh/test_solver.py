import numpy as np
import pytest
from golden_scenes import Scene
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage, sparse

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.io.bmf import read_bmf
from pydm3d.mesh.forces import Forces, Parameters, node_forces
from pydm3d.mesh.measures import edge_lengths, is_sound, volume
from pydm3d.mesh.presets import preset_forces
from pydm3d.mesh.proximity import signed_distances
from pydm3d.mesh.shapes import sphere
from pydm3d.mesh.solver import Schedule, Status, deform_mesh, deform_meshes

BLANK, CUBIC = np.zeros((4, 4, 4), np.uint8), (1, 1, 1)


@pytest.fixture(scope="module", params=["iso", "aniso"])
def scene(request, golden):
    return Scene(golden / request.param)


def exactly(steps, **more):
    return Schedule(steps=steps, exact=True, **more)


@pytest.mark.parametrize("steps", [1, 100])
@pytest.mark.parametrize("name", ["regular", "irregular"])
@pytest.mark.parametrize(
    ("key", "image", "values"),
    [
        ("beta0p1", "distance", Parameters(weight=-0.05)),
        ("beta0", "distance", Parameters(weight=-0.05, beta=0)),
        ("gradient", "nuclei", Parameters(energy="perpendicular-gradient", weight=1e-4)),
    ],
)
def test_steps_match_java(scene, name, key, image, values, steps):
    forces, pixels = values.to_forces(scene.geometry), scene.images[image]
    fit = deform_mesh(scene.mesh(name), forces, pixels, scene.voxel_size, exactly(steps))
    assert scene.voxels_off(fit.mesh, scene.record(name)[f"step{steps}_{key}"]) < 0.001


def test_a_membrane_grows_as_in_java(scene):
    (track,) = read_bmf(scene.folder / "membrane_run.bmf", scene.geometry).tracks
    forces, rounds = Parameters(weight=-0.1).to_forces(scene.geometry), track.frames[-1]
    schedule = exactly(100 * rounds, edges=(0.75, 1.6))
    fit = deform_mesh(track.meshes[0], forces, scene.images["distance"], scene.voxel_size, schedule)
    assert is_sound(fit.mesh)
    assert edge_lengths(fit.mesh).max() <= 1.6
    assert volume(fit.mesh) == pytest.approx(volume(track.meshes[rounds]), rel=0.05)


decades = st.floats(-3, 4).map(lambda exponent: 10**exponent)


@given(alpha=decades | st.just(0), beta=decades | st.just(0), gamma=decades)
@example(alpha=100, beta=0, gamma=1000)  # Where sweeps give way to factors.
@example(alpha=0, beta=5, gamma=1000)
@example(alpha=0, beta=1e4, gamma=1e-3)
def test_any_stiffness_is_solved_as_by_a_dense_matrix(golden, alpha, beta, gamma):
    scene = Scene(golden / "iso")
    mesh, image = scene.mesh("irregular"), scene.images["distance"]
    rows, columns, values = scene.record("irregular")["bending_coo"].T
    bending = sparse.coo_array((values, (rows.astype(int), columns.astype(int)))).toarray()
    joined = np.zeros_like(bending)
    joined[*mesh.edges.T] = joined[*mesh.edges.T[::-1]] = 1
    matrix = (
        gamma * np.eye(len(joined)) + alpha * (np.diag(joined.sum(1)) - joined) + beta * bending
    )
    values = Parameters(alpha=alpha, beta=beta, gamma=gamma, weight=-5e-5 * gamma)
    forces, expected = values.to_forces(scene.geometry), mesh
    for _ in range(3):
        sides = expected.vertices + node_forces(expected, forces, image, scene.voxel_size)
        expected = mesh.with_vertices(np.linalg.solve(matrix, gamma * sides))
    fit = deform_mesh(mesh, forces, image, scene.voxel_size, exactly(3))
    np.testing.assert_allclose(fit.mesh.vertices, expected.vertices, atol=1e-4)


def test_no_steps_only_remesh():
    mesh = sphere((0, 0, 0), 3)
    same = deform_mesh(mesh, Forces(tension=1), BLANK, CUBIC, exactly(0)).mesh
    np.testing.assert_array_equal(same.vertices, mesh.vertices)
    finer = deform_mesh(mesh, Forces(tension=1), BLANK, CUBIC, exactly(0, edges=(0.2, 0.5))).mesh
    assert edge_lengths(finer).max() <= 0.5


def ball(radius=10, side=40):
    offsets = np.indices((side,) * 3) - side / 2
    return ndimage.gaussian_filter(1.0 * (np.linalg.norm(offsets, axis=0) < radius), 1)


def test_each_mesh_gets_its_own_status():
    image = np.pad(ball(), [(0, 0), (0, 0), (0, 30)])
    meshes = {1: sphere((20, 20, 20), 8), 2: sphere((55, 20, 20), 8)}
    forces = preset_forces("nuclei", meshes, image, CUBIC)
    fits = deform_meshes(meshes, forces, image, CUBIC)
    assert (fits[1].status, fits[2].status) == (Status.CONVERGED, Status.COLLAPSED)
    hurried = deform_meshes(meshes, forces, image, CUBIC, Schedule(steps=3))
    assert {fit.status for fit in hurried.values()} == {Status.OUT_OF_STEPS}


def test_slow_shrinking_is_not_convergence():
    fit = deform_mesh(
        sphere((0, 0, 0), 5, 3), Forces(tension=1e-5), BLANK, CUBIC, Schedule(steps=200)
    )
    assert fit.status is Status.OUT_OF_STEPS


@pytest.mark.parametrize("preset", ["nuclei", "membranes"])
def test_presets_ignore_brightness_and_the_size_of_the_image(preset):
    image = ball() if preset == "nuclei" else ball(10.7) - ball(9.3)
    image += np.random.default_rng(0).normal(0, 0.03, image.shape)

    def fitted(pixels, shift):
        meshes = {1: sphere(np.add((21, 20, 19.5), shift), 8)}
        forces = preset_forces(preset, meshes, pixels, CUBIC)
        return deform_meshes(meshes, forces, pixels, CUBIC)[1].mesh.vertices - shift

    dim = fitted(image, 0)
    np.testing.assert_allclose(np.linalg.norm(dim - 20, axis=1), 10, atol=0.6)
    np.testing.assert_allclose(fitted(np.pad(100 + 1e4 * image, 30, "edge"), 30), dim, atol=0.1)


def test_steric_force_holds_inflating_meshes_apart():
    meshes = {1: sphere((0, 0, 0), 3), 2: sphere((6.5, 0, 0), 3), 3: sphere((90, 0, 0), 3)}

    def overlap(steric):
        fits = deform_meshes(
            meshes, Forces(pressure=0.02, steric=steric), BLANK, CUBIC, exactly(60)
        )
        assert volume(fits[3].mesh) > 1.8 * volume(meshes[3])
        return -signed_distances(fits[1].mesh.vertices, fits[2].mesh).min()

    assert overlap(0) > 1
    assert overlap(0.3) < 0.15


def test_nodes_stay_in_bounds_and_frozen_ones_stay_put():
    mesh, bounds = sphere((0, 0, 0), 3), np.array([[-9, -9, -9], [9, 9, 3.2]])
    schedule = exactly(50, bounds=bounds, frozen=lambda points: points[:, 2] < -1)
    after = deform_mesh(mesh, Forces(pressure=0.02), BLANK, CUBIC, schedule).mesh.vertices
    low = mesh.vertices[:, 2] < -1
    np.testing.assert_array_equal(after[low], mesh.vertices[low])
    assert after[:, 2].max() == 3.2


def test_open_meshes_deform():
    whole = sphere((0, 0, 0), 3)
    torn = Mesh(whole.vertices, whole.faces[5:])
    forces = Parameters(alpha=10).to_forces(Geometry(BLANK.shape, CUBIC))
    after = deform_mesh(torn, forces, BLANK, CUBIC, exactly(10, edges=(0.1, 0.3))).mesh
    assert 2.8 < np.linalg.norm(after.vertices, axis=1).mean() < 2.95


@pytest.mark.parametrize(
    ("forces", "image"),
    [(Forces(pressure=50), BLANK), (Forces(energy="intensity", weight=1), BLANK * np.nan)],
)
def test_divergence_is_an_error(forces, image):
    with pytest.raises(InputError, match="flew apart"):
        deform_mesh(sphere((0, 0, 0), 3), forces, image, CUBIC)
