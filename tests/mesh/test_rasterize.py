import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from solids import GOLDEN_GEOMETRIES, box, golden_mesh, lumpy

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.isosurface import isosurface
from pydm3d.mesh.measures import centroid, volume
from pydm3d.mesh.rasterize import binary_image, mosaic_image, rasterize, voxelize
from pydm3d.mesh.shapes import sphere, subdivide

GRID = Geometry((12, 13, 14), (1, 1, 1))
voxel_sizes = st.tuples(*[st.sampled_from([1.0, 0.35, 0.244, 0.1, 1.75])] * 3)


@given(st.integers(0, 10**6), voxel_sizes)
def test_rays_through_vertices_edges_and_faces(seed, voxel_size):
    """A polytope with corners on voxel centres, against whole-number arithmetic."""
    corners = np.random.default_rng(seed).integers(-2, 15, (9, 3))
    faces = ConvexHull(corners).simplices
    inward = np.linalg.det(corners[faces] - corners.mean(axis=0)) < 0
    faces[inward] = faces[inward, ::-1]
    a, b, c = corners[faces.T]
    normals = np.cross(b - a, c - a)
    # The rule for centres on the surface is a nudge up in x, then less in y, then less in z.
    points = np.indices(GRID.shape).transpose(1, 2, 3, 0)[..., ::-1] * 10**9 + [10**6, 10**3, 1]
    expected = (points @ normals.T <= (normals * a).sum(axis=1) * 10**9).all(axis=-1)
    geometry = Geometry(GRID.shape, voxel_size)
    mesh = subdivide(Mesh(corners * geometry.spacing, faces))
    assert np.array_equal(binary_image({1: mesh}, geometry) > 0, expected)


@given(st.floats(0, 1), voxel_sizes)
def test_boxes_that_share_a_wall_tile_at_any_offset(offset, voxel_size):
    geometry = Geometry(GRID.shape, voxel_size)
    for step in np.eye(3) * 4:
        low = np.full(3, 2 + offset)
        a, b = (box(at * geometry.spacing, (at + 4) * geometry.spacing) for at in (low, low + step))
        assert voxelize(a, geometry)[1].sum() == voxelize(b, geometry)[1].sum() == 64
        assert np.count_nonzero(binary_image({1: a, 2: b}, geometry)) == 128


@given(st.integers(0, 10**6))
def test_the_surface_of_any_region_gives_the_region_back(seed):
    """Noise has handles, cavities and many crossings in every row."""
    blocks = np.random.default_rng(seed).random((4, 4, 4)) < 0.5
    region = np.kron(blocks, np.ones((3, 3, 3), bool))
    geometry = Geometry(region.shape, (1, 1, 1))
    drawn = binary_image({1: isosurface(region - 0.5, 1, 0)}, geometry) > 0
    assert drawn[1::3, 1::3, 1::3].tolist() == blocks.tolist()


@pytest.mark.parametrize("voxel_size", [(0.1, 0.1, 0.1), (0.5, 0.13, 0.21)])
def test_volume_and_centre_are_kept_at_any_resolution(voxel_size):
    mesh, geometry = lumpy(1, (10.03, 10.4, 9.77)), Geometry((200, 200, 200), voxel_size)
    where, inside = voxelize(mesh, geometry)
    assert inside.sum() * np.prod(voxel_size) == pytest.approx(volume(mesh), rel=2e-3)
    centre = np.argwhere(inside).mean(axis=0) + [part.start for part in where]
    assert (centre * voxel_size)[::-1] == pytest.approx(centroid(mesh), abs=0.01)


@pytest.mark.parametrize("name", GOLDEN_GEOMETRIES)
def test_java_differs_only_by_its_lost_row_and_slice_and_stray_voxels(golden, name):
    java = tifffile.imread(golden / name / "binary.tif") > 0
    mesh, geometry = golden_mesh(golden, name, "irregular"), GOLDEN_GEOMETRIES[name]
    ours = binary_image({1: mesh}, geometry) > 0
    _, y, z = (mesh.bounds[1] / geometry.spacing).astype(int)
    assert ours[z].any()
    ours[z:] = ours[:, y:] = False
    assert not (ours & ~java).any()
    assert (java & ~ours).sum() <= 0.005 * ours.sum()


def test_overlaps_are_shared_out_whatever_the_order():
    left, right = sphere((4.9, 6, 6), 4), sphere((8.1, 6, 6), 4)
    labels = rasterize({5: left, 9: right}, GRID)
    assert (labels == 5).sum() == pytest.approx((labels == 9).sum(), rel=0.02)
    assert np.array_equal(rasterize({9: left, 5: right}, GRID) == 9, labels == 5)


def test_no_cell_in_the_image_is_erased():
    meshes = {
        1: sphere((6, 6, 6), 2),
        2: sphere((6, 6, 6), 5),
        3: sphere((6, 6, 6), 5),
        4: sphere((0.5, 0.5, 0.5), 0.1),
        5: sphere((-50, 0, 0), 3),
    }
    assert np.unique(rasterize(meshes, GRID)).tolist() == [0, 1, 2, 3, 4]


def test_label_types_and_extremes():
    ball = sphere((6, 6, 6), 3)
    assert not rasterize({}, GRID).any()
    assert rasterize({65535: ball}, GRID).dtype == np.uint16
    assert rasterize({10**9: ball}, GRID).max() == 10**9
    assert rasterize({1: sphere((0, 0, 0), 1e12)}, GRID).all()
    with pytest.raises(InputError, match="Cell numbers"):
        rasterize({0: ball}, GRID)
    with pytest.raises(InputError, match="not numbers"):
        rasterize({1: ball.with_vertices(ball.vertices * np.nan)}, GRID)


def test_the_mosaic_has_each_cells_colour():
    meshes = {70000: sphere((3, 3, 3), 2), 2: sphere((9, 9, 9), 2)}
    mosaic = mosaic_image(meshes, GRID, {2: (1, 2, 3), 70000: (255, 0, 9)})
    assert mosaic[[3, 9, 0], [3, 9, 0], [3, 9, 0]].tolist() == [[255, 0, 9], [1, 2, 3], [0, 0, 0]]
