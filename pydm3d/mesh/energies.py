"""The pull of an image on the nodes of a mesh.

Samples are one smallest voxel side apart in every direction, and no difference is divided by its
step, as in DM3D. Voxel ``i`` sits at coordinate ``i``; beyond the image its edge continues.
"""

import math
from enum import StrEnum

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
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

# The derivative of a Gaussian of sigma 2, at -5 to 5.
_TAPS = np.arange(-5, 6) * np.exp(-(np.arange(-5, 6) ** 2) / 8)
_TAPS /= np.abs(_TAPS).sum()


def as_field(image: Array) -> Array:
    """Return a (z, y, x) image in one of the few forms that kernels are compiled for."""
    kept = image.dtype in (np.uint8, np.uint16)
    field = np.ascontiguousarray(image, None if kept else np.float32).view()
    field.flags.writeable = False
    return field


@kernel
def _bracket(position: float, size: int) -> tuple[np.uint64, np.uint64, float]:
    """Return the voxels on both sides of a position, and the second one's share."""
    position = position if position > 0 else 0.0  # NaN too
    position = position if position < size - 1 else size - 1.0
    low = int(position)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), position - low


@kernel
def sample(image: Array, point: Vector) -> float:
    """Interpolate a (z, y, x) image at (x, y, z), in voxels."""
    x0, x1, x = _bracket(point[0], image.shape[2])
    y0, y1, y = _bracket(point[1], image.shape[1])
    z0, z1, z = _bracket(point[2], image.shape[0])
    a = image[z0, y0, x0] * (1 - x) + image[z0, y0, x1] * x
    b = image[z0, y1, x0] * (1 - x) + image[z0, y1, x1] * x
    c = image[z1, y0, x0] * (1 - x) + image[z1, y0, x1] * x
    d = image[z1, y1, x0] * (1 - x) + image[z1, y1, x1] * x
    near, far = a + (b - a) * y, c + (d - c) * y
    return near + (far - near) * z


@kernel
def _perpendicular(image: Array, point: Vector, stride: Vector, edges: bool) -> float:
    """Return the smoothed slope along a line, or with `edges` the slope of its square."""
    if not edges:
        slope = 0.0
        for i in range(-5, 6):
            if i:
                slope += _TAPS[i + 5] * sample(image, along(point, float(i), stride))
        return slope
    ahead = behind = 0.0
    for i in range(-6, 7):
        value = sample(image, along(point, float(i), stride))
        if i >= -4:
            ahead += _TAPS[i + 4] * value
        if i <= 4:
            behind += _TAPS[i + 6] * value
    return ahead * ahead - behind * behind


@kernel
def _axis(strides: Vector, axis: int) -> Vector:
    return times(strides, (1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)))


@kernel
def _difference(image: Array, point: Vector, stride: Vector) -> float:
    return sample(image, along(point, 1.0, stride)) - sample(image, along(point, -1.0, stride))


@kernel
def _axial(image: Array, point: Vector, strides: Vector, axis: int, edges: bool) -> float:
    """Return the difference along an axis of the image, or with `edges` of its gradient's size."""
    if not edges:
        return _difference(image, point, _axis(strides, axis))
    total = 0.0
    for side in (-1.0, 1.0):
        beside = along(point, side, _axis(strides, axis))
        for other in range(3):
            total += side * abs(_difference(image, beside, _axis(strides, other)))
    return total


@kernel
def _add_mask_force(
    weight: float,
    image: Array,
    per_micron: Vector,
    points: Floats,
    faces: Ints,
    normals: Floats,
    forces: Floats,
) -> None:
    """Push out where the surface is inside the mask and in where it is outside.

    Three parts of triangle centres to one of nodes integrate a curved surface exactly, so that the
    triangles come to straddle the level. Nodes alone would leave them inside it.
    """
    sums = np.zeros((len(points), 2))
    for f in range(len(faces)):
        centre = (0.0, 0.0, 0.0)
        for corner in range(3):
            centre = along(centre, 1 / 3, row(points, faces[f, corner]))
        value = sample(image, times(centre, per_micron))
        for corner in range(3):
            sums[faces[f, corner], 0] += value
            sums[faces[f, corner], 1] += 1
    for i in range(len(points)):
        normal = row(normals, i)
        steepness = math.sqrt(dot(times(normal, per_micron), times(normal, per_micron)))
        if steepness > 0:
            here = sample(image, times(row(points, i), per_micron))
            excess = 0.75 * sums[i, 0] / sums[i, 1] + 0.25 * here - 0.5
            add_to_row(forces, i, weight * excess / steepness, normal)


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
    strides = along((0.0, 0.0, 0.0), min(spacing[0], spacing[1], spacing[2]), per_micron)
    if energy == _MASK:
        _add_mask_force(weight, image, per_micron, points, faces, normals, forces)
    elif energy in (_PERPENDICULAR_INTENSITY, _PERPENDICULAR_GRADIENT):
        edges = energy == _PERPENDICULAR_GRADIENT
        for i in range(len(points)):
            point, normal = times(row(points, i), per_micron), row(normals, i)
            pull = _perpendicular(image, point, times(normal, strides), edges)
            add_to_row(forces, i, weight * pull, normal)
    elif energy in (_INTENSITY, _GRADIENT):
        for i in range(len(points)):
            point = times(row(points, i), per_micron)
            for axis in range(3):
                forces[i, axis] += weight * _axial(image, point, strides, axis, energy == _GRADIENT)
