"""From a prediction to numbered objects."""

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.mesh.seeding import split_distance
from pydm3d.mesh.watershed import watershed
from pydm3d.network.model import Model
from pydm3d.network.prediction import Prediction

CORE = 0.55
"""The part of a nucleus, by diameter, that seeds its cell."""
_TOP = 254
"""The height of an object's core; 255 is for seeds."""
_FRINGE = 0.1
"""Labels reach out to this level of the mask, beyond the surface at 0.5."""
_SADDLE = 0.8
"""Two peaks are two objects if the pass between them is below this share of the lower."""
_SEEDED_SADDLE = 0.45
"""The same where nuclei have told how many cells there are."""
_LEAST_PEAK = 0.58
_LEAST_VOLUME = 0.08
"""Of a typical object's."""
_LEAST_CLARITY = 0.88
"""An object's mean mask over that of the frame's clearest objects. Haze and debris have less."""


def _heights(prediction: Prediction) -> Array:
    """Return a uint8 landscape with a peak in each object, and a frame of zeros around it."""
    inside = prediction.mask > _FRINGE
    mask, border = prediction.mask[inside], prediction.border[inside]
    height = 0.85 * np.minimum(prediction.distance[inside], 1) + 0.15 * mask * (1 - border / 2)
    heights = np.zeros([n + 2 for n in inside.shape], np.uint8)
    heights[1:-1, 1:-1, 1:-1][inside] = 1 + height * (_TOP - 1)
    return heights


def _flood(heights: Array, saddle: float) -> tuple[Ints, Ints]:
    apart_below = np.append(np.ceil(saddle * np.arange(_TOP + 1)), 256).astype(np.int64)
    basins, peaks, _ = watershed(heights, apart_below, np.empty((0, 3), np.int64))
    return basins[1:-1, 1:-1, 1:-1], peaks


def find_objects(prediction: Prediction, model: Model) -> tuple[Array, Floats, Floats]:
    """Return (z, y, x) labels from 1, and each object's volume in voxels and its certainty.

    Certainty is the height of the object's peak: near 1 where the network is sure.
    """
    if model.distance == "erosion":
        labels = split_distance(prediction.distance, prediction.grid.voxel_size)
        volumes = np.bincount(labels.ravel())[1:].astype(float)
        return labels, volumes, np.ones_like(volumes)
    basins, peaks = _flood(_heights(prediction), _SADDLE)
    inside = prediction.mask > 0.5
    volumes, masses = (
        np.bincount(basins[inside], weights, len(peaks))
        for weights in (None, prediction.mask[inside])
    )
    size = model.object_size or 10
    typical = np.pi / 6 * size**2 * min(size, *basins.shape)  # a thin stack holds only slabs
    real = (peaks > _LEAST_PEAK * _TOP) & (volumes > _LEAST_VOLUME * typical)
    if real.any():
        clarity = masses[real] / volumes[real]
        real[real] = clarity > _LEAST_CLARITY * np.quantile(clarity, 0.9)
    numbers = (np.cumsum(real) * real).astype(np.uint32)
    return numbers[basins], volumes[real].astype(float), peaks[real] / _TOP


def grow_cells(prediction: Prediction, cores: Array) -> Array:
    """Return (z, y, x) labels of the cells around `cores`, labels that do not touch each other.

    A space that is walled off from every core, such as a lumen, belongs to no cell.
    """
    heights = _heights(prediction)
    seeded = cores > 0
    heights[1:-1, 1:-1, 1:-1][seeded] = _TOP + 1
    basins, peaks = _flood(heights, _SEEDED_SADDLE)
    numbers = np.zeros(len(peaks), cores.dtype)
    numbers[basins[seeded]] = cores[seeded]
    return numbers[basins]
