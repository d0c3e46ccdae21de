"""Rasterizing, scoring and contacts: on the paper's grid, and from few cells to many."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks._scenes import PAPER_GRID
from benchmarks.bench import Bench, Figure, cpu_seconds
from pydm3d.analysis.scores import score_frame
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.contact import contact_areas
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.shapes import sphere


def _block(shape: tuple[int, int, int]) -> dict[int, Mesh]:
    """Return a block of touching nuclei, 8 µm across, of 642 nodes each."""
    centres = 15.1 + 7.8 * np.indices(shape).reshape(3, -1).T
    return {cell: sphere(centre, 4, 3) for cell, centre in enumerate(centres, 1)}


def run(_bench: Bench) -> Iterator[Figure]:
    """Yield the figures."""
    meshes = _block((5, 3, 2))
    labels = rasterize(meshes, PAPER_GRID)
    copying = cpu_seconds(labels.copy)
    jobs = {
        "rasterizing": partial(rasterize, meshes, PAPER_GRID),
        "scoring": partial(score_frame, labels, np.roll(labels, 2, 1), PAPER_GRID.voxel_size),
    }
    for name, job in jobs.items():
        seconds = cpu_seconds(job)
        yield Figure(
            f"30 nuclei in 400³: {name}, against copying the frame",
            f"{seconds / copying:.2g}x the time",
            note=f"{seconds:.3g} s",
        )
    few, many = (
        cpu_seconds(partial(contact_areas, block, 0.5), repeats=1) / len(block)
        for block in (_block((10, 6, 5)), _block((15, 20, 10)))
    )
    yield Figure(
        "Contact areas: time a cell among 3,000, against among 300",
        f"{many / few:.2f}x",
        "about 1",
        f"{1000 * many:.2g} ms a cell",
    )
