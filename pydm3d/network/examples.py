"""A labelled frame, turned into what the network sees and what it should answer."""

from dataclasses import dataclass

import edt
import numpy as np

from pydm3d.core.arrays import Array, Floats
from pydm3d.mesh.regions import label_boxes
from pydm3d.network.grid import Grid, resample, resample_labels
from pydm3d.network.view import View

_BORDER_WIDTH = 1.1
"""In voxels of the network."""


@dataclass(frozen=True, eq=False)
class Example:
    """One frame on the network's grid.

    Attributes
    ----------
    volume
        (z, y, x, channels + 3) float32: the input channels, then border, mask and distance.
    centres
        (objects, 3) positions as (z, y, x) indices.
    weight
        How often training draws from this example, relative to others.
    """

    volume: Floats
    centres: Floats
    weight: float = 1.0


def make_example(view: View, labels: Array, label_grid: Grid, *, weight: float = 1.0) -> Example:
    """Pair an image with the targets of its (z, y, x) labels, which may lie on any grid.

    Targets are drawn at twice the resolution and averaged, so that the mask holds the share of
    each voxel that is inside. The distance is Euclidean, 1 at each object's core; the edge of the
    image is not a surface.
    """
    grid = view.grid
    z, y, x = (side / 2 for side in grid.voxel_size)
    fine = grid.rescaled((z, y, x))
    labels = resample_labels(labels, label_grid, fine).astype(np.uint32)
    step = np.cbrt(z * y * x)
    depth = edt.edt(labels, anisotropy=(z / step, y / step, x / step))
    depth = np.minimum(depth, max(labels.shape))  # infinite where one object fills the image
    distance = np.zeros_like(depth)
    centres = []
    for label, box in label_boxes(labels).items():
        inside = labels[box] == label
        own = depth[box][inside] - 0.5
        distance[box][inside] = own / own.max()
        centres.append([(side.start + side.stop) / 4 for side in box])
    mask = labels > 0
    border = mask & (depth <= 2 * _BORDER_WIDTH)
    heads = [resample(head, fine, grid) for head in (border.view("u1"), mask.view("u1"), distance)]
    volume = np.concatenate([view.image, np.stack(heads, axis=-1)], axis=-1, dtype=np.float32)
    return Example(volume, np.reshape(centres, (-1, 3)), weight)
