"""Where meshes cross the slices of an image."""

import numpy as np
from numpy.typing import ArrayLike

from pydm3d.core.arrays import Floats
from pydm3d.core.mesh import Mesh


def outlines(mesh: Mesh, heights: ArrayLike) -> list[list[Floats]]:
    """Cut a closed mesh with planes of constant z.

    Parameters
    ----------
    mesh
        The surface. A node exactly on a plane counts as below it.
    heights
        (H,) ascending z positions, in µm.

    Returns
    -------
    list
        For each height, the loops as (K, 2) corners (x, y) in µm, the first not repeated at the
        end. Outer loops run counter-clockwise and holes clockwise.
    """
    levels = np.atleast_1d(np.asarray(heights, float))
    points, faces = mesh.vertices, mesh.faces.astype(np.int64)
    # A node is above the planes before its rank, so an edge crosses those between its ends' ranks.
    rank = np.searchsorted(levels, points[:, 2])
    ranks = rank[faces]
    lowest, counts = ranks.min(axis=1), np.ptp(ranks, axis=1)
    crossed = np.repeat(np.arange(len(faces)), counts)
    plane = np.arange(len(crossed)) + np.repeat(lowest - np.cumsum(counts) + counts, counts)

    # The outline enters a triangle by its falling edge and leaves by its rising one.
    corners, above = faces[crossed], ranks[crossed] > plane[:, None]
    ahead, ahead_above = corners[:, [1, 2, 0]], above[:, [1, 2, 0]]
    falling, rising = above & ~ahead_above, ahead_above & ~above
    top, bottom = corners[falling], ahead[falling]
    entries = (plane * len(points) + top) * len(points) + bottom
    exits = (plane * len(points) + ahead[rising]) * len(points) + corners[rising]
    following = np.empty(len(plane), np.int64)
    following[np.argsort(exits)] = np.argsort(entries)

    low, high = points[bottom], points[top]
    share = (levels[plane] - low[:, 2]) / (high[:, 2] - low[:, 2])
    crossings = low[:, :2] + share[:, None] * (high - low)[:, :2]

    loops: list[list[Floats]] = [[] for _ in levels]
    steps = following.tolist()
    for start in range(len(steps)):
        walk, at = [], start
        while steps[at] >= 0:
            walk.append(at)
            steps[at], at = -1, steps[at]
        if len(walk) > 2 and ((loop := crossings[walk]) != loop[0]).any():
            loops[plane[start]].append(loop)
    return loops
