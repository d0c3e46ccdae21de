"""Random patches of the examples, as other specimens and microscopes might have shown them."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pydm3d.core.arrays import Floats
from pydm3d.core.jit import kernel
from pydm3d.network.examples import Example
from pydm3d.network.grid import Grid, resample
from pydm3d.network.intensity import z_scores
from pydm3d.network.model import HEADS, Model

PATCH = 48
"""The side of a training patch, in voxels."""


@kernel
def _mirrored(position: float, size: int) -> tuple[int, int, np.float32]:
    """Return the two voxels around a position, mirrored into the volume, and its fraction."""
    last = size - 1
    position = abs(position)
    while position > last > 0:
        position = abs(2 * last - position)
    low = min(int(position), last)
    return low, min(low + 1, last), np.float32(position - low)


@kernel
def _warp(volume: Floats, steps: Floats, out: Floats) -> None:
    """Sample voxel (i, j, k) at ``steps[0, i] + steps[1, j] + steps[2, k]``, trilinearly."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            z, y, x = steps[0, i] + steps[1, j]
            for k in range(out.shape[2]):
                z0, z1, w = _mirrored(z + steps[2, k, 0], volume.shape[0])
                y0, y1, v = _mirrored(y + steps[2, k, 1], volume.shape[1])
                x0, x1, u = _mirrored(x + steps[2, k, 2], volume.shape[2])
                for c in range(out.shape[3]):
                    a = volume[z0, y0, x0, c] + u * (volume[z0, y0, x1, c] - volume[z0, y0, x0, c])
                    b = volume[z0, y1, x0, c] + u * (volume[z0, y1, x1, c] - volume[z0, y1, x0, c])
                    d = volume[z1, y0, x0, c] + u * (volume[z1, y0, x1, c] - volume[z1, y0, x0, c])
                    e = volume[z1, y1, x0, c] + u * (volume[z1, y1, x1, c] - volume[z1, y1, x0, c])
                    near, far = a + v * (b - a), d + v * (e - d)
                    out[i, j, k, c] = near + w * (far - near)


def _cut(example: Example, strength: float, rng: np.random.Generator) -> Floats:
    """Cut a flipped, turned, stretched and bent patch, most often near an object."""
    shape = np.array(example.volume.shape[:3])
    centre = rng.random(3) * shape
    if len(example.centres) and rng.random() < 0.85:
        centre = rng.choice(example.centres) + rng.normal(0, PATCH / 8, 3)
    margin = np.minimum(0.4 * PATCH, shape / 2)
    centre = np.clip(centre, margin, shape - margin)
    axes = np.diag(rng.choice([-1.0, 1.0], 3))
    along = np.arange(PATCH) - PATCH // 2
    if rng.random() < 0.15:  # whole voxels keep the sharpness that interpolation takes away
        steps = along[:, None] * axes[[0, *rng.permutation([1, 2])], None]
        centre = np.round(centre)
    else:
        # Blur is longest along z in every microscope, so patches turn about z only.
        turn = Rotation.from_rotvec([rng.uniform(0, 2 * np.pi), 0, 0]).as_matrix()
        stretch = np.exp(strength * (rng.uniform(-0.25, 0.25) + rng.normal(0, [0.13, 0.08, 0.08])))
        waves = np.sin(
            along[:, None] * rng.uniform(0.1, 0.3, (3, 1, 3)) + 7 * rng.random((3, 1, 3))
        )
        steps = along[:, None] * (stretch[:, None] * axes @ turn)[:, None]
        steps += strength * rng.uniform(0, 0.9) * waves
    steps[0] += centre
    patch = np.empty((PATCH, PATCH, PATCH, example.volume.shape[-1]), np.float32)
    _warp(example.volume, steps, patch)
    return patch


def _restyle(image: Floats, strength: float, rng: np.random.Generator) -> Floats:
    """Change the contrast, noise and sharpness of a normalized (z, y, x) patch."""

    def sometimes(chance: float) -> bool:
        return rng.random() < chance * strength

    def ramp(slope: float) -> Floats:
        z, y, x = np.linspace(-1, 1, PATCH, dtype=np.float32) * rng.normal(0, slope, (3, 1))
        return (z[:, None, None] + y[:, None] + x).astype(np.float32)

    grid = Grid(image.shape, (1, 1, 1))
    if sometimes(0.4):
        image = np.sign(image) * np.abs(image) ** float(np.exp(rng.uniform(-0.35, 0.4)))
    if sometimes(0.3):
        image = image * np.exp(ramp(0.35))
    if sometimes(0.3):
        slices, pixel = rng.uniform(1, 3.5), rng.uniform(1, 1.6)
        coarse = grid.rescaled((slices, pixel, pixel))
        noise = resample(rng.standard_normal(coarse.shape, np.float32), coarse, grid)
        image = image + rng.uniform(0, 0.22) * noise * np.sqrt(np.abs(image) + rng.uniform(0.05, 1))
    if sometimes(0.25):  # denoised, or out of focus
        image = ndimage.gaussian_filter(image, rng.uniform(0.3, 1) * np.array([1.3, 0.9, 0.9]))
    if sometimes(0.2):  # deconvolved, or with its background subtracted
        image = image - rng.uniform(0.1, 0.6) * ndimage.uniform_filter(image, rng.integers(3, 12))
        image = 1.3 * np.maximum(image - rng.uniform(0, 0.08), 0)
    if sometimes(0.12):  # fewer slices
        coarse = grid.rescaled((rng.uniform(1.5, 3.5), 1, 1))
        image = resample(resample(image, grid, coarse), coarse, grid)
    if sometimes(0.25):
        image = image + rng.uniform(-0.1, 0.3) + ramp(0.06)
    return image * float(np.exp(strength * rng.normal(0, 0.35)))


def draw_batch(
    examples: Sequence[Example], model: Model, size: int, strength: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return (size, z, y, x, channels) inputs for a model, and their (size, z, y, x, 3) targets.

    At `strength` 0, patches are only flipped and turned; 1 suits a model for unknown microscopes.
    """
    weights = np.array([example.weight for example in examples])
    chosen = rng.choice(len(examples), size, p=weights / weights.sum())
    patches = np.stack([_cut(examples[index], strength, rng) for index in chosen])
    images, targets = (part.copy() for part in np.split(patches, [-len(HEADS)], axis=-1))
    if model.normalization == "structure":
        for image in images:
            for channel in range(image.shape[-1]):
                image[..., channel] = _restyle(image[..., channel], strength, rng)
    return z_scores(images) if model.normalization == "z-score" else images, targets
