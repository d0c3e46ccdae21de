"""The whole of ``segment`` on the paper's geometry, beside the original pipeline."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks._scenes import PAPER_GRID
from benchmarks.bench import Bench, Figure, cpu_seconds, speedup
from pydm3d.io.images import write_movie
from pydm3d.mesh.distance import distance_transform
from pydm3d.mesh.measures import centroid
from pydm3d.mesh.shapes import sphere
from pydm3d.network.model import PRESETS, Model
from pydm3d.simulate.organoid import CHANNELS, Organoid, Simulation, simulate

FRAMES = 24
_DRAWN = 4
_TILE = 64


def _write(path: Path, simulation: Simulation) -> None:
    """Play a few frames back and forth: drawing one takes longer than segmenting it."""
    drawn = [np.stack([simulation.movie.read(t, c) for c in (0, 1)]) for t in range(_DRAWN)]
    cycle = drawn + drawn[-2:0:-1]
    frames = (cycle[frame % len(cycle)] for frame in range(FRAMES))
    write_movie(
        path,
        frames,
        PAPER_GRID,
        n_frames=FRAMES,
        dtype=np.uint16,
        channels=CHANNELS,
        compress=False,
    )


def _segment(image: Path, output: Path, *options: str) -> float:
    """Return the CPU seconds of the command, from the start of Python to its end."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["segment", image, "-o", output, "--nuclei", "1", "--membranes", "2", *options]
    subprocess.run([sys.executable, "-m", "pydm3d", *command], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _original_networks() -> float:
    """Time one tile of the tutorial's network, and scale to two networks at half resolution.

    That flatters the original, whose tiles overlap by half along each axis.
    """
    from pydm3d.network.backend import inference
    from pydm3d.network.unet import build

    network = inference(build(Model(PRESETS["paper"], "nuclei", ("1", "2"))))
    tile = np.random.default_rng(0).random((1, _TILE, _TILE, _TILE, 2), np.float32)
    tiles = np.prod(PAPER_GRID.shape) / 8 / _TILE**3
    return float(2 * tiles * cpu_seconds(lambda: network(tile)))


def run(bench: Bench) -> Iterator[Figure]:
    """Time two channels of 400 x 400 x 400 voxels with 30 cells, to all output files."""
    simulation = simulate(Organoid(30, _DRAWN, PAPER_GRID.voxel_size, PAPER_GRID.shape, seed=9100))
    image = bench.folder / "movie.tif"
    _write(image, simulation)
    _segment(image, bench.folder / "compile", "--frames", "0:1")
    ours = _segment(image, bench.folder / "out") / FRAMES
    theirs = networks = _original_networks()
    yield Figure("The original's two networks, a frame", f"{networks:.3g} s", "", "scaled up")
    if bench.dm3d:
        distance = distance_transform(simulation.nuclei_labels(0))
        nuclei = bench.dm3d.nuclei(distance, PAPER_GRID).seconds
        starts = {n: sphere(centroid(mesh), 3.0) for n, mesh in simulation.nuclei.at(0).items()}
        distance = distance_transform(simulation.cell_labels(0))
        membranes = bench.dm3d.membranes(distance, PAPER_GRID, starts).seconds
        yield Figure("Java DM3D's nuclei, a frame", f"{nuclei:.3g} s")
        yield Figure("Java DM3D's membranes, a frame", f"{membranes:.3g} s")
        theirs += nuclei + membranes
    name = f"segment, a frame of {FRAMES}, start-up included"
    yield speedup(name, ours, theirs, 100, "the original" if bench.dm3d else "its networks alone")
