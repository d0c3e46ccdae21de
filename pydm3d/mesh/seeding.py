"""Starting meshes from regions and spheres, and regions from a distance image."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from pydm3d.core.arrays import Array, Floats, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.jit import kernel
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.distance import z_interval
from pydm3d.mesh.isosurface import isosurface, shells
from pydm3d.mesh.measures import area, vertex_normals, volume
from pydm3d.mesh.shapes import icosphere
from pydm3d.mesh.watershed import neighbour_steps, numbered, occupied_box, watershed

_RAY_STEP = 0.5  # voxels
_STEPS_ALONG_SPHERES = 64
_STEEP_IN_PLANE, _STEEP_ALONG_Z = 0.2, 0.01
_SMALLEST_REGION = 50  # voxels, as in DM3D


@kernel
def _voxel_moments(inside: Array) -> tuple[Floats, Floats]:
    """Return the centre and covariance of a region's voxels, each a unit cube, as (x, y, z)."""
    count, mean, covariance = 0, np.zeros(3), np.zeros((3, 3))
    for z in range(inside.shape[0]):
        for y in range(inside.shape[1]):
            for x in range(inside.shape[2]):
                if inside[z, y, x]:
                    count += 1
                    point = (x, y, z)
                    for i in range(3):
                        mean[i] += point[i]
                        for j in range(3):
                            covariance[i, j] += point[i] * point[j]
    for i in range(3):
        mean[i] /= count
    for i in range(3):
        for j in range(3):
            covariance[i, j] = covariance[i, j] / count - mean[i] * mean[j] + (i == j) / 12
    return mean, covariance


@kernel
def _coverage(inside: Array, x: float, y: float, z: float) -> float:
    """Interpolate a region's indicator, which is 0 beyond the array."""
    nz, ny, nx = inside.shape
    x0, y0, z0 = math.floor(x), math.floor(y), math.floor(z)
    total = 0.0
    for k in range(max(z0, 0), min(z0 + 2, nz)):
        for j in range(max(y0, 0), min(y0 + 2, ny)):
            for i in range(max(x0, 0), min(x0 + 2, nx)):
                if inside[k, j, i]:
                    total += (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
    return total


@kernel
def _last_exits(inside: Array, centre: Floats, rays: Floats) -> Floats:
    """Return how far each unit ray runs until it leaves the region for good, in voxels."""
    lengths = np.empty(len(rays))
    for n in range(len(rays)):
        t = np.inf
        for axis in range(3):
            ray = rays[n, axis]
            room = inside.shape[2 - axis] - centre[axis] if ray > 0 else centre[axis] + 1
            t = min(t, room / max(abs(ray), 1e-9))
        lengths[n], outer = _RAY_STEP / 2, 0.0
        while t > _RAY_STEP:
            t -= _RAY_STEP
            x, y, z = (
                centre[0] + t * rays[n, 0],
                centre[1] + t * rays[n, 1],
                centre[2] + t * rays[n, 2],
            )
            inner = _coverage(inside, x, y, z)
            if inner > 0.5:
                lengths[n] = t + _RAY_STEP * (inner - 0.5) / (inner - outer)
                break
            outer = inner
    return lengths


def _region(inside: Array) -> Array:
    inside = np.ascontiguousarray(inside, bool)
    if inside.ndim != 3 or not inside.any():
        raise InputError("A region must be a (z, y, x) array with at least one voxel set.")
    return inside


def ray_cast(
    inside: Array, voxel_size: VoxelSize, *, origin: ArrayLike = (0, 0, 0), subdivisions: int = 2
) -> Mesh:
    """Return a mesh whose nodes lie where rays from a region's centre last leave it.

    The rays are spread to suit the region's proportions. The mesh is always sound, but spans what
    the centre cannot see: use `enclose` for concave regions.

    Parameters
    ----------
    inside
        (z, y, x) boolean region.
    voxel_size
        (z, y, x) in µm.
    origin
        The place of voxel (0, 0, 0) as (x, y, z), in µm.
    subdivisions
        1, 2 and 3 give 42, 162 and 642 nodes.
    """
    inside = _region(inside)
    centre, covariance = _voxel_moments(inside)
    unit = icosphere(subdivisions)
    rays = unit.vertices @ np.linalg.cholesky(covariance).T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    nodes = centre + rays * _last_exits(inside, centre, rays)[:, None]
    return unit.with_vertices(nodes * voxel_size[::-1] + np.asarray(origin))


def enclose(
    inside: Array,
    voxel_size: VoxelSize,
    *,
    origin: ArrayLike = (0, 0, 0),
    step: float | None = None,
) -> Mesh:
    """Return the sound, smooth outer surface of the largest piece of a region of any shape.

    The region is blurred by about half a step and cut at the level that keeps its volume.

    Parameters
    ----------
    inside, voxel_size, origin
        As in `ray_cast`.
    step
        About the length of the mesh's edges, in µm; finer detail is lost. The mesh has some
        1.5 * area / step² nodes. By default, the side of a cube with a voxel's volume.
    """
    field = _region(inside).astype(np.float32)
    size = np.count_nonzero(field) * math.prod(voxel_size)
    if step is not None and not step > 0:
        raise InputError(f"The step must be a positive length in µm, not {step}.")
    step = min(step or math.prod(voxel_size) ** (1 / 3), size ** (1 / 3) / 3)
    first = []
    for count, side in zip(inside.shape, voxel_size, strict=True):
        n = math.ceil(count * side / step) + 2
        samples = (np.arange(n) - (n - 1) / 2) * step + (count - 1) * side / 2
        walls = (np.arange(count + 1) - 0.5) * side
        weights = np.diff(ndtr((walls - samples[:, None]) / (0.4 * max(step, side))))
        field = np.tensordot(field, weights.astype(np.float32), axes=(0, 1))
        first.append(samples[0])
    rank = field.size - round(size / step**3)
    level = np.partition(field.ravel(), rank)[rank] * (1 - 1e-5)
    surface = isosurface(field - level, step, np.add(origin, first[::-1]))
    largest = shells(surface)[0]
    # Flat triangles cut inside a curved surface, so move it by what that costs.
    lack = (size / volume(surface) - 1) * volume(largest) / area(largest)
    return largest.with_vertices(largest.vertices + min(lack, step / 2) * vertex_normals(largest))


def union_of_spheres(spheres: Iterable[tuple[ArrayLike, float]]) -> Mesh:
    """Return the sound surface of overlapping spheres, each an (x, y, z) centre and a radius in µm.

    This is how a cell is sketched by hand in DM3D. The union may be concave, but must be one piece.
    """
    table = np.array([[*np.asarray(centre), radius] for centre, radius in spheres], float)
    if not len(table) or not np.isfinite(table).all() or table[:, 3].min() <= 0:
        raise InputError("Give at least one sphere, each with a centre and a positive radius.")
    centres, radii = table[:, :3], table[:, 3:]
    low, high = (centres - radii).min(axis=0), (centres + radii).max(axis=0)
    step = max(min(radii.max() / 5, radii.min() / 2), (high - low).max() / _STEPS_ALONG_SPHERES)
    z, y, x = np.ix_(*(np.arange(low[i] - step, high[i] + 2 * step, step) for i in (2, 1, 0)))
    field = np.full((z.size, y.size, x.size), -np.inf)
    for cx, cy, cz, radius in table:
        depth = radius - np.sqrt((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2)
        np.maximum(field, depth, out=field)
    outer, *rest = shells(isosurface(field, step, low - step))
    if rest and volume(rest[0]) > 0:
        raise InputError("The spheres do not form one piece. Make them overlap, or add more.")
    offsets = outer.vertices[:, None] - centres
    lengths = np.linalg.norm(offsets, axis=2, keepdims=True)
    nearest = (radii - lengths)[..., 0].argmax(axis=1)
    on_spheres = centres + offsets * radii / lengths
    return outer.with_vertices(on_spheres[np.arange(len(nearest)), nearest])


@kernel
def _steep_share(heights: Array, along_z: bool) -> float:
    """Return the share of a sample of slopes, in the plane or along z, that fall by more than 1."""
    slopes = steep = 0
    for z in range(2, heights.shape[0] - 2):
        for y in range(2 + z % 3, heights.shape[1] - 2, 3):
            for x in range(2, heights.shape[2] - 2):
                here = lowest = heights[z, y, x]
                if here < 2:
                    continue
                if along_z:
                    lowest = min(here, heights[z - 1, y, x], heights[z + 1, y, x])
                else:
                    for j in range(y - 1, y + 2):
                        for i in range(x - 1, x + 2):
                            lowest = min(lowest, heights[z, j, i])
                slopes += lowest < here
                steep += lowest + 1 < here
    return steep / max(slopes, 1)


def split_distance(distance: Array, voxel_size: VoxelSize, *, level: float | None = None) -> Array:
    """Return the whole objects of a distance image as (z, y, x) labels from 1, uint16 or uint32.

    Each object floods outward from its core and then gets back the outermost layer, which the
    distance shows as 0. Objects under 50 voxels are dropped.

    Parameters
    ----------
    distance
        (z, y, x) erosion count ``d``, or ``2d + 1`` as the original network predicts it. The two
        are told apart by their slope.
    voxel_size
        (z, y, x) in µm.
    level
        Cores are the connected parts above this value, as in DM3D. By default two peaks are two
        objects if the distance between them falls to half of the lower one.
    """
    box = occupied_box(distance, 0.5)
    if box is None:
        return np.zeros(distance.shape, np.uint16)
    counts = distance[box]
    if counts.dtype.kind == "f":
        counts = np.rint(np.nan_to_num(counts))
    heights = np.zeros(np.add(counts.shape, 2), np.uint8)
    heights[1:-1, 1:-1, 1:-1] = counts if counts.dtype == np.uint8 else counts.clip(0, 255)

    if _steep_share(heights, False) > _STEEP_IN_PLANE:
        heights >>= 1
        level = None if level is None else (level - 1) / 2
    # Training labels of coarse slices erode z only now and then, and so keep an object's caps.
    caps_kept = z_interval(voxel_size) > 1 and _steep_share(heights, True) > _STEEP_ALONG_Z
    growth = neighbour_steps(voxel_size, along_z=not caps_kept)
    peak = np.arange(256)
    if level is None:
        apart_below = np.minimum(peak // 2, peak - 2) + 1
    else:
        apart_below = np.where(peak > level, math.floor(level) + 1, 0)
    basins, peaks, sizes = watershed(heights, apart_below, growth)
    large = sizes >= _SMALLEST_REGION
    if level is None:  # Where specks outnumber the objects, a depth of 1 is noise.
        level = int(np.count_nonzero(sizes[~large]) > np.count_nonzero(peaks[large] > 1))
    kept = large & (peaks > level)
    return numbered(basins, kept, box, distance.shape)
