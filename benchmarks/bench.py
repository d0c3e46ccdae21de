"""What every subject shares.

A subject is a module of this package with ``run(bench: Bench) -> Iterator[Figure]``.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.java import Dm3d


@dataclass(frozen=True)
class Bench:
    """The setting of one run.

    Attributes
    ----------
    folder
        An empty scratch folder, deleted after the subject.
    dm3d
        Java DM3D, if ``--dm3d`` was given.
    shared
        The folder that holds ``data/``, the real images, if it is there.
    """

    folder: Path
    dm3d: Dm3d | None
    shared: Path | None


@dataclass(frozen=True)
class Figure:
    """One row of the results: what was measured, its value with its unit, the goal, and notes."""

    name: str
    value: str
    goal: str = ""
    note: str = ""


def cpu_seconds(job: Callable[[], object], *, repeats: int = 3, warm: bool = True) -> float:
    """Return the median CPU time of a job over all threads, after one untimed run if `warm`."""
    if warm:
        job()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return statistics.median(times)


def speedup(
    name: str, ours: float, theirs: float | None, goal: float | None = None, rival: str = "DM3D"
) -> Figure:
    """Return the ratio of two CPU times in seconds, or ours alone if the rival was not run."""
    wanted = f"at least {goal:g}x" if goal else ""
    if theirs is None:
        return Figure(name, f"{ours:.3g} s", wanted, f"{rival} was not run")
    return Figure(name, f"{theirs / ours:.1f}x", wanted, f"{ours:.3g} s; {rival} {theirs:.3g} s")
