"""Moving volumes between the image's voxels and the network's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pydm3d.core.arrays import Array, Box, Floats, Ints, Shape, VoxelSize
from pydm3d.core.geometry import Geometry
from pydm3d.core.jit import kernel
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.measures import centroid
from pydm3d.mesh.rasterize import rasterize


@dataclass(frozen=True)
class Grid:
    """Voxels placed in an image: voxel ``i`` is at ``origin + i * voxel_size``, (z, y, x) µm."""

    shape: Shape
    voxel_size: VoxelSize
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def rescaled(self, voxel_size: VoxelSize) -> Grid:
        """Return the grid of other voxels that has the same centre and covers as much."""
        extent = np.multiply(self.shape, self.voxel_size)
        shape = np.maximum(np.round(extent / voxel_size), 1).astype(int)
        shift = (extent - self.voxel_size - (shape - 1) * voxel_size) / 2
        return Grid(tuple(shape.tolist()), voxel_size, tuple((self.origin + shift).tolist()))

    def cropped(self, box: Box) -> Grid:
        """Return the grid of the voxels in a box."""
        start, stop, _ = np.transpose([s.indices(n) for s, n in zip(box, self.shape, strict=True)])
        origin = self.origin + start * self.voxel_size
        return Grid(tuple((stop - start).tolist()), self.voxel_size, tuple(origin.tolist()))

    def box_around(self, other: Grid) -> Box:
        """Return the box of this grid's voxels whose centres lie within another grid."""
        low = np.subtract(other.origin, self.origin) - np.divide(other.voxel_size, 2)
        high = low + np.multiply(other.shape, other.voxel_size)
        ends = np.clip(np.ceil(np.divide([low, high], self.voxel_size)), 0, self.shape).astype(int)
        return tuple(map(slice, *ends.tolist(), strict=True))

    def positions_in(self, other: Grid, axis: int) -> Floats:
        """Return where this grid's voxels lie along an axis, as fractional indices of another."""
        along = self.origin[axis] + np.arange(self.shape[axis]) * self.voxel_size[axis]
        return (along - other.origin[axis]) / other.voxel_size[axis]


def _taps(source: Grid, target: Grid, axis: int) -> tuple[Ints, Floats]:
    """Return, for each target voxel, the source voxels that it overlaps and by how much.

    A window of at least one source voxel makes this the mean when shrinking and linear
    interpolation when enlarging.
    """
    width = max(1.0, target.voxel_size[axis] / source.voxel_size[axis])
    start = target.positions_in(source, axis)[:, None] - width / 2
    index = np.floor(start + 0.5) + np.arange(np.ceil(width) + 1)
    overlap = np.minimum(index + 0.5, start + width) - np.maximum(index - 0.5, start)
    weights = np.maximum(overlap, 0) / width
    return np.clip(index, 0, source.shape[axis] - 1).astype(np.intp), weights.astype(np.float32)


@kernel
def _mix(
    volume: Array, zs: Ints, wz: Floats, ys: Ints, wy: Floats, xs: Ints, wx: Floats, out: Floats
) -> None:
    width = volume.shape[2]
    plane = np.empty(volume.shape[1] * width, np.float32)
    row = np.empty(width, np.float32)
    for z in range(out.shape[0]):
        plane[:] = 0
        for tap in range(zs.shape[1]):
            weight, source = wz[z, tap], volume[zs[z, tap]].ravel()
            if weight > 0:
                for i in range(plane.size):
                    plane[i] += weight * np.float32(source[i])
        for y in range(out.shape[1]):
            row[:] = 0
            for tap in range(ys.shape[1]):
                weight, line = wy[y, tap], plane[ys[y, tap] * width :]
                for i in range(width):
                    row[i] += weight * line[i]
            for x in range(out.shape[2]):
                total = np.float32(0)
                for tap in range(xs.shape[1]):
                    total += wx[x, tap] * row[xs[x, tap]]
                out[z, y, x] = total


def resample(volume: Array, source: Grid, target: Grid) -> Floats:
    """Return a (z, y, x) volume on another grid, as float32. Its edge continues outward."""
    dtype = volume.dtype if volume.dtype in (np.uint8, np.uint16) else np.float32
    pixels = np.ascontiguousarray(volume, dtype).view()
    pixels.flags.writeable = False  # one compiled signature serves every caller
    out = np.empty(target.shape, np.float32)
    z, y, x = (_taps(source, target, axis) for axis in range(3))
    _mix(pixels, *z, *y, *x, out)
    return out


def resample_labels(labels: Array, source: Grid, target: Grid) -> Array:
    """Return (z, y, x) labels on another grid, each voxel taking its nearest."""
    for axis in range(3):
        nearest = np.floor(target.positions_in(source, axis) + 0.5).astype(np.intp)
        labels = labels.take(nearest, axis, mode="clip")
    return labels


def drawn(meshes: Mapping[int, Mesh], grid: Grid, scale: float = 1.0) -> Array:
    """Return the meshes as (z, y, x) labels on a grid, each scaled about its centre."""
    moved = {}
    for number, mesh in meshes.items():
        shift = (1 - scale) * centroid(mesh) - grid.origin[::-1]
        moved[number] = mesh.with_vertices(scale * mesh.vertices + shift)
    return rasterize(moved, Geometry(grid.shape, grid.voxel_size))
