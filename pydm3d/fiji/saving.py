"""Putting meshes from DM3D in the place of a result's, without losing either."""

import logging
from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.geometry import Geometry
from pydm3d.core.lazy import restricted
from pydm3d.core.lineage import Lineage
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import select_frames
from pydm3d.core.progress import Progress, silent
from pydm3d.fiji.changes import Changes, compare
from pydm3d.fiji.pairing import pair_membranes
from pydm3d.io.bmf import (
    from_raw,
    read_bmf,
    settled_sidecar,
    write_bmf,
)
from pydm3d.io.bmf_raw import RawTrack, read_raw
from pydm3d.io.names import parse_name
from pydm3d.network.model import Kind
from pydm3d.pipeline.results import Results
from pydm3d.pipeline.results.fingerprints import fingerprint
from pydm3d.pipeline.results.locking import back_up, changing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeshFile:
    """The ``.bmf`` file under correction, which may be part of a result folder."""

    path: Path
    geometry: Geometry
    n_frames: int
    results: Results | None = None
    kind: Kind | None = None

    @classmethod
    def of(cls, results: Results, kind: Kind | None) -> MeshFile:
        """Return a result's file of a kind; by default, of the tracked one."""
        path = results.meshes_path(kind)
        return cls(path, results.geometry, results.n_frames, results, kind or results.kinds[0])

    @property
    def companion(self) -> Path | None:
        """The membranes that go with these nuclei, or the reverse."""
        if self.results is None or len(self.results.kinds) < 2:
            return None
        return self.results.meshes_path("membranes" if self.kind == "nuclei" else "nuclei")


@dataclass(frozen=True)
class Saved:
    """What a save changed, and the folder with the earlier version; None if nothing changed."""

    changes: Changes
    backup: Path | None


def save_edits(
    target: MeshFile,
    edited: Sequence[RawTrack],
    frames: Collection[int],
    *,
    unasked: bool = False,
) -> Saved:
    """Replace a file's meshes in `frames` by those of DM3D's tracks, keeping the earlier version.

    With `unasked`, meshes that have nothing in common with the file's are refused.
    """
    with target.results.lock() if target.results else nullcontext():
        stored, sidecar = (
            read_raw(target.path, lazy=True),
            settled_sidecar(target.path, target.geometry),
        )
        other = read_bmf(target.companion, target.geometry, lazy=True) if target.companion else None
        # A new nucleus must not get the number of some unrelated membrane, or the reverse.
        sidecar = replace(
            sidecar, last_cell=max([sidecar.last_cell, *(other.cells if other else ())])
        )
        before = from_raw(stored, sidecar, target.path)
        after = from_raw(_merged(stored, edited, frames), sidecar, target.path)
        changes = compare(before, after)
        if changes:
            _check(target, before, after, other, changes, frames if unasked else ())
        written = {target.path: after}
        if changes and other is not None and target.companion is not None:
            if target.kind == "membranes":
                written[target.path] = pair_membranes(after, other, changes.frames)
                changes = compare(before, written[target.path])
            elif (paired := pair_membranes(other, after, changes.frames)) is not other:
                written[target.companion] = paired
        if not changes:
            return Saved(changes, None)

        folder = target.path.parent
        backup = back_up(folder, written)
        with changing(folder) if target.results else nullcontext(folder) as draft:
            for path, lineage in written.items():
                write_bmf(draft / path.name, lineage)
        return Saved(changes, backup)


def pull_file(
    folder: PathLike,
    meshes: PathLike,
    *,
    kind: Kind | None = None,
    frames: slice | Sequence[int] | None = None,
    progress: Progress = silent,
) -> Changes:
    """Take meshes that were saved from DM3D into a result, and bring the rest of it up to date.

    Parameters
    ----------
    folder
        The result folder.
    meshes
        A ``.bmf`` file made on the result's image.
    kind
        "nuclei" or "membranes"; by default, the one that was tracked.
    frames
        The frames to replace; by default, those in which `meshes` has any mesh.
    """
    results = Results(folder)
    settled_sidecar(meshes, results.geometry)
    edited = read_raw(meshes)
    if frames is None:
        chosen = {frame for track in edited for frame in track.meshes}
    else:
        chosen = set(select_frames(frames, results.n_frames, folder))
    target = MeshFile.of(results, kind)
    saved = save_edits(target, [track.only(chosen.__contains__) for track in edited], chosen)
    log.info("%s", describe(target, saved))
    if results.stale:
        results.refresh(progress=progress)
    return saved.changes


def describe(target: MeshFile, saved: Saved) -> str:
    """Tell the user what a save did."""
    if saved.backup is None:
        return f"{target.path.name}: no changes."
    earlier = saved.backup.relative_to(target.path.parent)
    return f"Saved {target.path.name}: {saved.changes}. The earlier version is in {earlier}."


def shapes_by_frame(tracks: Sequence[RawTrack], geometry: Geometry) -> dict[int, set[str]]:
    """Return the fingerprints of the meshes in each frame of DM3D's tracks."""
    shapes = defaultdict(set)
    for track in tracks:
        for frame, mesh in track.meshes.items():
            physical = mesh.with_vertices(geometry.from_normalized(mesh.vertices))
            shapes[frame].add(fingerprint(physical))
    return dict(shapes)


def _merged(
    stored: Sequence[RawTrack], edited: Sequence[RawTrack], frames: Collection[int]
) -> list[RawTrack]:
    """Join the edited tracks to what is stored for the frames that DM3D was not given."""
    outside: dict[object, list[RawTrack]] = {}
    for track in stored:
        if (part := track.only(lambda frame: frame not in frames)).meshes:
            outside.setdefault(parse_name(track.name).cell or track.name, []).append(part)
    merged = []
    for track in edited:
        parts = outside.get(parse_name(track.name).cell or track.name)
        rest = parts.pop(0).meshes if parts else {}
        joined: Mapping[int, Mesh] = ChainMap(track.meshes, rest)  # type: ignore[arg-type]
        if joined:
            merged.append(RawTrack(track.name, restricted(joined, sorted(joined))))
    return merged + [part for parts in outside.values() for part in parts]


def _check(
    target: MeshFile,
    before: Lineage,
    after: Lineage,
    other: Lineage | None,
    changes: Changes,
    guarded: Collection[int],
) -> None:
    """Refuse meshes that are evidently not an edited copy of the file's."""
    if after.frames and after.frames[-1] >= target.n_frames:
        raise InputError(
            f"The meshes reach frame {after.frames[-1]}, and the image of {target.path} ends "
            f"with frame {target.n_frames - 1}. Load the meshes of this image."
        )
    if other is not None and target.companion is not None:
        frame = changes.frames[0]
        ours, theirs = ({*map(fingerprint, meshes.at(frame).values())} for meshes in (after, other))
        if 2 * len(ours & theirs) > len(ours):
            raise InputError(
                f"These are the meshes of {target.companion.name}, not of {target.path.name}. "
                "Open those with --kind."
            )
    had = sum(frame in guarded for track in before.tracks for frame in track.meshes)
    if had and len(changes.deleted) + len(changes.reshaped) >= had:
        raise InputError(
            f"DM3D holds none of the meshes of {target.path.name} any more. If its meshes are "
            'meant to replace them, press "Save edits".'
        )
