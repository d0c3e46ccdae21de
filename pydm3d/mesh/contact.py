"""Where the meshes of one frame touch, and how far apart two are."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from pydm3d.core.arrays import Ints
from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.mesh.measures import face_areas, face_normals, mixed_areas
from pydm3d.mesh.proximity import claim_points, face_centres, face_tree, signed_distances


def facing_cells(meshes: Mapping[int, Mesh], reach: float) -> dict[int, Ints]:
    """Return for each cell an (F,) array: the cell that each of its triangles touches, or 0.

    As in DM3D, a triangle touches a neighbour if its centre is inside it, or meets it within
    `reach` µm along its normal. It counts for the nearest such neighbour only.
    """
    if not 0 <= reach < math.inf:
        raise InputError(f"The reach of a contact must be a length in µm, not {reach}.")
    meshes = dict(meshes)
    facing: dict[int, Ints] = {
        cell: np.zeros(len(mesh.faces), np.int64) for cell, mesh in meshes.items()
    }
    cells = [cell for cell, mesh in meshes.items() if len(mesh.faces)]
    margin = reach / 2 + 1e-6
    boxes = np.reshape([meshes[cell].bounds for cell in cells], (-1, 2, 3))
    boxes += [[-margin], [margin]]
    neighbours = defaultdict(list)
    for i, j in np.transpose(overlapping_boxes(boxes, boxes)[:2]).tolist():
        if i != j:
            neighbours[cells[i]].append(cells[j])
    tree_of = cache(lambda cell: face_tree(meshes[cell]))
    for cell, others in neighbours.items():
        centres, normals = face_centres(meshes[cell]), face_normals(meshes[cell])
        gaps = np.full(len(centres), np.inf)
        for other in others:
            claim_points(tree_of(other), centres, normals, float(reach), other, gaps, facing[cell])
    return facing


def contact_areas(meshes: Mapping[int, Mesh], reach: float) -> dict[tuple[int, int], float]:
    """Return the area in µm² of each contact, by (lower, higher) cell number.

    It is the mean of the areas that touch on the two sides; see `facing_cells` for `reach`.
    """
    areas: dict[tuple[int, int], float] = defaultdict(float)
    for cell, facing in facing_cells(meshes, reach).items():
        if facing.any():
            others, which = np.unique(facing, return_inverse=True)
            totals = np.bincount(which, face_areas(meshes[cell]))
            for other, total in zip(others.tolist(), totals.tolist(), strict=True):
                if other:
                    areas[min(cell, other), max(cell, other)] += total / 2
    return dict(sorted(areas.items()))


def covered_areas(meshes: Mapping[int, Mesh], reach: float) -> dict[int, float]:
    """Return the area in µm² of each cell that touches any neighbour; the rest of it is free."""
    return {
        cell: float(face_areas(meshes[cell])[facing > 0].sum())
        for cell, facing in facing_cells(meshes, reach).items()
    }


@dataclass(frozen=True)
class SurfaceDistance:
    """How far two surfaces are apart, in µm, measured from the nodes of each to the other.

    Attributes
    ----------
    nearest
        The narrowest gap, or less than 0 by the deepest overlap.
    mean
        The mean distance, weighted by area.
    farthest
        The greatest distance: Hausdorff's.
    """

    nearest: float
    mean: float
    farthest: float


def surface_distance(a: Mesh, b: Mesh) -> SurfaceDistance:
    """Return how far two surfaces are apart. `signed_distances` gives it node by node."""
    signed = np.hstack([signed_distances(a.vertices, b), signed_distances(b.vertices, a)])
    mean = np.average(np.abs(signed), weights=np.hstack([mixed_areas(a), mixed_areas(b)]))
    return SurfaceDistance(float(signed.min()), float(mean), float(np.abs(signed).max()))
