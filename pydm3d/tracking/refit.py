"""Cutting and joining meshes by drawing them as labels and fitting those, as segmenting does.

A movie may need hundreds of repairs, so the grid is no finer than the network's. For the exact
cuts that users ask for, see `pydm3d.mesh.editing`.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.fitting import fit_labels
from pydm3d.mesh.measures import is_sound, volume
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.solver import Status

_VOXELS = 2500  # inside a cell
_MARGIN = 3  # voxels
_CROWDED = 0.95  # of its volume, below which a cell has lost more than rounding


def _drawn(meshes: tuple[Mesh, ...], cells: int = 1) -> tuple[Array, Geometry, Floats]:
    """Return the meshes' (z, y, x) labels from 1, their grid, and where its first voxel is."""
    if not all(map(is_sound, meshes)):
        raise InputError("Only sound meshes can be repaired.")
    nodes = np.vstack([mesh.vertices for mesh in meshes])
    sides = np.ptp(nodes, axis=0)
    step = max(np.cbrt(sum(map(volume, meshes)) / (cells * _VOXELS)), sides.max() / 64)
    origin = nodes.min(axis=0) - _MARGIN * step
    grid = Geometry(tuple(np.ceil(sides[::-1] / step) + 2 * _MARGIN), (step,) * 3)
    moved = {i: mesh.with_vertices(mesh.vertices - origin) for i, mesh in enumerate(meshes, 1)}
    return rasterize(moved, grid), grid, origin


def _fitted(
    labels: Array, grid: Geometry, origin: Floats, count: int, *, apart: bool = False
) -> tuple[Mesh, ...]:
    fits = fit_labels(labels.astype(np.uint16), grid.voxel_size, origin=origin, exclusive=apart)
    meshes = tuple(fit.mesh for _, fit in sorted(fits.items()) if fit.status != Status.COLLAPSED)
    if len(meshes) != count:
        raise InputError("A part is too small for a mesh.")
    return meshes


def cut(mesh: Mesh, point: Floats, normal: Floats) -> tuple[Mesh, ...]:
    """Return the part on the side of a plane that its normal points to, and then the rest."""
    inside, grid, origin = _drawn((mesh,))
    z, y, x = np.indices(grid.shape, sparse=True)
    plane = (point - origin) @ normal / grid.voxel_size[0]
    behind = x * normal[0] + y * normal[1] + z * normal[2] < plane
    return _fitted(inside * (1 + behind), grid, origin, 2)


def unite(*meshes: Mesh) -> tuple[Mesh, ...]:
    """Return the one mesh around some that touch or nearly touch."""
    inside, grid, origin = _drawn(meshes)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(inside > 0, 3), 3)
    if ndimage.label(closed)[1] != 1:
        raise InputError("The meshes do not touch.")
    return _fitted(closed, grid, origin, 1)


def make_room(newcomer: int, meshes: Mapping[int, Mesh]) -> dict[int, Mesh]:
    """Return one of a frame's meshes and those that it runs into, each drawn back to its share."""
    low, high = meshes[newcomer].bounds
    near = {
        cell: mesh
        for cell, mesh in meshes.items()
        if (mesh.bounds[0] < high).all() and (mesh.bounds[1] > low).all()
    }
    labels, grid, origin = _drawn(tuple(near.values()), len(near))
    shares = np.bincount(labels.ravel(), minlength=len(near) + 1)[1:] * np.prod(grid.voxel_size)
    crowded = shares < _CROWDED * np.array([volume(mesh) for mesh in near.values()])
    if not crowded.any():
        return {}
    return dict(zip(near, _fitted(labels, grid, origin, len(near), apart=True), strict=True))
