"""The bytes of DM3D's ``.bmf`` files: names and meshes, in normalized coordinates.

All numbers are big-endian, and the counts in a mesh are of scalars::

    file   := i32 -1, i32 n, track * n   |   i32 n > 0, mesh * n   (legacy)
    track  := u16 n, n bytes of Java's modified UTF-8, i32 n, mesh * n
    mesh   := i32 frame, i32 3V, f64 * 3V, i32 2E, i32 * 2E, i32 3F, i32 * 3F
"""

import logging
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, replacing
from pydm3d.core.lazy import LazyMapping, restricted
from pydm3d.core.mesh import Mesh
from pydm3d.io.names import safe_name

log = logging.getLogger(__name__)

MOST_FRAMES = 1_000_000
# A position is about 1 at most. This bound on the sum of their squares also catches NaN.
_FARTHEST = 1e30
_FLOAT, _INT = np.dtype(">f8"), np.dtype(">i4")
_COUNT, _LENGTH = struct.Struct(">i"), struct.Struct(">H")
_SMALLEST_TRACK, _SMALLEST_MESH = 6, 16


@dataclass(frozen=True, eq=False)
class RawTrack:
    """A track as DM3D holds it: a name, and meshes by frame in normalized coordinates."""

    name: str
    meshes: Mapping[int, Mesh]

    def only(self, wanted: Callable[[int], bool]) -> RawTrack:
        """Return the track with just the meshes of the frames that are `wanted`."""
        return RawTrack(self.name, restricted(self.meshes, filter(wanted, sorted(self.meshes))))


class _Parser:
    """Checks every count against the bytes that are left before anything is allocated."""

    def __init__(
        self,
        file: BinaryIO,
        source: object,
        *,
        start: int = 0,
        fetch: Callable[[int], Mesh] | None = None,
    ) -> None:
        self.file, self.source, self.fetch = file, source, fetch
        self.size = file.seek(0, 2)
        self.offset = self.last = file.seek(start)
        self.hollow = 0
        self.shared: dict[int, tuple[tuple[int, bytes], Array]] = {}
        self.track: tuple[int, str] | None = None
        self.frame: int | None = None

    def error(self, cause: str) -> InputError:
        place = f"byte {self.last}"
        if self.track:
            number, name = self.track
            place += f", in track {number} {name[:40]!r}" if name else f", in track {number}"
        if self.frame is not None:
            place += f", frame {self.frame}"
        return InputError(
            f"{self.source} is damaged, or is no DM3D mesh file: {cause} at {place}. "
            "Use an earlier copy, or save the meshes again."
        )

    def take(self, size: int) -> bytes:
        self.last, self.offset = self.offset, self.offset + size
        data = self.file.read(size)
        if len(data) < size:
            raise self.error("it ends too soon")
        return data

    def count(self, what: str, size: int, multiple: int = 1) -> int:
        (number,) = _COUNT.unpack(self.take(4))
        if number < 0 or number % multiple:
            raise self.error(f"the count of {what} is {number}")
        if number * size > self.size - self.offset:
            raise self.error(f"it is too short for the {number} {what} announced")
        return int(number)

    def tracks(self) -> Iterator[RawTrack]:
        (first,) = _COUNT.unpack(self.take(4))
        if first > 0:
            self.offset = self.file.seek(0)
            yield RawTrack("legacy", self.meshes())
            return
        if first != -1:
            raise self.error(f"the version is {first}")
        # What follows the last track is ignored: DM3D leaves the tail of a longer file in place.
        for number in range(1, self.count("tracks", _SMALLEST_TRACK) + 1):
            self.track, self.frame = (number, ""), None
            try:
                name = _decode(self.take(*_LENGTH.unpack(self.take(2))))
            except UnicodeDecodeError:
                raise self.error("the name is not text") from None
            self.track = (number, name)
            yield RawTrack(name, self.meshes())

    def meshes(self) -> Mapping[int, Mesh]:
        meshes, offsets = {}, {}
        for _ in range(self.count("meshes", _SMALLEST_MESH)):
            (self.frame,) = (frame,) = _COUNT.unpack(self.take(4))
            if not 0 <= frame < MOST_FRAMES or frame in offsets:
                raise self.error(f"the frame is repeated, or not between 0 and {MOST_FRAMES}")
            offset, mesh = self.offset, self.mesh()
            if not len(mesh.faces):
                self.hollow += 1
                continue
            offsets[frame] = offset
            if not self.fetch:
                meshes[frame] = mesh
        return LazyMapping(offsets, self.fetch) if self.fetch else meshes

    def mesh(self) -> Mesh:
        data = self.take(8 * self.count("coordinates", 8, 3))
        positions = np.frombuffer(data, _FLOAT).astype(np.float64)
        if not np.vdot(positions, positions) < _FARTHEST:
            raise self.error("a position is NaN, infinite or absurdly large")
        nodes = len(positions) // 3
        edges = self.indices("edge indices", 2, nodes)
        return Mesh(positions, self.indices("triangle indices", 3, nodes), edges)

    def indices(self, what: str, width: int, nodes: int) -> Array:
        data = self.take(4 * self.count(what, 4, width))
        # Meshes that were never remeshed have the same triangles, and share one array.
        if width not in self.shared or self.shared[width][0] != (nodes, data):
            values = np.frombuffer(data, _INT).astype(np.int32)
            if len(values) and np.maximum.reduce(values.view(np.uint32)) >= nodes:
                raise self.error(f"one of the {what} is not among the {nodes} nodes")
            self.shared[width] = (nodes, data), values
        return self.shared[width][1]


def _decode(data: bytes) -> str:
    halves = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _encode(name: str) -> bytes:
    """Encode as Java's writeUTF does: each UTF-16 unit on its own, and never a zero byte."""
    units = np.frombuffer(name.encode("utf-16-le", "surrogatepass"), "<u2").tolist()
    data = "".join(map(chr, units)).encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(data) > 0xFFFF:
        raise InputError(f"The track name {name[:40]!r}... passes 65,535 bytes. Shorten it.")
    return _LENGTH.pack(len(data)) + data


def read_raw(path: PathLike, *, lazy: bool = False) -> list[RawTrack]:
    """Read a file in the current or the legacy layout. Damage is refused, naming the place.

    With `lazy` the whole file is checked, but a mesh is kept only as its place in the file.
    """
    source = Path(path).absolute()

    def stamp(file: BinaryIO) -> tuple[int, int]:
        status = os.fstat(file.fileno())
        return status.st_size, status.st_mtime_ns

    def fetch(offset: int) -> Mesh:
        with source.open("rb") as file:
            if stamp(file) != opened:
                raise InputError(f"{path} has changed while it was being read. Try again.")
            return _Parser(file, path, start=offset).mesh()

    with source.open("rb") as file:
        opened = stamp(file)
        parser = _Parser(file, path, fetch=fetch if lazy else None)
        tracks = list(parser.tracks())
    if parser.hollow:
        log.warning("%s: left out %d meshes that have no triangle.", path, parser.hollow)
    return tracks


def _mesh_bytes(name: str, frame: int, mesh: Mesh) -> Iterable[bytes | memoryview]:
    if not (np.vdot(mesh.vertices, mesh.vertices) < _FARTHEST and 0 <= frame < MOST_FRAMES):
        raise InputError(
            f"The mesh of {name!r} in frame {frame} could not be read again: it has NaN or "
            f"infinite positions, or its frame is not between 0 and {MOST_FRAMES}. Leave it out."
        )
    yield _COUNT.pack(frame)
    for values, dtype in ((mesh.vertices, _FLOAT), (mesh.edges, _INT), (mesh.faces, _INT)):
        yield _COUNT.pack(values.size)
        yield values.astype(dtype).ravel().data


def write_raw(path: PathLike, tracks: Sequence[RawTrack]) -> None:
    """Write tracks with no sidecar. A name that would crash DM3D gets a colour before it."""
    with replacing(path) as temporary, temporary.open("wb", buffering=2**20) as file:
        file.write(struct.pack(">ii", -1, len(tracks)))
        for track in tracks:
            file.write(_encode(safe_name(track.name)) + _COUNT.pack(len(track.meshes)))
            for frame in sorted(track.meshes):
                file.writelines(_mesh_bytes(track.name, frame, track.meshes[frame]))
