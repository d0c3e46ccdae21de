"""An image as a model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pydm3d.core.arrays import Array, Box, Floats, VoxelSize
from pydm3d.network.grid import Grid, resample
from pydm3d.network.intensity import normalize, unpadded
from pydm3d.network.model import Model


@dataclass(frozen=True, eq=False)
class View:
    """A resampled and normalized (z, y, x, channels) float32 image, and where it lies."""

    image: Floats
    grid: Grid

    def cropped(self, box: Box) -> View:
        """Return the part in a box of voxels."""
        return View(self.image[box], self.grid.cropped(box))

    def guided_by(self, cores: Array) -> View:
        """Return a guided model's view with (z, y, x) labels of the nuclei's cores filled in."""
        image = self.image.copy()
        image[..., -1] = cores > 0
        return View(image, self.grid)


def _without_offset(pixels: Array) -> Array:
    """Keep float32, which resampling works in, from losing the signal on top of a large offset."""
    if np.can_cast(pixels.dtype, np.float32):
        return pixels
    signal = np.empty(pixels.shape, np.float32)
    return np.subtract(pixels, pixels.flat[0], out=signal, dtype=float, casting="unsafe")


def view_of(
    channels: Sequence[Array], voxel_size: VoxelSize, model: Model, diameter: float | None
) -> View:
    """Prepare the (z, y, x) channels of a frame whose objects are `diameter` µm across.

    For a guided model, no nuclei are known yet.
    """
    source = Grid(channels[0].shape, voxel_size)
    if model.normalization == "structure" and (box := unpadded(channels[0])):
        source, channels = source.cropped(box), [pixels[box] for pixels in channels]
    if model.normalization == "structure":
        channels = [_without_offset(pixels) for pixels in channels]
    grid = source.rescaled(model.grid_size(voxel_size, diameter))
    images = [resample(pixels, source, grid) for pixels in channels]
    if model.normalization == "structure":
        images = [normalize(image) for image in images]
    if model.guided:
        images.append(np.zeros(grid.shape, np.float32))
    return View(np.stack(images, axis=-1), grid)


def typical_diameter(volumes: Floats) -> float:
    """Return the diameter of a sphere as large as a typical one of these volumes.

    The median is weighted by area, so that specks and objects cut by the edge count for little.
    """
    diameters = np.cbrt(6 / np.pi * volumes)
    return float(np.quantile(diameters, 0.5, weights=diameters**2, method="inverted_cdf"))
