import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from solids import GOLDEN_GEOMETRIES

from pydm3d.analysis.scores import score_frame
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.io.packed import pack
from pydm3d.mesh.distance import distance_transform
from pydm3d.mesh.isosurface import isosurface, shells
from pydm3d.mesh.measures import centroid, is_sound, volume
from pydm3d.mesh.rasterize import rasterize, voxelize
from pydm3d.mesh.seeding import enclose, ray_cast, split_distance, union_of_spheres
from pydm3d.mesh.shapes import ellipsoid, sphere

CUBIC = (1.0, 1.0, 1.0)


@pytest.mark.parametrize("seed_from", [ray_cast, enclose])
@pytest.mark.parametrize("voxel_size", [(0.3, 0.3, 0.3), (1.0, 0.25, 0.2)])
def test_seeds_have_their_regions_place_and_size(seed_from, voxel_size):
    true = ellipsoid((11.1, 9.3, 12.7), (7, 3, 5), subdivisions=4)
    geometry = Geometry((99, 99, 99), voxel_size)
    where, inside = voxelize(true, geometry)
    origin = geometry.spacing * [part.start for part in where[::-1]]
    seed = seed_from(inside, voxel_size, origin=origin)
    assert is_sound(seed)
    assert centroid(seed) == pytest.approx(centroid(true), abs=0.06)
    assert volume(seed) == pytest.approx(volume(true), rel=0.05)


@given(st.integers(0, 10**6), st.floats(0.01, 0.9), st.sampled_from([None, 0.5, 3.0]))
def test_any_region_gives_sound_seeds(seed, density, step):
    rng = np.random.default_rng(seed)
    inside = rng.random(rng.integers(1, 9, 3)) < density
    inside[0, 0, 0] = True
    assert is_sound(ray_cast(inside, (2, 0.5, 0.5)))
    assert is_sound(enclose(inside, (2, 0.5, 0.5), step=step))
    assert is_sound(isosurface(inside - 0.5, 1, 0))
    assert is_sound(isosurface(inside * rng.random(inside.shape), 1, 0))


def test_a_ring_is_enclosed_with_its_hole():
    z, y, x = np.indices((20, 50, 50))
    ring = np.hypot(np.hypot(x - 25, y - 25) - 16, z - 10) < 6
    mesh = enclose(ring, CUBIC, step=2)
    assert len(mesh.vertices) - len(mesh.edges) + len(mesh.faces) == 0
    drawn = rasterize({1: mesh}, Geometry(ring.shape, CUBIC))
    assert score_frame(ring, drawn, CUBIC).mean_jaccard > 0.97


def test_shells_come_largest_first_and_cavities_last():
    region = np.zeros((9, 9, 14), bool)
    region[:, :, :9] = region[:3, :3, 11:] = True
    region[3:7, 3:7, 3:7] = False
    parts = shells(isosurface(region - 0.5, 1, 0))
    assert np.sign([volume(part) for part in parts]).tolist() == [1, 1, -1]
    assert volume(parts[0]) == pytest.approx(9**3, rel=0.05)


def test_a_union_of_spheres_has_the_volume_of_the_formula():
    mesh = union_of_spheres([((0, 0, 0), 4), ((6, 0, 0), 4)])
    assert is_sound(mesh)
    lens = np.pi / 12 * (4 * 4 + 6) * (2 * 4 - 6) ** 2
    assert volume(mesh) == pytest.approx(2 * 4 / 3 * np.pi * 4**3 - lens, rel=0.02)


def test_nothing_and_separate_spheres_are_refused():
    with pytest.raises(InputError, match="one piece"):
        union_of_spheres([((0, 0, 0), 1), ((5, 0, 0), 1)])
    with pytest.raises(InputError, match="at least one"):
        union_of_spheres([])
    with pytest.raises(InputError, match="at least one"):
        ray_cast(np.zeros((3, 3, 3), bool), CUBIC)


def touching_nuclei(voxel_size):
    centres = 5 + 7.4 * np.indices((2, 2, 2)).reshape(3, -1).T
    meshes = {i: sphere(centre, 4, 3) for i, centre in enumerate(centres, 1)}
    return rasterize(meshes, Geometry(np.ceil(18 / np.array(voxel_size)), voxel_size))


@pytest.mark.parametrize(
    ("voxel_size", "encode"),
    [
        ((0.25, 0.25, 0.25), lambda labels, _: distance_transform(labels)),
        ((0.25, 0.25, 0.25), lambda labels, sides: pack(labels, sides) >> 2),
        ((0.75, 0.25, 0.25), lambda labels, sides: pack(labels, sides) >> 2),
        ((0.5, 0.25, 0.25), lambda labels, sides: pack(labels, sides) >> 3),
    ],
    ids=["d", "2d+1", "2d+1 with coarse z", "d with coarse z"],
)
def test_touching_nuclei_come_apart_with_their_whole_volume(voxel_size, encode):
    truth = touching_nuclei(voxel_size)
    distance = encode(truth, voxel_size)
    found = split_distance(distance, voxel_size)
    assert found.max() == 8
    assert score_frame(truth, found, voxel_size).mean_jaccard > 0.98
    assert np.count_nonzero(found) == pytest.approx(np.count_nonzero(truth), rel=0.01)

    noise = gaussian_filter(np.random.default_rng(0).normal(0, 3, truth.shape), 1.5)
    predicted = gaussian_filter(distance.astype(float), (0.25 / voxel_size[0], 1, 1)) + noise
    found = split_distance(predicted.clip(0).astype(np.uint8), voxel_size)
    assert found.max() == 8
    assert score_frame(truth, found, voxel_size).mean_jaccard > 0.8


def test_a_level_decides_what_is_apart_and_what_is_kept():
    z, y, x = np.indices((24, 24, 40))
    peaks = [
        p - np.sqrt((z - 12) ** 2 + (y - 12) ** 2 + (x - c) ** 2) for p, c in ((9, 14), (7, 24))
    ]
    distance = np.maximum(*peaks).astype(np.float32)
    counts = [split_distance(distance, CUBIC, level=level).max() for level in (1, 5, 8, 20)]
    assert counts == [1, 2, 1, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int8, np.int32, np.float32])
def test_javas_distance_image_gives_its_three_objects_in_any_type(golden, dtype):
    distance = tifffile.imread(golden / "iso" / "distance.tif").astype(dtype)
    truth, sides = (
        tifffile.imread(golden / "iso" / "labels_in.tif"),
        GOLDEN_GEOMETRIES["iso"].voxel_size,
    )
    scores = score_frame(truth, split_distance(distance, sides), sides)
    assert scores.errors[0.9] == 0
    assert scores.mean_jaccard > 0.99


def test_an_empty_distance_image_has_no_objects():
    assert not split_distance(np.full((4, 4, 4), np.nan), CUBIC).any()
