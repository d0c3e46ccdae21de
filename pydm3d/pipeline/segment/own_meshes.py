"""Putting meshes that the user wants kept in the place of newly found ones."""

from collections.abc import Collection, Mapping

import numpy as np

from pydm3d.core.geometry import Geometry
from pydm3d.core.lazy import LazyMapping
from pydm3d.core.lineage import Lineage, Spot
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.mesh.rasterize import voxelize
from pydm3d.network.model import Kind
from pydm3d.tracking.solids import frames_of

type FrameMeshes = Mapping[Kind, Mapping[int, Mesh]]
"""One frame's meshes by kind and number. A nucleus and its membrane share a number."""

_Place = tuple[Mapping[int, Mesh], int]
_SAME_CELL = 0.3  # of the smaller mesh's volume, shared with the other


def _fetch(place: _Place) -> Mesh:
    meshes, key = place
    return meshes[key]


def by_frame(lineages: Mapping[Kind, Lineage], frames: Collection[int]) -> dict[int, FrameMeshes]:
    """Regroup lineages into the given frames, without reading their meshes."""
    kinds = {kind: frames_of(lineage) for kind, lineage in lineages.items()}
    return {frame: {kind: kinds[kind].get(frame, {}) for kind in kinds} for frame in frames}


def links_within(lineage: Lineage, frames: Collection[int]) -> list[tuple[Spot, Spot]]:
    """Return a mesh file's links from one of the frames to the next. Label images have none."""
    return [
        ((cell, frame), later)
        for (cell, frame), later in lineage.links
        if later[1] == frame + 1 and frame in frames and later[1] in frames
        if lineage.cells[cell].name is not None
    ]


def _twins(
    kept: Mapping[int, Mesh], found: Mapping[int, Mesh], geometry: Geometry
) -> list[tuple[int, int]]:
    """Return the (kept, found) numbers of meshes that are the same cell, best match first."""

    def voxels(mesh: Mesh) -> np.ndarray:
        box, inside = voxelize(mesh, geometry)
        indices = [axis + side.start for axis, side in zip(inside.nonzero(), box, strict=True)]
        return np.ravel_multi_index(indices, geometry.shape)

    olds, news = list(kept.items()), list(found.items())
    boxes = (np.array([mesh.bounds for _, mesh in side]) for side in (olds, news))
    pairs = []
    for i, j, _ in zip(*overlapping_boxes(*boxes), strict=True):
        old, new = voxels(olds[i][1]), voxels(news[j][1])
        shared = np.count_nonzero(np.isin(old, new, kind="table"))
        if shared > _SAME_CELL * min(len(old), len(new)):
            pairs.append((-shared, olds[i][0], news[j][0]))
    return [(old, new) for _, old, new in sorted(pairs)]


def merge(kept: FrameMeshes, found: FrameMeshes, geometry: Geometry, *, add: bool) -> FrameMeshes:
    """Combine a frame's kept meshes with those just found in it.

    Every kept mesh stays. If only one kind was kept, each cell takes the other from the found cell
    in its place. With `add`, found cells in whose place nothing was kept are added.
    """
    places: dict[Kind, dict[int, _Place]] = {kind: {} for kind in found}
    for kind, meshes in kept.items():
        places[kind] = {number: (meshes, number) for number in meshes}
    anchor = next(iter(kept))
    twins = _twins(kept[anchor], found[anchor], geometry)
    for kind in found.keys() - kept.keys():
        unused = set(found[kind])
        for old, new in twins:
            if new in unused and old not in places[kind]:
                places[kind][old] = found[kind], new
                unused.remove(new)
    if add:
        duplicates = {new for _, new in twins}
        last = max((number for meshes in kept.values() for number in meshes), default=0)
        for kind, meshes in found.items():
            places[kind] |= {last + 1 + n: (meshes, n) for n in meshes if n not in duplicates}
    return {kind: LazyMapping(chosen, _fetch) for kind, chosen in places.items()}
