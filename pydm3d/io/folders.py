"""A folder with one TIFF file for each frame, or for each frame and channel."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.io.stack import Index, Stack
from pydm3d.io.tiff import read_tiff

log = logging.getLogger(__name__)

_CHANNEL = re.compile(r"(?<![a-z])(?:c|ch|channel)[ _-]?([0-9]+)")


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
    lengths = dict(zip(first[0].axes, first[0].shape, strict=True))
    if lengths.get("T", 1) > 1:
        if len(files) == 1:
            return first
        raise InputError(
            f"{files[0]} has several frames of its own, so {folder} is not one movie. "
            "Give one of its files."
        )
    channels = _by_channel(files) if lengths.get("C", 1) == 1 else [files]
    _check_numbering(folder, channels[0])

    def checked(path: Path) -> list[Stack]:
        stacks = read_tiff(path)
        if _summary(stacks) != _summary(first):
            raise InputError(
                f"{path} ({_summary(stacks)}) differs from {files[0].name} ({_summary(first)}). "
                f"Keep only the frames of one movie in {folder}."
            )
        return stacks

    frames = []
    for paths in zip(*channels, strict=True):
        positions = zip(*map(checked, paths), strict=True)
        frames.append([_joined("C", parts) if len(parts) > 1 else parts[0] for parts in positions])
    return [
        replace(
            _joined("T", parts),
            format=f"folder of {first[0].format} files",
            added_axes="TC" if len(channels) > 1 else "T",
        )
        for parts in zip(*frames, strict=True)
    ]


def _summary(stacks: list[Stack]) -> str:
    """Describe what must be the same in every file."""
    return "; ".join(
        f"{stack.axes} {' x '.join(map(str, stack.shape))}, {stack.dtype}, voxel size "
        + " x ".join(f"{side:.3g}" if side else "?" for side in stack.voxel_size)
        for stack in stacks
    )


def _by_channel(files: list[Path]) -> list[list[Path]]:
    """Group files such as t1_ch2 by channel, if every channel has the same frames."""
    channels: dict[int, dict[str, Path]] = defaultdict(dict)
    for path in files:
        name = path.stem.casefold()
        if not (marks := list(_CHANNEL.finditer(name))):
            return [files]
        channels[int(marks[-1][1])][name[: marks[-1].start()] + name[marks[-1].end() :]] = path
    names = {tuple(frames) for frames in channels.values()}
    if len(names) > 1 or sum(map(len, channels.values())) < len(files):
        return [files]
    return [list(channels[number].values()) for number in sorted(channels)]


def _check_numbering(folder: Path, files: list[Path]) -> None:
    """Refuse names that count more than frames, such as p1_t1, p1_t2, p2_t1."""
    parts = [re.split(r"([0-9]+)", path.stem.casefold()) for path in files]
    columns = zip(*(map(int, part[1::2]) for part in parts), strict=False)
    counter = next((column for column in columns if len(set(column)) > 1), (0,) * len(files))
    steps = [later - earlier for earlier, later in pairwise(counter)]
    for i, step in enumerate(steps):
        if not step or parts[i][::2] != parts[i + 1][::2]:
            raise InputError(
                f"{files[i].name} and {files[i + 1].name} in {folder} do not look like successive "
                "frames: the first number that changes in the names must be the frame number. "
                "Give one file, or keep one movie in the folder, with every channel of each frame."
            )
    if steps and min(steps) == 1 < max(steps):
        log.warning(
            "%s skips a number after %s. The files are taken as successive frames.",
            folder,
            files[steps.index(max(steps))].name,
        )


def _joined(letter: str, parts: Sequence[Stack]) -> Stack:
    """Put a new axis before those of the parts, in place of their own of that name and length 1."""
    first = parts[0]
    kept = [axis != letter for axis in first.axes]

    def read(index: Index) -> Array:
        rest = iter(index[1:])
        within = tuple(next(rest) if keep else 0 for keep in kept)
        if isinstance(index[0], slice):
            return np.stack([part.read(within) for part in parts[index[0]]])
        return parts[index[0]].read(within)

    return replace(
        first,
        axes=letter + first.axes.replace(letter, ""),
        shape=(len(parts), *(n for n, keep in zip(first.shape, kept, strict=True) if keep)),
        read=read,
    )
