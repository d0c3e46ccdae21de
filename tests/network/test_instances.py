"""Objects from a perfect prediction of four balls, some of it made vague."""

import numpy as np
import pytest

from pydm3d.network.examples import make_example
from pydm3d.network.grid import Grid
from pydm3d.network.instances import find_objects
from pydm3d.network.model import load_model
from pydm3d.network.prediction import Prediction
from pydm3d.network.view import View


@pytest.mark.parametrize(
    ("vague", "found"), [(0, [1, 2, 3, 4]), (1, [2, 3, 4]), (3, [4]), (4, [1, 2, 3, 4])]
)
def test_a_vague_object_is_dropped_only_beside_clear_ones(vague, found):
    z, y, x = np.indices((18, 18, 72))
    truth = (1 + x // 18) * ((z - 9) ** 2 + (y - 9) ** 2 + (x % 18 - 9) ** 2 < 6.5**2)
    grid = Grid(truth.shape, (1, 1, 1))
    heads = make_example(View(np.empty((*grid.shape, 0)), grid), truth, grid).volume
    heads[:, :, : 18 * vague, 1] *= 0.7
    prediction = Prediction(*np.moveaxis(heads, -1, 0), grid)
    labels, volumes, _ = find_objects(prediction, load_model("nuclei"))
    assert np.unique(truth[(labels > 0) & (truth > 0)]).tolist() == found
    assert len(volumes) == labels.max() == len(found)
