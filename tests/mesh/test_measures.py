import math

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from solids import GOLDEN_GEOMETRIES, box, golden_mesh

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh import measures
from pydm3d.mesh.shapes import ellipsoid, icosphere, sphere, subdivide


@pytest.mark.parametrize(("subdivisions", "nodes"), [(0, 12), (1, 42), (2, 162), (3, 642)])
def test_icospheres_are_sound_unit_spheres(subdivisions, nodes):
    mesh = icosphere(subdivisions)
    assert len(mesh.vertices) == nodes
    assert measures.is_sound(mesh)
    assert measures.node_distances(mesh) == pytest.approx(1)


def test_a_mirrored_ellipsoid_is_still_wound_outward():
    assert measures.is_sound(ellipsoid((0, 0, 0), (1, 2, 3), np.diag([1, 1, -1])))


def test_impossible_shapes_are_refused():
    with pytest.raises(InputError, match="positive"):
        sphere((0, 0, 0), -1)
    with pytest.raises(InputError, match="Subdivisions"):
        icosphere(30)


@given(st.integers(0, 10**6))
def test_moments_of_a_box_are_exact_anywhere(seed):
    rng = np.random.default_rng(seed)
    sides, centre = np.sort(rng.uniform(1, 9, 3))[::-1], rng.uniform(-1e4, 1e4, 3)
    turn = Rotation.random(rng=rng).as_matrix()
    mesh = subdivide(box(-sides / 2, sides / 2))
    found = measures.moments(mesh.with_vertices(mesh.vertices @ turn.T + centre))
    assert found.volume == pytest.approx(sides.prod())
    assert found.area == pytest.approx(2 * sides @ np.roll(sides, 1))
    assert found.centroid == pytest.approx(centre, abs=1e-9)
    principal = sides.prod() * (sides @ sides - sides**2) / 12
    assert found.inertia == pytest.approx(turn @ np.diag(principal) @ turn.T, abs=1e-6)
    assert abs(found.axes.T @ turn) == pytest.approx(np.eye(3), abs=1e-5)


def test_a_sphere_and_an_ellipsoid_approach_their_formulas():
    ball = sphere((1, 2, 3), 4, 4)
    assert measures.sphericity(ball) == pytest.approx(1, abs=1e-3)
    assert measures.curvature(ball) == pytest.approx(2 / 4, rel=1e-3)
    assert measures.vertex_normals(ball) == pytest.approx(icosphere(4).vertices, abs=0.01)
    egg = measures.moments(ellipsoid((0, 0, 0), (2, 5, 3), subdivisions=4))
    assert egg.radii == pytest.approx([5, 3, 2], rel=1e-3)
    assert measures.sphericity(box((0, 0, 0), (2, 2, 2))) == pytest.approx((math.pi / 6) ** (1 / 3))


@pytest.mark.parametrize("name", GOLDEN_GEOMETRIES)
@pytest.mark.parametrize("kind", ["regular", "irregular"])
def test_measures_agree_with_java_but_for_its_mixed_areas(golden, name, kind):
    java, geometry = np.load(golden / name / f"{kind}.npz"), GOLDEN_GEOMETRIES[name]
    mesh = golden_mesh(golden, name, kind)
    assert measures.volume(mesh) == pytest.approx(java["volume"] * geometry.scale**3)
    assert measures.area(mesh) == pytest.approx(java["area"] * geometry.scale**2)
    assert measures.vertex_normals(mesh) == pytest.approx(java["normals"], abs=1e-9)
    assert measures.mixed_areas(mesh).sum() == pytest.approx(measures.area(mesh))
    assert measures.face_areas(mesh).sum() == pytest.approx(measures.area(mesh))
    image = tifffile.imread(golden / name / "image.tif")[:, 0]
    inside = measures.intensity_inside(mesh, image, geometry)
    assert inside == pytest.approx(java["mean_intensity"], rel=0.02)


def test_intensity_of_a_mesh_outside_the_image_is_nan():
    geometry = Geometry((4, 4, 4), (1, 1, 1))
    assert math.isnan(measures.intensity_inside(sphere((50, 0, 0), 2), np.ones((4,) * 3), geometry))


def broken_meshes():
    vertices, faces = icosphere(1).vertices, icosphere(1).faces
    second = np.where(faces == 0, 0, faces + len(vertices) - 1)
    return {
        "open": Mesh(vertices, faces[1:]),
        "inward": Mesh(vertices, faces[:, ::-1]),
        "one face flipped": Mesh(vertices, [faces[0, ::-1], *faces[1:]]),
        "doubled face": Mesh(vertices, [faces[0], *faces]),
        "pinched": Mesh([*vertices, *vertices[1:] + 2], [*faces, *second]),
        "unused node": Mesh([*vertices, (0, 0, 0)], faces),
        "missing node": Mesh(vertices[:-1], faces),
        "nan": Mesh([(np.nan, 0, 0), *vertices[1:]], faces),
        "empty": Mesh(np.zeros((0, 3)), np.zeros((0, 3))),
    }


@pytest.mark.parametrize("fault", broken_meshes())
def test_each_fault_makes_a_mesh_unsound(fault):
    assert not measures.is_sound(broken_meshes()[fault])


def test_a_collapsed_mesh_has_finite_measures():
    point = icosphere(1).with_vertices(np.full((42, 3), 7.0))
    assert measures.centroid(point).tolist() == [7, 7, 7]
    assert not measures.curvature(point).any()
    assert not measures.vertex_normals(point).any()
