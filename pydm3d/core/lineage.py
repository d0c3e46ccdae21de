"""Cells over time, and who divided into whom."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from pydm3d.core.geometry import Geometry
from pydm3d.core.lazy import restricted
from pydm3d.core.mesh import Mesh

type Spot = tuple[int, int]
"""One cell in one frame, as (cell number, frame)."""


@dataclass(frozen=True, eq=False)
class Track:
    """One cell, from its birth or entry to its division or exit.

    Attributes
    ----------
    cell
        The cell number, from 1. It is the cell's value in label images.
    meshes
        The cell's mesh by frame. Frames count from 0 and may have gaps.
    mother
        The number of the cell that divided into this one.
    name
        The name that the track had in a file; None lets the writer name it.
    """

    cell: int
    meshes: Mapping[int, Mesh]
    mother: int | None = None
    name: str | None = None

    @cached_property
    def frames(self) -> list[int]:
        """The frames that have a mesh, in order."""
        return sorted(self.meshes)


@dataclass(frozen=True, eq=False)
class Lineage:
    """The tracks of one movie, with the geometry of its image. Cell numbers are unique."""

    geometry: Geometry
    tracks: tuple[Track, ...]

    @cached_property
    def cells(self) -> dict[int, Track]:
        """The tracks by cell number."""
        return {track.cell: track for track in self.tracks}

    @cached_property
    def _tracks_by_frame(self) -> dict[int, list[Track]]:
        present = defaultdict(list)
        for track in self.tracks:
            for frame in track.meshes:
                present[frame].append(track)
        return dict(present)

    @property
    def frames(self) -> list[int]:
        """The frames that have any mesh, in order."""
        return sorted(self._tracks_by_frame)

    def mesh(self, spot: Spot) -> Mesh:
        """Return the mesh of a (cell number, frame)."""
        return self.cells[spot[0]].meshes[spot[1]]

    def at(self, frame: int) -> dict[int, Mesh]:
        """Return the meshes of one frame by cell number, in track order."""
        return {track.cell: track.meshes[frame] for track in self._tracks_by_frame.get(frame, [])}

    def within(self, frames: Container[int]) -> Lineage:
        """Return the cells that are in some frames, with only the meshes of those."""
        tracks = (
            replace(track, meshes=restricted(track.meshes, kept))
            for track in self.tracks
            if (kept := [frame for frame in track.frames if frame in frames])
        )
        return replace(self, tracks=tuple(tracks))

    @cached_property
    def daughters(self) -> dict[int, list[int]]:
        """The cell numbers of each mother's daughters. Empty tracks have no relatives."""
        found = defaultdict(list)
        for track in self.tracks:
            if track.meshes and track.mother in self.cells and self.cells[track.mother].meshes:
                found[track.mother].append(track.cell)
        return dict(found)

    @property
    def divisions(self) -> list[int]:
        """The numbers of the cells that have two or more daughters."""
        return [mother for mother, cells in self.daughters.items() if len(cells) > 1]

    @property
    def links(self) -> list[tuple[Spot, Spot]]:
        """Every (earlier, later) pair: along tracks, across gaps and from mother to daughter."""
        along = [
            ((track.cell, earlier), (track.cell, later))
            for track in self.tracks
            for earlier, later in pairwise(track.frames)
        ]
        return along + [
            ((mother, self.cells[mother].frames[-1]), (cell, self.cells[cell].frames[0]))
            for mother, cells in self.daughters.items()
            for cell in cells
        ]
