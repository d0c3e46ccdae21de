"""Cutting and joining meshes by drawing them as labels and fitting those, as segmenting does.

A movie may need hundreds of repairs, so the grid is no finer than the network's. For the exact
cuts that users ask for, see `pydm3d.mesh.editing`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.fitting import fit_labels
from pydm3d.mesh.measures import is_sound, volume
from pydm3d.mesh.rasterize import Canvas
from pydm3d.mesh.solver import Status

_VOXELS = 2500  # inside a cell
_CROWDED = 0.95  # of its volume, below which a cell has lost more than rounding


def drawn(meshes: Sequence[Mesh], voxels: int = _VOXELS) -> Canvas:
    """Draw sound meshes with about so many voxels inside them all."""
    if not all(map(is_sound, meshes)):
        raise InputError("Only sound meshes can be repaired.")
    longest = np.ptp(np.vstack([mesh.vertices for mesh in meshes]), axis=0).max()
    step = float(max(np.cbrt(sum(map(volume, meshes)) / voxels), longest / 64))
    return Canvas.of(meshes, step, margin=step)


def _fitted(labels: Array, canvas: Canvas, count: int, *, apart: bool = False) -> tuple[Mesh, ...]:
    sides = (canvas.step,) * 3
    fits = fit_labels(labels.astype(np.uint16), sides, origin=canvas.origin, exclusive=apart)
    meshes = tuple(fit.mesh for _, fit in sorted(fits.items()) if fit.status != Status.COLLAPSED)
    if len(meshes) != count:
        raise InputError("A part is too small for a mesh.")
    return meshes


def nearest_sphere(points: Floats, centres: Floats, radii: Floats) -> Ints:
    """Share (n, 3) points among k spheres by the planes in which these meet: a power diagram."""
    return ((centres**2).sum(axis=1) - radii**2 - 2 * points @ centres.T).argmin(axis=1)


def cut(mesh: Mesh, centres: Floats, radii: Floats) -> tuple[Mesh, ...]:
    """Return the part of a mesh that belongs to each of k spheres; see `nearest_sphere`."""
    canvas = drawn([mesh])
    parts, inside = canvas.labels.copy(), canvas.labels > 0
    parts[inside] = 1 + nearest_sphere(canvas.points(inside), centres, radii)
    return _fitted(parts, canvas, len(centres))


def unite(*meshes: Mesh) -> tuple[Mesh, ...]:
    """Return the one mesh around some that touch or nearly touch."""
    canvas = drawn(meshes)
    closed = ndimage.grey_closing(canvas.labels > 0, 3)
    if ndimage.label(closed)[1] != 1:
        raise InputError("The meshes do not touch.")
    return _fitted(closed, canvas, 1)


def make_room(newcomer: int, meshes: Mapping[int, Mesh]) -> dict[int, Mesh]:
    """Return one of a frame's meshes and those that it runs into, each drawn back to its share."""
    low, high = meshes[newcomer].bounds
    near = {
        cell: mesh
        for cell, mesh in meshes.items()
        if (mesh.bounds[0] < high).all() and (mesh.bounds[1] > low).all()
    }
    canvas = drawn(list(near.values()), _VOXELS * len(near))
    shares = np.bincount(canvas.labels.ravel(), minlength=len(near) + 1)[1:] * canvas.step**3
    crowded = shares < _CROWDED * np.array([volume(mesh) for mesh in near.values()])
    if not crowded.any():
        return {}
    return dict(zip(near, _fitted(canvas.labels, canvas, len(near), apart=True), strict=True))
