"""Objects reduced to points, with the links between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.geometry import Geometry

_POWERS = {  # of length and of time
    "POSITION": (1, 0),
    "LENGTH": (1, 0),
    "AREA": (2, 0),
    "TIME": (0, 1),
    "VELOCITY": (1, -1),
    "RATE": (0, -1),
    "ANGLE_RATE": (0, -1),
}


@dataclass(frozen=True, eq=False)
class Feature:
    """A number for each spot, with what TrackMate needs to show it.

    Attributes
    ----------
    name
        The title of its column.
    dimension
        One of TrackMate's, such as LENGTH, AREA, INTENSITY or NONE.
    values
        (N,) floats in µm and seconds; NaN where a spot has none.
    """

    name: str
    dimension: str
    values: Floats
    is_integer: bool = False


@dataclass(frozen=True, eq=False)
class Forest:
    """Links reduced to family trees, and what had to change for that.

    Attributes
    ----------
    parents
        (N,) index of each spot's one predecessor, which is in an earlier frame, or -1.
    backward
        The number of links that pointed back in time and were turned round.
    merges
        (M, 2) links left out because their later spot has a nearer predecessor.
    within_frame
        (W, 2) links left out because both spots are in one frame.
    """

    parents: Ints
    backward: int
    merges: Ints
    within_frame: Ints


@dataclass(frozen=True, eq=False)
class Spots:
    """The content of a TrackMate file: N spots and any links between them.

    Attributes
    ----------
    ids, names
        (N,) unique integers and free text that identify the spots in TrackMate.
    frames
        (N,) frames from 0.
    positions, radii
        (N, 3) centres as (x, y, z) and (N,) radii, in µm if `calibrated`, else in pixels.
    links
        (E, 2) spot indices as (source, target). They may merge or point back in time.
    visible
        (N,) False for spots that a filter hides.
    features
        Further measures by TrackMate key.
    outlines
        For spots of 2D images, by spot index: (K, 2) corners relative to the centre.
    track_names, hidden_tracks
        The name of a track, and whether a filter hides it, by the index of any of its spots.
    frame_interval
        Seconds between frames, or None where unknown.
    geometry, n_frames, image
        The image, as far as it is known. Without `calibrated`, voxel sizes are in pixels too.
    """

    ids: Ints
    names: Sequence[str]
    frames: Ints
    positions: Floats
    radii: Floats
    links: Ints
    visible: Array
    features: Mapping[str, Feature] = field(default_factory=dict)
    outlines: Mapping[int, Floats] = field(default_factory=dict)
    track_names: Mapping[int, str] = field(default_factory=dict)
    hidden_tracks: frozenset[int] = frozenset()
    calibrated: bool = True
    frame_interval: float | None = None
    geometry: Geometry | None = None
    n_frames: int | None = None
    image: Path | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def forest(self) -> Forest:
        """The links as family trees. Of several predecessors, a spot keeps the nearest."""
        steps = self.frames[self.links[:, 1]] - self.frames[self.links[:, 0]]
        forward = np.where(steps[:, None] < 0, self.links[:, ::-1], self.links)
        early, late = np.unique(forward[steps != 0], axis=0).T
        distances = np.linalg.norm(self.positions[late] - self.positions[early], axis=1)
        order = np.lexsort((distances, -self.frames[early], late))
        early, late = early[order], late[order]
        nearest = np.diff(late, prepend=-1) != 0
        parents = np.full(len(self), -1)
        parents[late[nearest]] = early[nearest]
        merges = np.stack([early[~nearest], late[~nearest]], axis=1)
        return Forest(parents, int((steps < 0).sum()), merges, self.links[steps == 0])

    @property
    def divisions(self) -> Ints:
        """The indices of the spots that are linked to two or more later spots."""
        forest = self.forest
        return np.flatnonzero(
            count_children(forest.parents) + np.bincount(forest.merges[:, 0], minlength=len(self))
            > 1
        )

    @property
    def oddities(self) -> list[str]:
        """One sentence for each kind of link that a family tree cannot hold as it is."""
        forest = self.forest
        found = []
        if forest.backward:
            found.append(f"{forest.backward} link(s) pointed back in time and were turned round.")
        if len(forest.merges):
            found.append(
                f"{len(forest.merges)} link(s) merge two tracks, at "
                f"{self.listed(forest.merges[:, 1])}. A cell has one past, so the nearer "
                f"track goes on and the other ends."
            )
        if len(forest.within_frame):
            found.append(
                f"{len(forest.within_frame)} link(s) join spots of one frame and were left out, "
                f"at {self.listed(forest.within_frame[:, 0])}."
            )
        return found

    def scaled(self, length: float, time: float) -> Spots:
        """Return the same spots in other units: every length and time is multiplied by a factor."""
        features = {}
        for key, feature in self.features.items():
            of_length, of_time = _POWERS.get(feature.dimension, (0, 0))
            factor = length**of_length * time**of_time
            features[key] = replace(feature, values=feature.values * factor)
        geometry, interval = self.geometry, self.frame_interval and self.frame_interval * time
        if geometry:
            geometry = Geometry(geometry.shape, tuple(geometry.spacing[::-1] * length), interval)
        return replace(
            self,
            positions=self.positions * length,
            radii=self.radii * length,
            features=features,
            outlines={index: outline * length for index, outline in self.outlines.items()},
            frame_interval=interval,
            geometry=geometry,
        )

    def listed(self, indices: Ints) -> str:
        """Name the first few of some spots, for a message."""
        first = (f"spot '{self.names[i]}' in frame {self.frames[i]}" for i in indices[:5])
        return ", ".join(first) + (" and more" if len(indices) > 5 else "")


def count_children(parents: Ints) -> Ints:
    """Return (N,) how many spots follow each spot, from (N,) predecessors or -1."""
    return np.bincount(parents[parents >= 0], minlength=len(parents))


def links_of(parents: Ints) -> Ints:
    """Return (E, 2) links as (earlier, later) from (N,) predecessors or -1."""
    later = np.flatnonzero(parents >= 0)
    return np.stack([parents[later], later], axis=1)


def among(parents: Ints, kept: Ints) -> Ints:
    """Return (K,) the predecessors of the `kept` spots as indices into `kept`, or -1."""
    renumbered = np.full(len(parents) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[parents[kept]]


def branches(frames: Ints, parents: Ints) -> tuple[Ints, dict[int, int]]:
    """Cut family trees at their divisions into cells, numbered from 1 as they appear.

    Returns
    -------
    cells
        (N,) the cell number of each spot.
    mothers
        The mother's number by cell number, for the cells that have one.
    """
    children, before = count_children(parents).tolist(), parents.tolist()
    cells, count = [0] * len(before), 0
    mothers = {}
    for spot in np.argsort(frames, kind="stable").tolist():
        parent = before[spot]
        if parent >= 0 and children[parent] == 1:
            cells[spot] = cells[parent]
            continue
        cells[spot] = count = count + 1
        if parent >= 0:
            mothers[count] = cells[parent]
    return np.array(cells, dtype=np.int64), mothers
