"""What pydm3d understands of a file. Each kind imports only the reader that it needs."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydm3d.core.arrays import VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.geometry import Geometry
from pydm3d.io.formats import IMAGES, Format, ctc_table, format_of

if TYPE_CHECKING:
    from pydm3d.core.lineage import Lineage

type Facts = dict[str, Any]
# Counting meshes takes no image, but a lineage must have a grid.
_NO_GRID = Geometry((1, 1, 1), (1, 1, 1))


def describe(
    path: PathLike,
    *,
    voxel_size: VoxelSize | None = None,
    axes: str | None = None,
    position: int | None = None,
) -> Facts:
    """Return facts about a file or folder, as plain values that JSON can hold.

    All have ``path``, ``kind`` and ``format``. An image has ``shape`` (keys t, c, z, y, x),
    ``voxel_size`` ([z, y, x] in µm) and ``frame_interval`` (seconds), with None for what is
    unknown, and ``problems``: what other commands would refuse. Meshes and tracks have
    ``objects``, ``links`` and ``divisions``.

    `voxel_size`, `axes` and `position` are as for `open_movie`; the first position is the default.
    """
    path = Path(path)
    kind = format_of(path)
    facts = _image(path, voxel_size, axes, position) if kind in IMAGES else _READERS[kind](path)
    return {"path": str(path), **facts}


def _image(
    path: Path, voxel_size: VoxelSize | None, axes: str | None, position: int | None
) -> Facts:
    from pydm3d.io.images import chosen_position, corrected, open_positions

    images = open_positions(path)
    image = chosen_position(images, 1 if position is None else position)
    image = corrected(image, voxel_size=voxel_size, axes=axes)
    named = dict(image.long_axes)
    problems = image.doubts
    if len(images) > 1 and position is None:
        problems.append(f"It has {len(images)} positions. Choose one with --position.")
    return {
        "kind": "image",
        "format": image.stack.format,
        "shape": image.sizes or {letter.lower(): named.get(letter) for letter in "TCZYX"},
        "axes": "".join(letter for letter, _ in image.long_axes),
        "dtype": image.stack.dtype.name,
        "voxel_size": list(image.stack.voxel_size),
        "frame_interval": image.stack.frame_interval,
        "channels": list(image.channels),
        "positions": len(images),
        "problems": problems,
    }


def _grid(geometry: Geometry | None) -> Facts:
    return {
        "shape": dict(zip("zyx", geometry.shape, strict=True)) if geometry else None,
        "voxel_size": list(geometry.voxel_size) if geometry else None,
        "frame_interval": geometry.frame_interval if geometry else None,
    }


def _counts(lineage: Lineage) -> Facts:
    return {
        "objects": sum(len(track.meshes) for track in lineage.tracks),
        "links": len(lineage.links),
        "divisions": len(lineage.divisions),
        "tracks": len(lineage.tracks),
        "frames": lineage.frames[:1] + lineage.frames[-1:] or None,
    }


def _meshes(path: Path) -> Facts:
    from pydm3d.io.bmf import Sidecar, from_raw, read_sidecar
    from pydm3d.io.bmf_raw import read_raw

    tracks, sidecar = read_raw(path, lazy=True), read_sidecar(path)
    return {
        "kind": "meshes",
        "format": "DM3D",
        **_counts(from_raw(tracks, sidecar or Sidecar(_NO_GRID), path)),
        **_grid(sidecar.geometry if sidecar else None),
        "problems": [] if sidecar else ["It has no .json beside it. Name its image with --image."],
    }


def _surfaces(path: Path) -> Facts:
    from pydm3d.core.lineage import Lineage
    from pydm3d.io.surfaces import read_surfaces

    lineage = Lineage(_NO_GRID, read_surfaces(path, _NO_GRID))
    return {"kind": "meshes", "format": path.suffix[1:].upper(), **_counts(lineage)}


def _rois(path: Path) -> Facts:
    import zipfile

    count = 0
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            count = sum(name.endswith(".roi") for name in archive.namelist())
    if not count:
        raise InputError(f"{path} holds no ImageJ ROI. If it holds other files, unpack it.")
    return {"kind": "outlines", "format": "ImageJ ROI set", "outlines": count}


def _spots(path: Path) -> Facts:
    from pydm3d.pipeline.meshes import load_spots

    spots = load_spots(path)
    unit = "µm" if spots.calibrated else "pixel"
    return {
        "kind": "tracks",
        "format": "GEFF" if path.is_dir() else "TrackMate",
        "objects": len(spots),
        "links": len(spots.links),
        "divisions": len(spots.divisions),
        "hidden_objects": int((~spots.visible).sum()),
        **({} if path.is_dir() else {"tracks": len(spots.track_names)}),
        **({} if path.is_dir() else {"hidden_tracks": len(spots.hidden_tracks)}),
        "frames": [int(spots.frames.min()), int(spots.frames.max())] if len(spots) else None,
        "unit": unit,
        **_grid(spots.geometry),
        **({} if spots.calibrated else {"voxel_size": None}),
        "frame_interval": spots.frame_interval,
        "problems": spots.oddities,
    }


def _ctc(path: Path) -> Facts:
    from pydm3d.io.ctc import read_table

    rows = read_table(ctc_table(path) or path)
    children = Counter(row.parent for row in rows if row.parent)
    objects = sum(row.last - row.first + 1 for row in rows)
    return {
        "kind": "tracks",
        "format": "Cell Tracking Challenge",
        "objects": objects,
        "links": objects - len(rows) + children.total(),
        "divisions": sum(count > 1 for count in children.values()),
        "tracks": len(rows),
        "frames": [min(r.first for r in rows), max(r.last for r in rows)] if rows else None,
    }


def _results(path: Path) -> Facts:
    from pydm3d.pipeline.results import Results

    results = Results(path)
    stale = "The meshes have changed since the other files were made. Run pydm3d report."
    return {
        "kind": "results",
        "format": "pydm3d",
        "image": results.run.image and str(results.run.image),
        "meshes": list(results.kinds),
        **_counts(results.lineage(lazy=True)),
        **_grid(results.geometry),
        "corrected_frames": results.corrected_frames,
        "problems": [stale] if results.stale else [],
    }


def _training(path: Path) -> Facts:
    from pydm3d.io.packed import training_pairs

    return {"kind": "training data", "format": "DM3D", "pairs": len(training_pairs(path))}


def _model(path: Path) -> Facts:
    from pydm3d.network.model import load_model

    model = load_model(path)
    return {
        "kind": "model",
        "format": model.architecture.family,
        "finds": model.kind,
        "channels": list(model.channels),
        "widths": list(model.architecture.widths),
        "parameters": sum(weight.size for weight in model.weights.values()),
        "object_size": model.object_size,
        "voxel_size": model.voxel_size and list(model.voxel_size),
        "provenance": model.provenance,
    }


_READERS: dict[Format, Callable[[Path], Facts]] = {
    Format.BMF: _meshes,
    Format.SURFACES: _surfaces,
    Format.ROIS: _rois,
    Format.TRACKMATE: _spots,
    Format.GEFF: _spots,
    Format.CTC: _ctc,
    Format.RESULTS: _results,
    Format.TRAINING: _training,
    Format.MODEL: _model,
}
