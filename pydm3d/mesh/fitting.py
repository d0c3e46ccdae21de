"""Meshes for the objects of a label image or a distance image.

Each object is fitted in its own box and coordinates, so the rest of the image has no effect on it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cc3d
import numpy as np
from numpy.typing import ArrayLike

from pydm3d.core.arrays import Array, Floats, VoxelSize
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.core.parallel import thread_map
from pydm3d.mesh.energies import Energy
from pydm3d.mesh.forces import Forces
from pydm3d.mesh.measures import is_sound, moments, vertex_normals
from pydm3d.mesh.rasterize import Box, voxelize
from pydm3d.mesh.regions import find_regions, label_boxes
from pydm3d.mesh.remesh import remesh
from pydm3d.mesh.seeding import enclose, ray_cast, split_distance
from pydm3d.mesh.shapes import sphere
from pydm3d.mesh.solver import Fit, Schedule, Status, deform_mesh
from pydm3d.mesh.steric import separate

_FORCES = Forces(energy=Energy.MASK, weight=1.3, spread=0.3)
_SETTLE = Schedule(steps=40, interval=8, tolerance=0.02)
_GOOD = 0.95  # Jaccard index of a mesh that needs no more nodes
_FAIR = 0.85  # and of one that has found the object's shape
_NODES = (400, 1000, 2500, 10_000)
_FINEST_EDGE = 1.5  # voxels
_LEAST_PIECE = 0.2  # of the largest
_COVERED = 0.5


@dataclass(frozen=True, eq=False)
class _Target:
    """One solid piece of an object: its voxels and the field whose 0.5 level is its surface."""

    inside: Array
    field: Floats
    grid: Geometry
    count: int

    @property
    def voxel(self) -> float:
        """The side of a cube with a voxel's volume, in µm."""
        return math.prod(self.grid.voxel_size) ** (1 / 3)

    def jaccard(self, mesh: Mesh) -> float:
        """Compare the voxels inside a mesh with the piece's."""
        box, filled = voxelize(mesh, self.grid)
        both = np.count_nonzero(filled & self.inside[box])
        return both / (self.count + np.count_nonzero(filled) - both)

    def fill_out(self, mesh: Mesh) -> Mesh:
        """Give a mesh the piece's volume, as interpolation wears down what is convex."""
        size, most = moments(mesh), min(self.grid.voxel_size) / 4
        lack = (self.count * self.voxel**3 - size.volume) / size.area
        return mesh.with_vertices(
            mesh.vertices + min(max(lack, -most), most) * vertex_normals(mesh)
        )

    def settle(self, mesh: Mesh, schedule: Schedule = _SETTLE) -> Fit:
        """Let a mesh find the surface."""
        fit = deform_mesh(mesh, _FORCES, self.field, self.grid.voxel_size, schedule)
        return fit if fit.status is Status.COLLAPSED else Fit(self.fill_out(fit.mesh), fit.status)


def _targets(field: Floats, voxel_size: VoxelSize) -> Iterator[_Target]:
    """Yield the sizeable pieces of a field that is 0 at its edges, with their cavities filled."""
    solid = field > 0.5
    outside, spaces = cc3d.connected_components(~solid, connectivity=6, return_N=True)
    if spaces > 1:
        cavities = ~solid & (outside != outside[0, 0, 0])
        solid, field = solid | cavities, np.where(cavities, 1, field)
    pieces, count = cc3d.connected_components(solid, connectivity=26, return_N=True)
    grid = Geometry(field.shape, voxel_size)
    if count == 1:
        yield _Target(solid, field, grid, np.count_nonzero(solid))
    elif count:
        sizes = np.bincount(pieces.ravel())[1:]
        for piece in np.flatnonzero(sizes >= _LEAST_PIECE * sizes.max()):
            inside = pieces == piece + 1
            yield _Target(inside, np.where(solid & ~inside, 0, field), grid, sizes[piece])


def _edge_for(mesh: Mesh, nodes: int) -> float:
    """Return the side of the equilateral triangles that cover a mesh with this many nodes."""
    return math.sqrt(moments(mesh).area / nodes * 2 / math.sqrt(3))


def _fit_piece(target: _Target) -> Fit:
    """Try ever finer meshes, and keep the first that is good or else the best."""
    finest, voxel_size = _FINEST_EDGE * target.voxel, target.grid.voxel_size
    best = target.settle(ray_cast(target.inside, voxel_size))
    score = target.jaccard(best.mesh) if is_sound(best.mesh) else 0.0
    for nodes in _NODES:
        if score >= _GOOD:
            break
        edge = _edge_for(best.mesh, nodes)
        if score >= _FAIR:
            if _edge_for(best.mesh, len(best.mesh.vertices)) < 1.2 * finest:
                break
            seed = remesh(best.mesh, 0.6 * max(edge, finest), 1.4 * max(edge, finest))
        else:
            seed = enclose(target.inside, voxel_size, step=max(edge, target.voxel))
        fit = target.settle(seed)
        if is_sound(fit.mesh) and (gained := target.jaccard(fit.mesh)) > score:
            best, score = fit, gained
    return best


def _join(fits: list[Fit], shift: Floats) -> Fit:
    """Make one mesh of an object's pieces, moved by (x, y, z) `shift`."""
    firsts = np.cumsum([0] + [len(fit.mesh.vertices) for fit in fits])
    mesh = Mesh(
        np.concatenate([fit.mesh.vertices for fit in fits]) + shift,
        np.concatenate([fit.mesh.faces + first for fit, first in zip(fits, firsts, strict=False)]),
    )
    settled = all(fit.status is Status.CONVERGED for fit in fits)
    return Fit(mesh, Status.CONVERGED if settled else Status.OUT_OF_STEPS)


def fit_labels(
    labels: Array,
    voxel_size: VoxelSize,
    *,
    occupancy: Floats | None = None,
    origin: ArrayLike = (0, 0, 0),
    exclusive: bool = False,
    bounds: Floats | None = None,
) -> dict[int, Fit]:
    """Fit a mesh to each label, with its volume and no more nodes than its shape needs.

    Cavities are filled. A label in several pieces gets a mesh of several closed shells; pieces
    under a fifth of the largest are left out. Where the image's border cuts a label, the mesh ends
    at the outer side of the last voxel.

    Parameters
    ----------
    labels, voxel_size
        (z, y, x) whole numbers with 0 as the background, and the voxel's sides in µm.
    occupancy
        A soft mask from 0 to 1 on the same grid. Its 0.5 level is then the surface, and the labels
        only say whose each voxel is. A label with nothing above 0.5 has collapsed.
    origin
        The place of voxel (0, 0, 0) as (x, y, z), in µm.
    exclusive
        Push apart the meshes of labels that touch, so that they do not overlap.
    bounds
        (2, 3) lowest and highest corner (x, y, z) of a box to stay in, in µm.

    Returns
    -------
    dict
        The fits by label value, ascending.
    """
    spacing = Geometry(labels.shape, voxel_size).spacing

    def fit(item: tuple[int, Box]) -> Fit:
        value, box = item
        own = labels[box] == value
        field = np.zeros([n + 2 for n in own.shape], np.float32)
        field[1:-1, 1:-1, 1:-1] = own if occupancy is None else own * occupancy[box]
        corner = np.add(origin, [part.start - 1 for part in box[::-1]] * spacing)
        pieces = [_fit_piece(target) for target in _targets(field, voxel_size)]
        if not pieces:
            middle = corner + (np.array(field.shape[::-1]) - 1) / 2 * spacing
            return Fit(sphere(middle, spacing.min() / 10, 0), Status.COLLAPSED)
        return _join(pieces, corner)

    boxes = label_boxes(labels)
    fits = dict(zip(boxes, thread_map(fit, boxes.items()), strict=True))
    meshes = {value: fit.mesh for value, fit in fits.items() if fit.status is not Status.COLLAPSED}
    if exclusive:
        meshes = dict(zip(meshes, separate(list(meshes.values()), 2 * spacing.max()), strict=True))
    for value, mesh in meshes.items():
        kept = mesh if bounds is None else mesh.with_vertices(mesh.vertices.clip(*bounds))
        fits[value] = Fit(kept, fits[value].status)
    return fits


def fit_distance(
    distance: Array,
    voxel_size: VoxelSize,
    *,
    level: float | None = None,
    existing: Iterable[Mesh] = (),
) -> list[Fit]:
    """Find the objects of a distance image and fit a mesh to each.

    Parameters
    ----------
    distance, voxel_size, level
        As in `pydm3d.mesh.seeding.split_distance`.
    existing
        Meshes that the frame already has. Their objects get no second mesh.
    """
    labels = split_distance(distance, voxel_size, level=level)
    return list(fit_labels(without_meshed(labels, voxel_size, existing), voxel_size).values())


def without_meshed(labels: Array, voxel_size: VoxelSize, existing: Iterable[Mesh]) -> Array:
    """Return (z, y, x) labels less the objects that already have a mesh.

    Those are the objects that hold over half of a mesh's voxels, or lie over half inside meshes.
    """
    grid = Geometry(labels.shape, voxel_size)
    held = [labels[box][inside] for box, inside in (voxelize(mesh, grid) for mesh in existing)]
    if not held:
        return labels
    regions = find_regions(labels)
    covered, taken = np.zeros(len(regions.values)), np.zeros(len(regions.values), bool)
    for voxels in held:
        values, counts = np.unique(voxels[voxels > 0], return_counts=True)
        objects = np.searchsorted(regions.values, values)
        covered[objects] += counts
        taken[objects] |= counts > _COVERED * len(voxels)
    taken |= covered > _COVERED * regions.sizes
    return labels * np.isin(labels, regions.values[~taken])
