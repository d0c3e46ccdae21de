"""Spheres and ellipsoids as meshes."""

from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh

_MOST_SUBDIVISIONS = 8


def _icosahedron() -> Mesh:
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([(0, a, b * golden) for a in (-1, 1) for b in (-1, 1)])
    vertices = np.concatenate([np.roll(rectangle, shift, axis=1) for shift in range(3)])
    triples = np.array(list(combinations(range(12), 3)))
    sides = np.linalg.norm(vertices[triples] - vertices[triples[:, [1, 2, 0]]], axis=2)
    faces = triples[np.isclose(sides, 2).all(axis=1)]
    inward = np.linalg.det(vertices[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return Mesh(vertices, faces)


def subdivide(mesh: Mesh) -> Mesh:
    """Cut each triangle into four at its edges' midpoints. The surface does not move."""
    sides = np.sort(mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    edges, edge_of_side = np.unique(sides, axis=0, return_inverse=True)
    corners = np.hstack([mesh.faces, edge_of_side.reshape(-1, 3) + len(mesh.vertices)])
    return Mesh(
        np.vstack([mesh.vertices, mesh.vertices[edges].mean(axis=1)]),
        corners[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]],
    )


@cache
def icosphere(subdivisions: int = 2) -> Mesh:
    """Return a unit sphere at the origin: 12, 42, 162, 642, ... nodes for 0, 1, 2, 3, ..."""
    if not 0 <= subdivisions <= _MOST_SUBDIVISIONS:
        raise InputError(f"Subdivisions must be 0 to {_MOST_SUBDIVISIONS}, not {subdivisions}.")
    mesh = subdivide(icosphere(subdivisions - 1)) if subdivisions else _icosahedron()
    return mesh.with_vertices(mesh.vertices / np.linalg.norm(mesh.vertices, axis=1, keepdims=True))


def sphere(centre: ArrayLike, radius: float, subdivisions: int = 2) -> Mesh:
    """Return a mesh whose nodes lie on a sphere. `centre` is (x, y, z); all is in µm."""
    return ellipsoid(centre, (radius, radius, radius), subdivisions=subdivisions)


def ellipsoid(
    centre: ArrayLike, radii: ArrayLike, rotation: ArrayLike | None = None, subdivisions: int = 2
) -> Mesh:
    """Return a mesh whose nodes lie on an ellipsoid.

    Parameters
    ----------
    centre
        (x, y, z) in µm.
    radii
        The three semi-axes in µm.
    rotation
        (3, 3) matrix whose columns are the directions of the semi-axes; x, y and z by default.
    subdivisions
        As in `icosphere`.
    """
    radii = np.asarray(radii, float)
    if not (radii > 0).all():
        raise InputError(f"Radii must be positive, not {radii.tolist()}.")
    axes = (np.eye(3) if rotation is None else np.asarray(rotation, float)) * radii
    if np.linalg.det(axes) < 0:  # A mirror would turn the faces inward.
        axes = -axes
    unit = icosphere(subdivisions)
    return unit.with_vertices(unit.vertices @ axes.T + np.asarray(centre, float))
