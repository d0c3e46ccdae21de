"""Small movies of meshes whose numbers are their true cells, to be spoiled by hand."""

import numpy as np
from scipy.spatial.transform import Rotation

from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.mesh.shapes import ellipsoid

GRID = Geometry((200, 200, 200), (1.0, 1.0, 1.0), 600.0)
MIDDLE = np.array([100.0, 100.0, 100.0])


def colony(n_cells=20, n_frames=9, *, turn=5.0, drift=1.0, seed=0):
    """Return {frame: {cell: mesh}} of a ball of nuclei, 7 µm across and 10 µm apart."""
    random = np.random.default_rng(seed)
    sites = (np.indices((7, 7, 7)).reshape(3, -1).T - 3) * 10 + random.uniform(-1, 1, (343, 3))
    sites = sites[np.argsort(np.linalg.norm(sites, axis=1))[:n_cells]]
    radii = random.uniform(3.2, 3.8, (n_cells, 3))
    frames = {}
    for frame in range(n_frames):
        pose = Rotation.from_rotvec(np.array([0.6, 0, 0.8]) * turn * frame, degrees=True)
        centres = pose.apply(sites + random.normal(0, 0.2, sites.shape)) + MIDDLE
        centres += [0, drift * frame, 0]
        frames[frame] = {
            cell + 1: ellipsoid(centres[cell], radii[cell], pose.as_matrix(), subdivisions=1)
            for cell in range(n_cells)
        }
    return frames


def lineage_of(frames, mothers=None):
    cells = sorted({cell for meshes in frames.values() for cell in meshes})
    tracks = (
        Track(c, {t: found[c] for t, found in frames.items() if c in found}, (mothers or {}).get(c))
        for c in cells
    )
    return Lineage(GRID, tuple(tracks))


def source_links(tracked):
    """Return the links of a tracking in the numbers of its input."""
    return {
        ((tracked.sources.get(a), a[1]), (tracked.sources.get(b), b[1]))
        for a, b in tracked.lineage.links
    }
