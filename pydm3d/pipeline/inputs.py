"""What a model needs to know of a movie: which channels to read, and how large its objects are."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from pydm3d.core.errors import InputError
from pydm3d.core.movie import Movie
from pydm3d.core.parallel import thread_map
from pydm3d.network.model import Model
from pydm3d.network.size import estimate_diameter, rounded, smallest_diameter

log = logging.getLogger(__name__)

_MOST_FRAMES_TRIED = 8


def input_channels(movie: Movie, model: Model, channel: int) -> list[int]:
    """Return the indices of the channels that a model reads, given the one with its objects.

    A model of several channels reads those that it was trained on, by name or by number.
    """
    if len(model.channels) == 1:
        return [channel]
    try:
        channels = [movie.channel_index(name) for name in model.channels]
    except InputError:
        raise InputError(
            f"The model reads the channels {', '.join(model.channels)}, and {movie.name} does not "
            "have them all. Use a model that was trained on images with this one's channels."
        ) from None
    return channels


def movie_diameter(
    movie: Movie,
    channels: Sequence[int],
    model: Model,
    frames: Sequence[int],
    given: float | None = None,
    guess: float | None = None,
) -> float | None:
    """Return the diameter in µm that all frames are resampled for, and log it.

    That is `given`, or else an estimate from three frames: the middle, first and last, or others
    if the middle is empty.
    It is None for a model with a fixed voxel size.
    """
    what = "Nuclei" if model.kind == "nuclei" else "Cells"
    voxel_size = movie.geometry.voxel_size
    if given is not None:
        if not 2 * min(voxel_size) <= given < math.inf:
            raise InputError(
                f"{what} of {given:g} µm would be under two pixels wide in {movie.name} "
                f"({movie.geometry}). Give the diameter in µm, and check the voxel size."
            )
        return given
    if model.object_size is None:
        return None
    places = [0.5, 0, 1, *np.linspace(0, 1, _MOST_FRAMES_TRIED)]
    tried = iter(dict.fromkeys(frames[round(place * (len(frames) - 1))] for place in places))

    def estimate(near: float | None, frame: int) -> float | None:
        pixels = [movie.read(frame, channel) for channel in channels]
        return estimate_diameter(pixels, voxel_size, model, guess=near)

    first = next(filter(None, map(partial(estimate, guess), tried)), None)
    if first is None:
        diameter = max(guess or model.diameter, 2 * smallest_diameter(voxel_size))
        log.info(
            "The size of the %s is not evident, so %.3g µm is assumed.", what.lower(), diameter
        )
        return diameter
    others = filter(None, thread_map(partial(estimate, first), islice(tried, 2)))
    diameter = rounded(float(np.median([first, *others])))
    log.info("%s are about %.3g µm across, as estimated from the image.", what, diameter)
    return diameter
