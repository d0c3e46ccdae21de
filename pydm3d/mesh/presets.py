"""Forces for raw images, with the weight taken from the image around each mesh."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.energies import Energy, as_field
from pydm3d.mesh.forces import Forces, node_forces
from pydm3d.mesh.measures import vertex_normals

# Here `weight` is the move in voxels where the image pulls hard.
_PRESETS = {
    "nuclei": Forces(
        energy=Energy.PERPENDICULAR_GRADIENT, weight=0.3, tension=0.002, bending=0.004
    ),
    "membranes": Forces(
        energy=Energy.PERPENDICULAR_INTENSITY, weight=0.3, tension=0.002, bending=0.004
    ),
    "distance": Forces(
        energy=Energy.PERPENDICULAR_INTENSITY, weight=-0.3, tension=0.002, bending=0.004
    ),
}
_PROBES = (-4, -2, 0, 2, 4)  # voxels along the normal
_HARD = 0.9  # the quantile of the nodes' pulls that counts as hard
_FAINTEST = 0.1  # of the frame's median pull; below it, a mesh must not be held by noise


def check_preset(name: str) -> None:
    """Refuse a name that is no preset's."""
    if name not in _PRESETS:
        raise InputError(f"There is no preset '{name}'. Choose: {', '.join(_PRESETS)}.")


def _hard_pull(mesh: Mesh, energy: Energy, image: Array, voxel_size: VoxelSize) -> float:
    """Return the force at unit weight that the best-placed nodes find near the surface."""
    unit, stride = Forces(energy=energy, weight=1), min(voxel_size) * vertex_normals(mesh)
    probes = (mesh.with_vertices(mesh.vertices + offset * stride) for offset in _PROBES)
    pulls = np.linalg.norm(
        [node_forces(probe, unit, image, voxel_size) for probe in probes], axis=2
    )
    return float(np.quantile(np.nan_to_num(pulls).max(axis=0), _HARD))


def preset_forces(
    name: str, meshes: Mapping[int, Mesh], image: Array, voxel_size: VoxelSize
) -> dict[int, Forces]:
    """Return forces for each mesh of a frame that depend on neither brightness nor image size.

    Parameters
    ----------
    name
        ``nuclei`` seeks the edges of filled objects, ``membranes`` bright outlines, and
        ``distance`` the foot of a distance image.
    meshes
        By cell number. Each should start within about five voxels of its object's surface.
    image, voxel_size
        (z, y, x) pixels, and their sides in µm.
    """
    check_preset(name)
    preset, image = _PRESETS[name], as_field(image)
    pulls = [_hard_pull(mesh, preset.energy, image, voxel_size) for mesh in meshes.values()]
    faintest, move = _FAINTEST * np.median(pulls or [0]), preset.weight * min(voxel_size)
    return {
        cell: replace(preset, weight=move / (max(pull, float(faintest)) or np.inf))
        for cell, pull in zip(meshes, pulls, strict=True)
    }
