"""The jobs that DM3D does too, as ratios of CPU time on the same input."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from benchmarks._scenes import PAPER_GRID, lone_cell, touching_nuclei
from benchmarks.bench import Bench, Figure, cpu_seconds, speedup
from pydm3d.analysis.scores import score_frames
from pydm3d.core.arrays import Array
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.io.bmf import read_bmf, write_bmf
from pydm3d.io.packed import pack
from pydm3d.mesh.distance import distance_transform
from pydm3d.mesh.fitting import fit_distance
from pydm3d.mesh.forces import Parameters
from pydm3d.mesh.measures import volume
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.shapes import sphere
from pydm3d.mesh.solver import Schedule, deform_mesh

_VOXEL = PAPER_GRID.voxel_size


def _steps(bench: Bench, distance: Array) -> Iterator[Figure]:
    forces, schedule = (
        Parameters(weight=-0.05).to_forces(PAPER_GRID),
        Schedule(steps=100, exact=True),
    )
    for subdivisions, goal in ((2, 20), (3, 60), (4, 500)):
        start = sphere(PAPER_GRID.extent / 2 + 0.2, 5.0, subdivisions)
        job = partial(deform_mesh, start, forces, distance, _VOXEL, schedule)
        ours, name = cpu_seconds(job, repeats=15), f"100 steps, {len(start.vertices)} nodes"
        java = bench.dm3d and bench.dm3d.steps(distance, PAPER_GRID, start)
        yield speedup(name, ours, java and java.seconds, goal)
        if java:
            (theirs,) = java.meshes.values()
            gap = np.linalg.norm(job().mesh.vertices - theirs.vertices, axis=1).max() / _VOXEL[0]
            yield Figure(f"{name}: farthest from DM3D's", f"{gap:.1e} voxel", "at most 0.01")


def _membrane(bench: Bench, distance: Array) -> Figure:
    start = sphere(PAPER_GRID.extent / 2 + 0.2, 4.0)
    forces = Parameters(weight=-0.1).to_forces(PAPER_GRID)
    schedule = Schedule(steps=800, exact=True, edges=(0.75, 1.6))
    job = partial(deform_mesh, start, forces, distance, _VOXEL, schedule)
    ours = cpu_seconds(job, repeats=5)
    java = bench.dm3d and bench.dm3d.membranes(distance, PAPER_GRID, {1: start})
    row = speedup("A membrane's 800 steps with remeshing", ours, java and java.stages["deform"], 30)
    ends = [job().mesh, *(java.meshes.values() if java else ())]
    sizes = "; DM3D ".join(f"{len(mesh.vertices)} nodes, {volume(mesh):.0f} µm³" for mesh in ends)
    return Figure(row.name, row.value, row.goal, f"{row.note}. Ends at {sizes}")


def _share(meshes: Iterable[Mesh], truth: Array) -> str:
    return f"{sum(map(volume, meshes)) / np.count_nonzero(truth) / np.prod(_VOXEL):.1%}"


def _frame(bench: Bench) -> Iterator[Figure]:
    truth = touching_nuclei()
    distance = distance_transform(truth)

    def fit() -> Mapping[int, Mesh]:
        return {cell: fit.mesh for cell, fit in enumerate(fit_distance(distance, _VOXEL), 1)}

    ours = cpu_seconds(lambda: rasterize(fit(), PAPER_GRID))
    java = bench.dm3d and bench.dm3d.nuclei(distance, PAPER_GRID)
    name, meshes = "30 touching nuclei in 400³", fit()
    yield speedup(f"{name}: distance to meshes to labels", ours, java and java.seconds, 25)
    scores = score_frames([(truth, rasterize(meshes, PAPER_GRID))], _VOXEL)
    yield Figure(f"{name}: found", f"{len(meshes)}", "30")
    yield Figure(f"{name}: mean Jaccard index", f"{scores.mean_jaccard:.3f}", "at least 0.95")
    theirs = f"DM3D {_share(java.meshes.values(), truth)}" if java else ""
    yield Figure(f"{name}: volume", _share(meshes.values(), truth), "98% to 102%", theirs)

    ours = cpu_seconds(lambda: pack(rasterize(meshes, PAPER_GRID), _VOXEL))
    java = bench.dm3d and bench.dm3d.training_labels(PAPER_GRID, meshes)
    yield speedup(f"{name}: training labels from meshes", ours, java and java.seconds, 20)


def _files(bench: Bench) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    tracks = tuple(
        Track(cell, {frame: sphere(random.uniform(9, 60, 3), 4.0, 3) for frame in range(100)})
        for cell in range(1, 41)
    )
    source, copy = bench.folder / "meshes.bmf", bench.folder / "copy.bmf"
    write_bmf(source, Lineage(PAPER_GRID, tracks))
    lineage = read_bmf(source)
    read, write = (
        cpu_seconds(lambda: read_bmf(source)),
        cpu_seconds(lambda: write_bmf(copy, lineage)),
    )
    java = bench.dm3d.files(source, copy) if bench.dm3d else {}
    size = f"4000 meshes ({source.stat().st_size / 1e6:.0f} MB)"
    yield speedup(f"Reading {size}", read, java.get("read"), 10)
    yield speedup(f"Writing {size}", write, java.get("write"), 2)


def run(bench: Bench) -> Iterator[Figure]:
    """Time steps, a membrane, a frame of nuclei and a mesh file."""
    distance = distance_transform(lone_cell())
    yield from _steps(bench, distance)
    yield _membrane(bench, distance)
    yield from _frame(bench)
    yield from _files(bench)
