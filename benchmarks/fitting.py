"""Labels to meshes to labels: how faithful it is, and how its cost grows with the frame."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import tifffile
from scipy.spatial import KDTree

from benchmarks.bench import Bench, Figure, cpu_seconds
from pydm3d.analysis.scores import score_frames
from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.geometry import Geometry
from pydm3d.mesh.fitting import fit_labels
from pydm3d.mesh.rasterize import rasterize

_CUBIC = (1.0, 1.0, 1.0)
_PITCH = 20  # voxels between cells, as on the network's grid
_REAL = (
    ("ovule_nuclei/1135_labels.tif", (0.284, 0.127, 0.127), 0, 0.93),
    ("plant_membranes/labels.tif", _CUBIC, 1000, 0.90),
)


def _round_trip(labels: Array, voxel_size: VoxelSize, least: int) -> tuple[float, str]:
    fits = fit_labels(labels, voxel_size)
    drawn = rasterize({v: fit.mesh for v, fit in fits.items()}, Geometry(labels.shape, voxel_size))
    sizes, rows = np.bincount(labels.ravel()), score_frames([(labels, drawn)], voxel_size).objects
    large = [row for row in rows if sizes[row.truth] > least]
    nodes = np.median([len(fits[row.truth].mesh.vertices) for row in large])
    note = f"{len(large)} objects above {least} voxels; median {nodes:.0f} nodes"
    return float(np.mean([row.jaccard for row in large])), note


def _tissue(side: int) -> tuple[Array, Array]:
    """Return the labels of side³ round nuclei, and of the packed cells around them."""
    lattice = np.indices((side,) * 3).reshape(3, -1).T + 0.5
    centres = (lattice + np.random.default_rng(0).uniform(-0.15, 0.15, lattice.shape)) * _PITCH
    voxels = np.moveaxis(np.indices((side * _PITCH,) * 3, np.float32), 0, -1)
    distance, nearest = KDTree(centres).query(voxels)
    cells = (nearest + 1).astype(np.uint16)
    return cells * (distance < 6.5), cells


def run(bench: Bench) -> Iterator[Figure]:
    """Score real label images, and time frames of 27 and 1000 cells."""
    for file, voxel_size, least, goal in _REAL if bench.shared else ():
        jaccard, note = _round_trip(
            tifffile.imread(bench.shared / "data" / file), voxel_size, least
        )
        name = f"Labels to meshes to labels, {file.split('/')[0]}: mean Jaccard index"
        yield Figure(name, f"{jaccard:.3f}", f"at least {goal:.2f}", note)
    small, large = _tissue(3), _tissue(10)
    for kind, few, many in zip(("nucleus", "cell"), small, large, strict=True):
        fit = partial(fit_labels, voxel_size=_CUBIC, exclusive=kind == "cell")
        each = cpu_seconds(partial(fit, few)) / few.max()
        crowded = cpu_seconds(partial(fit, many), repeats=1, warm=False) / many.max()
        note = f"{1e3 * crowded:.2f} ms against {1e3 * each:.2f} ms"
        yield Figure(
            f"Cost per {kind} among 1000, over among 27", f"{crowded / each:.2f}x", "", note
        )
