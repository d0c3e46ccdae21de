"""Nuclei corrected by a row of three cubic cells, 18 voxels on a side."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pydm3d.network.examples import make_example
from pydm3d.network.grid import Grid
from pydm3d.network.model import load_model
from pydm3d.network.prediction import Prediction
from pydm3d.network.view import View
from pydm3d.pipeline.walls import cells_on, corrected

CELLS = np.pad(np.broadcast_to(1 + np.arange(54) // 18, (18, 18, 54)), [(6, 6), (6, 6), (0, 20)])


def ball(x, radius=4.0):
    k, j, i = np.indices(CELLS.shape) + 0.5
    return (k - 15) ** 2 + (j - 15) ** 2 + (i - x) ** 2 < radius**2


def labelled(*objects):
    return np.select(objects, range(1, len(objects) + 1))


def objects_of(labels):
    return {(labels == value).tobytes() for value in np.unique(labels[labels > 0])}


def assert_becomes(found, expected, doubtful=False, cells=CELLS):
    labels = labelled(*found)
    result = corrected(labels, (labels > 0) | doubtful, cells)
    assert objects_of(result) == objects_of(labelled(*expected))


def test_cells_are_placed_on_a_grid_that_reaches_beyond_the_prediction():
    grid = Grid(CELLS.shape, (1, 1, 1), (7, 30, 100))
    heads = make_example(View(np.empty((*grid.shape, 0)), grid), CELLS, grid).volume
    walls = Prediction(*np.moveaxis(heads, -1, 0), grid)
    row = cells_on(Grid((1, 1, 30), (3, 3, 3), (22, 45, 92)), walls, load_model("membranes"))
    assert np.flatnonzero(np.diff(row.ravel())).tolist() == [2, 8, 14, 20]
    assert row[0, 0, 0] == row[0, 0, -1] == 0


def test_three_pieces_that_touch_in_one_cell_are_joined():
    pieces = ball(23.5, 2.5), ball(30.5, 2.5), ball(27, 2.5)
    assert_becomes([*pieces, ball(9)], [np.any(pieces, axis=0), ball(9)])


@pytest.mark.parametrize("places", [(9,), (14, 22), (22, 32), (9, 60), (9, 56), (60, 67)])
def test_nuclei_with_a_wall_or_a_gap_between_them_or_outside_the_cells_stay(places):
    assert_becomes(*[list(map(ball, places))] * 2)


def test_a_nucleus_in_two_cells_is_cut_at_their_wall():
    assert_becomes([ball(14.4) | ball(21.6), ball(45)], [ball(14.4), ball(21.6), ball(45)])


def test_the_border_between_touching_nuclei_moves_to_the_wall():
    stolen = ball(21.6) & ball(14.4, 7)
    assert_becomes([ball(14.4) | stolen, ball(21.6)], [ball(14.4), ball(21.6)])


def test_a_nucleus_that_bulges_into_a_cell_with_its_own_stays_whole():
    assert_becomes(*[[ball(17), ball(28)]] * 2)


def test_doubtful_matter_is_a_nucleus_only_if_it_is_sizeable_and_its_cell_has_none():
    doubtful = ball(14, 3) | ball(27, 3) | ball(45, 1.5) | ball(64)
    assert_becomes([ball(5)], [ball(5), ball(27, 3)], doubtful)


def test_a_speck_in_no_cell_is_dropped_unless_the_marker_shows_no_cells():
    found = [ball(9), ball(27), ball(45), ball(64, 2)]
    assert_becomes(found, found[:3])
    assert_becomes(found, found, cells=np.zeros_like(CELLS))


def test_walls_alone_make_no_nuclei():
    assert not corrected(np.zeros_like(CELLS), ball(9), CELLS).any()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 74), min_size=1, max_size=6), st.floats(0, 74))
def test_nothing_is_lost_within_cells_or_labelled_beyond_nuclear_matter(places, doubtful):
    labels = labelled(*map(ball, places))
    matter = (labels > 0) | ball(doubtful)
    result = corrected(labels, matter, CELLS)
    assert not result[~matter].any()
    for value in np.setdiff1d(labels, labels[CELLS == 0]):
        assert result[labels == value].all()
