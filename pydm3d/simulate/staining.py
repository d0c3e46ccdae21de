"""Where the dye is in simulated nuclei and membranes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import edt
import numpy as np
from scipy import fft, ndimage

from pydm3d.core.arrays import Array, Box, Floats, Ints, VoxelSize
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
        The number of bright dots (dirt, vesicles) for each cell.
    mottling, foci
        The contrast of broad patches, and the brightness of small dense spots.
    nucleolus_size
        In nucleus diameters.
    lumen, apical_wall
        The glow of a cyst's lumen, and the brightness of its lining relative to `outer_wall`.
    debris
        The number of dead cells, which lie in the lumen if there is one.
    crosstalk
        How brightly the membrane marker shows nuclei: their inside, and their envelope.
    level_wall
        The brightness of membranes that face the lens, which polarized light excites less.
    medium
        The uneven glow outside cells: of yolk, gel, or dye in the medium.
    chromosomes
        The size of the clumps of condensed chromatin, in nucleus diameters.
    brush
        The glow of the microvilli that line a lumen, and fill a narrow one.
    """

    brightness_spread: float = 0.2
    texture: float = 0.2
    grain: float = 0.05
    rim: float = 0.15
    nucleoli: int = 1
    cytoplasm: float = 0.04
    outer_wall: float = 0.7
    specks: float = 0.2
    mottling: float = 0.0
    foci: float = 0.0
    nucleolus_size: float = 0.36
    lumen: float = 0.0
    apical_wall: float = 1.0
    debris: float = 0.0
    crosstalk: tuple[float, float] = (0.0, 0.0)
    level_wall: float = 1.0
    medium: float = 0.0
    chromosomes: float = 0.06
    brush: float = 0.0


@dataclass(frozen=True, eq=False)
class Specimen:
    """One frame to stain: (z, y, x) images of its parts, and its typical nucleus in µm."""

    cells: Sequence[Cell]
    nuclei: Array
    bodies: Array
    lumen: Array
    diameter: float
    voxel_size: VoxelSize

    def voxels(self, diameters: float) -> Floats:
        """Return a length in nucleus diameters as voxels along z, y and x."""
        return diameters * self.diameter / np.array(self.voxel_size)


def _noise(sigma: Floats, seed: Sequence[int]) -> Floats:
    """Return a periodic block of noise of deviation 1, blurred over `sigma` voxels."""
    noise = np.random.default_rng(seed).standard_normal((48, 54, 60), np.float32)
    noise = fft.irfftn(ndimage.fourier_gaussian(fft.rfftn(noise), sigma, noise.shape[-1]))
    return (noise - noise.mean()) / noise.std()


def _texture(specimen: Specimen, stain: Stain, scale: float, seed: int) -> Floats:
    """Return a periodic block of multiplicative texture with mean 1."""
    fine, broad, spots = (
        _noise(specimen.voxels(scale * size), [seed, layer])
        for layer, size in enumerate((stain.grain, 0.16, 0.05))
    )
    texture = np.exp(stain.texture * fine + stain.mottling * broad) + stain.foci * (spots > 1.9)
    return texture / texture.mean()


def _tiled(block: Floats, shape: Sequence[int], start: Sequence[int] = (0, 0, 0)) -> Floats:
    for axis, (size, first) in enumerate(zip(shape, start, strict=True)):
        block = block.take(np.arange(first, first + size), axis, mode="wrap")
    return block


def _brightness(count: int, stain: Stain, seed: int) -> Floats:
    """Return a brightness for each cell number up to `count`, the same in every frame."""
    scatter = np.random.default_rng([seed, 1]).normal(size=count + 1)
    return np.exp(stain.brightness_spread * np.clip(scatter, -2.2, 2.2)).astype(np.float32)


def _ball(box: Box, centre: Floats, radii: Floats) -> Array:
    """Return which voxels of a box are inside an ellipsoid, given in (z, y, x) voxels."""
    offsets = zip(np.ogrid[box], centre, radii, strict=True)
    return np.asarray(sum(((index - at) / radius) ** 2 for index, at, radius in offsets) < 1)


def _add_dot(dye: Floats, centre: Floats, radii: Floats, brightness: float) -> None:
    ends = np.clip([centre - radii, centre + radii + 2], 0, dye.shape).astype(int)
    box = tuple(map(slice, *ends.tolist(), strict=True))
    dye[box] += brightness * _ball(box, centre, radii)


def _fog(specimen: Specimen, rng: np.random.Generator) -> Floats:
    """Return a grainy (z, y, x) glow of up to about 1, in banks far wider than a cell."""
    shape = specimen.bodies.shape
    z, y, x = (
        rng.uniform(0, 4) * np.sin(np.arange(n) / unit * rng.uniform(0.3, 1.3) + rng.uniform(0, 7))
        for n, unit in zip(shape, specimen.voxels(1), strict=True)
    )
    level = (z[:, None] + y).astype(np.float32)[..., None] + x.astype(np.float32)
    grain = _noise(specimen.voxels(rng.uniform(0.03, 0.15)), [int(rng.integers(2**31))])
    return _tiled(np.exp(rng.uniform(0, 0.4) * grain), shape) / (1 + np.exp(level))


def _add_litter(dye: Floats, specimen: Specimen, stain: Stain, rng: np.random.Generator) -> None:
    """Add what belongs to no cell: specks anywhere, the glow around cells, and dead cells."""
    for _ in range(rng.poisson(stain.specks * len(specimen.cells))):
        radii = specimen.voxels(rng.uniform(0.035, 0.12))
        _add_dot(dye, rng.random(3) * dye.shape, radii, rng.uniform(0.3, 2.5))
    if stain.medium:
        dye += stain.medium * _fog(specimen, rng) * (specimen.bodies == 0)
    if stain.lumen:
        cloud = np.exp(0.4 * _noise(specimen.voxels(0.15), [int(rng.integers(2**31))]))
        dye += stain.lumen * _tiled(cloud, dye.shape) * specimen.lumen
    if not (count := rng.poisson(stain.debris)):
        return
    room = specimen.lumen if specimen.lumen.any() else specimen.bodies == 0
    places = 3 * np.argwhere(room[::3, ::3, ::3])
    for place in rng.choice(places, count) if len(places) else []:
        brightness, pieces = np.exp(rng.normal(0.2, 0.7)), rng.integers(1, 8)
        for _ in range(pieces):
            radii = specimen.voxels(rng.uniform(0.07, 0.25 / pieces**0.2)) * rng.uniform(
                0.7, 1.3, 3
            )
            centre = place + specimen.voxels(0.2) * rng.normal(size=3)
            _add_dot(dye, centre, radii, brightness * rng.uniform(0.5, 1.3))


def _interphase(
    inside: Array, specimen: Specimen, stain: Stain, rng: np.random.Generator
) -> Floats:
    """Return the rim and the nucleoli of one nucleus, given the voxels inside it."""
    depth = edt.edt(inside, anisotropy=specimen.voxel_size, black_border=True)
    chromatin = 1 + stain.rim * np.exp(-((depth / (0.13 * specimen.diameter)) ** 2))
    box = tuple(map(slice, (0, 0, 0), inside.shape, strict=True))
    for _ in range(stain.nucleoli):
        shift = specimen.voxels(0.13) * rng.normal(size=3)
        size = stain.nucleolus_size * rng.uniform(0.55, 1.45) / stain.nucleoli**0.3
        nucleolus = _ball(box, np.divide(inside.shape, 2) + shift, specimen.voxels(size / 2))
        chromatin[nucleolus & (depth > 0.05 * specimen.diameter)] *= rng.uniform(0.1, 0.6)
    return chromatin


def stain_nuclei(specimen: Specimen, stain: Stain, seed: int) -> Floats:
    """Return the nuclear marker's (z, y, x) density."""
    count = max(cell.number for cell in specimen.cells)
    brightness = _brightness(count, stain, seed)
    dye = np.append(np.float32(0), stain.cytoplasm * brightness[1:])[specimen.bodies]
    _add_litter(dye, specimen, stain, np.random.default_rng([seed, 3]))
    texture = _texture(specimen, stain, 1, seed)
    chromosomes = np.where(_noise(specimen.voxels(stain.chromosomes), [seed, 3]) > 0, 2.8, 0.25)
    boxes = ndimage.find_objects(specimen.nuclei, count)
    for cell in specimen.cells:
        if (box := boxes[cell.number - 1]) is None:
            continue
        rng = np.random.default_rng([seed, cell.number, 2])
        inside = specimen.nuclei[box] == cell.number
        start = rng.integers(0, 48, 3).tolist()
        chromatin = _tiled(texture, inside.shape, start) ** rng.uniform(0.6, 1.4)
        if cell.mitotic or cell.age == 0:
            ragged = rng.uniform(0.2, 1)
            chromatin *= 1.7 * (1 - ragged) + ragged * _tiled(chromosomes, inside.shape, start)
        else:
            chromatin *= _interphase(inside, specimen, stain, rng)
        np.copyto(dye[box], brightness[cell.number] * chromatin, where=inside)
    return dye


def _add_walls(
    dye: Floats, labels: Array, thicknesses: Floats, strength: Callable[[Ints, Ints], Floats]
) -> None:
    """Stain the faces between unequal labels, by `strength` of the label on either side."""
    for axis, thickness in enumerate(thicknesses):
        values, target = np.moveaxis(labels, axis, 0), np.moveaxis(dye, axis, 0)
        faces = np.nonzero(values[1:] != values[:-1])
        wall = thickness * strength(values[1:][faces].astype(int), values[:-1][faces].astype(int))
        target[1:][faces] += wall
        target[:-1][faces] += wall


def stain_membranes(specimen: Specimen, stain: Stain, seed: int) -> Floats:
    """Return the membrane marker's (z, y, x) density."""
    hollow = max(cell.number for cell in specimen.cells) + 1
    brightness = _brightness(hollow, stain, seed + 1)
    brightness[[0, hollow]] = 0
    facing = np.ones_like(brightness)
    facing[[0, hollow]] = 2 * stain.outer_wall * np.array([1, stain.apical_wall])
    walls = _brightness(1008, stain, seed + 2)

    def strength(a: Ints, b: Ints) -> Floats:
        own = walls[(a * b + 31 * (a + b)) % len(walls)]
        return (brightness[a] + brightness[b]) / 2 * facing[a] * facing[b] * own

    dye = (stain.cytoplasm * brightness)[specimen.bodies]
    inside, envelope = stain.crosstalk
    dye[specimen.nuclei > 0] = inside
    thickness = specimen.voxels(0.06) * [stain.level_wall, 1, 1]
    if envelope:
        _add_walls(dye, specimen.nuclei, thickness, lambda a, _: np.full(len(a), envelope))
    _add_walls(dye, np.where(specimen.lumen, hollow, specimen.bodies), thickness, strength)
    if stain.brush and specimen.lumen.any():
        window = 2 * (specimen.voxels(0.5).astype(int)) + 1
        tissue = ndimage.uniform_filter(specimen.bodies > 0, window, np.float32)
        dye += 2 * stain.brush * tissue * specimen.lumen
    dye *= _tiled(_texture(specimen, stain, 1.6, seed + 1), dye.shape)
    _add_litter(dye, specimen, stain, np.random.default_rng([seed, 4]))
    return dye
