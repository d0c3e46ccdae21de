"""What tracking keeps of each mesh: a place, a volume and an ellipsoid."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.lazy import LazyMapping
from pydm3d.core.lineage import Lineage, Spot
from pydm3d.core.mesh import Mesh
from pydm3d.core.spots import count_children, links_of

type Frames = Mapping[int, Mapping[int, Mesh]]
"""Meshes by frame, and within a frame by any number."""

_LEAST_VOLUME = 1e-9
_SAMPLE = 400  # objects of a frame that are enough for a median


@dataclass(frozen=True, eq=False)
class Solids:
    """N objects in the order of their frames.

    Attributes
    ----------
    frames, ids
        (N,) each object's frame, and its number within the frame.
    positions
        (N, 3) centres as (x, y, z), in µm.
    volumes
        (N,) positive, in µm³.
    covariances
        (N, 3, 3) second moments in µm²; None for bare spots.
    """

    frames: Ints
    ids: Ints
    positions: Floats
    volumes: Floats
    covariances: Floats | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "volumes", np.fmax(np.abs(self.volumes), _LEAST_VOLUME))

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def times(self) -> Ints:
        """(T,) the frames that hold anything."""
        return np.unique(self.frames)

    @cached_property
    def steps(self) -> Ints:
        """(N,) each object's index into `times`: time with the empty frames taken out."""
        return np.searchsorted(self.times, self.frames)

    @cached_property
    def slices(self) -> list[slice]:
        """The objects of each step."""
        starts = [*np.searchsorted(self.frames, self.times).tolist(), len(self)]
        return [slice(start, stop) for start, stop in pairwise(starts)]

    @cached_property
    def radii(self) -> Floats:
        """(N,) radii of spheres of the same volumes, in µm."""
        return np.cbrt(self.volumes * 3 / (4 * math.pi))

    @cached_property
    def has_sizes(self) -> bool:
        """Whether volumes were measured: most spot detectors give all spots one radius."""
        return len(np.unique(self.volumes)) > len(self) / 10 + 1

    @cached_property
    def spacings(self) -> Floats:
        """(T,) the usual distance between neighbours at each step, in µm.

        Cells that are alone or far apart count as if they had neighbours within reach.
        """
        some = np.concatenate(
            [np.arange(s.start, s.stop, 1 + (s.stop - s.start) // _SAMPLE) for s in self.slices]
        )
        steps, radii = self.steps[some], self.radii[some]
        gaps = Neighbours(self.positions, self.steps).near(self.positions[some], steps, 2)[0][:, 1]
        gaps = np.where(np.isfinite(gaps), gaps, 4 * radii)
        if self.has_sizes or self.covariances is not None:
            gaps = np.minimum(gaps, 6 * radii)
        return np.maximum(medians(gaps, steps), medians(radii, steps))

    @cached_property
    def indices(self) -> dict[Spot, int]:
        """Each object's index by its (number, frame)."""
        spots = zip(self.ids.tolist(), self.frames.tolist(), strict=True)
        return {spot: index for index, spot in enumerate(spots)}

    def key(self, index: int) -> tuple[int, int]:
        """Return an object's frame and number."""
        return int(self.frames[index]), int(self.ids[index])

    def depth(self, index: int, point: Floats) -> float:
        """Return how far out a point lies in an object's ellipsoid: 1 is on its surface."""
        assert self.covariances is not None
        offset = point - self.positions[index]
        return math.sqrt(abs(offset @ np.linalg.pinv(5 * self.covariances[index]) @ offset))


class Neighbours:
    """Finds the nearest points within any one step of a movie, for many queries at once."""

    def __init__(self, points: Floats, steps: Ints) -> None:
        self._reach = 1e3 * (float(np.ptp(points)) + 1)
        apart = np.column_stack([points, steps * 2 * self._reach])
        self._tree = KDTree(apart, leafsize=16, balanced_tree=False)

    def near(self, points: Floats, steps: Ints, count: int) -> tuple[Floats, Ints]:
        """Return (M, count) distances and indices, nearest first; inf and -1 past the last."""
        queries = np.column_stack([points, steps * 2 * self._reach])
        distances, found = self._tree.query(
            queries, range(1, count + 1), distance_upper_bound=self._reach
        )
        return distances, np.where(np.isfinite(distances), found, -1)


def medians(values: Floats, groups: Ints, count: int | None = None) -> Floats:
    """Return the median of each group numbered from 0; 0 for a group with no values."""
    sizes = np.bincount(groups, minlength=count or 0)
    found = ndimage.median(values, groups, np.arange(len(sizes))) if len(values) else 0.0
    return np.where(sizes > 0, found, 0)


def describe(frames: Frames) -> Solids:
    """Measure every mesh, reading each once and keeping none."""
    from pydm3d.mesh.measures import moments  # compiled code, which bare spots never need

    keys, measured = [], []
    for frame in sorted(frames):
        meshes = frames[frame]
        for number in sorted(meshes):
            solid = moments(meshes[number])
            keys.append((frame, number))
            measured.append(np.concatenate([solid.centroid, [solid.volume], *solid.covariance]))
    times, ids = np.array(keys, dtype=np.int64).reshape(-1, 2).T
    rows = np.nan_to_num(np.reshape(measured, (-1, 13)), posinf=0, neginf=0)
    return Solids(times, ids, rows[:, :3], rows[:, 3], rows[:, 4:].reshape(-1, 3, 3))


def frames_of(lineage: Lineage) -> Frames:
    """Return a lineage's meshes by frame and cell number, without loading any."""
    present: dict[int, dict[int, Spot]] = {frame: {} for frame in lineage.frames}
    for track in lineage.tracks:
        for frame in track.meshes:
            present[frame][track.cell] = track.cell, frame
    return {frame: LazyMapping(spots, lineage.mesh) for frame, spots in present.items()}


def parents_from(links: Iterable[tuple[Spot, Spot]], solids: Solids) -> Ints:
    """Return the (N,) predecessors, or -1, that (earlier, later) spots give their solids."""
    parents = np.full(len(solids), -1)
    for earlier, later in links:
        if earlier[1] < later[1]:
            parents[solids.indices[later]] = solids.indices[earlier]
    return parents


def plain_links(solids: Solids, parents: Ints) -> tuple[Ints, Ints]:
    """Return the (E,) earlier and later objects of the links that are no gap and no division."""
    early, late = links_of(parents).T
    plain = (count_children(parents)[early] == 1) & (solids.steps[late] - solids.steps[early] == 1)
    return early[plain], late[plain]
