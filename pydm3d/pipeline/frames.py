"""Segmenting many frames: as many at once as memory allows, and none stops the others."""

import logging
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.core.movie import Movie
from pydm3d.core.parallel import thread_map
from pydm3d.core.progress import Progress
from pydm3d.pipeline.checkpoints import Checkpoints, process_frame
from pydm3d.pipeline.cluster import cluster_map
from pydm3d.pipeline.frame import Settings, memory_needed, model_identity, settle
from pydm3d.pipeline.job import Job
from pydm3d.pipeline.memory import frames_at_once
from pydm3d.pipeline.source import Source

log = logging.getLogger(__name__)


def _settle(movie: Movie, settings: Settings, frames: Sequence[int]) -> Settings:
    """Estimate what a movie's frames share, passing over those that cannot be read."""
    unreadable: set[int] = set()

    def reader(frame: int, channel: int, z: slice) -> Array:
        try:
            return movie.read(frame, channel, z)
        except Exception:
            unreadable.add(frame)
            raise

    while True:
        try:
            return settle(replace(movie, reader=reader), settings, frames)
        except Exception:
            readable = [frame for frame in frames if frame not in unreadable]
            if len(readable) in (0, len(frames)):
                raise
            frames = readable


def _cause(frame: int, error: BaseException) -> str:
    log.debug("Frame %d failed.", frame, exc_info=error)
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _locally(
    job: Job, frames: Sequence[int], settings: Settings, saved: Checkpoints
) -> Generator[tuple[int, str | None]]:
    """Segment and save frames in threads. Yield each with the cause of its failure, or None."""

    def run(frame: int) -> tuple[int, str | None]:
        try:
            done = process_frame(job.movie, frame, settings)
        except Exception as error:
            return frame, _cause(frame, error)
        saved.save(frame, done)
        return frame, None

    yield from thread_map(
        run, frames, workers=frames_at_once(job.movie, memory_needed(job.movie, settings))
    )


def _remotely(
    client: Any, source: Source, frames: Sequence[int], settings: Settings, saved: Checkpoints
) -> Generator[tuple[int, str | None]]:
    """Do as `_locally` does, on the workers of a Dask client."""
    for frame, outcome in cluster_map(client, source, frames, settings):
        if isinstance(outcome, BaseException):
            yield frame, _cause(frame, outcome)
        else:
            saved.save(frame, outcome)
            yield frame, None


def _resume(job: Job, frames: Sequence[int], saved: Checkpoints) -> Settings:
    """Return the settings that the saved frames share, or start over if the image is another."""
    started = saved.read_job()
    if started and job.has_pixels(started[1], saved.checksums()):
        asked = job.settings  # The same models may lie elsewhere by now.
        settings = replace(started[0], model=asked.model, membrane_model=asked.membrane_model)
    else:
        settings = _settle(job.movie, job.settings, frames)
        if started:
            log.info("The image has changed since frames of it were saved, so they are done again.")
        saved.discard()
    saved.write_job(settings, job.stamp)
    return settings


def segment_frames(
    job: Job, frames: Sequence[int], saved: Checkpoints, client: Any, progress: Progress
) -> tuple[Settings, dict[int, str]]:
    """Segment and save those frames that are not saved yet, here or through a Dask client.

    Returns
    -------
    settings
        The job's, with what was estimated from the movie.
    failed
        The cause for each frame that failed. If all did, an `InputError` is raised instead.
    """
    settings = _resume(job, frames, saved)
    left = sorted(set(frames) - saved.checksums().keys())
    if len(left) < len(frames):
        log.info("Resuming: %d of %d frames are saved.", len(frames) - len(left), len(frames))
    if client is None or job.source is None:
        outcomes = _locally(job, left, settings, saved)
    else:
        outcomes = _remotely(client, job.source, left, settings, saved)
    failed = {}
    progress("Segmenting", len(frames) - len(left), len(frames))
    with closing(outcomes):
        for count, (frame, cause) in enumerate(outcomes, len(frames) - len(left) + 1):
            if cause is not None:
                failed[frame] = cause
            progress("Segmenting", count, len(frames))
    if model_identity(job.settings) != job.model:
        saved.discard()
        raise InputError("A model file was replaced during the run. Run the same command again.")
    if len(failed) == len(frames):
        raise InputError(f"No frame of {job.movie.name} could be segmented. {failed[frames[0]]}")
    for frame in sorted(failed):
        log.warning("Frame %d failed. %s", frame, failed[frame])
    return settings, dict(sorted(failed.items()))
