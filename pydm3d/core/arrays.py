"""Names for the array and tuple types that signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Box = tuple[slice, ...]
"""The part of an array that these slices cut out."""
type Shape = tuple[int, int, int]
"""Voxel counts as (z, y, x)."""
type VoxelSize = tuple[float, float, float]
"""Voxel sides as (z, y, x), in µm."""
