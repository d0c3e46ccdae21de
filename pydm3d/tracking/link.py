"""From the meshes or spots of each frame to a lineage."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.lazy import LazyMapping
from pydm3d.core.lineage import Lineage, Spot, Track
from pydm3d.core.mesh import Mesh
from pydm3d.core.spots import among, branches
from pydm3d.mesh.measures import centroid
from pydm3d.tracking.assignment import NO_PAST, assign
from pydm3d.tracking.boxes import link_boxes
from pydm3d.tracking.clumps import untangle
from pydm3d.tracking.costs import Scene
from pydm3d.tracking.motion import register
from pydm3d.tracking.refit import make_room
from pydm3d.tracking.repair import Edit, Mending, Repair, mend
from pydm3d.tracking.solids import Frames, Solids, describe, parents_from

Method = Literal["assignment", "boxes"]
METHODS = get_args(Method)

type Source = Mesh | tuple[int, int]
"""A mesh, or the frame and number under which to look it up."""


@dataclass(frozen=True, eq=False)
class Tracked:
    """The result of tracking.

    Attributes
    ----------
    lineage
        Its meshes are looked up in the input on request.
    sources
        The number that each mesh had in its frame. Recovered meshes have none; the parts of a
        split mesh share one.
    repairs
        Every change to the meshes.
    edits
        The repairs as operations on meshes, with the spots that each makes.
    """

    lineage: Lineage
    sources: dict[Spot, int]
    repairs: list[Repair]
    edits: list[tuple[Edit, list[Spot]]]


def _load(frames: Frames, source: Source) -> Mesh:
    return source if isinstance(source, Mesh) else frames[source[0]][source[1]]


def _lineage(
    frames: Frames,
    geometry: Geometry,
    spots: Mapping[Spot, Source],
    mothers: Mapping[int, int | None],
) -> Lineage:
    load = partial(_load, frames)
    cells: dict[int, dict[int, Source]] = defaultdict(dict)
    for cell, frame in sorted(spots):
        cells[cell][frame] = spots[cell, frame]
    tracks = (Track(c, LazyMapping(found, load), mothers.get(c)) for c, found in cells.items())
    return Lineage(geometry, tuple(tracks))


def assemble(frames: Frames, geometry: Geometry, solids: Solids, mending: Mending) -> Tracked:
    """Number the cells of linked objects in the order in which they appear."""
    kept = np.setdiff1d(np.arange(len(mending.frames)), list(mending.removed)).astype(np.int64)
    times, parents = np.array([mending.frames, mending.parents], dtype=np.int64)
    cells, mothers = branches(times[kept], among(parents, kept))
    spots = {
        i: (cell, mending.frames[i]) for i, cell in zip(kept.tolist(), cells.tolist(), strict=True)
    }
    ids = solids.ids.tolist()
    sources = {spot: ids[index] for index, spot in spots.items() if index < len(ids)}
    meshes: dict[Spot, Source] = {spot: (spot[1], number) for spot, number in sources.items()}
    repairs, edits = [], []
    for edit in mending.edits:
        edits.append((edit, [spots[target] for target in edit.targets]))
        for target in edit.targets:
            cell, frame = spot = spots[target]
            meshes[spot] = mesh = mending.meshes[target]
            repairs.append(Repair(edit.kind, frame, cell, tuple(centroid(mesh).tolist())))
            if edit.kind == "split":
                sources[spot] = edit.sources[0][1]
        if not edit.targets:
            frame, number = edit.sources[0]
            position = tuple(centroid(frames[frame][number]).tolist())
            repairs.append(Repair(edit.kind, frame, None, position))
    repairs.sort(key=lambda repair: repair.frame)
    return Tracked(_lineage(frames, geometry, meshes, mothers), sources, repairs, edits)


def link_meshes(
    frames: Frames,
    geometry: Geometry,
    *,
    method: str = "assignment",
    repair: bool = True,
    fixed: Collection[int] = (),
    links: Collection[tuple[Spot, Spot]] = (),
    starts: Collection[Spot] = (),
) -> Tracked:
    """Link the meshes of a movie into tracks with divisions.

    Parameters
    ----------
    frames
        Meshes by frame, and within a frame by any number. Frames may be empty or absent.
    method
        "assignment" solves the whole movie at once. "boxes" is the paper's method, which finds
        no divisions or gaps and makes no repairs.
    repair
        Recover missed cells, split merged ones, join pieces and drop flickers.
    fixed
        Frames that no repair may change.
    links
        (earlier, later) pairs of (number, frame) that the assignment must keep.
    starts
        The (number, frame) of meshes that must get no predecessor, and are never dropped.
    """
    if method not in METHODS:
        raise InputError(f"'{method}' is no tracking method. Choose {' or '.join(METHODS)}.")
    if method == "boxes" and (links or starts):
        raise InputError("The boxes method cannot keep links. Use the method assignment.")
    solids = describe(frames)
    parents = parents_from(links, solids)
    if len(solids.times) > 1 and method == "boxes":
        parents = link_boxes(frames, solids)
    elif len(solids.times) > 1:
        scene = Scene(solids, register(solids), geometry)
        parents[[solids.indices[spot] for spot in starts]] = NO_PAST
        if repair:
            scene, mending = untangle(frames, scene, parents, fixed)
            mend(frames, scene, mending, fixed, starts)
            return assemble(frames, geometry, scene.solids, mending)
        parents = assign(scene, parents)
    return assemble(frames, geometry, solids, Mending(solids.frames.tolist(), parents.tolist()))


def follow(tracked: Tracked, companions: Frames) -> Lineage:
    """Give other meshes, numbered like the tracked ones, the same cells, mothers and repairs.

    A companion whose number no tracked mesh had in its frame becomes a cell of its own.
    """
    used = {(frame, number) for (_, frame), number in tracked.sources.items()}
    meshes: dict[Spot, Source] = {
        (cell, frame): (frame, number)
        for (cell, frame), number in tracked.sources.items()
        if number in companions.get(frame, ())
    }
    for edit, spots in tracked.edits:
        made = edit.apply(companions)
        meshes.update(zip(spots, made, strict=False))
        for spot in spots[:-1] if edit.kind == "split" and not made else ():
            meshes.pop(spot, None)
        if edit.kind != "joined" or made:
            used.update(edit.sources)
    for cell, frame in (spots[0] for edit, spots in tracked.edits if edit.kind == "recovered"):
        if (cell, frame) in meshes:  # Its neighbours may have grown into its place.
            there = (c for c in tracked.lineage.at(frame) if (c, frame) in meshes)
            present = {c: _load(companions, meshes[c, frame]) for c in there}
            with suppress(InputError):
                meshes.update(((c, frame), mesh) for c, mesh in make_room(cell, present).items())
    strays = [(t, n) for t in sorted(companions) for n in companions[t] if (t, n) not in used]
    for cell, stray in enumerate(strays, max(tracked.lineage.cells, default=0) + 1):
        meshes[cell, stray[0]] = stray
    mothers = {track.cell: track.mother for track in tracked.lineage.tracks}
    lineage = _lineage(companions, tracked.lineage.geometry, meshes, mothers)
    tracks = (t if t.mother in lineage.cells else replace(t, mother=None) for t in lineage.tracks)
    return replace(lineage, tracks=tuple(tracks))
