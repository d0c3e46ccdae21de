"""Making images of any offset, gain and bit depth look alike to the network."""

import numpy as np
from scipy import ndimage

from pydm3d.core.arrays import Array, Box, Floats
from pydm3d.network.grid import Grid, resample


def unpadded(pixels: Array) -> Box | None:
    """Return the box of a (z, y, x) volume without its flat outer planes; None if all are flat.

    Padding, as drift correction leaves it, says nothing about the background's level.
    """
    box = []
    for axis in range(3):
        planes = np.moveaxis(pixels, axis, 0)
        first = next((i for i, plane in enumerate(planes) if plane.min() < plane.max()), None)
        if first is None:
            return None
        trailing = next(i for i, plane in enumerate(planes[::-1]) if plane.min() < plane.max())
        box.append(slice(first, len(planes) - trailing))
        pixels = np.moveaxis(planes[box[-1]], 0, axis)
    return tuple(box)


def structure(image: Floats) -> tuple[Floats, Floats, float]:
    """Return a smoothed image, its height above its surroundings, and the noise in that height.

    Both images have half the resolution of `image`, a (z, y, x) volume on the network's grid.
    In dense tissue the "noise" is mostly signal, so a threshold made from it needs a cap.
    """
    grid = Grid(image.shape, (1, 1, 1))
    smooth = ndimage.gaussian_filter(resample(image, grid, grid.rescaled((2, 2, 2))), 0.7)
    detail = smooth - ndimage.uniform_filter(smooth, 9)
    sample = detail[::2, ::2, ::2]  # smoothing has made neighbours alike
    return smooth, detail, 1.48 * float(np.median(np.abs(sample - np.median(sample))))


def normalize(image: Floats) -> Floats:
    """Scale a (z, y, x) volume so that its background is near 0 and typical objects near 1.

    The top is a quantile over structure, not over voxels, so that it does not depend on the
    amount of empty space.
    """
    smooth, detail, noise = structure(image)
    salience = detail - min(4 * noise, 0.25 * float(detail.max()))
    salient = salience > 0
    if salient.any():
        low = np.percentile(smooth, 2)
        weights = np.sqrt(salience[salient].astype(float))
        high = np.quantile(smooth[salient], 0.7, weights=weights, method="inverted_cdf")
        if high - low > 3e-6 * abs(high):  # more than the rounding errors of a flat image
            return (image - low) / (high - low)
    return np.zeros_like(image)


def z_scores(images: Floats) -> Floats:
    """Standardize each channel of each (n, z, y, x, channels) image, as the original can."""
    mean, spread = (
        f(images, axis=(1, 2, 3), dtype=float, keepdims=True) for f in (np.mean, np.std)
    )
    return ((images - mean) / np.where(spread < 1e-3, 1, spread)).astype(np.float32)
