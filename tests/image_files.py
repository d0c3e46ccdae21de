"""One movie, the ways to save it as a TIFF, and the check that it reads back whole."""

import numpy as np
import pytest
import tifffile

from pydm3d.core.geometry import Geometry

# Five different lengths, so that no two axes can be swapped unnoticed.
PIXELS = np.random.default_rng(0).integers(1, 4000, (3, 2, 5, 34, 37), np.uint16)
VOXEL = (2.0, 0.25, 0.4)
GEOMETRY = Geometry(PIXELS.shape[2:], VOXEL, 90.0)


def in_order(axes):
    return PIXELS.transpose(["TCZYX".index(letter) for letter in axes])


def imagej(path, pixels=None, *, per_micron=1, said=(), **options):
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 2.0 * per_micron, "finterval": 90}
    metadata = {key: value for key, value in (metadata | dict(said)).items() if value is not None}
    tifffile.imwrite(
        path,
        in_order("TZCYX") if pixels is None else pixels,
        imagej=True,
        resolution=(2.5 / per_micron, 4 / per_micron),
        metadata=metadata,
        **options,
    )
    return path


def ome(path, axes="TCZYX", said=(), **options):
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.4, "TimeIncrement": 90}
    metadata = {"axes": axes} | sizes | dict(said)
    options |= {"ome": True, "photometric": "minisblack"}
    tifffile.imwrite(path, in_order(axes), metadata=metadata, **options)
    return path


def shaped(path, axes):
    metadata = {"axes": axes, "unit": "um", "spacing": 2, "finterval": 90}
    options = {"resolution": (2.5, 4), "photometric": "minisblack"}
    tifffile.imwrite(path, in_order(axes), metadata=metadata, **options)


def everything(movie):
    channels = range(len(movie.channels))
    return np.array([[movie.read(t, c) for c in channels] for t in range(movie.n_frames)])


def assert_same(movie, pixels=PIXELS):
    assert movie.geometry.shape == GEOMETRY.shape
    assert movie.geometry.voxel_size == pytest.approx(VOXEL)
    np.testing.assert_array_equal(everything(movie), pixels)
    part = movie.read(1, 1, slice(1, 5, 2))
    np.testing.assert_array_equal(part, pixels[1, 1, 1:5:2])
    assert part.dtype == movie.dtype and part.dtype.isnative
    assert part.flags.c_contiguous and part.flags.writeable
