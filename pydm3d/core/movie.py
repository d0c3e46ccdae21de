"""A calibrated time-lapse whose pixels are read only on request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry

type Channel = int | str
"""A channel as users name it: its name, or its number from 1 as in Fiji."""


def finite(pixels: Array) -> Array:
    """Make NaN and infinite pixels background: 0 among labels, else the first percentile.

    The darkest pixel would not do, as deconvolution and division leave outliers.
    """
    if pixels.dtype.kind != "f" or (known := np.isfinite(pixels)).all():
        return pixels
    values = pixels[known]
    if 2 * np.count_nonzero(np.diff(values)) <= len(values):  # flat patches, or nothing at all
        return np.where(known, pixels, 0)
    sample = values[:: 1 + len(values) // 100_000]
    return np.where(known, pixels, np.percentile(sample, 1, method="lower"))


@dataclass(frozen=True, eq=False)
class Movie:
    """A lazy image with axes time, channel, z, y and x.

    Attributes
    ----------
    geometry
        The grid of one frame.
    n_frames
        The number of time points.
    channels
        One name for each channel; "" where the file gives none.
    dtype
        The pixel type.
    reader
        Returns the (z, y, x) planes of (frame, channel index, z slice) in native byte order.
        Threads may call it at the same time.
    path
        The file or folder, if there is one.
    """

    geometry: Geometry
    n_frames: int
    channels: tuple[str, ...]
    dtype: np.dtype[Any]
    reader: Callable[[int, int, slice], Array]
    path: Path | None = None

    @classmethod
    def from_array(
        cls,
        pixels: Any,
        voxel_size: VoxelSize,
        *,
        frame_interval: float | None = None,
        channels: Sequence[str] | None = None,
    ) -> Movie:
        """Wrap a (t, c, z, y, x) array from NumPy, Dask or Zarr without reading it."""
        if len(pixels.shape) != 5:
            raise InputError(f"The array needs the axes (t, c, z, y, x), not shape {pixels.shape}.")
        dtype = np.dtype(pixels.dtype).newbyteorder("=")
        return cls(
            Geometry(pixels.shape[2:], voxel_size, frame_interval),
            pixels.shape[0],
            tuple(channels or [""] * pixels.shape[1]),
            dtype,
            lambda frame, channel, z: finite(np.asarray(pixels[frame, channel, z], dtype)),
        )

    @property
    def name(self) -> str:
        """What messages call this image."""
        return str(self.path or "The image")

    def read(self, frame: int, channel: int = 0, z: slice = slice(None)) -> Array:
        """Return the (z, y, x) pixels of one frame and channel index, both counted from 0."""
        self.select_frames([frame])
        return self.reader(frame, channel, z)

    def channel_index(self, channel: Channel | None, option: str = "--channel") -> int:
        """Return the index from 0 of a channel given by name or by number from 1.

        None stands for the only channel. `option` is what an error tells the user to set.
        """
        count = len(self.channels)
        if channel is None and count == 1:
            return 0
        wanted = str(channel).strip().casefold()
        if wanted.isdecimal() and 1 <= int(wanted) <= count:
            return int(wanted) - 1
        named = [i for i, name in enumerate(self.channels) if name and name.casefold() == wanted]
        if channel is not None and len(named) == 1:
            return named[0]
        if channel is None:
            cause = f"has {count} channels"
        else:
            cause = f"has {'more than one' if named else 'no'} channel '{channel}'"
        listed = (f"{i} ({name})" if name else str(i) for i, name in enumerate(self.channels, 1))
        raise InputError(f"{self.name} {cause}. Set {option} to one of: {', '.join(listed)}.")

    def select_frames(self, frames: slice | Sequence[int] | None) -> list[int]:
        """Return the chosen frames in order, or all for None; refuse any that do not exist."""
        return select_frames(frames, self.n_frames, self.name)


def select_frames(frames: slice | Sequence[int] | None, n_frames: int, source: object) -> list[int]:
    """Return the chosen ones of `n_frames` in order, or all for None; refuse any others."""
    if frames is None:
        frames = slice(None)
    if isinstance(frames, slice):
        stop = n_frames if frames.stop is None else frames.stop
        frames = range(frames.start or 0, stop, frames.step or 1)
    if not len(frames) or not all(0 <= frame < n_frames for frame in frames):
        raise InputError(
            f"{source} has frames 0 to {n_frames - 1}. "
            f"Choose frames within 0:{n_frames} (the end is excluded)."
        )
    return sorted(set(frames))
