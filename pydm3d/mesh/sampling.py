"""An image's intensity on surfaces, and across the interfaces between cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.contact import facing_cells
from pydm3d.mesh.measures import curvature, face_areas, face_normals
from pydm3d.mesh.proximity import face_centres


def intensity_at(points: Floats, image: Array, geometry: Geometry) -> Floats:
    """Interpolate a (z, y, x) image at (..., 3) points (x, y, z) in µm; NaN outside the image."""
    voxels = (points / geometry.spacing)[..., ::-1]
    values = map_coordinates(image, voxels.reshape(-1, 3).T, float, order=1, mode="nearest")
    within = ((voxels >= -0.5) & (voxels <= np.subtract(image.shape, 0.5))).all(axis=-1)
    return np.where(within, values.reshape(within.shape), np.nan)


def _mean(values: Floats, weights: Floats) -> Floats:
    """The weighted mean along the last axis, of the values that are not NaN."""
    with np.errstate(invalid="ignore"):
        return (np.nan_to_num(values) @ weights) / (~np.isnan(values) @ weights)


def intensity_on_surface(mesh: Mesh, image: Array, geometry: Geometry) -> float:
    """Return the mean of a (z, y, x) image over a surface, by area; NaN if all of it is outside."""
    return float(_mean(intensity_at(face_centres(mesh), image, geometry), face_areas(mesh)))


@dataclass(frozen=True, eq=False)
class Interface:
    """The part of a cell's surface that touches one neighbour, or none. Means are by area.

    Attributes
    ----------
    cell, neighbour
        The cell numbers; `neighbour` is 0 for the free surface.
    area
        In µm².
    curvature
        The mean sum of the principal curvatures, in 1/µm; positive where the cell bulges.
    intensity
        The mean intensity on the interface.
    rim_intensity
        The mean intensity along its outline; NaN if it has none.
    offsets
        Distances along the outward normal in µm, one smallest voxel side apart.
    scan
        The mean intensity at each offset.
    """

    cell: int
    neighbour: int
    area: float
    curvature: float
    intensity: float
    rim_intensity: float
    offsets: Floats
    scan: Floats


def _rim(mesh: Mesh, chosen: Array) -> tuple[Floats, Floats]:
    """Return the midpoints and lengths of the edges that bound a set of triangles."""
    start, end = mesh.faces[chosen].astype(np.int64), mesh.faces[chosen][:, [1, 2, 0]]
    count = np.int64(len(mesh.vertices))
    lone = ~np.isin(start * count + end, end * count + start)
    a, b = mesh.vertices[start[lone]], mesh.vertices[end[lone]]
    return (a + b) / 2, np.linalg.norm(b - a, axis=1)


def interfaces(
    meshes: Mapping[int, Mesh],
    image: Array,
    geometry: Geometry,
    *,
    reach: float,
    depth: float = 2.0,
) -> list[Interface]:
    """Measure every interface of one frame, from each of its two sides.

    Parameters
    ----------
    meshes
        The frame's meshes by cell number.
    image, geometry
        One (z, y, x) channel of the frame, and its grid.
    reach
        The widest gap that counts as a contact, in µm.
    depth
        How far the scans run to each side of the surface, in µm.
    """
    step = min(geometry.voxel_size)
    middle = math.ceil(abs(depth) / step)
    offsets = step * np.arange(-middle, middle + 1.0)
    found = []
    for cell, facing in facing_cells(meshes, reach).items():
        mesh = meshes[cell]
        areas, bends = face_areas(mesh), curvature(mesh)[mesh.faces].mean(axis=1)
        lines = face_centres(mesh) + offsets[:, None, None] * face_normals(mesh)
        scans = intensity_at(lines, image, geometry)
        for neighbour in np.unique(facing).tolist():
            chosen = facing == neighbour
            midpoints, lengths = _rim(mesh, chosen)
            scan = _mean(scans[:, chosen], areas[chosen])
            found.append(
                Interface(
                    cell,
                    neighbour,
                    area=float(areas[chosen].sum()),
                    curvature=float(_mean(bends[chosen], areas[chosen])),
                    intensity=float(scan[middle]),
                    rim_intensity=float(_mean(intensity_at(midpoints, image, geometry), lengths)),
                    offsets=offsets,
                    scan=scan,
                )
            )
    return found
