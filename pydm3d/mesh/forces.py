"""What acts on a mesh, in physical units, and DM3D's way of saying it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.jit import kernel
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.energies import Energy, add_image_force, as_field
from pydm3d.mesh.measures import fill_mixed_areas, fill_normals
from pydm3d.mesh.vectors import Vector, add_to_row, along, cross, dot, minus, row

type Force = Callable[[Mesh], Floats]
"""Any further force: given a mesh, it returns the (V, 3) moves of one step in µm."""

PANEL_ENERGIES = (*(energy.value for energy in Energy if energy is not Energy.MASK), "smoothing")
"""The energies that DM3D has."""

# Beyond this, gamma is lost in the rounding of alpha and beta.
_STIFFEST = 1e9


class Weights(NamedTuple):
    """The part of `Forces` that kernels evaluate from one mesh and the image."""

    energy: int
    weight: float
    pressure: float
    smoothing: float
    equalize: float
    spread: float
    fairing: float


@dataclass(frozen=True, kw_only=True)
class Forces:
    """The forces on a mesh, each as the move that it causes in one step.

    A step solves ``(I + tension * L + bending * B) x_new = x + moves``. Nothing here depends on the
    size of the image.

    Attributes
    ----------
    tension, bending
        The weights of the graph Laplacian and of DM3D's bending matrix.
    energy
        What in the image attracts the surface.
    weight
        µm per grey level, or per squared grey level for the perpendicular gradient.
        For a mask, 1 moves a node about the whole way to a level less than half a voxel off.
    pressure
        The outward move, as a share of the root of the node's area.
    smoothing
        The inward move per unit of curvature, in µm².
    steric
        The share of its depth in a neighbour by which a node retreats.
    equalize
        The share of its difference from the usual length by which an edge pushes each end.
    spread
        The share of the way to its neighbours' mean that a node slides along the surface.
    fairing
        The share of a bump that is flattened. Unlike tension, it does not shrink the mesh.
    extra
        Further forces, such as those of `pydm3d.mesh.script_forces`.
    """

    tension: float = 0.0
    bending: float = 0.0
    energy: Energy = Energy.NONE
    weight: float = 0.0
    pressure: float = 0.0
    smoothing: float = 0.0
    steric: float = 0.0
    equalize: float = 0.0
    spread: float = 0.0
    fairing: float = 0.0
    extra: tuple[Force, ...] = ()

    def __post_init__(self) -> None:
        _check(self, list(Energy), ("tension", "bending"))
        object.__setattr__(self, "energy", Energy(self.energy))

    @property
    def weights(self) -> Weights:
        """These forces as kernels take them."""
        return Weights(self.energy.code, *(float(getattr(self, n)) for n in Weights._fields[1:]))


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The numbers of DM3D's panel, whose effect depends on the size of the image.

    Attributes
    ----------
    alpha, beta, gamma
        Tension, bending and drag.
    energy, weight
        One of `PANEL_ENERGIES`, and the "image weight".
    pressure, steric, normalize
        As in the panel; `normalize` evens out the triangles.
    """

    alpha: float = 1.0
    beta: float = 0.1
    gamma: float = 1000.0
    energy: str = "perpendicular-intensity"
    weight: float = 0.0
    pressure: float = 0.0
    steric: float = 0.0
    normalize: float = 0.0

    def __post_init__(self) -> None:
        _check(self, PANEL_ENERGIES, ("alpha", "beta"))
        if not self.gamma * _STIFFEST > max(self.alpha, self.beta):
            raise InputError(
                f"gamma is the drag: it must be above 0, and above a billionth of alpha and beta, "
                f"not {self.gamma:g}. The paper uses 1000."
            )

    def to_forces(self, geometry: Geometry) -> Forces:
        """Return the forces that move a mesh as DM3D does in an image of this geometry."""
        smooths, pull = self.energy == "smoothing", self.weight * geometry.scale / self.gamma
        return Forces(
            tension=self.alpha / self.gamma,
            bending=self.beta / self.gamma,
            energy=Energy.NONE if smooths else Energy(self.energy),
            weight=pull,
            pressure=0.3 * self.pressure / self.gamma,
            smoothing=pull * geometry.scale if smooths else 0.0,
            steric=100 * self.steric / self.gamma,
            equalize=2 * self.normalize / self.gamma,
        )


def _check(
    settings: Forces | Parameters, energies: Sequence[str], stiffness: tuple[str, str]
) -> None:
    """Refuse values that mean nothing."""
    if settings.energy not in energies:
        raise InputError(f"There is no energy '{settings.energy}'. Choose: {', '.join(energies)}.")
    for name in (field.name for field in fields(settings) if field.type is float):
        value = getattr(settings, name)
        if not math.isfinite(value):
            raise InputError(f"{name} must be a finite number, not {value}.")
        if name in stiffness and value < 0:
            raise InputError(f"{name} is a stiffness: it must be 0 or more, not {value:g}.")


@kernel
def _add_surface_forces(weights: Weights, points: Floats, faces: Ints, forces: Floats) -> None:
    areas, curvatures = np.zeros(len(points)), np.zeros(len(points))
    normals = np.zeros((len(points), 3))
    fill_mixed_areas(points, faces, areas, normals, curvatures)
    for i in range(len(points)):
        push = weights.pressure * math.sqrt(areas[i]) - weights.smoothing * curvatures[i]
        add_to_row(forces, i, push, row(normals, i))


@kernel
def _add_equalizer(weight: float, points: Floats, faces: Ints, forces: Floats) -> None:
    """Springs whose rest length is the side of an equilateral triangle of the mean area."""
    doubled = 0.0
    for f in range(len(faces)):
        a = row(points, faces[f, 0])
        normal = cross(minus(row(points, faces[f, 1]), a), minus(row(points, faces[f, 2]), a))
        doubled += math.sqrt(dot(normal, normal))
    rest = math.sqrt(2 * doubled / len(faces) / math.sqrt(3))
    for f in range(len(faces)):
        for corner in range(3):
            i = faces[f, corner]
            edge = minus(row(points, i), row(points, faces[f, (corner + 1) % 3]))
            if dot(edge, edge) > 0:
                add_to_row(forces, i, weight * (rest / math.sqrt(dot(edge, edge)) - 1), edge)


@kernel
def _add_relaxation(
    weights: Weights, points: Floats, faces: Ints, normals: Floats, forces: Floats
) -> None:
    """Slide nodes toward their neighbours' mean, and even out how far they stand above it."""
    sums, degrees = np.zeros((len(points), 3)), np.zeros(len(points))
    heights, around = np.zeros(len(points)), np.zeros(len(points))
    for f in range(len(faces)):
        for corner in range(3):
            add_to_row(sums, faces[f, corner], 1.0, row(points, faces[f, (corner + 1) % 3]))
            degrees[faces[f, corner]] += 1
    for i in range(len(points)):
        if degrees[i]:
            away, normal = along(row(points, i), -1 / degrees[i], row(sums, i)), row(normals, i)
            heights[i] = dot(away, normal)
            add_to_row(forces, i, -weights.spread, along(away, -heights[i], normal))
    for f in range(len(faces)):
        for corner in range(3):
            around[faces[f, corner]] += heights[faces[f, (corner + 1) % 3]]
    for i in range(len(points)):
        if degrees[i]:
            excess = heights[i] - around[i] / degrees[i]
            add_to_row(forces, i, -weights.fairing * excess, row(normals, i))


@kernel
def add_forces(
    weights: Weights, image: Array, spacing: Vector, points: Floats, faces: Ints, forces: Floats
) -> None:
    """Add the moves of one step to (V, 3) `forces`, in µm. `spacing` is (x, y, z)."""
    normals = np.zeros((len(points), 3))
    fill_normals(points, faces, normals)
    if weights.weight:
        add_image_force(
            weights.energy, weights.weight, image, spacing, points, faces, normals, forces
        )
    if weights.pressure or weights.smoothing:
        _add_surface_forces(weights, points, faces, forces)
    if weights.equalize:
        _add_equalizer(weights.equalize, points, faces, forces)
    if weights.spread or weights.fairing:
        _add_relaxation(weights, points, faces, normals, forces)


def as_spacing(voxel_size: VoxelSize) -> Vector:
    """Return a (z, y, x) voxel size as the (x, y, z) tuple that kernels take."""
    return float(voxel_size[2]), float(voxel_size[1]), float(voxel_size[0])


def unsigned_faces(mesh: Mesh) -> Ints:
    """Return the faces as `add_forces` takes them: it then skips the test for negative indices."""
    return mesh.faces.view(np.uint32)


def node_forces(mesh: Mesh, forces: Forces, image: Array, voxel_size: VoxelSize) -> Floats:
    """Return the (V, 3) moves in µm that a step starts from, before stiffness and neighbours."""
    moves, points = np.zeros(mesh.vertices.shape), np.array(mesh.vertices)
    field, spacing = as_field(image), as_spacing(voxel_size)
    add_forces(forces.weights, field, spacing, points, unsigned_faces(mesh), moves)
    return sum((force(mesh) for force in forces.extra), moves)
