"""Mesh outlines as an ImageJ ROI set, for the ROI Manager."""

import zipfile
from collections.abc import Iterator

import numpy as np
import roifile

from pydm3d.core.files import PathLike, replacing
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage
from pydm3d.core.mesh import Mesh
from pydm3d.io.names import track_colour
from pydm3d.mesh.sections import outlines


def _polygons(mesh: Mesh, geometry: Geometry) -> Iterator[tuple[int, int, roifile.ImagejRoi]]:
    """Yield each outline of a mesh with its slice, and its number within that slice."""
    heights = np.arange(geometry.shape[0]) * geometry.voxel_size[0]
    for z, loops in enumerate(outlines(mesh, heights)):
        for number, loop in enumerate(loops):
            # ImageJ counts from the corner of the first pixel, and pydm3d from its centre.
            corners = (loop / geometry.spacing[:2] + 0.5).astype(np.float32)
            roi = roifile.ImagejRoi.frompoints(corners)
            roi.roitype = roifile.ROI_TYPE.POLYGON
            yield z, number, roi


def write_rois(path: PathLike, lineage: Lineage) -> None:
    """Write a ``.zip`` with a polygon for each mesh and slice, shown in every channel.

    A polygon is named ``cell<number>-t<frame>-z<slice>``, with both counted from 0.
    """
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for frame in lineage.frames:
            for cell, mesh in lineage.at(frame).items():
                colour = bytes.fromhex("ff" + track_colour(lineage.cells[cell])[1:])
                for z, number, roi in _polygons(mesh, lineage.geometry):
                    roi.name = f"cell{cell}-t{frame}-z{z}" + (f"-{number + 1}" if number else "")
                    roi.stroke_color = colour
                    roi.z_position, roi.t_position = z + 1, frame + 1
                    archive.writestr(f"{roi.name}.roi", roi.tobytes())
