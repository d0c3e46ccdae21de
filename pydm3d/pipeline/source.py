"""The image of a result: how to open it again, and how to tell that it is still the same."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import imagecodecs
import numpy as np

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.movie import Movie
from pydm3d.io.images import open_movie


def checksum(pixels: Array, previous: int = 0) -> int:
    """Return the CRC-32 of an array, continuing from that of the arrays before it."""
    flat = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    return int(imagecodecs.deflate_crc32(flat, previous))


def frame_checksum(movie: Movie, frame: int) -> int:
    """Return the CRC-32 of all channels of a frame."""
    total = 0
    for channel in range(len(movie.channels)):
        total = checksum(movie.read(frame, channel), total)
    return total


def _middle_plane(movie: Movie, frame: int) -> int:
    z = movie.geometry.shape[0] // 2
    return checksum(movie.read(frame, 0, slice(z, z + 1)))


@dataclass(frozen=True)
class Source:
    """An image file with the options that it was opened with.

    Attributes
    ----------
    path
        Absolute.
    voxel_size, axes, position
        As given to `open_movie`.
    """

    path: str
    voxel_size: VoxelSize | None = None
    axes: str | None = None
    position: int | None = None

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        """The file's name, on whichever system the path was written."""
        return PureWindowsPath(self.path).name

    def open(self, path: Path | None = None) -> Movie:
        """Open the image, or the file at `path` in the same way."""
        return open_movie(
            path or self.path, voxel_size=self.voxel_size, axes=self.axes, position=self.position
        )


@dataclass(frozen=True)
class ImageLink(Source):
    """Leads from a result folder to its image, also after both were moved or copied.

    Attributes
    ----------
    relative_path
        From the result folder, with forward slashes.
    probe
        A frame and the checksum of its middle plane, which tell the image from its namesakes.
    """

    relative_path: str = ""
    probe: tuple[int, int] = (0, 0)

    @classmethod
    def make(cls, source: Source, movie: Movie, folder: Path, frame: int) -> ImageLink:
        """Link a result folder to an open image, one of whose readable frames is `frame`."""
        relative = source.path
        with suppress(ValueError):  # Windows has no path from one drive to another.
            relative = Path(os.path.relpath(source.path, folder.resolve())).as_posix()
        probe = frame, _middle_plane(movie, frame)
        return cls(source.path, source.voxel_size, source.axes, source.position, relative, probe)

    def follow(self, folder: Path, geometry: Geometry) -> Movie:
        """Open the image by its relative or its absolute path, in the folder or beside it."""
        folder, name = folder.resolve(), self.name
        places = folder / self.relative_path, Path(self.path), folder / name, folder.parent / name
        cause = "is no longer there"
        for place in filter(Path.exists, places):
            cause = "has changed"
            with suppress(InputError):
                movie, (frame, expected) = self.open(place.resolve()), self.probe
                if movie.geometry.matches(geometry) and _middle_plane(movie, frame) == expected:
                    return movie
        raise InputError(
            f"{self.path}, the image of {folder}, {cause}. "
            f"Put the original {name} back, or into that folder or beside it."
        )


def stamp(source: Source) -> str:
    """Summarize the sizes and dates of an image's files. While it holds, so do the pixels."""
    path = Path(source.path)
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    return hashlib.sha256(repr((source, states)).encode()).hexdigest()[:16]
