"""Random patches of the examples, as other specimens and microscopes might have shown them."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.jit import kernel
from pydm3d.core.parallel import thread_map
from pydm3d.network.examples import Example
from pydm3d.network.grid import Grid, resample
from pydm3d.network.intensity import z_scores
from pydm3d.network.model import HEADS, Model
from pydm3d.network.plan import TrainingPlan

type Batch = tuple[Floats, Floats]
"""A model's (n, z, y, x, channels) inputs and their (n, z, y, x, 3) targets."""
Index = np.uint64
"""Unsigned, so that the kernels need not test for indices that count from the end."""
_UNGUIDED = 0.35
"""The share of patches in which a guided model is not shown the nuclei."""


@kernel
def _locate(start: np.float32, steps: Floats, size: int, low: Ints, fractions: Floats) -> None:
    """Find the voxel below each position along one axis, mirrored into the volume."""
    period = np.float32(max(2 * size - 2, 1))
    for k in range(len(low)):
        turns = (start + steps[k]) / period
        position = period * abs(turns - np.rint(turns))
        low[k] = min(int(position), max(size - 2, 0))
        fractions[k] = position - np.float32(low[k])


@kernel
def _warp(volume: Floats, steps: Floats, image: Floats, target: Floats) -> None:
    """Sample voxel (i, j, k) at ``steps[0, :, i] + steps[1, :, j] + steps[2, :, k]``, trilinearly.

    The volume's first channels go to `image`, and its last three to `target`.
    """
    depth, height, width, channels = volume.shape
    flat, side, inputs = volume.ravel(), image.shape[0], image.shape[3]
    dx, dy = Index(channels * (width > 1)), Index(width * channels * (height > 1))
    dz = Index(height * width * channels * (depth > 1))
    low, fractions = np.empty((3, side), np.int32), np.empty((3, side), np.float32)
    row = np.empty(side, np.float32)
    for i in range(side):
        for j in range(side):
            for axis in range(3):
                start = steps[0, axis, i] + steps[1, axis, j]
                _locate(start, steps[2, axis], volume.shape[axis], low[axis], fractions[axis])
            for channel in range(channels):
                for k in range(side):
                    at = Index(((low[0, k] * height + low[1, k]) * width + low[2, k]) * channels)
                    at += Index(channel)
                    w, v, u = fractions[0, k], fractions[1, k], fractions[2, k]
                    a, b, c, d = flat[at], flat[at + dy], flat[at + dz], flat[at + dz + dy]
                    at += dx
                    a, b = a + u * (flat[at] - a), b + u * (flat[at + dy] - b)
                    c, d = c + u * (flat[at + dz] - c), d + u * (flat[at + dz + dy] - d)
                    near, far = a + v * (b - a), c + v * (d - c)
                    row[k] = near + w * (far - near)
                out = (
                    image[i, j, :, channel]
                    if channel < inputs
                    else target[i, j, :, channel - inputs]
                )
                for k in range(side):
                    out[k] = row[k]


def _placement(example: Example, side: int, strength: float, rng: np.random.Generator) -> Floats:
    """Return `_warp`'s steps for a flipped, turned, stretched and bent patch near an object."""
    shape = np.array(example.volume.shape[:3])
    centre = rng.random(3) * shape
    if len(example.centres) and rng.random() < 0.85:
        centre = rng.choice(example.centres) + rng.normal(0, side / 8, 3)
    margin = np.minimum(0.4 * side, shape / 2)
    centre = np.clip(centre, margin, shape - margin)
    axes = np.diag(rng.choice([-1.0, 1.0], 3))
    along = np.arange(side) - side // 2
    if rng.random() < 0.15:  # whole voxels keep the sharpness that interpolation takes away
        steps = along[:, None] * axes[[0, *rng.permutation([1, 2])], None]
        centre = np.round(centre)
    else:
        # Blur is longest along z in every microscope, so patches turn about z only.
        turn = Rotation.from_rotvec([rng.uniform(0, 2 * np.pi), 0, 0]).as_matrix()
        stretch = np.exp(strength * (rng.uniform(-0.25, 0.25) + rng.normal(0, [0.13, 0.08, 0.08])))
        pitch = rng.uniform(0.07, 0.35, (3, 1, 3))
        phases = along[:, None] * pitch + 7 * rng.random((3, 1, 3))
        steps = along[:, None] * (stretch[:, None] * axes @ turn)[:, None]
        steps += strength * rng.uniform(0, 0.24) * np.sin(phases) / pitch
    steps[0] += centre
    return np.ascontiguousarray(steps.transpose(0, 2, 1), np.float32)


def _restyle(image: Floats, strength: float, rng: np.random.Generator) -> Floats:
    """Change the contrast, noise and sharpness of a normalized (z, y, x) patch."""

    def sometimes(chance: float) -> bool:
        return rng.random() < chance * strength

    def cloud(*cell: float) -> Floats:
        """Return noise that changes over about `cell` voxels along z, y and x."""
        coarse = grid.rescaled((cell[0], cell[1], cell[2]))
        return resample(rng.standard_normal(coarse.shape, np.float32), coarse, grid)

    grid = Grid(image.shape, (1, 1, 1))
    if sometimes(0.4):
        image = np.sign(image) * np.abs(image) ** float(np.exp(rng.uniform(-0.4, 0.45)))
    if sometimes(0.4):  # uneven staining or light
        image = image * np.exp(rng.uniform(0.1, 0.5) * cloud(*rng.uniform(12, 40, 3)))
    if sometimes(0.15):  # the stripes of a light sheet, or a flickering laser
        cell = [(3, 2, 99), (3, 99, 2), (1.5, 99, 99)][rng.integers(3)]
        image = image * np.exp(
            rng.uniform(0.05, 0.2) * cloud(*np.multiply(cell, rng.uniform(1, 2)))
        )
    if sometimes(0.3):
        pixel = rng.uniform(1, 1.8)
        noise = cloud(rng.uniform(1, 3.5), pixel, pixel)
        if sometimes(0.3):  # single photons
            noise = np.maximum(noise, 0) ** 2 - 0.3
        noise *= rng.uniform(0, 0.28)
        image = image + noise * np.sqrt(np.abs(image) + rng.uniform(0.05, 1))
    if sometimes(0.25):  # denoised, or out of focus
        image = ndimage.gaussian_filter(image, rng.uniform(0.3, 1) * np.array([1.3, 0.9, 0.9]))
    if sometimes(0.2):  # deconvolved, or with its background subtracted
        image = image - rng.uniform(0.1, 0.6) * ndimage.uniform_filter(image, rng.integers(3, 12))
        image = 1.3 * np.maximum(image - rng.uniform(0, 0.08), 0)
    if sometimes(0.12):  # fewer slices
        coarse = grid.rescaled((rng.uniform(1.5, 3.5), 1, 1))
        image = resample(resample(image, grid, coarse), coarse, grid)
    if sometimes(0.05):  # masked by a threshold
        image = image * (ndimage.uniform_filter(image, 3) > rng.uniform(0.05, 0.2))
    if sometimes(0.08):  # saturated
        image = np.minimum(image, rng.uniform(0.8, 1.6))
    if sometimes(0.25):
        image = image + rng.uniform(-0.1, 0.3) + 0.07 * cloud(30, 30, 30)
    return image * float(np.exp(strength * rng.normal(-0.05, 0.42)))


def draw_batch(
    examples: Sequence[Example], model: Model, plan: TrainingPlan, rng: np.random.Generator
) -> Batch:
    """Return one batch of random patches for a model."""
    weights = np.array([example.weight for example in examples])
    chosen = rng.choice(len(examples), plan.batch_size, p=weights / weights.sum())
    images, targets = (
        np.empty((plan.batch_size, *[plan.patch] * 3, channels), np.float32)
        for channels in (model.n_inputs, len(HEADS))
    )
    for index, image, target in zip(chosen, images, targets, strict=True):
        steps = _placement(examples[index], plan.patch, plan.augmentation, rng)
        _warp(examples[index].volume, steps, image, target)
        for channel in range(len(model.channels)) if model.normalization == "structure" else ():
            image[..., channel] = _restyle(image[..., channel], plan.augmentation, rng)
        if model.guided and rng.random() < _UNGUIDED:
            image[..., -1] = 0
    return z_scores(images) if model.normalization == "z-score" else images, targets


def batches(examples: Sequence[Example], model: Model, plan: TrainingPlan) -> Iterator[Batch]:
    """Yield the batch of each step that a model has yet to take. Threads draw them ahead."""

    def draw(step: int) -> Batch:
        return draw_batch(examples, model, plan, np.random.default_rng([plan.seed, step]))

    return thread_map(draw, count(model.trained[0]), workers=8)
