"""Label images: the value of a voxel is the number of its cell, in every frame."""

from dataclasses import replace
from typing import Any

import numpy as np

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.lineage import Lineage
from pydm3d.core.movie import Movie
from pydm3d.core.progress import Progress, silent
from pydm3d.io.images import corrected, open_image, open_positions, write_movie
from pydm3d.io.names import LARGEST_CELL


def open_labels(
    path: PathLike,
    *,
    like: Movie | None = None,
    voxel_size: VoxelSize | None = None,
    axes: str | None = None,
    position: int | None = None,
) -> Movie:
    """Open a label image as a one-channel movie of whole numbers.

    DM3D's packed training labels are recognized, and read as one number for each object.

    Parameters
    ----------
    path
        Any file that `open_movie` reads.
    like
        The image that was labelled. It supplies the calibration and the axes that programs such
        as Cellpose and StarDist do not save. Labels on another grid are refused.
    voxel_size, axes, position
        As for `open_movie`. With `like`, only the voxel size applies to the labels.
    """
    if like is None:
        movie = open_image(path, voxel_size=voxel_size, axes=axes, position=position).movie()
    else:
        movie = _open_like(path, like, voxel_size)
    if len(movie.channels) > 1:
        raise InputError(
            f"{path} has {len(movie.channels)} channels, but a label image has one. "
            "Save the labels' channel on its own (in Fiji: Image > Duplicate)."
        )
    dtype = np.dtype(np.uint32 if movie.dtype.itemsize > 2 else np.uint16)

    def read(frame: int, channel: int, z: slice) -> Array:
        pixels = movie.reader(frame, channel, z)
        # Packed labels have no zero, which settles it for nearly every other image.
        if pixels.size and pixels.flat[0] and pixels.min() == 1:
            from pydm3d.io.packed import is_packed, unpack

            whole = pixels if z == slice(None) else movie.reader(frame, channel, slice(None))
            if is_packed(whole):
                pixels = unpack(whole, movie.geometry.voxel_size)[z]
        if pixels.dtype == np.uint16 == dtype:
            return pixels
        if not 0 <= pixels.min(initial=0) <= pixels.max(initial=0) <= LARGEST_CELL or (
            pixels.dtype.kind == "f" and (pixels != np.rint(pixels)).any()
        ):
            raise InputError(
                f"{path} is not a label image: frame {frame} has values other than the whole "
                f"numbers 0 to {LARGEST_CELL}. To find cells in an image, run pydm3d segment."
            )
        return pixels.astype(dtype, copy=False)

    return replace(movie, dtype=dtype, reader=read)


def _open_like(path: PathLike, like: Movie, voxel_size: VoxelSize | None) -> Movie:
    grid = like.geometry
    images = open_positions(path)
    image = images[0]
    lengths = tuple(n for _, n in image.long_axes)
    if image.sizes is None or image.sizes["z"] == 1:
        if lengths[-3:] == grid.shape and len(lengths) <= 4:
            image = corrected(image, axes="TZYX"[-len(lengths) :])
        elif image.sizes and grid.shape[0] == 1:
            image = replace(image, z_confirmed=True)
    stated = zip(voxel_size or image.stack.voxel_size, grid.voxel_size, strict=True)
    z, y, x = (own or theirs for own, theirs in stated)
    image = corrected(image, voxel_size=(z, y, x))
    if len(images) > 1 or image.doubts or not image.movie().geometry.matches(grid):
        sides = " x ".join(f"{side:.4g}" for side in (z, y, x))
        raise InputError(
            f"{path} ({' x '.join(map(str, lengths))} voxels of {sides} µm) does not fit "
            f"{like.name} ({grid}). Give the image that these labels were made from; "
            "if only a calibration is wrong, set --voxel-size."
        )
    return replace(image.movie(), geometry=grid)


def label_type(lineage: Lineage) -> np.dtype[Any]:
    """Return uint16, or uint32 if a cell number is above 65,535."""
    return np.dtype(np.uint16 if max(lineage.cells, default=0) < 2**16 else np.uint32)


def write_labels(
    path: PathLike, lineage: Lineage, n_frames: int, *, progress: Progress = silent
) -> None:
    """Draw the meshes as a calibrated label movie of `n_frames`, holding one frame at a time."""
    from pydm3d.mesh.rasterize import rasterize

    def draw(frame: int) -> Array:
        labels = rasterize(lineage.at(frame), lineage.geometry)
        progress("Writing labels", frame + 1, n_frames)
        return labels[np.newaxis]

    frames = map(draw, range(n_frames))
    write_movie(path, frames, lineage.geometry, n_frames=n_frames, dtype=label_type(lineage))
