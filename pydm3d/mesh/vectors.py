"""Three-component vectors for kernels: tuples, which stay in registers."""

from pydm3d.core.arrays import Floats
from pydm3d.core.jit import kernel

type Vector = tuple[float, float, float]


@kernel
def row(points: Floats, i: int) -> Vector:
    """Return row `i` of an (N, 3) array."""
    return points[i, 0], points[i, 1], points[i, 2]


@kernel
def add_to_row(points: Floats, i: int, factor: float, a: Vector) -> None:
    """Add ``factor * a`` to row `i` of an (N, 3) array."""
    points[i, 0] += factor * a[0]
    points[i, 1] += factor * a[1]
    points[i, 2] += factor * a[2]


@kernel
def along(a: Vector, factor: float, b: Vector) -> Vector:
    """Return ``a + factor * b``."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def minus(a: Vector, b: Vector) -> Vector:
    """Return ``a - b``."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def times(a: Vector, b: Vector) -> Vector:
    """Return the products of like components."""
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    """Return the vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
