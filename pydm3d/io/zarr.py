"""OME-Zarr images, read and written a frame at a time."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError, needs_extra
from pydm3d.core.geometry import Geometry
from pydm3d.io.stack import Index, Stack
from pydm3d.io.units import micrometres, seconds

with needs_extra("zarr"):
    import dask.array
    import ngff_zarr
    import numcodecs

# A few whole planes: small enough to show one slice quickly, large enough to keep the files few.
_CHUNK_BYTES = 2**22
_LETTER_OF_TYPE = {"time": "T", "channel": "C"}


def read_zarr(path: Path) -> list[Stack]:
    """Return the finest level of each image in an OME-Zarr folder. No pixel is read."""
    try:
        # bioformats2raw puts each series of a file into a numbered group.
        groups = [path]
        if "bioformats2raw.layout" in _attributes(path):
            numbered = (group for group in path.iterdir() if group.name.isdecimal())
            groups = sorted(numbered, key=lambda group: int(group.name))
        if not groups or "multiscales" not in _attributes(groups[0]):
            raise InputError(
                f"{path} is a Zarr folder, but no OME-Zarr image. For a plate, give the folder of "
                "one field, such as plate.zarr/A/1/0."
            )
        return [_stack(group) for group in groups]
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is not a complete OME-Zarr image ({error}). Copy or convert it again."
        ) from error


def _attributes(group: Path) -> dict[str, Any]:
    """Return a group's OME metadata, which Zarr 2 and Zarr 3 keep in different places."""
    if (group / "zarr.json").is_file():
        return dict(json.loads((group / "zarr.json").read_bytes())["attributes"].get("ome", {}))
    return json.loads((group / ".zattrs").read_bytes()) if (group / ".zattrs").is_file() else {}


def _stack(group: Path) -> Stack:
    pyramid = ngff_zarr.from_ome_zarr(str(group))
    image, metadata = pyramid.images[0], pyramid.metadata
    array = ngff_zarr.open_array(str(group.absolute()), metadata.datasets[0].path)
    dtype = np.dtype(array.dtype).newbyteorder("=")
    types = image.axes_types or {}
    axes = "".join(
        _LETTER_OF_TYPE.get(types.get(name, ""), name.upper() if name in (*"tczyxTCZYX",) else "?")
        for name in image.dims
    )
    # ngff-zarr leaves out the scale that versions 0.4 and 0.5 may give for all levels at once.
    scale = np.array([image.scale[name] for name in image.dims], float)
    for shared in _attributes(group)["multiscales"][0].get("coordinateTransformations") or ():
        if shared["type"] == "scale" and "output" not in shared:
            scale *= shared["scale"]
    units = [(image.axes_units or {}).get(name) for name in image.dims]
    steps = dict(zip(axes, zip(scale.tolist(), units, strict=True), strict=True))
    z, y, x = (micrometres(*steps.get(letter, (None, None))) for letter in "ZYX")
    channels = (_attributes(group).get("omero") or {}).get("channels", ())

    def read(index: Index) -> Array:
        try:
            return np.require(array[index], dtype, "W")
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(f"{group} is damaged ({error}). Copy or convert it again.") from error

    return Stack(
        "OME-Zarr",
        axes,
        tuple(array.shape),
        dtype,
        read,
        (z, y, x),
        seconds(*steps.get("T", (None, None))),
        tuple(str(channel.get("label") or "") for channel in channels),
    )


def write_zarr(
    path: Path,
    frames: Iterable[Array],
    geometry: Geometry,
    *,
    n_frames: int,
    dtype: np.dtype[Any],
    channels: tuple[str, ...],
    compress: bool,
) -> None:
    """Write (c, z, y, x) frames as an OME-Zarr 0.4 image of one level."""
    depth, height, width = geometry.shape
    planes = min(depth, max(1, _CHUNK_BYTES // (height * width * dtype.itemsize)))
    chunks = (1, 1, planes, height, width)
    units = dict.fromkeys("zyx", "micrometer") | (
        {"t": "second"} if geometry.frame_interval else {}
    )
    steps = (geometry.frame_interval or 1.0, 1.0, *geometry.voxel_size)
    image = ngff_zarr.NgffImage(
        dask.array.zeros((n_frames, len(channels), *geometry.shape), dtype=dtype, chunks=chunks),
        dims=tuple("tczyx"),
        scale=dict(zip("tczyx", steps, strict=True)),
        translation=dict.fromkeys("tczyx", 0.0),
        axes_units=units,
    )
    pyramid = ngff_zarr.to_multiscales(image, scale_factors=[], chunks=chunks, cache=False)
    if any(channels):
        top = 1.0 if dtype.kind in "fb" else float(np.iinfo(dtype).max)
        window = ngff_zarr.OmeroWindow(min=0.0, max=top, start=0.0, end=top)
        pyramid.metadata.omero = ngff_zarr.Omero(
            [ngff_zarr.OmeroChannel("FFFFFF", window, name) for name in channels]
        )
    # Every reader of version 0.4 knows Blosc; not all know ngff-zarr's default, plain Zstandard.
    codec = numcodecs.Blosc("lz4", 5 if compress else 0)
    ngff_zarr.to_ome_zarr(str(path), pyramid, version="0.4", metadata_only=True, compressor=codec)
    array = ngff_zarr.open_array(str(path), pyramid.metadata.datasets[0].path)
    for t, frame in enumerate(frames):
        array[t] = frame
