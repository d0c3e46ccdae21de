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

_ENERGIES = {"nuclei": Energy.PERPENDICULAR_GRADIENT, "membranes": Energy.PERPENDICULAR_INTENSITY}
_SHAPE = Forces(tension=0.002, spread=0.02, fairing=0.15)
_MOVE = 0.35  # voxels a step, where the image pulls hard
_PROBES = (-4, -2, 0, 2, 4)  # voxels along the normal
_HARD = 0.9  # the quantile of the nodes' pulls that counts as hard
_FAINTEST = 0.1  # of the frame's median pull; below it, a mesh must not be held by noise


def check_preset(name: str) -> None:
    """Refuse a name that is no preset's."""
    if name not in _ENERGIES:
        raise InputError(f"There is no preset '{name}'. Choose: {', '.join(_ENERGIES)}.")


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
        ``nuclei`` seeks the edges of filled objects, and ``membranes`` bright outlines.
    meshes
        By cell number. Each should start within about five voxels of its object's surface.
    image, voxel_size
        (z, y, x) pixels, and their sides in µm.
    """
    check_preset(name)
    energy, image = _ENERGIES[name], as_field(image)
    pulls = [_hard_pull(mesh, energy, image, voxel_size) for mesh in meshes.values()]
    faintest, move = _FAINTEST * np.median(pulls or [0]), _MOVE * min(voxel_size)
    return {
        cell: replace(_SHAPE, energy=energy, weight=move / (max(pull, float(faintest)) or np.inf))
        for cell, pull in zip(meshes, pulls, strict=True)
    }
