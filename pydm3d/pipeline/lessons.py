"""Labelled frames to learn from, wherever users keep them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage
from pydm3d.core.movie import Channel, Movie
from pydm3d.io.folders import tiff_files
from pydm3d.io.formats import IMAGES, Format, format_of
from pydm3d.io.labels import open_labels
from pydm3d.io.packed import is_packed, pair_files, training_pairs, unpack
from pydm3d.mesh.rasterize import rasterize
from pydm3d.network.model import Kind
from pydm3d.pipeline.meshes import load_meshes
from pydm3d.pipeline.results import Results

type Frames = slice | Sequence[int] | None
type Truth = Callable[[Geometry], tuple[Array, Geometry]]
"""Returns (z, y, x) labels and their grid: the one asked for if they come from meshes."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """One frame of a movie with its true objects, and the indices of the channels to look at."""

    movie: Movie
    frame: int
    channels: tuple[int, ...]
    truth: Truth


def _drawn(lineage: Lineage, frame: int, grid: Geometry) -> tuple[Array, Geometry]:
    return rasterize(lineage.at(frame), grid), grid


def _read(labels: Movie, frame: int, _: Geometry) -> tuple[Array, Geometry]:
    pixels = labels.read(frame)
    unpacked = unpack(pixels, labels.geometry.voxel_size) if is_packed(pixels) else pixels
    return unpacked, labels.geometry


def _indices(movie: Movie, channels: Sequence[Channel]) -> tuple[int, ...]:
    return tuple(map(movie.channel_index, channels)) or (movie.channel_index(None),)


def _from_results(
    results: Results, kind: Kind, channels: Sequence[Channel], frames: Frames
) -> Iterator[Lesson]:
    movie, lineage = results.movie(), results.lineage(kind, lazy=True)
    chosen = results.corrected_frames if frames is None else movie.select_frames(frames)
    if not chosen:
        raise InputError(
            f"{results.folder} has no corrected frames. Correct some with 'pydm3d fiji open', "
            "or name frames that are right as they are with --frames."
        )
    indices = (
        _indices(movie, channels)
        if channels
        else (movie.channel_index(results.run.parameters[kind]),)
    )
    for frame in chosen:
        yield Lesson(movie, frame, indices, partial(_drawn, lineage, frame))


def _from_pair(
    movie: Movie, truth: Path, kind: Kind, channels: Sequence[Channel], frames: Frames
) -> Iterator[Lesson]:
    """Frames without any object are taken as not labelled, unless they are asked for."""
    indices, chosen = _indices(movie, channels), movie.select_frames(frames)
    if format_of(truth) in IMAGES:
        labels = open_labels(truth, like=movie)
        if labels.n_frames != movie.n_frames:
            raise InputError(
                f"{truth} has {labels.n_frames} frames and {movie.name} has {movie.n_frames}. "
                "Give a label image with the same frames; those not labelled may be empty."
            )
        for frame in chosen:
            if frames is not None or np.ptp(labels.read(frame)):
                yield Lesson(movie, frame, indices, partial(_read, labels, frame))
        return
    meshes = Results(truth).meshes_path(kind) if Results.is_at(truth) else truth
    lineage = load_meshes(meshes, image=movie, lazy=True)
    for frame in lineage.frames if frames is None else chosen:
        yield Lesson(movie, frame, indices, partial(_drawn, lineage, frame))


def gather_lessons(
    sources: Sequence[PathLike],
    open_image: Callable[[Path], Movie],
    *,
    kind: Kind,
    channels: Sequence[Channel] = (),
    frames: Frames = None,
) -> list[Lesson]:
    """Return the labelled frames of the sources that `pipeline.train.train` describes."""
    lessons: list[Lesson] = []
    paths = map(Path, sources)
    for path in paths:
        form = format_of(path)
        if form is Format.RESULTS:
            lessons += _from_results(Results(path), kind, channels, frames)
            continue
        if form is Format.TRAINING:
            pairs = training_pairs(path)
        elif (truth := next(paths, None)) is None:
            raise InputError(f"{path} has no truth after it. Add its meshes or its label image.")
        elif form is Format.FRAMES and format_of(truth) is Format.FRAMES:
            pairs = [pair[::-1] for pair in pair_files(tiff_files(truth), tiff_files(path))]
        else:
            lessons += _from_pair(open_image(path), truth, kind, channels, frames)
            continue
        if frames is not None:
            raise InputError(f"All files in {path} are learned from. Leave out --frames.")
        for image, labels in pairs:
            lessons += _from_pair(open_image(image), labels, kind, channels, None)
    if not lessons:
        raise InputError(f"{sources[-1]} has no objects. Give frames with meshes or labels.")
    return lessons
