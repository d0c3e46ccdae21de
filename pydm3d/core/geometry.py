"""The size and calibration of an image, and the coordinate systems that follow from them."""

import math
from dataclasses import dataclass

import numpy as np

from pydm3d.core.arrays import Floats, Shape, VoxelSize
from pydm3d.core.errors import InputError


@dataclass(frozen=True)
class Geometry:
    """A grid of voxels. The centre of voxel ``i`` is at ``i * voxel_size``.

    Attributes
    ----------
    shape
        Voxel counts as (z, y, x).
    voxel_size
        Voxel sides as (z, y, x), in µm.
    frame_interval
        Seconds between frames, or None where unknown.
    """

    shape: Shape
    voxel_size: VoxelSize
    frame_interval: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "voxel_size", tuple(float(p) for p in self.voxel_size))
        object.__setattr__(self, "frame_interval", float(self.frame_interval or 0) or None)
        if not 0 <= (self.frame_interval or 0) < math.inf:
            raise InputError(f"Frames cannot be {self.frame_interval} s apart.")
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise InputError(f"An image needs three positive sizes (Z Y X), not {self.shape}.")
        if len(self.voxel_size) != 3 or not all(0 < p < math.inf for p in self.voxel_size):
            raise InputError(
                f"The voxel size must be three positive numbers (Z Y X, in µm), "
                f"not {self.voxel_size}."
            )

    @property
    def spacing(self) -> Floats:
        """The voxel size in the order of mesh vertices: (x, y, z), in µm."""
        return np.array(self.voxel_size[::-1])

    @property
    def extent(self) -> Floats:
        """The sides of the image as (x, y, z), in µm."""
        return self.spacing * self.shape[::-1]

    @property
    def scale(self) -> float:
        """The longest side in µm: DM3D's unit of length."""
        return float(self.extent.max())

    def to_normalized(self, points: Floats) -> Floats:
        """Convert (..., 3) points (x, y, z) from µm to DM3D's normalized coordinates."""
        return (points - self.extent / 2) / self.scale

    def from_normalized(self, points: Floats) -> Floats:
        """Convert (..., 3) points (x, y, z) from DM3D's normalized coordinates to µm."""
        return points * self.scale + self.extent / 2

    def matches(self, other: Geometry) -> bool:
        """Whether two grids are the same, up to ImageJ's rounding of the voxel size."""
        return self.shape == other.shape and np.allclose(
            self.voxel_size, other.voxel_size, rtol=1e-4, atol=0
        )

    def __str__(self) -> str:
        sides = " x ".join(f"{p:.4g}" for p in self.voxel_size)
        return f"{' x '.join(map(str, self.shape))} voxels of {sides} µm (z, y, x)"
