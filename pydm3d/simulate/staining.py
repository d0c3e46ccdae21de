"""Where the dye is in simulated nuclei and membranes."""

from collections.abc import Sequence
from dataclasses import dataclass

import edt
import numpy as np
from scipy import ndimage

from pydm3d.core.arrays import Array, Floats, VoxelSize
from pydm3d.simulate.tissue import Cell


@dataclass(frozen=True)
class Stain:
    """How the markers look. Strengths are relative to a typical nucleus or membrane.

    Attributes
    ----------
    brightness_spread
        The scatter from cell to cell, and from wall to wall, as a logarithm.
    texture, grain
        The contrast of chromatin or of membrane patches, and its size in nucleus diameters.
    rim
        The extra brightness of a nucleus's edge; negative for a bright core.
    nucleoli
        The number of dark spots in a nucleus.
    cytoplasm
        The glow of the rest of the cell.
    outer_wall
        The brightness of membranes that face no other cell.
    specks
        The number of bright dots (debris, vesicles) for each cell.
    """

    brightness_spread: float = 0.2
    texture: float = 0.2
    grain: float = 0.05
    rim: float = 0.15
    nucleoli: int = 1
    cytoplasm: float = 0.04
    outer_wall: float = 0.7
    specks: float = 0.2


def _grain(stain: Stain, diameter: float, voxel_size: VoxelSize, seed: int) -> Floats:
    """Return a periodic block of multiplicative texture with mean 1."""
    noise = np.random.default_rng(seed).standard_normal((47, 53, 59), np.float32)
    noise = ndimage.gaussian_filter(
        noise, stain.grain * diameter / np.array(voxel_size), mode="wrap"
    )
    texture = np.exp(stain.texture * noise / noise.std())
    return texture / texture.mean()


def _tiled(block: Floats, shape: Sequence[int], start: Sequence[int] = (0, 0, 0)) -> Floats:
    for axis, (size, first) in enumerate(zip(shape, start, strict=True)):
        block = block.take(np.arange(first, first + size), axis, mode="wrap")
    return block


def _brightness(count: int, stain: Stain, seed: int) -> Floats:
    """Return a brightness for each cell number up to `count`, the same in every frame."""
    scatter = np.random.default_rng([seed, 1]).normal(size=count + 1)
    return np.exp(stain.brightness_spread * np.clip(scatter, -2.2, 2.2)).astype(np.float32)


def _add_specks(
    dye: Floats, count: float, radius: float, voxel_size: VoxelSize, rng: np.random.Generator
) -> None:
    for _ in range(rng.poisson(count)):
        radii = radius * rng.uniform(0.3, 1) / np.array(voxel_size)
        centre = rng.random(3) * dye.shape
        box = tuple(
            slice(max(0, int(c - r)), min(n, int(c + r) + 2))
            for c, r, n in zip(centre, radii, dye.shape, strict=True)
        )
        squared = sum(
            ((i - c) / r) ** 2 for i, c, r in zip(np.ogrid[box], centre, radii, strict=True)
        )
        dye[box] += rng.uniform(0.3, 2.5) * (squared < 1)


def stain_nuclei(
    nuclei: Array,
    bodies: Array,
    cells: Sequence[Cell],
    stain: Stain,
    *,
    diameter: float,
    voxel_size: VoxelSize,
    seed: int,
) -> Floats:
    """Return the nuclear marker's (z, y, x) density, given label images of nuclei and cells."""
    count = max(cell.number for cell in cells)
    brightness = _brightness(count, stain, seed)
    dye = np.append(np.float32(0), stain.cytoplasm * brightness[1:])[bodies]
    grain = _grain(stain, diameter, voxel_size, seed)
    boxes = ndimage.find_objects(nuclei, count)
    for cell in cells:
        if (box := boxes[cell.number - 1]) is None:
            continue
        rng = np.random.default_rng([seed, cell.number, 2])
        inside = nuclei[box] == cell.number
        chromatin = _tiled(grain, inside.shape, rng.integers(0, 47, 3).tolist())
        if cell.mitotic or cell.age == 0:
            chromatin = 1.7 * chromatin**1.5
        else:
            depth = edt.edt(inside, anisotropy=voxel_size, black_border=True)
            chromatin = chromatin * (1 + stain.rim * np.exp(-((depth / (0.13 * diameter)) ** 2)))
            for _ in range(stain.nucleoli):
                centre = (cell.centre + cell.pose @ rng.normal(0, 0.13 * diameter, 3))[::-1]
                offsets = zip(np.ogrid[box], voxel_size, centre, strict=True)
                squared = sum((i * step - c) ** 2 for i, step, c in offsets)
                radius = diameter * rng.uniform(0.1, 0.26) / stain.nucleoli**0.3
                chromatin[squared < radius**2] *= rng.uniform(0.1, 0.6)
        np.copyto(dye[box], brightness[cell.number] * chromatin, where=inside)
    rng = np.random.default_rng([seed, 3])
    _add_specks(dye, stain.specks * len(cells), 0.11 * diameter, voxel_size, rng)
    return dye


def stain_membranes(
    nuclei: Array, bodies: Array, stain: Stain, *, diameter: float, voxel_size: VoxelSize, seed: int
) -> Floats:
    """Return the membrane marker's (z, y, x) density, given label images of nuclei and cells."""
    brightness = _brightness(int(bodies.max()), stain, seed + 1)
    brightness[0] = 0
    walls = _brightness(1008, stain, seed + 2)
    dye = np.zeros(bodies.shape, np.float32)
    for axis, step in enumerate(voxel_size):
        labels, target = np.moveaxis(bodies, axis, 0), np.moveaxis(dye, axis, 0)
        faces = np.nonzero(labels[1:] != labels[:-1])
        a, b = labels[1:][faces].astype(int), labels[:-1][faces].astype(int)
        wall = (brightness[a] + brightness[b]) * walls[(a * b + 31 * (a + b)) % len(walls)]
        wall *= np.where(a * b == 0, stain.outer_wall, 0.5) * 0.06 * diameter / step
        target[1:][faces] += wall
        target[:-1][faces] += wall
    dye += (stain.cytoplasm * brightness)[bodies] * (nuclei == 0)
    dye *= _tiled(_grain(stain, 2 * diameter, voxel_size, seed + 1), dye.shape)
    rng = np.random.default_rng([seed, 4])
    _add_specks(dye, stain.specks * len(brightness), 0.13 * diameter, voxel_size, rng)
    return dye
