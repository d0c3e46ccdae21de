import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special
from scipy.spatial import KDTree

from pydm3d.analysis.scores import score_frames
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.mesh.distance import distance_transform
from pydm3d.mesh.fitting import fit_distance, fit_labels
from pydm3d.mesh.measures import centroid, is_sound, sphericity, volume
from pydm3d.mesh.proximity import signed_distances
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.solver import Status

CUBIC, COARSE_Z = (1, 1, 1), (8, 1, 1)
Z, Y, X = np.indices((40, 40, 40)) - 19.5
R = np.sqrt(X**2 + Y**2 + Z**2)
SHAPES = {
    "one voxel": np.ones((1, 1, 1), bool),
    "one slice": R[20:21] < 15,
    "line": np.ones((20, 1, 1), bool),
    "the whole image": np.ones((9, 20, 30), bool),
    "cut by the border": R[20:, 12:] < 15,
    "ring": np.hypot(np.hypot(X, Y) - 13, Z) < 5,
    "cup": (R < 19) & (R > 14) & (Z < 8),
    "helix": np.hypot(X - 12 * np.cos(Z / 3), Y - 12 * np.sin(Z / 3)) < 4,
    "two pieces": (R < 19) & (np.abs(X) > 3),
}


def jaccards(labels, fits, voxel_size):
    drawn = rasterize({v: fit.mesh for v, fit in fits.items()}, Geometry(labels.shape, voxel_size))
    return np.array([row.jaccard for row in score_frames([(labels, drawn)], voxel_size).objects])


def packed_cells(side=40, n=2):
    lattice = np.indices((n, n, n)).reshape(3, -1).T + 0.5
    centres = (lattice + np.random.default_rng(0).uniform(-0.2, 0.2, lattice.shape)) * side / n
    distance, nearest = KDTree(centres).query(np.moveaxis(np.indices((side,) * 3), 0, -1))
    return (nearest + 1).astype(np.uint16), distance


@pytest.mark.parametrize("voxel_size", [CUBIC, COARSE_Z])
@pytest.mark.parametrize("name", SHAPES)
def test_awkward_labels_come_back(name, voxel_size):
    labels = SHAPES[name].astype(np.uint8)
    fits = fit_labels(labels, voxel_size)
    assert is_sound(fits[1].mesh)
    assert fits[1].status is Status.CONVERGED
    assert jaccards(labels, fits, voxel_size) > 0.9
    assert volume(fits[1].mesh) == pytest.approx(labels.sum() * np.prod(voxel_size), rel=0.2)


@given(
    seed=st.integers(0, 999), blur=st.floats(0, 2), depth=st.integers(1, 12), pz=st.floats(0.3, 8)
)
def test_any_blotch_gets_a_sound_mesh(seed, blur, depth, pz):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((depth, 12, 12)), blur)
    labels = np.digitize(noise, np.quantile(noise, [0.5, 0.8]))
    fits = fit_labels(labels, (pz, 1, 1))
    assert list(fits) == [1, 2]
    assert all(is_sound(fit.mesh) for fit in fits.values())


def test_dust_is_reported_as_a_poor_fit():
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[::2, ::2, ::2] = 1
    assert fit_labels(labels, CUBIC)[1].status is Status.OUT_OF_STEPS


def test_cavities_are_filled_and_specks_left_out():
    labels = ((R < 12) & (R > 5)).astype(np.uint64) * 2**40
    labels[0, 0, 0] = 2**40
    mesh = fit_labels(labels, CUBIC)[2**40].mesh
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices - 19.5, axis=1), 12, atol=0.4)


def test_an_empty_image_has_no_meshes_and_grey_levels_are_refused():
    assert fit_labels(np.zeros((3, 4, 5), np.uint8), CUBIC, exclusive=True) == {}
    assert fit_distance(np.zeros((3, 4, 5), np.uint8), CUBIC) == []
    with pytest.raises(InputError, match="grey levels"):
        fit_labels(np.random.default_rng(0).integers(0, 255, (20, 20, 20)), CUBIC)


def test_coarse_slices_leave_no_terraces():
    labels = (R[1::8] < 17).astype(np.uint8)
    assert sphericity(fit_labels(labels, COARSE_Z)[1].mesh) > 0.95


def test_a_soft_mask_places_the_surface_between_voxels():
    centre, origin = np.array([0.3, -0.2, 0.4]), np.array([100, 200, 300])
    radius = np.sqrt((X - centre[0]) ** 2 + (Y - centre[1]) ** 2 + (Z - centre[2]) ** 2)
    labels = (radius < 8).astype(np.uint8)
    labels[:2, :2, :2] = 2
    occupancy = special.expit(2 * (6.4 - radius)).astype(np.float32)
    fits = fit_labels(labels, (2, 2, 2), occupancy=occupancy, origin=origin)
    np.testing.assert_allclose(centroid(fits[1].mesh), origin + 2 * (centre + 19.5), atol=0.04)
    assert volume(fits[1].mesh) == pytest.approx(4 / 3 * np.pi * 12.8**3, rel=0.015)
    assert fits[2].status is Status.COLLAPSED


def test_exclusive_cells_do_not_overlap_and_stay_in_bounds():
    labels, _ = packed_cells()
    bounds = np.array([[-0.5] * 3, [39.5] * 3])
    fits = fit_labels(labels, CUBIC, exclusive=True, bounds=bounds)
    assert jaccards(labels, fits, CUBIC).min() > 0.95
    for cell, fit in fits.items():
        others = np.vstack([other.mesh.vertices for key, other in fits.items() if key != cell])
        assert signed_distances(others, fit.mesh).min() > -0.02
        assert -0.5 <= fit.mesh.vertices.min() <= fit.mesh.vertices.max() <= 39.5


@pytest.fixture(scope="module")
def touching():
    labels, distance = packed_cells(56)
    return np.pad(labels * (distance < 15), 3)


def test_touching_nuclei_come_back_from_their_distance(touching):
    fits = dict(enumerate(fit_distance(distance_transform(touching), CUBIC), 1))
    assert len(fits) == 8
    assert jaccards(touching, fits, CUBIC).mean() > 0.95
    total = sum(volume(fit.mesh) for fit in fits.values())
    assert total == pytest.approx(np.count_nonzero(touching), rel=0.02)


@pytest.mark.parametrize("source", ["labels", "distance"])
def test_cropping_and_padding_move_nothing(touching, source):
    size, image = (0.7, 0.3, 0.3), touching if source == "labels" else distance_transform(touching)

    def nodes(pixels, corner):
        fits = (
            fit_labels(pixels, size).values() if source == "labels" else fit_distance(pixels, size)
        )
        return np.vstack([fit.mesh.vertices for fit in fits]) + np.multiply(corner, size)[::-1]

    whole = nodes(image, (0, 0, 0))
    np.testing.assert_allclose(nodes(image[1:, 2:-1, :-2], (1, 2, 0)), whole, atol=1e-6)
    padded = np.pad(image, [(7, 0), (0, 60), (11, 3)])
    np.testing.assert_allclose(nodes(padded, (-7, 0, -11)), whole, atol=1e-6)


def test_a_second_run_adds_only_what_is_missing(touching):
    distance = distance_transform(touching)
    first, *rest = (fit.mesh for fit in fit_distance(distance, CUBIC))
    assert fit_distance(distance, CUBIC, existing=[first, *rest]) == []
    small = [m.with_vertices((m.vertices + centroid(m)) / 2) for m in rest]
    (again,) = fit_distance(distance, CUBIC, existing=small)
    np.testing.assert_allclose(again.mesh.vertices, first.vertices)


@pytest.mark.parametrize(
    ("file", "voxel_size", "least_size", "goal"),
    [
        ("ovule_nuclei/1135_labels.tif", (0.284, 0.127, 0.127), 0, 0.93),
        ("plant_membranes/labels.tif", CUBIC, 1000, 0.90),
    ],
)
def test_real_labels_come_back(shared, file, voxel_size, least_size, goal):
    labels = tifffile.imread(shared / "data" / file)
    fits = fit_labels(labels, voxel_size)
    assert all(is_sound(fit.mesh) for fit in fits.values())
    large = np.bincount(labels.ravel())[list(fits)] > least_size
    assert jaccards(labels, fits, voxel_size)[large].mean() >= goal
