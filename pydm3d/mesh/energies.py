"""The pull of an image on the nodes of a mesh.

Samples are one smallest voxel side apart in every direction, and no difference is divided by its
step, as in DM3D. Voxel ``i`` sits at coordinate ``i``; beyond the image its edge continues.
"""

import math
from enum import StrEnum

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.jit import kernel
from pydm3d.mesh.vectors import Vector, add_to_row, along, dot, row, times


class Energy(StrEnum):
    """What in the image attracts the surface. A negative weight turns each around."""

    NONE = "none"
    PERPENDICULAR_INTENSITY = "perpendicular-intensity"
    """Brightness, sought along the normal (Eq. 4-5 of the paper): membranes."""
    PERPENDICULAR_GRADIENT = "perpendicular-gradient"
    """Edges, sought along the normal (Eq. 1-3): filled nuclei."""
    INTENSITY = "intensity"
    """Brightness, sought along the image's axes."""
    GRADIENT = "gradient"
    """Edges, sought along the image's axes."""
    MASK = "mask"
    """The 0.5 level of an image that is 1 inside and 0 outside."""

    @property
    def code(self) -> int:
        """The number by which kernels know this energy."""
        return _CODES[self]


_CODES = {energy: code for code, energy in enumerate(Energy)}
_, _PERPENDICULAR_INTENSITY, _PERPENDICULAR_GRADIENT, _INTENSITY, _GRADIENT, _MASK = _CODES.values()

# Filters along a line, each a row of taps about its middle. The slope is a Gaussian's of sigma 2.
_GAUSSIAN = np.arange(-5, 6) * np.exp(-(np.arange(-5, 6) ** 2) / 8)
_SLOPE = _GAUSSIAN[None] / np.abs(_GAUSSIAN).sum()
_SLOPES_AHEAD_AND_BEHIND = np.vstack([np.pad(_SLOPE[0], (2, 0)), np.pad(_SLOPE[0], (0, 2))])
_DIFFERENCE = np.array([[-1.0, 0.0, 1.0]])
_VALUE = np.array([[1.0]])


def as_field(image: Array) -> Array:
    """Return a (z, y, x) image in one of the few forms that kernels are compiled for."""
    if image.ndim != 3 or not image.size:
        raise InputError(f"An image needs the axes (z, y, x), not shape {image.shape}.")
    if image.shape[2] == 1:  # Voxels are fetched in pairs along x.
        image = image.repeat(2, axis=2)
    kept = image.dtype in (np.uint8, np.uint16)
    field = np.ascontiguousarray(image, None if kept else np.float32).view()
    field.flags.writeable = False
    return field


@kernel
def _filter(image: Array, starts: Floats, strides: Floats, taps: Floats) -> Floats:
    """Return (R, N) sums of (R, T) taps times the interpolated image along N lines.

    `image` is from `as_field`; `starts` and `strides` are (3, N) as (x, y, z), in voxels. Finding,
    fetching and blending voxels are loops of their own, so that they can use vector instructions.
    """
    count, pixels = starts.shape[1], image.reshape(-1)
    nz, ny, nx = image.shape
    sizes, pitches = (nx, ny, nz), (1, nx, nx * ny)
    dy, dz = np.uint64(nx * (ny > 1)), np.uint64(nx * ny * (nz > 1))
    sums, shares = np.zeros((len(taps), count)), np.zeros((3, count))
    index, values, near = np.zeros(count), np.zeros(count), np.empty((4, 2 * count), image.dtype)
    for t in range(taps.shape[1]):
        if taps[0, t] == 0 and taps[-1, t] == 0:
            continue
        index.fill(0)
        for axis in range(3):
            offset, pitch = float(t - taps.shape[1] // 2), float(pitches[axis])
            end, last = sizes[axis] - 1.0, max(sizes[axis] - 2.0, 0.0)
            for i in range(count):
                at = starts[axis, i] + offset * strides[axis, i]
                at = at if at > 0 else 0.0  # NaN too
                at = at if at < end else end
                low = np.floor(at if at < last else last)
                shares[axis, i] = at - low
                index[i] += low * pitch
        for i in range(count):
            j = np.uint64(np.int64(index[i]))
            for pair, k in enumerate((j, j + dy, j + dz, j + dy + dz)):
                near[pair, 2 * i], near[pair, 2 * i + 1] = pixels[k], pixels[k + np.uint64(1)]
        for i in range(count):
            x, y, z = shares[0, i], shares[1, i], shares[2, i]
            a = _blend(near[0, 2 * i], near[0, 2 * i + 1], x)
            b = _blend(near[1, 2 * i], near[1, 2 * i + 1], x)
            c = _blend(near[2, 2 * i], near[2, 2 * i + 1], x)
            d = _blend(near[3, 2 * i], near[3, 2 * i + 1], x)
            values[i] = _blend(_blend(a, b, y), _blend(c, d, y), z)
        for r in range(len(taps)):
            tap = taps[r, t]
            for i in range(count):
                sums[r, i] += tap * values[i]
    return sums


@kernel
def _blend(a: float, b: float, share: float) -> float:
    return a + (np.float64(b) - a) * share


@kernel
def _columns(vectors: Floats, factors: Vector) -> Floats:
    """Return (N, 3) vectors as (3, N), each component times its factor."""
    columns = np.zeros((3, len(vectors)))
    for i in range(len(vectors)):
        columns[0, i], columns[1, i], columns[2, i] = times(row(vectors, i), factors)
    return columns


@kernel
def _add_axial_force(
    weight: float, edges: bool, image: Array, starts: Floats, stride: Vector, forces: Floats
) -> None:
    """Add the image's differences along its axes, or with `edges` those of its gradient's size."""
    strides = np.zeros((3, 3, len(forces)))
    for axis in range(3):
        strides[axis, axis].fill(stride[axis])
    for axis in range(3):
        if not edges:
            differences = _filter(image, starts, strides[axis], _DIFFERENCE)
            for i in range(len(forces)):
                forces[i, axis] += weight * differences[0, i]
            continue
        for side in (-1.0, 1.0):
            beside = starts.copy()
            for i in range(len(forces)):
                beside[axis, i] += side * stride[axis]
            for other in range(3):
                differences = _filter(image, beside, strides[other], _DIFFERENCE)
                for i in range(len(forces)):
                    forces[i, axis] += weight * side * abs(differences[0, i])


@kernel
def _add_mask_force(
    weight: float,
    image: Array,
    per_micron: Vector,
    starts: Floats,
    faces: Ints,
    normals: Floats,
    forces: Floats,
) -> None:
    """Push out where the surface is inside the mask and in where it is outside.

    Three parts of triangle centres to one of nodes integrate a curved surface exactly, so that the
    triangles come to straddle the level. Nodes alone would leave them inside it.
    """
    centres, sums = np.zeros((3, len(faces))), np.zeros((len(forces), 2))
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        for axis in range(3):
            centres[axis, f] = (starts[axis, a] + starts[axis, b] + starts[axis, c]) / 3
    at_centres = _filter(image, centres, centres, _VALUE)
    at_nodes = _filter(image, starts, starts, _VALUE)
    for f in range(len(faces)):
        for corner in range(3):
            sums[faces[f, corner], 0] += at_centres[0, f]
            sums[faces[f, corner], 1] += 1
    for i in range(len(forces)):
        slope = times(row(normals, i), per_micron)
        if dot(slope, slope) > 0:
            excess = 0.75 * sums[i, 0] / sums[i, 1] + 0.25 * at_nodes[0, i] - 0.5
            add_to_row(forces, i, weight * excess / math.sqrt(dot(slope, slope)), row(normals, i))


@kernel
def add_image_force(
    energy: int,
    weight: float,
    image: Array,
    spacing: Vector,
    points: Floats,
    faces: Ints,
    normals: Floats,
    forces: Floats,
) -> None:
    """Add the force of the `Energy` with this code to (V, 3) `forces`. `spacing` is (x, y, z)."""
    per_micron = (1 / spacing[0], 1 / spacing[1], 1 / spacing[2])
    stride = along((0.0, 0.0, 0.0), min(spacing[0], spacing[1], spacing[2]), per_micron)
    starts = _columns(points, per_micron)
    if energy == _MASK:
        _add_mask_force(weight, image, per_micron, starts, faces, normals, forces)
    elif energy in (_INTENSITY, _GRADIENT):
        _add_axial_force(weight, energy == _GRADIENT, image, starts, stride, forces)
    elif energy == _PERPENDICULAR_INTENSITY:
        slopes = _filter(image, starts, _columns(normals, stride), _SLOPE)
        for i in range(len(points)):
            add_to_row(forces, i, weight * slopes[0, i], row(normals, i))
    elif energy == _PERPENDICULAR_GRADIENT:
        slopes = _filter(image, starts, _columns(normals, stride), _SLOPES_AHEAD_AND_BEHIND)
        for i in range(len(points)):
            pull = slopes[0, i] * slopes[0, i] - slopes[1, i] * slopes[1, i]
            add_to_row(forces, i, weight * pull, row(normals, i))
