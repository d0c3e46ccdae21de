"""Where the cells of a simulated organoid are: packing, jostling, growth and division."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pydm3d.core.arrays import Floats

Form = Literal["ball", "cyst", "sheet"]
SHORTEST_CYCLE = 20
"""Frames from a cell's birth until it can divide."""


@dataclass(frozen=True)
class Tissue:
    """The biology of a simulation.

    Attributes
    ----------
    form
        A solid ball, a cyst around a lumen, or a flat sheet.
    diameter
        Of a sphere with a typical nucleus's volume, in µm.
    spacing
        The distance between neighbouring cells, in nucleus diameters. Near 1, nuclei touch.
    height
        A cell's length over its width, at right angles to the tissue's surface.
    stagger
        How far a cyst's nuclei sit above and below the middle of its wall, in nucleus diameters.
    elongation
        A typical nucleus's length over its width; below 1 it is flat.
    size_spread, roughness
        The relative scatter of nucleus diameters, and the relative height of their bumps.
    division_rate
        The chance in each frame that a cell old enough divides.
    motility, drift
        The steps of single cells and of the whole organoid, in µm a frame.
    rotation
        Of the whole organoid, in degrees a frame.
    polarity
        From -1 to 1: how far toward the outer end of its cell a nucleus sits.
    tension
        From 0, where each cell bulges, to about 0.4, where the tissue's surface is smooth.
    curvature
        From 0, where the walls between cells are flat, to about 0.25. Nuclei ignore it.
    dent
        From 0 to about 0.7: how deep a hollow may make a nucleus bean-shaped, in its radii.
    rounding
        From 0 to 1: how far a mitotic cell swells to a ball, in which chromosomes spread out.
    """

    form: Form = "ball"
    diameter: float = 8.0
    spacing: float = 1.25
    height: float = 1.2
    stagger: float = 0.1
    elongation: float = 1.25
    size_spread: float = 0.08
    roughness: float = 0.04
    division_rate: float = 0.008
    motility: float = 0.4
    drift: float = 0.5
    rotation: float = 4.0
    polarity: float = 0.0
    tension: float = 0.0
    curvature: float = 0.0
    dent: float = 0.0
    rounding: float = 0.0

    def radius(self, cell: Cell) -> float:
        """Return half the room that a cell takes between its neighbours, in µm."""
        swelling = 1 + cell.mitotic * self.rounding * (1.35 * self.height ** (1 / 3) - 1)
        return swelling * cell.growth * self.spacing * self.diameter / 2


@dataclass(frozen=True)
class Cell:
    """One cell in one frame. Lengths are in µm, points are (x, y, z).

    `pose` is a rotation matrix whose last column is the nucleus's main axis, `normal` the
    direction in which the cell is tall, and `size` its grown diameter relative to the typical one.
    """

    number: int
    mother: int | None
    age: int
    size: float
    centre: Floats
    pose: Floats
    normal: Floats
    mitotic: bool = False

    @property
    def growth(self) -> float:
        """The cell's diameter relative to the typical one: half its volume at birth."""
        return self.size * (1 - 0.5 * np.exp(-self.age / 12)) ** (1 / 3)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _confine(centres: Floats, radii: Floats, levels: Floats, form: Form) -> Floats:
    """Return the pull on each cell toward the tissue's form."""
    if form == "cyst":
        shell = np.sqrt((radii**2).sum() / 3.7)
        return 0.3 * ((shell + levels[:, None]) * _unit(centres) - centres)
    if form == "sheet":
        flat = centres * [1, 1, 0]
        outside = np.linalg.norm(flat, axis=1) + 0.7 * radii - np.sqrt((radii**2).sum() / 0.9)
        return -0.3 * (np.maximum(outside, 0)[:, None] * _unit(flat) + centres * [0, 0, 1])
    outside = np.linalg.norm(centres, axis=1) + 0.7 * radii - np.cbrt((radii**3).sum() / 0.7)
    return -0.3 * np.maximum(outside, 0)[:, None] * _unit(centres)


def _settle(cells: list[Cell], tissue: Tissue, steps: int) -> list[Cell]:
    """Let overlapping cells push each other apart within the tissue's form."""
    centres = np.array([cell.centre for cell in cells])
    radii = np.array([tissue.radius(cell) for cell in cells])
    levels = tissue.stagger * tissue.diameter * np.sin([2.4 * cell.number for cell in cells])
    for _ in range(steps):
        first, second = KDTree(centres).query_pairs(2 * radii.max(), output_type="ndarray").T
        apart = centres[first] - centres[second]
        overlap = np.maximum(radii[first] + radii[second] - np.linalg.norm(apart, axis=1), 0)
        push = 0.3 * overlap[:, None] * _unit(apart)
        centres += _confine(centres, radii, levels, tissue.form)
        np.add.at(centres, first, push)
        np.add.at(centres, second, -push)
    cells = [replace(cell, centre=centre) for cell, centre in zip(cells, centres, strict=True)]
    return _upright(cells) if tissue.form == "cyst" else cells


def _upright(cells: list[Cell]) -> list[Cell]:
    """Turn the cells of a cyst with the wall that they have moved along."""
    normals = _unit(np.array([cell.centre for cell in cells]))
    turns = Rotation.from_rotvec(np.cross([cell.normal for cell in cells], normals)).as_matrix()
    return [
        replace(cell, normal=normal, pose=turn @ cell.pose)
        for cell, normal, turn in zip(cells, normals, turns, strict=True)
    ]


def _founders(n_cells: int, tissue: Tissue, rng: np.random.Generator) -> list[Cell]:
    step = tissue.spacing * tissue.diameter
    directions = _unit(rng.normal(size=(n_cells, 3)) * [1, 1, tissue.form != "sheet"])
    reach = {
        "ball": 0.55 * np.cbrt(n_cells * rng.random(n_cells)),
        "cyst": np.full(n_cells, 0.26 * np.sqrt(n_cells)),
        "sheet": 0.52 * np.sqrt(n_cells * rng.random(n_cells)),
    }[tissue.form]
    cells = []
    for number, centre in enumerate(directions * step * reach[:, None], 1):
        pose = Rotation.random(rng=rng)
        normal = pose.as_matrix()[:, 2]
        if tissue.form != "ball":
            normal = _unit(centre) if tissue.form == "cyst" else np.array([0.0, 0.0, 1.0])
            leaning = normal + rng.normal(0, 0.2, 3)
            pose = Rotation.align_vectors([leaning], [pose.as_matrix()[:, 2]])[0] * pose
        size = float(np.exp(tissue.size_spread * np.clip(rng.normal(), -2, 2)))
        age = int(rng.integers(10, 90))
        cells.append(Cell(number, None, age, size, centre, pose.as_matrix(), normal))
    return _settle(cells, tissue, 60)


def _step(cells: list[Cell], tissue: Tissue, rng: np.random.Generator) -> list[Cell]:
    """Advance one frame. A cell is mitotic for one frame, and two cells in the next."""
    last_number = max(cell.number for cell in cells)
    later = []
    for cell in cells:
        if cell.mitotic:
            for side in (-1, 1):
                last_number += 1
                centre = cell.centre + side * 0.45 * tissue.diameter * cell.pose[:, 0]
                born = replace(cell, number=last_number, mother=cell.number, centre=centre)
                later.append(replace(born, age=0, mitotic=False))
            continue
        wobble = Rotation.from_rotvec(rng.normal(0, 0.04, 3)).as_matrix()
        later.append(
            replace(
                cell,
                age=cell.age + 1,
                centre=cell.centre + rng.normal(0, tissue.motility, 3),
                pose=wobble @ cell.pose,
                mitotic=cell.age >= SHORTEST_CYCLE and rng.random() < tissue.division_rate,
            )
        )
    return _settle(later, tissue, 4)


def live(n_cells: int, tissue: Tissue, rng: np.random.Generator) -> Iterator[list[Cell]]:
    """Yield the cells of one frame after another, without end, around the origin."""
    cells = _founders(n_cells, tissue, rng)
    flat = np.array([1, 1, tissue.form != "sheet"])
    attitude, shift = Rotation.identity(), np.zeros(3)
    spin, heading = _unit(rng.normal(size=(2, 3)))
    while True:
        cells = _step(cells, tissue, rng)
        turn = attitude.as_matrix()
        yield [
            replace(c, centre=turn @ c.centre + shift, pose=turn @ c.pose, normal=turn @ c.normal)
            for c in cells
        ]
        spin = _unit(spin + rng.normal(0, 0.1, 3)) if flat[2] else np.array([0.0, 0.0, 1.0])
        # The pull back to the origin keeps a long movie in a small field of view.
        heading = _unit(heading + rng.normal(0, 0.3, 3) - 0.2 * shift / tissue.diameter)
        attitude = Rotation.from_rotvec(spin * tissue.rotation, degrees=True) * attitude
        shift = shift + tissue.drift * heading * flat
