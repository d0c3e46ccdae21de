"""Meshes for the objects of a label image or a distance image.

Each object is fitted in its own box and coordinates, so the rest of the image has no effect on it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cc3d
import numpy as np
from numpy.typing import ArrayLike

from pydm3d.core.arrays import Array, Box, Floats, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.core.parallel import thread_map
from pydm3d.mesh.energies import Energy
from pydm3d.mesh.forces import Forces
from pydm3d.mesh.measures import is_sound, moments, vertex_normals
from pydm3d.mesh.rasterize import voxelize
from pydm3d.mesh.regions import find_regions, label_boxes
from pydm3d.mesh.remesh import remesh
from pydm3d.mesh.seeding import enclose, ray_cast, split_distance
from pydm3d.mesh.shapes import sphere
from pydm3d.mesh.solver import Fit, Schedule, Status, deform_mesh
from pydm3d.mesh.steric import separate

_FORCES = Forces(energy=Energy.MASK, weight=1.2, spread=0.3, fairing=0.3)
_SETTLE = Schedule(steps=48, interval=8, tolerance=0.02)
_FINEST_EDGE = 1.5  # voxels
# A mesh is given so many nodes unless its Jaccard index with its voxels is already so high.
_REFINEMENTS = ((400, 0.97), (1000, 0.95), (2500, 0.93), (10_000, 0.85))
_FAIR = 0.85  # A mesh below this index has missed the shape, and one below _POOR is reported.
_POOR = 0.6
_WORTHWHILE = 0.012  # The gain in the index that pays for more nodes.
_LEAST_PIECE = 0.1  # of the largest
_MOST_PIECES = 100
_MOST_SPRAWL = 30  # The labels' boxes over the image's volume; packed cells reach about 3.
_COVERED = 0.5


@dataclass(frozen=True, eq=False)
class _Piece:
    """One solid piece of an object, in a box whose first voxel is at (x, y, z) `corner` µm."""

    inside: Array
    field: Floats
    grid: Geometry
    corner: Floats

    @cached_property
    def count(self) -> int:
        """The number of voxels."""
        return int(np.count_nonzero(self.inside))

    @property
    def voxel(self) -> float:
        """The side of a cube with a voxel's volume, in µm."""
        return math.prod(self.grid.voxel_size) ** (1 / 3)

    def jaccard(self, mesh: Mesh) -> float:
        """Compare the voxels inside a mesh with the piece's."""
        box, filled = voxelize(mesh, self.grid)
        both = np.count_nonzero(filled & self.inside[box])
        return float(both / (self.count + np.count_nonzero(filled) - both)) * is_sound(mesh)

    def settle(self, mesh: Mesh) -> Mesh:
        """Let a mesh find the 0.5 level, then restore the volume that interpolation wears off."""
        mesh = deform_mesh(mesh, _FORCES, self.field, self.grid.voxel_size, _SETTLE).mesh
        size, most = moments(mesh), min(self.grid.voxel_size) / 4
        lack = (self.count * self.voxel**3 - size.volume) / (size.area or 1)
        outward = min(max(lack, -most), most) * vertex_normals(mesh)
        return mesh.with_vertices(mesh.vertices + outward)


def _pieces(field: Floats, voxel_size: VoxelSize) -> tuple[list[_Piece], int]:
    """Return the sizeable pieces of a field that is 0 at its edges, and the voxels of all pieces.

    Cavities are filled.
    """
    solid = field > 0.5
    outside, spaces = cc3d.connected_components(~solid, connectivity=6, return_N=True)
    if spaces > 1:
        cavities = ~solid & (outside != outside[0, 0, 0])
        solid, field = solid | cavities, np.where(cavities, 1, field)
    parts, count = cc3d.connected_components(solid, connectivity=26, return_N=True)
    if count < 2:
        whole = _Piece(solid, field, Geometry(field.shape, voxel_size), np.zeros(3))
        return [whole] * count, whole.count
    regions, pieces = find_regions(parts), []
    sizes, bounds = regions.sizes, np.add(regions.bounds, [[-1], [1]])
    for part in np.argsort(-sizes, kind="stable")[:_MOST_PIECES]:
        if sizes[part] >= _LEAST_PIECE * sizes.max():
            box = tuple(map(slice, *bounds[part], strict=True))
            inside, corner = parts[box] == part + 1, (bounds[part, 0] * voxel_size)[::-1]
            alone = np.where(solid[box] & ~inside, 0, field[box])
            pieces.append(_Piece(inside, alone, Geometry(inside.shape, voxel_size), corner))
    return pieces, int(sizes.sum())


def _edge_for(mesh: Mesh, nodes: int) -> float:
    """Return the side of the equilateral triangles that cover a mesh with this many nodes."""
    return math.sqrt(moments(mesh).area / nodes * 2 / math.sqrt(3))


def _fit_piece(piece: _Piece) -> tuple[Mesh, float]:
    """Try ever finer meshes while that pays, and return the best with its Jaccard index.

    The first is cast from the centre. Where that misses the shape, the next encloses the voxels.
    """
    finest, voxel_size = _FINEST_EDGE * piece.voxel, piece.grid.voxel_size
    cast = ray_cast(piece.inside, voxel_size)
    best = piece.settle(cast)
    score = piece.jaccard(best)
    for nodes, enough in _REFINEMENTS:
        if score >= enough:
            break
        edge = _edge_for(best if score else cast, nodes)
        if score < _FAIR:
            seed = enclose(piece.inside, voxel_size, step=max(1.15 * edge, min(voxel_size)))
            tries = [piece.settle(seed), seed]
        elif _edge_for(best, len(best.vertices)) > 1.2 * (edge := max(edge, finest)):
            tries = [piece.settle(remesh(best, 0.65 * edge, 1.5 * edge))]
        else:
            continue
        before = score
        for mesh in tries:
            if (index := piece.jaccard(mesh)) > score + _WORTHWHILE / 3:
                best, score = mesh, index
        if before >= _FAIR and score < before + _WORTHWHILE:
            break
    return (best if score else cast), score


def _fit_field(field: Floats, voxel_size: VoxelSize, corner: Floats) -> Fit:
    """Fit one mesh to the 0.5 level of a field whose first voxel is at (x, y, z) `corner` µm."""
    pieces, total = _pieces(field, voxel_size)
    if not pieces:
        middle = corner + (np.subtract(field.shape, 1) * voxel_size)[::-1] / 2
        return Fit(sphere(middle, min(voxel_size) / 10, 0), Status.COLLAPSED)
    vertices, faces, nodes, matched = [], [], 0, 0.0
    for piece in pieces:
        mesh, score = _fit_piece(piece)
        vertices.append(mesh.vertices + (corner + piece.corner))
        faces.append(mesh.faces + nodes)
        nodes, matched = nodes + len(mesh.vertices), matched + score * piece.count
    status = Status.CONVERGED if matched > _POOR * total else Status.OUT_OF_STEPS
    return Fit(Mesh(np.concatenate(vertices), np.concatenate(faces)), status)


def _boxes(labels: Array) -> dict[int, Box]:
    """Return each label's bounding box. Grey levels would take hours to fit, and are refused."""
    boxes = label_boxes(labels)
    if sum(labels[box].size for box in boxes.values()) > _MOST_SPRAWL * labels.size:
        raise InputError(
            f"The image is not a label image: its {len(boxes)} values are scattered all over it, "
            "like grey levels. Give each object one whole number, or segment the image instead."
        )
    return boxes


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
    under a tenth of the largest are left out. Where the image's border cuts a label, the mesh ends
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
        The fits by label value, ascending. One that matches its label poorly is out of steps.
    """
    spacing = Geometry(labels.shape, voxel_size).spacing

    def fit(item: tuple[int, Box]) -> Fit:
        value, box = item
        own = labels[box] == value
        field = np.zeros([n + 2 for n in own.shape], np.float32)
        field[1:-1, 1:-1, 1:-1] = own if occupancy is None else own * occupancy[box]
        corner = np.add(origin, [part.start - 1 for part in box[::-1]] * spacing)
        return _fit_field(field, voxel_size, corner)

    boxes = _boxes(labels)
    fits = dict(zip(boxes, thread_map(fit, boxes.items()), strict=True))
    meshes = {value: fit.mesh for value, fit in fits.items() if fit.status is not Status.COLLAPSED}
    if exclusive:
        apart = separate(list(meshes.values()), 2 * float(spacing.max()))
        meshes = dict(zip(meshes, apart, strict=True))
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
