"""A simulated organoid movie and its truth."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from pydm3d.core.arrays import Array, Floats, Shape, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.mesh.rasterize import rasterize
from pydm3d.simulate import anatomy
from pydm3d.simulate.microscope import Microscope, expose, focus, restore
from pydm3d.simulate.staining import Specimen, Stain, stain_membranes, stain_nuclei
from pydm3d.simulate.tissue import Cell, Tissue, live

CHANNELS = ("nuclei", "membranes")
_SAMPLES_ACROSS_NUCLEUS = 14


@dataclass(frozen=True)
class Organoid:
    """What to simulate. The same values give the same movie.

    Attributes
    ----------
    n_cells
        In the first frame.
    voxel_size, shape
        Of the image, as (z, y, x). Without a shape, the image just holds the organoid.
    frame_interval
        In seconds.
    """

    n_cells: int = 20
    n_frames: int = 5
    voxel_size: VoxelSize = (1.0, 0.4, 0.4)
    shape: Shape | None = None
    seed: int = 0
    frame_interval: float = 660.0
    tissue: Tissue = field(default_factory=Tissue)
    stain: Stain = field(default_factory=Stain)
    microscope: Microscope = field(default_factory=Microscope)


@dataclass(frozen=True, eq=False)
class Simulation:
    """A movie with exact truth. Pixels and labels are made when they are asked for."""

    spec: Organoid
    geometry: Geometry
    cells: list[list[Cell]]

    @cached_property
    def movie(self) -> Movie:
        """The image, with the channels "nuclei" and "membranes"."""
        record = lru_cache(2)(self._record)
        return Movie(
            self.geometry,
            self.spec.n_frames,
            CHANNELS,
            np.dtype(np.uint16),
            lambda frame, channel, z: record(frame, channel)[z],
        )

    @cached_property
    def nuclei(self) -> Lineage:
        """The true nuclei and their lineage."""
        meshes: dict[int, dict[int, Mesh]] = defaultdict(dict)
        for frame in range(len(self.cells)):
            for number, mesh in self.nuclei_meshes(frame).items():
                meshes[number][frame] = mesh
        mothers = {cell.number: cell.mother for cells in self.cells for cell in cells}
        tracks = (Track(number, meshes[number], mothers[number]) for number in sorted(meshes))
        return Lineage(self.geometry, tuple(tracks))

    def nuclei_meshes(self, frame: int) -> dict[int, Mesh]:
        """Return the true nuclei of one frame by cell number."""
        return self._meshes(self.cells[frame])

    def nuclei_labels(self, frame: int, geometry: Geometry | None = None) -> Array:
        """Return the true nuclei as (z, y, x) cell numbers, on the image's grid or another."""
        return rasterize(self.nuclei_meshes(frame), geometry or self.geometry)

    def cell_labels(self, frame: int, geometry: Geometry | None = None) -> Array:
        """Return the true cells as (z, y, x) cell numbers, on the image's grid or another."""
        return anatomy.cell_labels(self.cells[frame], self.spec.tissue, geometry or self.geometry)

    def seen_in(self, geometry: Geometry, offset: Floats) -> Simulation:
        """Return the same organoid in another image, moved from its middle by (z, y, x) µm."""
        shift = (geometry.extent - self.geometry.extent) / 2 + offset[::-1]
        return Simulation(self.spec, geometry, [_moved(cells, shift) for cells in self.cells])

    def _meshes(self, cells: list[Cell]) -> dict[int, Mesh]:
        return anatomy.nucleus_meshes(cells, self.spec.tissue, self.spec.seed)

    def _dye(self, cells: list[Cell], channel: int, grid: Geometry) -> Floats:
        spec, tissue = self.spec, self.spec.tissue
        bodies = anatomy.cell_labels(cells, tissue, grid)
        specimen = Specimen(
            cells,
            rasterize(self._meshes(cells), grid),
            bodies,
            anatomy.lumen(cells, tissue, grid, bodies),
            tissue.diameter,
            grid.voxel_size,
        )
        return (stain_nuclei, stain_membranes)[channel](specimen, spec.stain, spec.seed)

    def _record(self, frame: int, channel: int) -> Array:
        """Image one frame. Only the box around the tissue is drawn, on a grid fine enough."""
        spec, geometry, diameter = self.spec, self.geometry, self.spec.tissue.diameter
        margin = np.array([[-1], [1]]) * (np.inf if spec.stain.medium else diameter / 2)
        corners = (anatomy.reach(self.cells[frame], spec.tissue) + margin) / geometry.spacing
        low, high = np.clip(np.ceil(corners), 0, geometry.shape[::-1]).astype(int)
        light = np.zeros(geometry.shape, np.float32)
        if (high > low).all():
            every = np.ceil(np.array(geometry.voxel_size) * _SAMPLES_ACROSS_NUCLEUS / diameter)
            grid = Geometry(tuple((high - low)[::-1] * every), tuple(geometry.voxel_size / every))
            dye = self._dye(_moved(self.cells[frame], -low * geometry.spacing), channel, grid)
            light[tuple(map(slice, low[::-1], high[::-1], strict=True))] = focus(
                dye,
                spec.microscope,
                voxel_size=grid.voxel_size,
                every=tuple(every.astype(int)),
                diameter=diameter,
            )
        rng = np.random.default_rng([spec.seed, frame, channel])
        return restore(expose(light, spec.microscope, rng), spec.microscope, geometry.voxel_size)


def _moved(cells: list[Cell], shift: Floats) -> list[Cell]:
    return [replace(cell, centre=cell.centre + shift) for cell in cells]


def simulate(spec: Organoid) -> Simulation:
    """Grow the organoid, and centre it in its image."""
    if spec.n_cells < 1 or spec.n_frames < 1 or spec.seed < 0:
        raise InputError("A simulation needs at least one cell and one frame, and a seed from 0.")
    rng = np.random.default_rng(spec.seed)
    frames = list(islice(live(spec.n_cells, spec.tissue, rng), spec.n_frames))
    low, high = anatomy.reach([cell for cells in frames for cell in cells], spec.tissue)
    geometry = Geometry(spec.shape or (1, 1, 1), spec.voxel_size, spec.frame_interval)
    if spec.shape is None:
        sides = np.ceil((high - low + spec.tissue.diameter / 2) / geometry.spacing)
        geometry = replace(geometry, shape=tuple(sides[::-1]))
    shift = (geometry.extent - geometry.spacing - low - high) / 2
    return Simulation(spec, geometry, [_moved(cells, shift) for cells in frames])
