"""Turning movies and meshes into what Fiji draws."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.errors import InputError
from pydm3d.core.lineage import Lineage
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.fiji.views import Outline, Picture, Place
from pydm3d.io.names import cell_colour, track_colour, track_names
from pydm3d.mesh.sections import outlines

_MOST_IN_JAVA_ARRAY = 2**31 - 1
_BOX_MARGIN = 3  # pixels


def _imagej_type(movie: Movie) -> np.dtype:
    """Return the one of ImageJ's three pixel types that holds the movie's values."""
    if movie.dtype.kind not in "buif":
        raise InputError(f"{movie.name} has {movie.dtype} pixels, which ImageJ cannot show.")
    return next(np.dtype(t) for t in ("u1", "u2", "f4") if t == "f4" or np.can_cast(movie.dtype, t))


def plane_reader(movie: Movie) -> Callable[[int, int, int], Array]:
    """Return a function of frame, channel and slice that reads that one plane for ImageJ."""
    dtype = _imagej_type(movie)
    return lambda frame, channel, z: np.ascontiguousarray(
        movie.read(frame, channel, slice(z, z + 1))[0], dtype
    )


def picture_of(movie: Movie, title: str, labels: bool, properties: Mapping[str, str]) -> Picture:
    """Describe a movie. Its contrast is set on the planes that are shown first."""
    slices, height, width = movie.geometry.shape
    channels = range(len(movie.channels))
    if max(4 * height * width, movie.n_frames * slices * len(channels)) > _MOST_IN_JAVA_ARRAY:
        raise InputError(f"{movie.name} has more planes, or larger ones, than ImageJ can number.")
    ranges, palette = [], None
    for channel in channels:
        plane = plane_reader(movie)(0, channel, slices // 2)
        values = plane[np.isfinite(plane)] if np.isfinite(plane).any() else np.zeros(1)
        low, high = (0, max(values.max(), 255)) if labels else np.quantile(values, [0.001, 0.999])
        ranges.append((float(low), float(high if high > low else low + 1)))
    if labels:
        colours = "000000" + "".join(cell_colour(cell)[1:] for cell in range(1, 256))
        palette = np.frombuffer(bytes.fromhex(colours), np.uint8).reshape(256, 3).T.copy()
    bits = 8 * _imagej_type(movie).itemsize
    return Picture(title, movie.geometry, movie.n_frames, bits, ranges, palette, properties)


def outline_source(lineage: Lineage) -> Callable[[int, int], list[Outline]]:
    """Return a function of frame and slice that cuts the meshes there."""
    spacing = lineage.geometry.spacing

    @lru_cache(maxsize=2)
    def meshes_of(frame: int) -> list[tuple[int, Mesh, Floats]]:
        return [(cell, mesh, mesh.bounds[:, 2]) for cell, mesh in lineage.at(frame).items()]

    def cut(frame: int, z: int) -> list[Outline]:
        height = z * spacing[2]
        # ImageJ counts from the corner of the first pixel, and pydm3d from its centre.
        return [
            Outline(f"cell{cell}", loop / spacing[:2] + 0.5, track_colour(lineage.cells[cell]))
            for cell, mesh, (low, high) in meshes_of(frame)
            if low <= height <= high
            for loop in outlines(mesh, [height])[0]
        ]

    return cut


def label_movie(lineage: Callable[[], Lineage], n_frames: int) -> Movie:
    """Return a label image of whatever meshes `lineage` returns, drawn when a frame is viewed."""
    from pydm3d.mesh.rasterize import rasterize

    @lru_cache(maxsize=1)
    def draw(meshes: Lineage, frame: int) -> Array:
        return rasterize(meshes.at(frame), meshes.geometry)

    def read(frame: int, _channel: int, z: slice) -> Array:
        return draw(lineage(), frame)[z].astype(np.float32)

    return Movie(lineage().geometry, n_frames, ("labels",), np.dtype(np.float32), read)


def place_of(
    lineage: Lineage, cell: int | None, frame: int, position: Sequence[float] | None = None
) -> Place:
    """Return where a cell is in a frame, or else the place of a `position` (x, y, z) in µm."""
    geometry = lineage.geometry
    name = dict(zip(lineage.cells, track_names(lineage), strict=True)).get(cell or 0)
    if cell in lineage.cells and frame in lineage.cells[cell].meshes:
        bounds = lineage.cells[cell].meshes[frame].bounds
    elif position is not None:
        bounds = np.array([position, position])
    else:
        raise InputError(f"There is no cell {cell} in frame {frame}.")
    low, high = bounds / geometry.spacing
    z = int(np.clip(round((low[2] + high[2]) / 2), 0, geometry.shape[0] - 1))
    x, y = (round(value) - _BOX_MARGIN for value in low[:2])
    width, height = (round(value) + 2 * _BOX_MARGIN + 1 for value in (high - low)[:2])
    centre = geometry.to_normalized(bounds.mean(axis=0)).tolist()
    return Place(frame, name, z, (x, y, width, height), centre)
