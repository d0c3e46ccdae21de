"""How a microscope turns dye into pixels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pydm3d.core.arrays import Array, Floats, Shape, VoxelSize


@dataclass(frozen=True)
class Microscope:
    """The optics and the camera of a simulation.

    Attributes
    ----------
    blur
        The Gaussian sigma of the point-spread function along z and across, in µm.
    haze
        The share of out-of-focus light.
    fading
        The brightness of the deepest part of the tissue relative to the nearest.
    photons, background
        The counts in a voxel of a typical nucleus, and in an empty one.
    read_noise, offset
        Of the camera, in counts.
    """

    blur: tuple[float, float] = (0.7, 0.25)
    haze: float = 0.15
    fading: float = 0.6
    photons: float = 80.0
    background: float = 3.0
    read_noise: float = 2.0
    offset: float = 100.0


def focus(
    dye: Floats, microscope: Microscope, *, voxel_size: VoxelSize, every: Shape, diameter: float
) -> Floats:
    """Blur and dim a (z, y, x) density, and keep one voxel in `every` along each axis."""
    light = dye
    for axis, sigma in enumerate((*microscope.blur, microscope.blur[1])):
        # A pixel of the camera averages over its area; a slice does not over its spacing.
        pixel = (every[axis] ** 2 - 1) / 12 if axis else 0
        width = np.sqrt((sigma / voxel_size[axis]) ** 2 + pixel)
        light = ndimage.gaussian_filter1d(light, width, axis, mode="nearest", truncate=3)
        light = light[(slice(None),) * axis + (slice(None, None, every[axis]),)]
    window = np.array([1.2, 0.5, 0.5]) * diameter / np.multiply(voxel_size, every)
    window = 2 * (window // 2).astype(int) + 1
    haze = ndimage.uniform_filter(ndimage.uniform_filter(light, window), window)
    fading = microscope.fading ** np.linspace(0, 1, len(light), dtype=np.float32)
    return (light + microscope.haze * haze) * fading[:, None, None]


def expose(light: Floats, microscope: Microscope, rng: np.random.Generator) -> Array:
    """Return the uint16 pixels that the camera records of a (z, y, x) brightness."""
    pixels = np.empty(light.shape, np.uint16)
    for plane, brightness in zip(pixels, light, strict=True):
        counts = microscope.photons * brightness + microscope.background
        noise = rng.standard_normal(counts.shape, np.float32)
        if microscope.photons < 30:
            counts = rng.poisson(counts) + microscope.read_noise * noise
        else:  # shot noise is Gaussian by now, which is much quicker to draw
            counts += np.sqrt(counts + microscope.read_noise**2) * noise
        plane[:] = np.clip(counts + (microscope.offset + 0.5), 0, 65535)
    return pixels
