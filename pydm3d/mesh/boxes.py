"""Which bounding boxes overlap, without trying every pair."""

from itertools import chain

import numpy as np
from scipy.spatial import KDTree

from pydm3d.core.arrays import Floats, Ints


def _within_reach(a: Floats, b: Floats) -> tuple[Ints, Ints]:
    """Pair each box of `a` with those of `b` that it could overlap if they are no larger."""
    sides = (a[:, 1] - a[:, 0]).max(axis=1)
    near = KDTree(b.mean(axis=1)).query_ball_point(a.mean(axis=1), sides, p=np.inf)
    found = np.fromiter(chain.from_iterable(near), np.int64)
    return np.repeat(np.arange(len(a)), [len(row) for row in near]), found


def overlapping_boxes(a: Floats, b: Floats) -> tuple[Ints, Ints, Floats]:
    """Find the pairs of boxes that share some volume.

    Parameters
    ----------
    a, b
        (n, 2, 3) and (m, 2, 3) lowest and highest corners.

    Returns
    -------
    i, j, jaccard
        For each pair, in order: the index in `a`, the index in `b`, and shared over joint volume.
    """
    if not len(a) or not len(b):
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    i, j = np.hstack([_within_reach(a, b), _within_reach(b, a)[::-1]])
    sides = np.minimum(a[i, 1], b[j, 1]) - np.maximum(a[i, 0], b[j, 0])
    shared = sides.clip(0).prod(axis=1)
    real = np.flatnonzero(shared > 0)
    real = real[np.unique(i[real] * len(b) + j[real], return_index=True)[1]]
    i, j, shared = i[real], j[real], shared[real]
    joint = (a[i, 1] - a[i, 0]).prod(axis=1) + (b[j, 1] - b[j, 0]).prod(axis=1) - shared
    return i, j, shared / joint
