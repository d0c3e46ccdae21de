"""What an image file says about itself, before anything is required of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pydm3d.core.arrays import Array

type Index = tuple[int | slice, ...]
type Sides = tuple[float | None, float | None, float | None]
"""Voxel sides as (z, y, x) in µm, each None where unknown."""


@dataclass(frozen=True, eq=False)
class Stack:
    """A lazy array in the axis order of its file. Each image format is read into one.

    Attributes
    ----------
    format
        What to call the kind of file.
    axes
        A letter for each axis: one of TCZYX, R for positions, or ? where the file names none.
    shape, dtype
        As for an array; the type has native byte order.
    read
        Takes a number or a slice for every axis, as NumPy does. Threads may call it at once.
    voxel_size, frame_interval, channels
        In µm, in seconds and by name, as far as the file gives them.
    added_axes
        The first letters of `axes` if they count a folder's files; ``--axes`` may omit them.
    files
        The names of the TIFF files that hold its planes.
    axes_doubt
        Why `axes` may be wrong, with the remedy. Giving ``--axes`` settles it.
    """

    format: str
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], Array]
    voxel_size: Sides = (None, None, None)
    frame_interval: float | None = None
    channels: tuple[str, ...] = ()
    added_axes: str = ""
    files: frozenset[str] = frozenset()
    axes_doubt: str = ""
