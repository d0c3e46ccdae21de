"""Made-up frames with exact truth, on the paper's grid."""

import numpy as np
from scipy.spatial.transform import Rotation

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.geometry import Geometry

PAPER_GRID = Geometry((400, 400, 400), (0.175, 0.175, 0.175))


def touching_nuclei(geometry: Geometry = PAPER_GRID, count: int = 30, seed: int = 0) -> Array:
    """Return (z, y, x) labels of a ball of ellipsoids, 8 µm across, that press on each other."""
    random = np.random.default_rng(seed)
    lattice = np.indices((11, 11, 11)).reshape(3, -1).T - 5
    lattice = lattice[lattice.sum(axis=1) % 2 == 0] * 7.6 / np.sqrt(2)
    nearest = np.argsort(np.linalg.norm(lattice, axis=1), kind="stable")[:count]
    centres = lattice[nearest] + geometry.extent[::-1] / 2 + random.uniform(-0.4, 0.4, (count, 3))
    labels, depth = np.zeros(geometry.shape, np.uint16), np.ones(geometry.shape, np.float32)
    for cell, centre in enumerate(centres, 1):
        axes = Rotation.random(rng=random).as_matrix() / random.uniform(3.5, 4.7, 3)
        box, offsets = _around(centre, 4.7, geometry)
        radius = np.linalg.norm(offsets @ axes, axis=-1)
        nearer = radius < depth[box]
        labels[box][nearer], depth[box][nearer] = cell, radius[nearer]
    return labels


def lone_cell(geometry: Geometry = PAPER_GRID) -> Array:
    """Return the (z, y, x) label of a rounded block, 12 µm across, in the middle of the frame."""
    labels = np.zeros(geometry.shape, np.uint16)
    box, offsets = _around(geometry.extent[::-1] / 2, 7, geometry)
    labels[box] = (np.abs(offsets / (5.5, 6.0, 6.5)) ** 3).sum(axis=-1) < 1
    return labels


def _around(centre: Floats, reach: float, geometry: Geometry) -> tuple[tuple[slice, ...], Floats]:
    """Return the voxels near a (z, y, x) point, and their offsets from it in µm."""
    low, high = ((centre + side * reach) / geometry.voxel_size for side in (-1, 1))
    box = tuple(slice(int(a), int(b) + 2) for a, b in zip(low, high, strict=True))
    return box, np.moveaxis(np.mgrid[box], 0, -1) * geometry.voxel_size - centre
