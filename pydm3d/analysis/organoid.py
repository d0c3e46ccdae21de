"""The table with one row for each frame: the organoid as a whole."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from pydm3d.analysis.cells import Table, speed_unit
from pydm3d.core.lineage import Lineage
from pydm3d.tracking.motion import Motion


def measure_organoid(
    lineage: Lineage, cells: Table, motion: Motion, *, frames: Iterable[int] = ()
) -> Table:
    """Return the cell count, divisions, drift and rotation by frame.

    Parameters
    ----------
    lineage
        The tracked meshes.
    cells, motion
        Its `measure_cells` and `organoid_motion`.
    frames
        Frames that get a row even if they have no cell.
    """
    rows = np.union1d(cells["frame"], list(frames)).astype(np.int64)
    counts = Counter(cells["frame"].tolist())
    births = Counter(
        min(lineage.cells[daughter].frames[0] for daughter in lineage.daughters[mother])
        for mother in lineage.divisions
    )
    moves = np.full((len(rows), 7), np.nan)
    if len(motion.frames):
        steps = motion.rotations[1:] @ motion.rotations[:-1].mT
        turns = Rotation.from_matrix(np.concatenate([[np.eye(3)], steps])).as_rotvec(degrees=True)
        angles = np.linalg.norm(turns, axis=1, keepdims=True)
        axes = turns / np.where(angles > 1e-6, angles, np.nan)
        moves[np.searchsorted(rows, motion.frames)] = np.hstack([motion.drift, angles, axes])
    names = [*(f"drift_{a}_um" for a in "xyz"), "rotation_deg", *(f"axis_{a}" for a in "xyz")]
    unit, per_frame = speed_unit(lineage.geometry)
    return {
        "frame": rows,
        "time_min": rows * (per_frame if unit == "min" else np.nan),
        "cells": np.array([counts[frame] for frame in rows.tolist()], np.int64),
        "divisions": np.array([births[frame] for frame in rows.tolist()], np.int64),
        **dict(zip(names, moves.T, strict=True)),
    }
