import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pydm3d.network.examples import make_example
from pydm3d.network.grid import Grid, resample
from pydm3d.network.intensity import normalize, unpadded
from pydm3d.network.view import View, typical_diameter

sides = st.tuples(*[st.floats(0.4, 2.5)] * 3)


def positions(grid):
    return np.indices(grid.shape).T * grid.voxel_size + grid.origin


@given(sides, sides)
def test_resampling_leaves_a_ramp_where_it_was(before, after):
    source = Grid((40, 44, 48), before)
    target = source.rescaled(after)
    ramp, wanted = ((positions(grid) @ [1, 2, 3]).T for grid in (source, target))
    inner = tuple(slice(n // 3, -(n // 3)) for n in target.shape)
    error = (resample(ramp, source, target) - wanted)[inner]
    assert np.abs(error).max() < 0.1 * np.dot(before, [1, 2, 3])


def test_shrinking_by_two_is_binning():
    pixels = np.random.default_rng(0).integers(0, 65535, (4, 6, 8), np.uint16)
    grid = Grid(pixels.shape, (1, 1, 1))
    binned = pixels.reshape(2, 2, 3, 2, 4, 2).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(resample(pixels, grid, grid.rescaled((2, 2, 2))), binned, rtol=1e-6)


def ball(shape, radius):
    offsets = np.indices(shape).T - (np.array(shape) - 1) / 2
    return (np.linalg.norm(offsets, axis=-1) < radius).T


@pytest.mark.parametrize("side", [24, 100])
def test_objects_are_near_one_however_much_is_empty(side):
    inside = ball((side,) * 3, 6.5)
    image = 5000 + 300 * inside + np.random.default_rng(0).normal(0, 10, inside.shape)
    normalized = normalize(image.astype(np.float32))
    assert normalized[inside].mean() == pytest.approx(1.15, abs=0.3)
    assert abs(np.median(normalized)) < 0.05


def test_padding_is_recognised():
    pixels = np.pad(np.random.default_rng(0).random((3, 4, 5)), [(1, 2), (0, 3), (4, 0)])
    assert unpadded(pixels) == (slice(1, 4), slice(0, 4), slice(4, 9))
    assert unpadded(np.ones((3, 4, 5))) is None


def test_specks_do_not_move_the_typical_diameter():
    assert typical_diameter(np.array([1] * 50 + [np.pi / 6 * 1000] * 3)) == pytest.approx(10)


def test_targets_of_a_sphere_cut_in_two():
    labels = ball((60, 60, 60), 24) * np.where(np.arange(60) < 30, 7, 70_000)
    fine = Grid(labels.shape, (0.25,) * 3)
    grid = fine.rescaled((0.5,) * 3)
    example = make_example(View(np.zeros((*grid.shape, 1), np.float32), grid), labels, fine)
    _, border, mask, distance = np.moveaxis(example.volume, -1, 0)
    assert mask.sum() == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.01)
    assert border[15, 15, 14:16].min() == 1 and border[15, 15, 9] == 0
    assert distance[15, 15, 14:16].max() < 0.15 < 0.85 < distance[15, 15, 9]
    assert len(example.centres) == 2
