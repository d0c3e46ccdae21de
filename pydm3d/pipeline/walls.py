"""Correcting nuclei by the walls between cells, which a second channel shows.

The walls cut all nuclear matter into pieces. A cell is taken to have one nucleus wherever the
nuclear channel allows it.
"""

import cc3d
import numpy as np
from scipy import sparse

from pydm3d.core.arrays import Array, Ints
from pydm3d.network.grid import Grid, resample_labels
from pydm3d.network.instances import find_objects
from pydm3d.network.model import Model
from pydm3d.network.prediction import Prediction

# Volumes, over that of the frame's median nucleus.
_LEAST_NUCLEUS = 0.12
"""A smaller piece does not become the nucleus of a cell that has none."""
_LARGEST_DEBRIS = 0.35
"""A larger object in no cell is kept, as its cell may just lack the marker."""


def cells_on(grid: Grid, walls: Prediction, model: Model) -> Array:
    """Return (z, y, x) labels of the spaces that walls enclose, with or without a nucleus."""
    found = find_objects(walls, model)[0] * (walls.mask > 0.5)
    cells, box = np.zeros(grid.shape, found.dtype), grid.box_around(walls.grid)
    cells[box] = resample_labels(found, walls.grid, grid.cropped(box))
    return cells


def _most_frequent(groups: Ints, members: Ints) -> Ints:
    """Return, for each number up to the highest group's, its most frequent member; else 0."""
    table = sparse.coo_array((np.ones(len(groups)), (groups, members)))
    return np.asarray(table.tocsr().argmax(axis=1)).ravel()


def corrected(labels: Array, matter: Array, cells: Array) -> Array:
    """Return the labels of nuclei as the cells around them suggest.

    Nuclei that touch within a cell are joined, and those that touch across a wall are parted
    along it. A cell with no nucleus takes the nuclear matter in it, be that part of a neighbour
    or too doubtful to have had a label. Small objects in no cell are dropped.

    Parameters
    ----------
    labels, cells
        (z, y, x) nuclei and cells, each numbered from 1.
    matter
        (z, y, x) whether a voxel is inside a nucleus. Labels may reach beyond it.
    """
    if not (labelled := matter & (labels > 0)).any():
        return labels
    pieces = cc3d.connected_components(cells * matter, connectivity=6)
    label, piece, cell = labels[matter], pieces[matter], cells[matter]
    volumes, sizes = np.bincount(labels[labelled]), np.bincount(piece)
    typical, nuclei = np.median(volumes[volumes > 0]), np.arange(len(volumes))
    homes = _most_frequent(labels[labelled], pieces[labelled])
    owners = np.zeros(len(sizes), np.int64)
    owners[homes], owners[0] = nuclei, 0
    # Where the marker shows few of the cells, being in none says little.
    debris = _LARGEST_DEBRIS * typical * np.mean(homes[volumes > 0] > 0)
    strays = (homes == 0) & (volumes > debris)
    numbers = np.where(strays, nuclei, owners[homes])

    largest = _most_frequent(cell, piece)
    largest[cell[(owners[piece] > 0) | strays[label]]] = 0
    new = largest[(largest > 0) & (sizes[largest] > _LEAST_NUCLEUS * typical)]
    owners[new] = len(nuclei) + np.arange(len(new))
    mended = numbers.astype(np.uint32)[labels]
    mended[matter] = np.where(owners[piece] > 0, owners[piece], numbers[label])
    return mended
