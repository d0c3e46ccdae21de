"""Correcting a lineage. Each function returns a new one, and the old one is its undo.

No edit overwrites a mesh unasked, and every mother still ends before her daughters begin. A new
track gets the number after the highest and comes last: ``lineage.tracks[-1]``.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from numpy.typing import ArrayLike

from pydm3d.core.errors import InputError
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.editing import merge, split
from pydm3d.mesh.measures import is_sound


def _track(lineage: Lineage, cell: int) -> Track:
    if cell not in lineage.cells:
        raise InputError(f"There is no cell {cell}.")
    return lineage.cells[cell]


def _mesh(lineage: Lineage, cell: int, frame: int) -> Mesh:
    if frame not in _track(lineage, cell).meshes:
        raise InputError(f"Cell {cell} has no mesh in frame {frame}.")
    return lineage.cells[cell].meshes[frame]


def _free_number(lineage: Lineage) -> int:
    return max((max(track.cell, track.mother or 0) for track in lineage.tracks), default=0) + 1


def _with(lineage: Lineage, changed: Iterable[Track]) -> Lineage:
    """Replace or add tracks. Any left without meshes go, and their daughters are orphaned."""
    edits = {track.cell: track for track in changed}
    gone = {cell for cell, track in edits.items() if not track.meshes}
    tracks = {
        cell: replace(track, mother=None) if track.mother in gone else track
        for cell, track in (lineage.cells | edits).items()
        if cell not in gone
    }
    for cell, track in tracks.items():
        if not track.meshes or (cell not in edits and track.mother not in edits):
            continue
        if track.frames[0] < 0:
            raise InputError(f"Cell {cell} would start in frame {track.frames[0]}, before frame 0.")
        mother = tracks.get(track.mother or 0)
        if mother and mother.meshes and mother.frames[-1] >= track.frames[0]:
            raise InputError(
                f"Cell {mother.cell} would last until frame {mother.frames[-1]}, but its daughter "
                f"{cell} starts in frame {track.frames[0]}. Change the daughter's mother first."
            )
    return Lineage(lineage.geometry, tuple(tracks.values()))


def _adding(track: Track, meshes: Mapping[int, Mesh]) -> Track:
    if taken := sorted(set(meshes) & set(track.meshes)):
        raise InputError(f"Cell {track.cell} has a mesh in frame {taken[0]}. Delete that first.")
    return replace(track, meshes={**track.meshes, **meshes})


def _without(track: Track, frames: Collection[int]) -> Track:
    return replace(track, meshes={f: track.meshes[f] for f in track.frames if f not in frames})


def _adopted(lineage: Lineage, mother: int, new_mother: int) -> list[Track]:
    daughters = (cell for cell in lineage.daughters.get(mother, ()) if cell != new_mother)
    return [replace(lineage.cells[cell], mother=new_mother) for cell in daughters]


def add_mesh(lineage: Lineage, mesh: Mesh, frame: int, *, cell: int | None = None) -> Lineage:
    """Add a mesh to a cell that has none in that frame; by default, to a new track."""
    track = Track(_free_number(lineage), {}) if cell is None else _track(lineage, cell)
    return _with(lineage, [_adding(track, {frame: mesh})])


def replace_mesh(lineage: Lineage, cell: int, frame: int, mesh: Mesh) -> Lineage:
    """Put a moved, sculpted or deformed mesh in place of a cell's mesh in one frame."""
    _mesh(lineage, cell, frame)
    return _with(lineage, [_adding(_without(lineage.cells[cell], [frame]), {frame: mesh})])


def copy_mesh(lineage: Lineage, cell: int, frame: int, to: int | Iterable[int]) -> Lineage:
    """Copy a cell's mesh to one or more frames in which the cell has none."""
    copies = dict.fromkeys(to if isinstance(to, Iterable) else [to], _mesh(lineage, cell, frame))
    return _with(lineage, [_adding(lineage.cells[cell], copies)])


def reassign_mesh(lineage: Lineage, cell: int, frame: int, *, to: int | None = None) -> Lineage:
    """Move one mesh to another cell's track; by default, to a new track."""
    target = Track(_free_number(lineage), {}) if to is None else _track(lineage, to)
    target = _adding(target, {frame: _mesh(lineage, cell, frame)})
    return _with(lineage, [_without(lineage.cells[cell], [frame]), target])


def delete_mesh(lineage: Lineage, cell: int, frame: int) -> Lineage:
    """Remove a cell's mesh from one frame, and its track if that was the last."""
    _mesh(lineage, cell, frame)
    return _with(lineage, [_without(lineage.cells[cell], [frame])])


def delete_track(lineage: Lineage, cell: int) -> Lineage:
    """Remove a cell from all frames. Its daughters stay, without a mother."""
    return _with(lineage, [replace(_track(lineage, cell), meshes={})])


def delete_unsound(lineage: Lineage) -> Lineage:
    """Remove every mesh that is not closed, manifold, finite and wound outward."""
    bad = {t: {f for f, mesh in t.meshes.items() if not is_sound(mesh)} for t in lineage.tracks}
    return _with(lineage, [_without(track, frames) for track, frames in bad.items() if frames])


def split_cell(
    lineage: Lineage, cell: int, frame: int, point: ArrayLike, normal: ArrayLike
) -> Lineage:
    """Cut a cell's mesh by a plane. The side that `normal` points to starts a new track."""
    front, back = split(_mesh(lineage, cell, frame), point, normal)
    return add_mesh(replace_mesh(lineage, cell, frame, back), front, frame)


def merge_cells(
    lineage: Lineage, cell: int, other: int, frame: int, *, gap: float | None = None
) -> Lineage:
    """Take another cell's mesh of one frame into a cell's own; see `editing.merge` for `gap`."""
    if cell == other:
        raise InputError(f"Cell {cell} cannot be merged with itself.")
    merged = merge(_mesh(lineage, cell, frame), _mesh(lineage, other, frame), gap=gap)
    return replace_mesh(delete_mesh(lineage, other, frame), cell, frame, merged)


def split_track(lineage: Lineage, cell: int, frame: int) -> Lineage:
    """Make a cell's meshes from `frame` on a new, unrelated track, which takes its daughters."""
    track, new = _track(lineage, cell), _free_number(lineage)
    later = {f: track.meshes[f] for f in track.frames if f >= frame}
    if not 0 < len(later) < len(track.meshes):
        raise InputError(f"Cell {cell} needs meshes both before frame {frame} and from it on.")
    return _with(
        lineage, [_without(track, later), Track(new, later), *_adopted(lineage, cell, new)]
    )


def join_tracks(lineage: Lineage, cell: int, other: int) -> Lineage:
    """Give a cell the meshes and daughters of another, with which it shares no frame.

    The joined track has the mother of the part that starts first.
    """
    track, absorbed = _track(lineage, cell), _track(lineage, other)
    first = min(track, absorbed, key=lambda part: (not part.meshes, part.frames[:1]))
    joined = replace(_adding(track, absorbed.meshes), mother=first.mother)
    return _with(lineage, [replace(absorbed, meshes={}), joined, *_adopted(lineage, other, cell)])


def set_mother(lineage: Lineage, cell: int, mother: int | None) -> Lineage:
    """Make a cell the daughter of one that ends before it starts, or of none."""
    if mother is not None:
        _track(lineage, mother)
    return _with(lineage, [replace(_track(lineage, cell), mother=mother)])


def shift_frames(lineage: Lineage, by: int, *, cells: Iterable[int] | None = None) -> Lineage:
    """Move tracks `by` frames later, or earlier if negative: those of `cells`, or all."""
    tracks = lineage.tracks if cells is None else [_track(lineage, cell) for cell in cells]
    moved = (replace(t, meshes={f + by: mesh for f, mesh in t.meshes.items()}) for t in tracks)
    return _with(lineage, (track for track in moved if track.meshes))


def add_tracks(lineage: Lineage, other: Lineage) -> Lineage:
    """Add the tracks of another lineage under new numbers. They keep their places in µm."""
    tracks = [track for track in other.tracks if track.meshes]
    numbers = {track.cell: i for i, track in enumerate(tracks, _free_number(lineage))}
    added = (replace(t, cell=numbers[t.cell], mother=numbers.get(t.mother or 0)) for t in tracks)
    return _with(lineage, added)
