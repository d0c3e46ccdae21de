"""What a model needs to know of a movie: which channels to read, and how large its objects are."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from pydm3d.core.errors import InputError
from pydm3d.core.movie import Movie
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

    That is `given`, or else an estimate from the middle, first and last frames that show objects.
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
    estimates: list[float] = []
    for frame in dict.fromkeys(frames[round(place * (len(frames) - 1))] for place in places):
        pixels = [movie.read(frame, channel) for channel in channels]
        near = estimates[0] if estimates else guess
        if estimate := estimate_diameter(pixels, voxel_size, model, guess=near):
            estimates.append(estimate)
        if len(estimates) == 3:
            break
    if not estimates:
        diameter = max(guess or model.diameter, 2 * smallest_diameter(voxel_size))
        log.info(
            "The size of the %s is not evident, so %.3g µm is assumed.", what.lower(), diameter
        )
        return diameter
    diameter = rounded(float(np.median(estimates)))
    log.info("%s are about %.3g µm across, as estimated from the image.", what, diameter)
    return diameter
