import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from solids import packed_cells

from pydm3d.core.errors import InputError
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.mesh.distance import distance_transform
from pydm3d.mesh.regions import find_regions, label_boxes, overlaps


@given(st.integers(0, 10**6), st.sampled_from(["u1", "u2", ">u2", "i4", "i8", "f4"]))
def test_regions_and_overlaps_agree_with_counting(seed, dtype):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 4, (2, *rng.integers(1, 6, 3))).repeat(2, axis=3)
    regions, others = find_regions(a.astype(dtype)), find_regions(b)
    assert regions.sizes.tolist() == [(a == value).sum() for value in regions.values]
    centres = [np.argwhere(a == value).mean(axis=0) for value in regions.values]
    assert regions.centres == pytest.approx(np.reshape(centres, (-1, 3)))
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(a), 1) if box}
    assert label_boxes(a.astype(dtype)) == boxes
    table = np.zeros((4, 4), int)
    i, j, shared = overlaps(regions, others)
    table[regions.values[i], others.values[j]] = shared
    assert np.array_equal(
        table[1:, 1:], np.bincount((4 * a + b).ravel(), None, 16).reshape(4, 4)[1:, 1:]
    )


@pytest.mark.parametrize("value", [-1, 0.5, np.nan])
def test_other_images_are_not_labels(value):
    with pytest.raises(InputError, match="not a label image"):
        find_regions(np.full((2, 2, 2), value))


@given(st.integers(0, 10**6))
def test_overlapping_boxes_of_very_different_sizes_are_all_found(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(0, 20, (2, 30, 3))
    a, b = np.stack([low, low + rng.lognormal(1, 1, low.shape)], axis=2)
    meet = ((a[:, None, 0] < b[:, 1]) & (b[:, 0] < a[:, None, 1])).all(axis=2)
    assert np.array_equal(overlapping_boxes(a, b)[:2], np.nonzero(meet))


@pytest.mark.parametrize("name", ["iso", "aniso", "deep"])
def test_the_distance_transform_is_javas(golden, name):
    labels = tifffile.imread(golden / name / "labels_in.tif")
    assert np.array_equal(
        distance_transform(labels), tifffile.imread(golden / name / "distance.tif")
    )


def test_the_distance_transform_is_the_chessboard_distance_less_one():
    labels = packed_cells(0)
    each = (ndimage.distance_transform_cdt(labels == value) for value in range(1, 5))
    assert np.array_equal(distance_transform(labels), (sum(each) - 1).clip(0))
