"""The Fiji bridge: planes of a virtual stack, and meshes to and from DM3D.

DM3D needs a display; on a server, run this under ``xvfb-run``.
"""

import os
import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bench import Bench, Figure
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.movie import Movie
from pydm3d.fiji.installation import find_fiji
from pydm3d.fiji.process import has_display
from pydm3d.fiji.session import Fiji
from pydm3d.io.bmf import write_bmf
from pydm3d.mesh.shapes import sphere

PLANES = 200
STEP_THROUGH = f"for (n = 1; n <= {PLANES}; n++) setSlice(n);"


def run(bench: Bench) -> Iterator[Figure]:
    """Yield the figures for which the programs are installed."""
    if find_fiji() is None:
        yield Figure("Fiji bridge", "not run", note="needs Fiji or ImageJ")
        return
    yield from _planes()
    if bench.dm3d is None or not has_display():
        yield Figure("Push and pull", "not run", note="needs --dm3d and a display")
    else:
        yield from _meshes(bench)


def _planes() -> Iterator[Figure]:
    pixels = np.random.default_rng(0).integers(0, 4096, (8, 512, 512), np.uint16)
    read = set()

    def reader(frame: int, _channel: int, z: slice) -> np.ndarray:
        read.add((frame, z.start))
        return pixels[z.start % 8][np.newaxis]

    movie = Movie(Geometry((PLANES, 512, 512), (1, 1, 1)), 1000, ("",), pixels.dtype, reader)
    with Fiji.start(headless=True, memory=0.5) as fiji:
        fiji.show(movie)
        size = 1000 * PLANES * pixels[0].nbytes
        note = f"{size / 2**30:.0f} GB movie, {fiji.abilities.heap / 2**30:.1f} GB heap"
        yield Figure("Planes read to open a movie", str(len(read)), "only those shown", note)
        runs = [_timed(fiji, lambda: fiji.run_macro(STEP_THROUGH)) for _ in range(7)]
    cpu, wall = (1000 * statistics.median(seconds) / PLANES for seconds in zip(*runs, strict=True))
    yield Figure(
        "A 512 x 512 16-bit plane, from Python's memory into ImageJ",
        f"{wall:.2f} ms",
        "under 3 ms",
        f"wall time, with ImageJ's setSlice; {cpu:.2f} ms of CPU in both processes",
    )


def _timed(fiji: Fiji, job: Callable[[], object]) -> tuple[float, float]:
    """Return the CPU seconds of Python and Fiji together, and the wall seconds."""
    assert fiji.process is not None
    child = psutil.Process(fiji.process.pid)
    cpu, wall = time.process_time() + sum(child.cpu_times()[:2]), time.perf_counter()
    job()
    return time.process_time() + sum(child.cpu_times()[:2]) - cpu, time.perf_counter() - wall


def _meshes(bench: Bench) -> Iterator[Figure]:
    assert bench.dm3d is not None
    geometry = Geometry((32, 64, 64), (2, 1, 1))
    centres = np.random.default_rng(0).uniform(8, 56, (40, 100, 3))
    tracks = (
        Track(cell, {frame: sphere(centre, 4, 3) for frame, centre in enumerate(path)})
        for cell, path in enumerate(centres, 1)
    )
    lineage = Lineage(geometry, tuple(tracks))
    write_bmf(bench.folder / "meshes.bmf", lineage)
    reading = bench.dm3d.files(bench.folder / "meshes.bmf", bench.folder / "copy.bmf")["read"]

    with Fiji.start(_with_dm3d(bench)) as fiji:
        blank = np.broadcast_to(np.uint8(0), (100, *geometry.shape))
        fiji.show(blank, voxel_size=geometry.voxel_size, axes="TZYX")
        fiji.push(Lineage(geometry, ()), view_3d=False)  # opens DM3D's windows
        for verb, job in (("Push", lambda: fiji.push(lineage)), ("Pull", fiji.pull)):
            seconds, _ = _timed(fiji, job)
            yield Figure(
                f"{verb} 4000 meshes of 642 nodes, against DM3D reading their file",
                f"{seconds / reading:.2f}x the time",
                "at most 2x",
                f"{seconds:.3g} s in both processes; DM3D {reading:.3g} s",
            )


def _with_dm3d(bench: Bench) -> Path | None:
    """Lay out the jars of ``--dm3d`` as an ImageJ, unless PYDM3D_FIJI names one."""
    if os.environ.get("PYDM3D_FIJI") or bench.dm3d is None:
        return None
    folder = bench.folder / "ImageJ"
    (folder / "plugins").mkdir(parents=True)
    for jar in map(Path, bench.dm3d.class_path.split(os.pathsep)):
        is_core = re.fullmatch(r"ij(-[0-9].*)?\.jar", jar.name)
        shutil.copy(jar, folder / "ij.jar" if is_core else folder / "plugins")
    return folder
