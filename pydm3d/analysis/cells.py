"""The table with one row for each cell and frame."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Spot
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.core.parallel import thread_map
from pydm3d.mesh.contact import contact_areas
from pydm3d.mesh.measures import masked_mean, moments
from pydm3d.mesh.rasterize import voxelize
from pydm3d.tracking.motion import Motion, organoid_motion

type Table = dict[str, Array]
"""Columns of equal length, by heading. What is unknown is NaN or None."""
type Intensities = Mapping[Spot, Sequence[float]]
"""The mean of each channel inside each mesh."""

POSITION = ("x_um", "y_um", "z_um")
_SHAPE = (
    *POSITION,
    "volume_um3",
    "area_um2",
    "sphericity",
    "long_axis_um",
    "middle_axis_um",
    "short_axis_um",
    "touches_edge",
)
_REACH = 0.1  # of the median diameter: surfaces that are closer than this touch


def mean_intensities(meshes: Sequence[Mesh], movie: Movie, frame: int) -> Floats:
    """Return (mesh, channel) means of the voxels inside meshes; NaN where there are none."""
    regions = [voxelize(mesh, movie.geometry) for mesh in meshes]
    filled = [(i, box, inside) for i, (box, inside) in enumerate(regions) if inside.any()]
    means = np.full((len(meshes), len(movie.channels)), np.nan)
    if filled:
        low, high = min(b[0].start for _, b, _ in filled), max(b[0].stop for _, b, _ in filled)
        for channel in range(len(movie.channels)):
            slab = np.ascontiguousarray(movie.read(frame, channel, slice(low, high)))
            for i, (z, y, x), inside in filled:
                means[i, channel] = masked_mean(slab, inside, (z.start - low, y.start, x.start))
    return means


def speed_unit(geometry: Geometry) -> tuple[str, float]:
    """Return the time that speeds are given per, "min" or "frame", and its amount in a frame."""
    return ("min", geometry.frame_interval / 60) if geometry.frame_interval else ("frame", 1.0)


def _shapes(meshes: Mapping[int, Mesh], cells: Sequence[int], geometry: Geometry) -> Floats:
    """Return the values of `_SHAPE` for each cell; NaN for one that has no mesh."""
    rows = np.full((len(cells), len(_SHAPE)), np.nan)
    first, last = geometry.spacing / 4, geometry.extent - 1.25 * geometry.spacing
    for row, cell in zip(rows, cells, strict=True):
        if (mesh := meshes.get(cell)) is not None and len(mesh.faces):
            solid, (low, high) = moments(mesh), mesh.bounds
            cut = (low < first).any() or (high > last).any()
            sizes = abs(solid.volume), solid.area, solid.sphericity
            row[:] = (*solid.centroid, *sizes, *(2 * solid.radii), cut)
    return rows


def _neighbourhood(
    meshes: Mapping[int, Mesh], cells: Sequence[int], volumes: Floats, reach: float | None
) -> Table:
    if reach is None:
        known = volumes[np.isfinite(volumes)]
        reach = _REACH * np.cbrt(6 / math.pi * np.median(known)) if len(known) else 0.0
    contacts: dict[int, dict[int, float]] = defaultdict(dict)
    for (a, b), area in contact_areas(meshes, reach).items():
        contacts[a][b] = contacts[b][a] = area
    present = np.where([cell in meshes for cell in cells], 1, np.nan)
    return {
        "neighbours": present * [len(contacts[cell]) for cell in cells],
        "contact_area_um2": present * [sum(contacts[cell].values()) for cell in cells],
        "neighbour_cells": np.array([" ".join(map(str, contacts[c])) for c in cells], object),
    }


def _nearest(positions: Floats) -> Floats:
    known = np.isfinite(positions).all(axis=1)
    distances = np.full(len(positions), np.nan)
    if known.sum() > 1:
        distances[known] = KDTree(positions[known]).query(positions[known], [2])[0][:, 0]
    return distances


def _speeds(positions: Floats, cells: Array, times: Floats) -> Floats:
    """Return each cell's speed since it was last seen; NaN where it is seen first."""
    order = np.lexsort((times, cells))
    same = cells[order[1:]] == cells[order[:-1]]
    before, after = order[:-1][same], order[1:][same]
    speeds = np.full(len(cells), np.nan)
    steps = np.linalg.norm(positions[after] - positions[before], axis=1)
    speeds[after] = steps / (times[after] - times[before])
    return speeds


def _intensity_columns(intensities: Intensities | None, spots: Sequence[Spot]) -> Table:
    if not intensities:
        return {}
    unknown = [math.nan] * len(next(iter(intensities.values())))
    means = np.array([intensities.get(spot, unknown) for spot in spots], float)
    return {f"mean_intensity_ch{channel}": column for channel, column in enumerate(means.T, 1)}


def measure_cells(
    lineage: Lineage,
    *,
    membranes: Lineage | None = None,
    intensities: Intensities | None = None,
    membrane_intensities: Intensities | None = None,
    reach: float | None = None,
    motion: Motion | None = None,
) -> Table:
    """Measure every cell in every frame, holding the meshes of only a few frames at once.

    Parameters
    ----------
    lineage
        The tracked meshes: nuclei, or whole cells.
    membranes
        The whole cells of those nuclei. They add columns, and contacts are then theirs.
    intensities, membrane_intensities
        From `mean_intensities`.
    reach
        Surfaces closer than this touch, in µm. The default is a tenth of the median diameter.
    motion
        The lineage's `organoid_motion`, if it is already known.

    Returns
    -------
    Table
        Rows by frame and then by cell. Headings end in their unit.
    """
    geometry = lineage.geometry
    lineages = {"": lineage} | ({"membrane_": membranes} if membranes else {})

    def measure(frame: int) -> Table:
        meshes = {prefix: each.at(frame) for prefix, each in lineages.items()}
        cells = sorted(set().union(*meshes.values()))
        part: Table = {"frame": np.full(len(cells), frame), "cell": np.array(cells, np.int64)}
        for prefix, found in meshes.items():
            columns = _shapes(found, cells, geometry).T
            part |= {prefix + name: column for name, column in zip(_SHAPE, columns, strict=True)}
        part["nearest_cell_um"] = _nearest(np.stack([part[name] for name in POSITION], axis=1))
        outer = list(lineages)[-1]
        return part | _neighbourhood(meshes[outer], cells, part[f"{outer}volume_um3"], reach)

    present = sorted({frame for each in lineages.values() for frame in each.frames})
    parts = list(thread_map(measure, present or [0]))
    measured = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    frames, cells = measured.pop("frame"), measured.pop("cell")
    spots = list(zip(cells.tolist(), frames.tolist(), strict=True))
    tracks = (membranes.cells if membranes else {}) | lineage.cells
    positions = np.stack([measured[name] for name in POSITION], axis=1)
    steady = (
        (motion or organoid_motion(lineage)).remove(positions, frames)
        if lineage.frames
        else positions
    )
    unit, per_frame = speed_unit(geometry)
    own = _intensity_columns(membrane_intensities if membranes else None, spots)
    return {
        "frame": frames,
        "time_min": frames * (per_frame if unit == "min" else np.nan),
        "cell": cells,
        "mother": np.array([tracks[cell].mother for cell, _ in spots], object),
        "name": np.array([tracks[cell].name for cell, _ in spots], object),
        **{name: measured.pop(name) for name in _SHAPE},
        **_intensity_columns(intensities, spots),
        f"speed_um_per_{unit}": _speeds(positions, cells, frames * per_frame),
        f"relative_speed_um_per_{unit}": _speeds(steady, cells, frames * per_frame),
        **measured,
        **{f"membrane_{name}": column for name, column in own.items()},
    }
