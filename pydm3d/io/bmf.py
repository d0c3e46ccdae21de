"""Lineages in DM3D's ``.bmf`` files, with the geometry in a ``.bmf.json`` beside them."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pydm3d.core.arrays import Floats
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, replacing
from pydm3d.core.geometry import Geometry
from pydm3d.core.lazy import LazyMapping
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.io.bmf_raw import RawTrack, read_raw, write_raw
from pydm3d.io.names import LARGEST_CELL, identify, parse_name, track_names

log = logging.getLogger(__name__)

SIDECAR_VERSION = 1
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Sidecar:
    """What a ``.bmf`` file has no place for.

    Attributes
    ----------
    geometry
        The grid of the image.
    named_cells
        The name and cell number of each track whose name holds no number.
    last_cell
        The highest cell number, so that a new track does not take that of a deleted one.
    """

    geometry: Geometry
    named_cells: tuple[tuple[str, int], ...] = ()
    last_cell: int = 0


def sidecar_path(path: PathLike) -> Path:
    """Return where the sidecar of a mesh file is."""
    return Path(f"{path}.json")


def read_sidecar(path: PathLike) -> Sidecar | None:
    """Return the sidecar of a mesh file, or None if it has none."""
    source = sidecar_path(path)
    if not source.exists():
        return None
    try:
        stored = json.loads(source.read_bytes())
        if stored["version"] <= SIDECAR_VERSION:
            geometry = Geometry(stored["shape"], stored["voxel_size"], stored.get("frame_interval"))
            named = [(str(name), int(cell)) for name, cell in stored.get("named_cells", ())]
            valid = tuple(pair for pair in named if 1 <= pair[1] <= LARGEST_CELL)
            return Sidecar(geometry, valid, int(stored.get("last_cell", 0)))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{source} is damaged ({type(error).__name__}: {error}). "
            "Delete it, and name the image of the meshes with --image."
        ) from error
    raise InputError(f"{source} was written by a newer pydm3d. Update pydm3d to read it.")


def write_sidecar(path: PathLike, sidecar: Sidecar) -> None:
    """Write the sidecar of the mesh file at `path`."""
    stored = {
        "version": SIDECAR_VERSION,
        "shape": sidecar.geometry.shape,
        "voxel_size": sidecar.geometry.voxel_size,
        "frame_interval": sidecar.geometry.frame_interval,
        "last_cell": sidecar.last_cell,
        "named_cells": sidecar.named_cells,
    }
    with replacing(sidecar_path(path)) as temporary:
        temporary.write_text(json.dumps(stored) + "\n", encoding="ascii")


@dataclass(frozen=True, eq=False)
class _StoredMesh(Mesh):
    """A mesh that remembers its numbers in the file, since converting to µm and back rounds."""

    normalized: Floats | None = None


def _physical(mesh: Mesh, geometry: Geometry) -> Mesh:
    vertices = geometry.from_normalized(mesh.vertices)
    return _StoredMesh(vertices, mesh.faces, mesh.stored_edges, mesh.vertices)


def _normalized(mesh: Mesh, geometry: Geometry) -> Mesh:
    stored = mesh.normalized if isinstance(mesh, _StoredMesh) else None
    if stored is not None and np.array_equal(geometry.from_normalized(stored), mesh.vertices):
        return mesh.with_vertices(stored)
    return mesh.with_vertices(geometry.to_normalized(mesh.vertices))


def to_raw(lineage: Lineage) -> list[RawTrack]:
    """Return the tracks as DM3D holds them. Meshes that came from a file regain its very bits."""
    return [
        RawTrack(name, LazyMapping(track.meshes, partial(_normalized, geometry=lineage.geometry)))
        for name, track in zip(track_names(lineage), lineage.tracks, strict=True)
    ]


def sidecar_of(lineage: Lineage) -> Sidecar:
    """Return the sidecar that goes with `to_raw`."""
    pairs = zip(track_names(lineage), lineage.tracks, strict=True)
    named = tuple((name, int(track.cell)) for name, track in pairs if not parse_name(name).cell)
    return Sidecar(lineage.geometry, named, int(max(lineage.cells, default=0)))


def from_raw(tracks: Sequence[RawTrack], sidecar: Sidecar, source: object) -> Lineage:
    """Return DM3D's tracks as a lineage in µm. Warnings about the names begin with `source`."""
    geometry = sidecar.geometry
    convert = partial(_physical, geometry=geometry)
    meshes: list[Mapping[int, Mesh]] = [LazyMapping(track.meshes, convert) for track in tracks]
    if not any(isinstance(track.meshes, LazyMapping) for track in tracks):
        meshes = [dict(track) for track in meshes]
    names = [track.name for track in tracks]
    found = identify(names, meshes, known=sidecar.named_cells, last_cell=sidecar.last_cell)
    problems = found.problems
    for problem in problems[:_PROBLEMS_SHOWN]:
        log.warning("%s: %s", source, problem)
    if len(problems) > _PROBLEMS_SHOWN:
        log.warning("%s: %d more like these.", source, len(problems) - _PROBLEMS_SHOWN)
    return Lineage(
        geometry, tuple(map(Track, found.cells, meshes, found.mothers, names, strict=True))
    )


def settled_sidecar(path: PathLike, geometry: Geometry | None) -> Sidecar:
    """Return the sidecar of a mesh file, or one of `geometry`. Where both exist they must agree."""
    sidecar = read_sidecar(path)
    if sidecar is None:
        if geometry is None:
            raise InputError(
                f"{path} does not hold the size of its image, and there is no "
                f"{sidecar_path(path).name} beside it. Name the image with --image."
            )
        return Sidecar(geometry)
    if geometry is None:
        return sidecar
    if not geometry.matches(sidecar.geometry):
        raise InputError(
            f"{path} belongs to an image of {sidecar.geometry}, not to one of {geometry}. "
            "Give the image that the meshes were made on, with the same --voxel-size."
        )
    interval = sidecar.geometry.frame_interval or geometry.frame_interval
    return replace(sidecar, geometry=replace(sidecar.geometry, frame_interval=interval))


def read_bmf(path: PathLike, geometry: Geometry | None = None, *, lazy: bool = False) -> Lineage:
    """Read a DM3D mesh file as a lineage in µm.

    Parameters
    ----------
    path
        A file in the current or the legacy layout.
    geometry
        The grid of the image. It is needed if the file has no sidecar, and must match if it has.
    lazy
        Read each mesh from the file whenever it is asked for, so that memory stays flat.
    """
    tracks = read_raw(path, lazy=lazy)
    return from_raw(tracks, settled_sidecar(path, geometry), path)


def write_bmf(path: PathLike, lineage: Lineage) -> None:
    """Write a lineage for DM3D, and its sidecar. Only one mesh is held at a time."""
    write_raw(path, to_raw(lineage))
    write_sidecar(path, sidecar_of(lineage))
