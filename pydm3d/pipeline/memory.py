"""How many frames fit in memory."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from pydm3d.core.errors import InputError
from pydm3d.core.movie import Movie


def _free_memory() -> int:
    """Return the bytes that this process may still use, within its container's or job's limit."""
    free = [psutil.virtual_memory().available]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):
                limit = int((Path("/sys/fs/cgroup") / level / "memory.max").read_text())
                free.append(limit - psutil.Process().memory_info().rss)
    return int(min(free))


def frames_at_once(movie: Movie, extra: int = 0) -> int:
    """Return how many frames fit in memory together; refuse a movie of which not one does.

    `extra` is the bytes that the work on a frame takes beyond its pixels.
    """
    voxels = float(np.prod(movie.geometry.shape, dtype=float))
    pixels = voxels * len(movie.channels) * movie.dtype.itemsize
    needed, free = pixels + extra, _free_memory()
    if needed > free:
        raise InputError(
            f"{movie.name}: one frame of {movie.geometry} needs about {needed / 1e9:,.1f} GB of "
            f"memory, and {free / 1e9:,.1f} GB is free. Crop or bin the image, or use a computer "
            "with more memory."
        )
    return max(1, int(0.8 * free / needed))
