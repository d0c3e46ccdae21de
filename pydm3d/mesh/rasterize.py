"""Meshes to voxels.

A voxel is inside when its centre is. Rays run along x through the voxel centres and count
windings. A centre exactly on the surface is inside on the mesh's low sides and outside on its high
sides, so two meshes that share a wall neither overlap nor leave a gap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pydm3d.core.arrays import Array, Box, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.jit import exact_kernel, kernel
from pydm3d.core.mesh import Mesh

# Nodes snap to this fraction of a voxel. The side tests are then free of rounding for triangles up
# to 1024 voxels wide, and a node meant to lie on a voxel centre does, whatever the voxel size.
_SNAP = 2.0**16
_LARGEST_LABEL = 2**32 - 1


@exact_kernel
def _covers(side: float, dy: float, dz: float) -> bool:
    """Whether a ray passes left of an edge. One on the edge is nudged up in y, then in z."""
    if side != 0:
        return side > 0
    return dz < 0 if dz != 0 else dy > 0


@exact_kernel
def _cross_triangles(points: Floats, faces: Ints, steps: Array) -> None:
    """Add each change of winding to the first voxel at or after the crossing."""
    nz, ny, nx = steps.shape
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        facing = (points[b, 1] - points[a, 1]) * (points[c, 2] - points[a, 2]) - (
            points[b, 2] - points[a, 2]
        ) * (points[c, 1] - points[a, 1])
        if facing == 0:
            continue
        if facing < 0:
            b, c = c, b
        ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
        bx, by, bz = points[b, 0], points[b, 1], points[b, 2]
        cx, cy, cz = points[c, 0], points[c, 1], points[c, 2]
        y0, y1 = _span(min(ay, by, cy), max(ay, by, cy), ny)
        z0, z1 = _span(min(az, bz, cz), max(az, bz, cz), nz)
        for z in range(z0, z1):
            for y in range(y0, y1):
                u = (by - y) * (cz - z) - (bz - z) * (cy - y)
                v = (cy - y) * (az - z) - (cz - z) * (ay - y)
                w = (ay - y) * (bz - z) - (az - z) * (by - y)
                if (
                    _covers(u, cy - by, cz - bz)
                    and _covers(v, ay - cy, az - cz)
                    and _covers(w, by - ay, bz - az)
                ):
                    x = ax + (v * (bx - ax) + w * (cx - ax)) / abs(facing)
                    x = np.ceil(np.rint(x * _SNAP) / _SNAP)
                    if x < nx:
                        steps[z, y, int(max(x, 0.0))] += 1 if facing < 0 else -1


@exact_kernel
def _span(low: float, high: float, size: int) -> tuple[int, int]:
    """The whole numbers in [low, high) that index an axis, as start and stop."""
    return int(min(max(np.ceil(low), 0.0), size)), int(min(max(np.ceil(high), 0.0), size))


@exact_kernel
def _scan(vertices: Floats, faces: Ints, spacing: Floats, shape: Ints) -> tuple[Ints, Array]:
    """Return the (z, y, x) corner of the mesh's box and its voxels as 0 and 1."""
    points = np.empty((len(vertices), 3))
    start, size = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for axis in range(3):
        low, high = np.inf, -np.inf
        for i in range(len(vertices)):
            point = np.rint(vertices[i, axis] / spacing[axis] * _SNAP) / _SNAP
            points[i, axis], low, high = point, min(low, point), max(high, point)
        first, stop = _span(low, high, shape[2 - axis])
        start[2 - axis], size[2 - axis] = first, max(stop - first, 0)
        for i in range(len(vertices)):
            points[i, axis] -= first
    voxels = np.zeros((size[0], size[1], size[2]), np.int8)
    _cross_triangles(points, faces, voxels)
    for z in range(size[0]):
        for y in range(size[1]):
            winding = 0
            for x in range(size[2]):
                winding += voxels[z, y, x]
                voxels[z, y, x] = winding != 0
    return start, voxels


def voxelize(mesh: Mesh, geometry: Geometry) -> tuple[Box, Array]:
    """Find the voxels of an image that are inside a mesh, at the cost of the mesh's box alone.

    Returns
    -------
    box
        (z, y, x) slices of the image around the mesh; empty if the mesh is outside it.
    inside
        Boolean array of the box's shape: ``image[box][inside]`` are the mesh's pixels.
    """
    if not np.isfinite(mesh.vertices).all():
        raise InputError("A mesh has nodes that are not numbers. Delete it, or deform it again.")
    start, inside = _scan(mesh.vertices, mesh.faces, geometry.spacing, np.array(geometry.shape))
    z, y, x = (slice(low, low + n) for low, n in zip(start.tolist(), inside.shape, strict=True))
    return (z, y, x), inside.view(bool)


@kernel
def _paint(
    labels: Array,
    inside: Array,
    start: tuple[int, int, int],
    cell: int,
    values: Ints,
    centres: Floats,
    spacing: Floats,
    counts: Ints,
) -> None:
    """Give cell number `values[cell]` its voxels, and keep each cell's count of them."""
    value, gained = labels.dtype.type(values[cell]), 0
    for k in range(inside.shape[0]):
        for j in range(inside.shape[1]):
            z, y = k + start[0], j + start[1]
            row, wanted, clashes = labels[z, y, start[2] :], inside[k, j], 0
            for i in range(len(wanted)):
                clashes += wanted[i] & (row[i] != 0)
            if not clashes:  # The usual row, in a loop that compiles to vector instructions.
                for i in range(len(wanted)):
                    row[i] += wanted[i] * value
                    gained += wanted[i]
                continue
            for i in range(inside.shape[2]):
                if not inside[k, j, i]:
                    continue
                if row[i]:
                    rival, lead = np.searchsorted(values, np.int64(row[i])), 0.0
                    for axis, index in enumerate((i + start[2], y, z)):
                        point = index * spacing[axis]
                        lead += (point - centres[rival, axis]) ** 2
                        lead -= (point - centres[cell, axis]) ** 2
                    if lead < 0:
                        continue
                    counts[rival] -= 1
                row[i] = value
                gained += 1
    counts[cell] += gained


def _restore(labels: Array, cell: int, centre: Floats, values: Ints, counts: Ints) -> None:
    """Give a cell without voxels the one nearest its (z, y, x) centre that can be spared."""
    nearest = np.rint(centre)
    if (nearest < 0).any() or (nearest >= labels.shape).any():
        return
    around = np.indices((3, 3, 3)).reshape(3, -1).T - 1 + nearest.astype(int)
    around = around[((around >= 0) & (around < labels.shape)).all(axis=1)]
    for voxel in around[np.argsort(np.linalg.norm(around - centre, axis=1), kind="stable")]:
        if owner := labels[tuple(voxel)]:
            rival = np.searchsorted(values, owner)
            if counts[rival] < 2:
                continue
            counts[rival] -= 1
        labels[tuple(voxel)], counts[cell] = values[cell], 1
        return


def rasterize(meshes: Mapping[int, Mesh], geometry: Geometry) -> Array:
    """Draw meshes as a (z, y, x) label image: uint16, or uint32 if a number needs it.

    The keys of `meshes` are the label values. Where meshes overlap, a voxel goes to the one whose
    centre is nearest. A mesh in the image keeps at least one voxel, however small or hidden it is.
    """
    if not all(1 <= value <= _LARGEST_LABEL for value in meshes):
        raise InputError(f"Cell numbers in a label image must be 1 to {_LARGEST_LABEL}.")
    values = np.array(sorted(meshes), np.int64)
    labels = np.zeros(geometry.shape, np.uint16 if values.max(initial=0) < 2**16 else np.uint32)
    centres = np.full((len(values), 3), -np.inf)
    counts, spacing = np.zeros(len(values), np.int64), geometry.spacing
    for cell, value in enumerate(values.tolist()):
        mesh = meshes[value]
        (z, y, x), inside = voxelize(mesh, geometry)
        if len(mesh.vertices):
            centres[cell] = mesh.vertices.mean(axis=0)
        _paint(labels, inside, (z.start, y.start, x.start), cell, values, centres, spacing, counts)
    for cell in np.flatnonzero(counts == 0).tolist():
        _restore(labels, cell, (centres[cell] / spacing)[::-1], values, counts)
    return labels


@dataclass(frozen=True, eq=False)
class Canvas:
    """Meshes as (z, y, x) labels from 1, on cubes of side `step` µm. The first is at `origin`."""

    labels: Array
    step: float
    origin: Floats

    @classmethod
    def of(cls, meshes: Sequence[Mesh], step: float, margin: float = 0) -> Canvas:
        """Draw meshes with over `margin` µm around them. The planes of 0 are walls of the cubes."""
        nodes = np.vstack([mesh.vertices for mesh in meshes])
        first = np.floor((nodes.min(axis=0) - margin) / step) - 1
        counts = np.ceil((nodes.max(axis=0) + margin) / step) + 1 - first
        origin, grid = (first + 0.5) * step, Geometry(tuple(counts[::-1]), (step, step, step))
        moved = {i: mesh.with_vertices(mesh.vertices - origin) for i, mesh in enumerate(meshes, 1)}
        return cls(rasterize(moved, grid), step, origin)

    def points(self, chosen: Array) -> Floats:
        """Return the (n, 3) centres of the chosen voxels as (x, y, z), in µm."""
        return np.argwhere(chosen)[:, ::-1] * self.step + self.origin


def binary_image(meshes: Mapping[int, Mesh], geometry: Geometry) -> Array:
    """Draw meshes as a (z, y, x) uint8 mask: 255 inside any of them, as ImageJ's masks are."""
    mask = np.zeros(geometry.shape, np.uint8)
    for mesh in meshes.values():
        box, inside = voxelize(mesh, geometry)
        mask[box][inside] = 255
    return mask


def mosaic_image(
    meshes: Mapping[int, Mesh], geometry: Geometry, colours: Mapping[int, tuple[int, int, int]]
) -> Array:
    """Draw meshes on black as a (z, y, x, 3) uint8 image, in (red, green, blue) by cell number."""
    palette = np.array([(0, 0, 0), *(colours[cell] for cell in meshes)], np.uint8)
    return palette.take(rasterize(dict(enumerate(meshes.values(), 1)), geometry), axis=0)
