"""A triangle mesh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pydm3d.core.arrays import Array, Floats, Ints


def _frozen(values: ArrayLike, dtype: DTypeLike, columns: int) -> Array:
    array = np.ascontiguousarray(values, dtype=dtype).reshape(-1, columns)
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Mesh:
    """A closed surface. Its arrays are read-only and may be shared between meshes.

    Attributes
    ----------
    vertices
        (V, 3) float64 positions as (x, y, z), in µm.
    faces
        (F, 3) int32 vertex indices, counter-clockwise seen from outside.
    stored_edges
        (E, 2) int32 edges in the order and direction of a DM3D file, if the mesh came from one.
    """

    vertices: Floats
    faces: Ints
    stored_edges: Ints | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "vertices", _frozen(self.vertices, np.float64, 3))
        object.__setattr__(self, "faces", _frozen(self.faces, np.int32, 3))
        if self.stored_edges is not None:
            object.__setattr__(self, "stored_edges", _frozen(self.stored_edges, np.int32, 2))

    @property
    def edges(self) -> Ints:
        """(E, 2) int32 vertex indices, each edge of the closed surface once."""
        if self.stored_edges is not None:
            return self.stored_edges
        pairs = self.faces.take([0, 1, 1, 2, 2, 0], axis=1).reshape(-1, 2)
        return pairs.take(np.flatnonzero(pairs[:, 0] < pairs[:, 1]), axis=0)

    @property
    def bounds(self) -> Floats:
        """(2, 3) lowest and highest corner of the bounding box as (x, y, z), in µm."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    def with_vertices(self, vertices: Floats) -> Mesh:
        """Return the same triangles on other (V, 3) positions."""
        return Mesh(vertices, self.faces, self.stored_edges)
