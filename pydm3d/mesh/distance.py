"""DM3D's distance transform: how many erosions by a cube each voxel of an object survives."""

import numpy as np

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.mesh.regions import label_boxes

DEEPEST = 32
"""The count at which the transform saturates."""


def z_interval(voxel_size: VoxelSize) -> int:
    """Return after how many rounds DM3D's training labels erode along z."""
    return max(1, int(voxel_size[0] / voxel_size[2]))


def erosion_count(inside: Array, *, z_every: int = 1, rounds: int = DEEPEST) -> Array:
    """Return, as uint8, the number of rounds of erosion that each voxel of a region survives.

    Parameters
    ----------
    inside
        (z, y, x) boolean region.
    z_every
        Each round whose number from 1 is a multiple of this erodes by the 3 x 3 x 3 cube, and not
        from the array's edge. The others erode each slice by the 3 x 3 square, from the edge too.
    rounds
        Where the count stops.
    """
    shape, core = np.add(inside.shape, 2), (slice(1, -1),) * 3
    rim, left = np.ones(shape, bool), np.zeros(shape, bool)
    rim[core], left[core] = False, inside
    # On the flat array each pass is one long vector operation. What wraps around lands in the rim.
    rim, left = rim.ravel(), left.ravel()
    within, counts = ~rim, np.zeros(left.size, np.uint8)
    for number in range(1, rounds + 1):
        strides = [1, shape[2]]
        if number % z_every == 0:
            left |= rim
            strides.append(shape[1] * shape[2])
        for stride in strides:
            pairs = left[:-stride] & left[stride:]
            np.logical_and(pairs[:-stride], pairs[stride:], out=left[stride:-stride])
        left &= within
        if not left.any():
            break
        counts += left.view(np.uint8)
    return counts.reshape(shape)[core]


def distance_transform(labels: Array) -> Array:
    """Return DM3D's stand-alone distance transform of (z, y, x) labels or a mask, as uint8.

    It is each voxel's chessboard distance to another label or the background, less one: an object's
    outermost layer is 0. It saturates at 32, ignores the voxel size, and is not eroded from the
    image's edge.
    """
    distance = np.zeros(labels.shape, np.uint8)
    for value, box in label_boxes(labels, margin=1).items():
        distance[box] |= erosion_count(labels[box] == value)
    return distance
