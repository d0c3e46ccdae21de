import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solids import box

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.mesh.contact import contact_areas, covered_areas, surface_distance
from pydm3d.mesh.proximity import signed_distances
from pydm3d.mesh.sampling import intensity_at, intensity_on_surface, interfaces
from pydm3d.mesh.shapes import sphere, subdivide


def cube(corner, side=4):
    return subdivide(subdivide(box(corner, np.add(corner, side))))


@pytest.mark.parametrize(("gap", "reach"), [(0, 0), (0, 0.5), (0.3, 0.5), (-0.05, 0.5)])
def test_a_block_of_cubes_touches_by_whole_faces(gap, reach):
    corners = np.indices((3, 3, 3)).reshape(3, -1).T * (4 + gap)
    meshes = {i: cube(corner) for i, corner in enumerate(corners, 1)}
    areas = contact_areas(meshes, reach)
    assert list(areas.values()) == pytest.approx([16] * 54)
    assert {b - a for a, b in areas} == {1, 3, 9}
    covered = covered_areas(meshes, reach)
    assert (covered[1], covered[14]) == pytest.approx((48, 96))


def test_contact_is_the_shared_part_of_a_face_and_needs_reach():
    meshes = {7: cube((0, 0, 0)), 3: cube((4.4, 2, 1))}
    assert contact_areas(meshes, 0.5) == pytest.approx({(3, 7): 6})
    assert contact_areas(meshes, 0.3) == contact_areas({}, 1) == {}
    with pytest.raises(InputError, match="reach"):
        contact_areas(meshes, -1)


def test_overlapping_spheres_touch_by_their_caps():
    meshes = {1: sphere((0, 0, 0), 5, 4), 2: sphere((6, 0, 0), 5, 4)}
    assert contact_areas(meshes, 0)[1, 2] == pytest.approx(2 * np.pi * 5 * 2, rel=0.02)


@given(st.integers(0, 10**6))
def test_signed_distances_to_a_cube_are_exact(seed):
    points = np.random.default_rng(seed).integers(-8, 9, (60, 3)) / 2
    beyond = np.abs(points) - 2
    expected = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(None, 0)
    assert signed_distances(points, cube((-2, -2, -2))) == pytest.approx(expected, abs=1e-9)


def test_surface_distance_of_spheres():
    apart = surface_distance(sphere((0, 0, 0), 2, 3), sphere((7, 0, 0), 3, 3))
    assert (apart.nearest, apart.farthest) == pytest.approx((2, 8), abs=0.02)
    nested = surface_distance(sphere((0, 0, 0), 2, 3), sphere((0, 0, 0), 3, 3))
    assert (nested.nearest, nested.mean) == pytest.approx((-1, 1), abs=0.02)


GEOMETRY = Geometry((12, 24, 48), (1, 0.5, 0.25))
RAMP = (np.indices(GEOMETRY.shape).T @ [1, 5, 25]).T.astype(np.uint16)  # z + 10 y + 100 x, in µm


def test_intensity_on_a_surface_is_that_of_a_ramp_at_its_centre():
    assert intensity_on_surface(sphere((5, 6, 7), 3), RAMP, GEOMETRY) == pytest.approx(567)
    values = intensity_at(np.array([(1.1, 2.2, 3.3), (-1, 0, 0)]), RAMP, GEOMETRY)
    assert values == pytest.approx([135.3, np.nan], nan_ok=True)


def test_scans_run_outward_across_each_interface():
    meshes = {1: cube((2, 2, 2)), 2: cube((6, 2, 2))}
    found = {
        (i.cell, i.neighbour): i for i in interfaces(meshes, RAMP, GEOMETRY, reach=0.1, depth=1)
    }
    assert list(found) == [(1, 0), (1, 2), (2, 0), (2, 1)]
    wall = found[1, 2]
    assert (wall.area, found[1, 0].area) == pytest.approx((16, 80))
    assert (wall.intensity, wall.rim_intensity) == pytest.approx((644, 644))
    assert wall.scan == pytest.approx(644 + 100 * wall.offsets)
    assert found[2, 1].scan == pytest.approx(wall.scan[::-1])
    (alone,) = interfaces({1: sphere((6, 6, 6), 4)}, RAMP, GEOMETRY, reach=1)
    assert alone.curvature == pytest.approx(0.5, rel=0.01)
    assert np.isnan(alone.rim_intensity)
