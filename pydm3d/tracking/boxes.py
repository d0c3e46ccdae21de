"""The tracking of Smith et al. (2023) and of DM3D: bounding boxes, one pair of frames at a time."""

from itertools import pairwise

import numpy as np

from pydm3d.core.arrays import Ints
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.tracking.solids import Frames, Solids

_LEAST_OVERLAP = 0.001


def link_boxes(frames: Frames, solids: Solids) -> Ints:
    """Return the (N,) predecessor of each of the solids that describe `frames`, or -1.

    After the common shift is removed, each cell proposes the box of the next frame that overlaps
    its own most, and proposals are accepted best first. There are no divisions and no gaps.
    """
    meshes = (frames[frame][number] for frame, number in map(solids.key, range(len(solids))))
    boxes = np.nan_to_num([m.bounds if len(m.vertices) else np.zeros((2, 3)) for m in meshes])
    parents = np.full(len(solids), -1)
    for early, late in pairwise(solids.slices):
        shift = solids.positions[late].mean(axis=0) - solids.positions[early].mean(axis=0)
        cells, partners, overlaps = overlapping_boxes(boxes[early] + shift, boxes[late])
        order = np.argsort(-overlaps, kind="stable")[: (overlaps >= _LEAST_OVERLAP).sum()]
        proposals = order[np.sort(np.unique(cells[order], return_index=True)[1])]
        accepted = proposals[np.unique(partners[proposals], return_index=True)[1]]
        parents[late.start + partners[accepted]] = early.start + cells[accepted]
    return parents
