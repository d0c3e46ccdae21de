"""Shapes with known answers, for the tests of several packages."""

from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter

from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.shapes import icosphere

GOLDEN_GEOMETRIES = {
    "iso": Geometry((64, 64, 64), (0.35, 0.35, 0.35)),
    "aniso": Geometry((20, 64, 96), (2.0, 0.244, 0.244)),
}


def golden_mesh(golden, name, kind):
    arrays = np.load(golden / name / f"{kind}.npz")
    points = GOLDEN_GEOMETRIES[name].from_normalized(arrays["positions"].reshape(-1, 3))
    return Mesh(points, arrays["triangles"])


def box(low, high):
    quads = np.array(
        [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    )
    return Mesh(list(product(*zip(low, high, strict=True))), quads[:, [0, 1, 2, 0, 2, 3]])


def lumpy(seed, centre=(0, 0, 0), radius=5):
    """A star-shaped cell with dents and bulges."""
    rng, unit = np.random.default_rng(seed), icosphere(3)
    waves = np.sin(unit.vertices @ rng.normal(0, 2, (3, 4)) + rng.uniform(0, 7, 4)).sum(axis=1)
    return unit.with_vertices(unit.vertices * radius * np.exp(0.15 * waves)[:, None] + centre)


def packed_cells(seed, shape=(24, 40, 36)):
    """Labels of a few irregular regions that touch each other and the image's edge."""
    noise = np.random.default_rng(seed).normal(size=(5, *shape))
    return gaussian_filter(noise, (0, 4, 6, 6)).argmax(axis=0).astype(np.uint16)
