"""Reading ImageJ, OME and plain TIFF files, plane by plane."""

import logging
import math
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pydm3d.core.arrays import Array, Ints
from pydm3d.core.errors import InputError
from pydm3d.io.stack import Index, Stack
from pydm3d.io.tiff_metadata import described, opening_options, recorded_frames

log = logging.getLogger(__name__)

# tifffile logs damage and carries on with zeros. It is checked for here, and reported once.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_LETTERS = {letter: letter for letter in "TCZYXR"} | {"S": "C"}
_PageReader = Callable[[Ints, Array], None]
"""Fills the (n, ...) array with the n pages of the given numbers."""


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is cut short or damaged ({cause}). Copy it again from where it was recorded."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Report whatever tifffile and its codecs raise on bad bytes as damage to the file."""
    try:
        yield
    except InputError, FileNotFoundError, PermissionError, MemoryError:
        raise
    except Exception as error:
        raise _damaged(path, error) from error


class _Handles:
    """Keeps the files of an image open for just as long as any thread is reading."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._cache = tifffile.FileCache(lock=self._lock)
        self._readers = 0

    def read(self, stored: list[Any], pages: Array) -> None:
        """Decode tifffile's pages into an array. Only fetching their bytes holds the lock."""
        with self._lock:
            self._readers += 1
        try:
            for source, page in zip(stored, pages, strict=True):
                self._cache.open(source.parent.filehandle)
                source.asarray(out=page, lock=self._lock, maxworkers=1)
                self._cache.close(source.parent.filehandle)
        finally:
            with self._lock:
                self._readers -= 1
                if not self._readers:
                    self._cache.clear()


def read_tiff(path: Path) -> list[Stack]:
    """Return the images in a TIFF file. No pixel is read, and the file is not kept open."""
    with _reading(path), tifffile.TiffFile(path, **opening_options(path)) as tiff:
        series = list(tiff.series(squeeze=False))
        if not series:
            raise _damaged(path, "it holds no image")
        _check_complete(path, tiff, series[0])
        alike = len({(one.shape, one.dtype, one.kind) for one in series}) == 1
        if len(series) > 1 and alike and series[0].kind == "shaped":
            # Written by one call for each plane or frame: a single image with one more axis.
            pages = [page for one in series for page in one]
            first = series[0]
            series = [
                tifffile.TiffPageSeries(
                    pages, (len(series), *first.shape), first.dtype, "I" + first.axes
                )
            ]
        handles = _Handles()
        return described([_stack(path, tiff, one, handles) for one in series], series, tiff)


def opens_in_imagej(path: Path) -> bool:
    """Whether ImageJ's own reader, which TrackMate uses, opens a TIFF with its axes and pixels."""
    known = tifffile.COMPRESSION
    readable = (known.NONE, known.LZW, known.PACKBITS, known.ADOBE_DEFLATE)
    with _reading(path), tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        plain = not (tiff.is_bigtiff or page.is_tiled) and page.compression in readable
        return tiff.is_imagej and plain


def _check_complete(path: Path, tiff: tifffile.TiffFile, first: tifffile.TiffPageSeries) -> None:
    """Refuse a file whose list of planes breaks off, which tifffile reads as a smaller image."""
    if first.kind in ("generic", "uniform") and (tiff.is_imagej or tiff.is_shaped):
        raise _damaged(path, "it has fewer planes than its description says")
    if first.kind in ("generic", "uniform", "shaped") and not first.is_truncated:
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        # Bio-Formats ends a part of an image with a link to the end of the file.
        is_part = tiff.pages.first.is_imagej and not tiff.is_imagej
        if struct.unpack(tiff.tiff.offsetformat, link)[0] not in (
            0,
            is_part * tiff.filehandle.size,
        ):
            raise _damaged(path, f"it breaks off after plane {len(tiff.pages)}")


def _stack(
    path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, handles: _Handles
) -> Stack:
    axes, shape = series.axes, series.shape
    if axes[-1] == "S" and shape[-1] == 1:
        axes, shape = axes[:-1], shape[:-1]
    dtype = np.dtype(series.dtype).newbyteorder("=")
    # The leading axes count pages; the others lie within a page.
    within = [i for i in range(len(shape)) if math.prod(shape[i:]) == series.keyframe.size]
    if not within:
        raise _damaged(path, "its planes do not have the size that its description says")
    split = min(within[-1], len(shape) - 2)
    numbers: Ints = np.arange(math.prod(shape[:split])).reshape(shape[:split])
    if series.dataoffset is None:
        pages: list[Any] = list(series)
        if series.kind == "mmstack":
            numbers = _acquired(path, pages, numbers, axes, recorded_frames(tiff))
        elif len(pages) != numbers.size:
            raise _damaged(path, f"it has {len(pages)} planes, and describes {numbers.size}")
        fill = _paged(path, pages, numbers, handles)
    else:
        pages, fill = [series.keyframe], _contiguous(path, series, numbers.size)
    source, size = path.absolute(), path.stat().st_size

    def read(index: Index) -> Array:
        if source.stat().st_size != size:
            raise InputError(f"{path} has changed since it was opened. Open it again.")
        wanted = np.asarray(numbers[index[:split]])
        pixels = np.empty((*wanted.shape, *shape[split:]), dtype)
        with _reading(path):
            fill(wanted.ravel(), pixels.reshape(-1, *shape[split:]))
        return pixels[(..., *index[split:])]

    return Stack(
        "TIFF",
        "".join(_LETTERS.get(letter, "?") for letter in axes),
        (*numbers.shape, *shape[split:]),
        dtype,
        read,
        files=frozenset(page.parent.filename for page in pages if page is not None),
    )


def _acquired(path: Path, pages: list[Any], numbers: Ints, axes: str, recorded: int) -> Ints:
    """Cut the page numbers that Micro-Manager planned down to those that it went on to record.

    Positions may have been left behind in copying, and a run is often stopped within a frame.
    """
    present = np.array([page is not None for page in pages])

    def by(letter: str) -> Array:
        along = np.moveaxis(present[numbers], axes.index(letter), 0)
        return along.reshape(len(along), -1)

    numbers = numbers.compress(by("R").any(axis=1), axes.index("R"))
    whole = np.logical_and.accumulate(by("T").all(axis=1))
    if whole.sum() < max(recorded - 1, 1):
        raise InputError(
            f"{path} lacks planes from frame {whole.sum()} on. Keep all files of the acquisition "
            "in one folder, under their own names. If a channel skips frames or slices, open it "
            "in Fiji and save it with File > Save As > Tiff."
        )
    if by("T")[~whole].any():
        log.warning("%s was stopped within frame %d, which is left out.", path, whole.sum())
    return numbers.compress(whole, axes.index("T"))


def _contiguous(path: Path, series: tifffile.TiffPageSeries, count: int) -> _PageReader:
    """Read uncompressed planes by their offset: ImageJ lists only the first in a file over 4 GB.

    Plain reads are used because the pages of a memory map would add up in the resident size.
    """
    start, step = series.dataoffset or 0, series.keyframe.nbytes
    handle = series.keyframe.parent.filehandle
    if start + count * step > handle.size:
        raise _damaged(path, f"{start + count * step - handle.size} bytes are missing")
    source = Path(handle.path)
    stored = np.dtype(series.dtype).newbyteorder(series.keyframe.parent.byteorder)

    def fill(numbers: Ints, pages: Array) -> None:
        buffer = None if stored.isnative else np.empty(pages.shape[1:], stored)
        with source.open("rb") as file:
            for number, page in zip(numbers.tolist(), pages, strict=True):
                file.seek(start + number * step)
                if file.readinto((page if buffer is None else buffer).data) != step:
                    raise _damaged(path, f"plane {number + 1} is incomplete")
                if buffer is not None:
                    page[...] = buffer

    return fill


def _paged(path: Path, pages: list[Any], numbers: Ints, handles: _Handles) -> _PageReader:
    """Read planes that are compressed, tiled, scattered, or spread over several files."""
    # tifffile gives offset 0 to a plane that Micro-Manager lists beyond the end of its file.
    whole = sum(
        page is not None
        and page.offset > 0
        and max(map(add, page.dataoffsets, page.databytecounts, strict=False))
        <= page.parent.filehandle.size
        for page in map(pages.__getitem__, numbers.flat)
    )
    if whole < numbers.size:
        raise _damaged(path, f"it has {whole} of its {numbers.size} planes")
    return lambda wanted, out: handles.read([pages[i] for i in wanted], out)
