"""The meshes and images on which Java DM3D's forces and steps were recorded."""

from functools import cached_property

import numpy as np
import tifffile

from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh


class Scene:
    def __init__(self, folder):
        self.folder = folder
        coords = np.load(folder / "coords.npz")
        self.geometry = Geometry(coords["shape_xyz"][::-1], coords["voxel_size_xyz"][::-1])
        self.voxel_size = self.geometry.voxel_size

    @cached_property
    def images(self):
        both = tifffile.imread(self.folder / "image.tif")
        distance = tifffile.imread(self.folder / "distance.tif")
        return {"nuclei": both[:, 0], "membranes": both[:, 1], "distance": distance}

    def record(self, name):
        return np.load(self.folder / f"{name}.npz")

    def mesh(self, name, prefix=""):
        record = self.record(name)
        positions = record[f"{prefix}positions"].reshape(-1, 3)
        return Mesh(self.geometry.from_normalized(positions), record[f"{prefix}triangles"])

    def voxels_off(self, mesh, normalized):
        """The largest distance of a node from its place in Java, in smallest voxel sides."""
        theirs = self.geometry.from_normalized(normalized.reshape(-1, 3))
        return np.linalg.norm(mesh.vertices - theirs, axis=1).max() / min(self.voxel_size)
