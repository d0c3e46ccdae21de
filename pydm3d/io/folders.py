"""A folder with one TIFF file for each frame."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.io.stack import Index, Stack
from pydm3d.io.tiff import read_tiff

log = logging.getLogger(__name__)


def tiff_files(folder: Path) -> list[Path]:
    """Return the TIFF files in a folder in natural order (t2 before t10), without hidden ones."""
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    tiffs = (path for path in files if path.suffix.lower() in (".tif", ".tiff"))
    return natsorted(tiffs, key=lambda path: path.stem, alg=ns.IGNORECASE)


def read_folder(folder: Path) -> list[Stack]:
    """Return the movie that a folder's files make up: a stack for each position in them."""
    files = tiff_files(folder)
    if not files:
        raise InputError(
            f"{folder} holds no TIFF file. Give an image, or a folder with one TIFF for each frame."
        )
    first = read_tiff(files[0])
    if any(a == "T" and n > 1 for a, n in zip(first[0].axes, first[0].shape, strict=True)):
        if len(files) == 1:
            return first
        raise InputError(
            f"{files[0]} has several frames of its own, so {folder} is not one movie. "
            "Give one of its files."
        )
    _check_numbering(folder, files)
    contents = [first, *map(read_tiff, files[1:])]
    for path, stacks in zip(files, contents, strict=True):
        if _summary(stacks) != _summary(first):
            raise InputError(
                f"{path} ({_summary(stacks)}) differs from {files[0].name} ({_summary(first)}). "
                f"Keep only the frames of one movie in {folder}."
            )
    return [_joined(frames) for frames in zip(*contents, strict=True)]


def _summary(stacks: list[Stack]) -> str:
    """Describe what must be the same in every file."""
    return "; ".join(
        f"{stack.axes} {' x '.join(map(str, stack.shape))}, {stack.dtype}, voxel size "
        + " x ".join(f"{side:.3g}" if side else "?" for side in stack.voxel_size)
        for stack in stacks
    )


def _check_numbering(folder: Path, files: list[Path]) -> None:
    """Refuse names that count more than frames, such as t1_ch1, t1_ch2, t2_ch1."""
    parts = [re.split(r"([0-9]+)", path.stem.casefold()) for path in files]
    columns = zip(*(map(int, part[1::2]) for part in parts), strict=False)
    counter = next((column for column in columns if len(set(column)) > 1), (0,))
    for i in range(1, len(files)):
        if parts[i][::2] != parts[0][::2] or len(counter) == 1 or counter[i] == counter[i - 1]:
            raise InputError(
                f"{files[i - 1].name} and {files[i].name} in {folder} do not look like successive "
                "frames: their names must differ in a frame number. Give one file, or keep one "
                "channel of one movie in the folder, or join the channels in Fiji."
            )
    steps = np.diff(np.array(counter, float))
    if len(steps) and steps.min() == 1 and steps.max() > 1:
        log.warning(
            "%s skips a number after %s. The files are taken as successive frames.",
            folder,
            files[int(np.argmax(steps > 1))].name,
        )


def _joined(frames: tuple[Stack, ...]) -> Stack:
    """Put a time axis before the axes of the files, in place of their own of length 1."""
    first = frames[0]
    kept = [a != "T" for a in first.axes]

    def read(index: Index) -> Array:
        rest = iter(index[1:])
        within = tuple(next(rest) if keep else 0 for keep in kept)
        if isinstance(index[0], slice):
            return np.stack([frame.read(within) for frame in frames[index[0]]])
        return frames[index[0]].read(within)

    return replace(
        first,
        format=f"folder of {first.format} files",
        axes="T" + first.axes.replace("T", ""),
        shape=(len(frames), *(n for n, keep in zip(first.shape, kept, strict=True) if keep)),
        read=read,
        optional_axis=True,
    )
