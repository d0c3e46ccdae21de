"""The segmented frames of a run, each saved as soon as it is done.

They let a run resume, and they keep its meshes out of memory. A frame is a folder with
``meshes.bin`` (each mesh's float64 vertices, then its int32 faces) and ``frame.json``.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pydm3d.core.files import replacing
from pydm3d.core.lazy import LazyMapping
from pydm3d.core.mesh import Mesh
from pydm3d.network.model import Kind
from pydm3d.pipeline.results.locking import WORK


@dataclass(frozen=True)
class Entry:
    """What is known of a saved mesh without reading it."""

    kind: Kind
    number: int
    n_vertices: int
    n_faces: int
    fingerprint: str
    converged: bool
    intensities: list[float]

    @property
    def size(self) -> int:
        """The bytes that the mesh takes in ``meshes.bin``."""
        return 24 * self.n_vertices + 12 * self.n_faces


@dataclass(frozen=True)
class Segmented:
    """One finished frame: its meshes, an entry for each, and the checksum of its pixels."""

    meshes: list[Mesh]
    entries: list[Entry]
    checksum: int


def _load(path: Path, place: tuple[int, int, int]) -> Mesh:
    offset, n_vertices, size = place
    with path.open("rb") as file:
        file.seek(offset)
        data = file.read(size)
    vertices = np.frombuffer(data, "<f8", 3 * n_vertices)
    return Mesh(vertices, np.frombuffer(data, "<i4", offset=vertices.nbytes))


@dataclass(frozen=True)
class Checkpoints:
    """The saved frames of one job: one image, segmented with one set of settings."""

    path: Path

    @classmethod
    def of(cls, folder: Path, key: str) -> Checkpoints:
        """Return the checkpoints that a result folder keeps under a job's key."""
        return cls(folder / WORK / "frames" / key)

    def read_job(self) -> tuple[dict[str, Any], str | None] | None:
        """Return the job's settled settings and its image's stamp; None before it has started."""
        try:
            job = json.loads((self.path / "job.json").read_bytes())
        except FileNotFoundError, ValueError:
            return None
        return job["settings"], job["stamp"]

    def write_job(self, settings: Mapping[str, Any], stamp: str | None) -> None:
        """Record what all frames of the job must share."""
        with replacing(self.path / "job.json") as path:
            path.write_text(json.dumps({"settings": settings, "stamp": stamp}))

    def save(self, frame: int, done: Segmented) -> None:
        """Save a frame. Threads may save different frames at once."""
        with replacing(self.path / str(frame)) as folder:
            folder.mkdir()
            with (folder / "meshes.bin").open("wb") as file:
                for mesh in done.meshes:
                    file.write(mesh.vertices.astype("<f8").data)
                    file.write(mesh.faces.astype("<i4").data)
            notes = {
                "format": 1,
                "checksum": done.checksum,
                "meshes": list(map(vars, done.entries)),
            }
            (folder / "frame.json").write_text(json.dumps(notes))

    def _read(self, frame: int) -> tuple[int, list[Entry]] | None:
        """Return a frame's checksum and entries; None if it is absent or a power cut tore it."""
        folder = self.path / str(frame)
        try:
            notes = json.loads((folder / "frame.json").read_bytes())
            size = (folder / "meshes.bin").stat().st_size
        except FileNotFoundError, ValueError:
            return None
        entries = [Entry(**entry) for entry in notes["meshes"]]
        return (notes["checksum"], entries) if size == sum(e.size for e in entries) else None

    def checksums(self) -> dict[int, int]:
        """Return the checksum of the pixels of each frame that is saved whole."""
        frames = sorted(int(path.name) for path in self.path.glob("[0-9]*"))
        return {frame: saved[0] for frame in frames if (saved := self._read(frame))}

    def entries(self, frame: int) -> list[Entry]:
        """Return what is known of a frame's meshes: nothing, if it is not saved."""
        return saved[1] if (saved := self._read(frame)) else []

    def meshes(self, frame: int, kinds: Sequence[Kind]) -> Mapping[Kind, Mapping[int, Mesh]]:
        """Return a frame's meshes by kind and by their number in the frame, without reading any."""
        places: dict[Kind, dict[int, tuple[int, int, int]]] = {kind: {} for kind in kinds}
        offset, load = 0, partial(_load, self.path / str(frame) / "meshes.bin")
        for entry in self.entries(frame):
            places[entry.kind][entry.number] = offset, entry.n_vertices, entry.size
            offset += entry.size
        return {kind: LazyMapping(found, load) for kind, found in places.items()}

    def discard(self) -> None:
        """Forget this job."""
        shutil.rmtree(self.path, ignore_errors=True)

    def discard_others(self) -> None:
        """Forget the folder's other jobs, and frames of this one that were cut off."""
        for path in [*self.path.parent.iterdir(), *self.path.glob(".*")]:
            if path != self.path:
                shutil.rmtree(path, ignore_errors=True)
