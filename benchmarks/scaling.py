"""How ``segment`` scales with cores, frames and cells, from the image to all output files.

Each figure comes from a fresh process, timed after it has segmented one frame elsewhere, so that
imports and loading the networks are not counted. Long movies go back and forth through three
simulated frames.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bench import Bench, Figure
from pydm3d.io.images import open_movie, write_movie
from pydm3d.pipeline.segment import segment
from pydm3d.simulate.organoid import Organoid, simulate

PAPER = Organoid(n_cells=30, n_frames=3, voxel_size=(0.175,) * 3, shape=(400,) * 3, seed=101)
COARSE = Organoid(n_cells=30, n_frames=3, seed=102)


@dataclass(frozen=True)
class Cost:
    """Seconds on the clock and of CPU, and the most bytes that the process ever held."""

    wall: float
    cpu: float
    peak: int


def _save(spec: Organoid, path: Path) -> Path:
    movie = simulate(spec).movie
    write_movie(
        path,
        (np.stack([movie.read(frame, 0), movie.read(frame, 1)]) for frame in range(spec.n_frames)),
        movie.geometry,
        n_frames=spec.n_frames,
        dtype=movie.dtype,
        channels=movie.channels,
        compress=False,
    )
    return path


def _peak_memory() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # There, getrusage would count the parent's peak too.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _segment(image: Path, n_frames: int, cores: int) -> Cost:
    os.environ["PYDM3D_THREADS"] = str(cores)
    short = open_movie(image)
    movie = replace(
        short,
        n_frames=n_frames,
        reader=lambda frame, channel, z: short.read(abs(frame % 4 - 2), channel, z),
    )
    with tempfile.TemporaryDirectory(dir=image.parent) as folder:
        segment(short, Path(folder, "warm"), nuclei=1, membranes=2, frames=[0])
        wall, cpu = time.perf_counter(), time.process_time()
        segment(movie, Path(folder, "timed"), nuclei=1, membranes=2)
        return Cost(time.perf_counter() - wall, time.process_time() - cpu, _peak_memory())


def _cost(image: Path, n_frames: int, cores: int = 2) -> Cost:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(_segment, image, n_frames, cores).result()


def run(bench: Bench, spec: Organoid = PAPER, frames: int = 10) -> Iterator[Figure]:
    """Measure movies like `spec` of `frames` frames and of ten times as many."""
    image = _save(spec, bench.folder / "movie.tif")
    setting = f"{spec.n_cells} cells in {open_movie(image).geometry}, two channels"
    short, long = _cost(image, frames), _cost(image, 10 * frames)
    for count, both in ((frames, short), (10 * frames, long)):
        single = _cost(image, count, cores=1)
        note = f"{single.wall:.1f} s and {both.wall:.1f} s; {setting}"
        gain = f"{single.wall / both.wall:.2f}x"
        yield Figure(f"Second core, {count} frames", gain, "at least 1.7x", note)
    yield Figure(
        f"Peak memory at {frames} and {10 * frames} frames",
        f"{short.peak / 1e9:.2f} and {long.peak / 1e9:.2f} GB",
        "the same, under 3 GB",
        "two cores",
    )
    note = f"{short.cpu / frames:.2f} and {long.cpu / frames / 10:.2f} CPU s a frame"
    yield Figure("Ten times the frames", f"{long.cpu / short.cpu:.1f}x", "at most 12x", note)

    few, many = (
        _cost(_save(replace(COARSE, n_cells=count), bench.folder / f"{count}.tif"), frames)
        for count in (spec.n_cells, 10 * spec.n_cells)
    )
    note = (
        f"{few.cpu / frames:.2f} and {many.cpu / frames:.2f} CPU s a frame; "
        f"{spec.n_cells} and {10 * spec.n_cells} cells, each in an image that just holds them"
    )
    yield Figure("Ten times the cells", f"{many.cpu / few.cpu:.1f}x", "at most 12x", note)
