"""A small lineage for the tests of file formats."""

import numpy as np

from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.io.images import write_movie
from pydm3d.mesh.shapes import sphere

GEOMETRY = Geometry((14, 40, 52), (1.0, 0.5, 0.4), 120.0)
N_FRAMES = 5


def family():
    """Cell 3 divides into 7 and 8; cell 5 is missing from frame 2; frame 4 is empty."""

    def path(frames, x, y, radius):
        return {t: sphere((x + 0.3 * t, y, 6.2), radius) for t in frames}

    tracks = (
        Track(3, path([0, 1], 5, 8, 3.5)),
        Track(5, path([0, 1, 3], 15, 10, 3)),
        Track(7, path([2, 3], 5, 4.5, 2.5), mother=3),
        Track(8, path([2, 3], 5, 12, 2.5), mother=3),
    )
    return Lineage(GEOMETRY, tracks)


def outline(lineage):
    """What every format with a lineage must keep."""
    return {track.cell: (track.frames, track.mother) for track in lineage.tracks}


def write_image(path, geometry=GEOMETRY, n_frames=N_FRAMES):
    """Write a one-channel movie whose value is the x index."""
    frame = np.broadcast_to(np.arange(geometry.shape[2]), (1, *geometry.shape))
    write_movie(path, [frame] * n_frames, geometry, n_frames=n_frames, dtype=np.uint16)
    return path
