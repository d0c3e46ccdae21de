"""The shapes of simulated cells and nuclei.

Cells share space as a power diagram, each within an ellipsoidal envelope. A nucleus is a bumpy
ellipsoid, flattened where it would cross its cell's walls, so that nuclei touch but never overlap.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.shapes import icosphere
from pydm3d.simulate.tissue import Cell, Tissue

_NEIGHBOURS = 20


def _radius(cell: Cell, tissue: Tissue) -> float:
    return cell.growth * tissue.spacing * tissue.diameter / 2


def _envelope(cell: Cell, tissue: Tissue) -> tuple[float, float]:
    """Return how far a cell may reach sideways and along its normal, in µm."""
    radius = _radius(cell, tissue)
    if tissue.form == "ball":
        outer = min(max(tissue.height, 1.35), 1.9) * radius
        return outer, outer
    return max(2.1, 1.2 * tissue.height) * radius, tissue.height * radius


def reach(cells: Sequence[Cell], tissue: Tissue) -> Floats:
    """Return the (2, 3) corners (x, y, z) of a box that holds these cells, in µm."""
    sides, tall = np.array([_envelope(cell, tissue) for cell in cells]).T[:, :, None]
    normals = np.array([cell.normal for cell in cells])
    half = np.sqrt(sides**2 + (tall**2 - sides**2) * normals**2)
    centres = np.array([cell.centre for cell in cells])
    return np.array([(centres - half).min(axis=0), (centres + half).max(axis=0)])


def _free_radii(cell: Cell, tissue: Tissue, directions: Floats, seed: int) -> Floats:
    """Return the nucleus's radius along each direction, were there no neighbours."""
    rng = np.random.default_rng([seed, cell.number])
    axes = np.exp(rng.normal(0, 0.09, 3)) * [1, 1, tissue.elongation ** rng.uniform(0.6, 1.4)]
    volume = cell.growth**3
    if cell.mitotic:  # a plate of chromosomes across the spindle
        axes, volume = np.array([0.5, 1, 1]), 0.55 * volume
    elif cell.age < 3:  # daughters start condensed
        axes[0] *= 0.7 + 0.1 * cell.age
        volume *= 0.6 + 0.15 * cell.age
    axes *= np.cbrt(volume / axes.prod()) * tissue.diameter / 2
    local = directions @ cell.pose
    waves = np.cos(local @ rng.normal(0, 2.2, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    bumps = np.exp(tissue.roughness * waves.sum(axis=1) / np.sqrt(3))
    return bumps / np.linalg.norm(local / axes, axis=1)


def nucleus_meshes(cells: Sequence[Cell], tissue: Tissue, seed: int) -> dict[int, Mesh]:
    """Return the exact surface of each nucleus by cell number."""
    sphere = icosphere(3)
    directions = sphere.vertices
    centres = np.array([cell.centre for cell in cells])
    radii = np.array([_radius(cell, tissue) for cell in cells])
    _, nearest = KDTree(centres).query(centres, range(1, min(_NEIGHBOURS, len(cells)) + 1))
    meshes = {}
    for index, (cell, others) in enumerate(zip(cells, nearest[:, 1:], strict=True)):
        toward = centres[others] - cell.centre
        squared = (toward**2).sum(axis=1)
        wall = np.maximum(squared + radii[index] ** 2 - radii[others] ** 2, 0.3 * squared) / 2
        side, tall = _envelope(cell, tissue)
        along = (directions @ cell.normal) ** 2
        closeness = np.column_stack(
            [
                1 / _free_radii(cell, tissue, directions, seed),
                np.sqrt((1 - along) / side**2 + along / tall**2) / 0.95,
                np.maximum(directions @ toward.T / wall, 0),
            ]
        )
        # A high norm of the inverse distances is a minimum with rounded corners.
        distance = 1 / np.linalg.norm(closeness, 16, axis=1)
        meshes[cell.number] = sphere.with_vertices(cell.centre + distance[:, None] * directions)
    return meshes


def cell_labels(cells: Sequence[Cell], tissue: Tissue, geometry: Geometry) -> Array:
    """Return the (z, y, x) image of cell numbers."""
    labels = np.zeros(geometry.shape, np.min_scalar_type(max(256, *(c.number for c in cells))))
    best = np.full(geometry.shape, np.inf, np.float32)
    for cell in cells:
        corners = reach([cell], tissue) / geometry.spacing
        low, high = np.clip(np.ceil(corners), 0, geometry.shape[::-1]).astype(int)
        box = tuple(slice(a, b) for a, b in zip(low[::-1], high[::-1], strict=True))
        x, y, z = (
            (index * step - centre).astype(np.float32)
            for index, step, centre in zip(
                np.ogrid[box][::-1], geometry.spacing, cell.centre, strict=True
            )
        )
        side, tall = map(float, _envelope(cell, tissue))
        nx, ny, nz = cell.normal.tolist()
        squared = z * z + y * y + x * x
        along = (z * nz + y * ny + x * nx) ** 2
        power = squared - float(_radius(cell, tissue)) ** 2
        mine = (power < best[box]) & (squared + along * (side**2 / tall**2 - 1) < side**2)
        np.copyto(best[box], power, where=mine)
        np.copyto(labels[box], cell.number, where=mine)
    return labels
