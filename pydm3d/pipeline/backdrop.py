"""Whether Fiji and pydm3d see the same movie in a file."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydm3d.core.arrays import VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.movie import Movie
from pydm3d.io.formats import Format, format_of
from pydm3d.io.images import open_image
from pydm3d.io.tiff import opens_in_imagej


def file_holds(path: PathLike, shape: Sequence[int], voxel_size: VoxelSize) -> bool:
    """Whether a file, read with no options, has a (t, c, z, y, x) shape and (z, y, x) µm voxels."""
    try:
        image = open_image(path)
    except InputError, OSError:
        return False
    z, y, x = image.stack.voxel_size
    stored = (z or 1.0, y or 0.0, x or 0.0)  # ImageJ does not write a spacing of exactly 1.
    same_shape = list((image.sizes or {}).values()) == list(shape)
    return same_shape and all(
        map(partial(math.isclose, rel_tol=1e-4), stored, voxel_size, strict=True)
    )


def trackmate_image(movie: Movie) -> Path | None:
    """Return a movie's file if TrackMate, which uses ImageJ's own reader, would show that movie."""
    path, grid = movie.path, movie.geometry
    if path is None or format_of(path) is not Format.TIFF or not opens_in_imagej(path):
        return None
    shape = (movie.n_frames, len(movie.channels), *grid.shape)
    return path if file_holds(path, shape, grid.voxel_size) else None
