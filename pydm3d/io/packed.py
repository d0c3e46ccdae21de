"""DM3D's training data: ``images/`` and ``labels/`` folders, the labels packed into one byte.

A voxel is 1 in the background, 2 on an object's outline in its slice, and ``4 + 8 * d`` elsewhere
inside, with ``d`` its erosion count. Background that objects enclose within a slice is 4.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import cc3d
import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, refuse_existing
from pydm3d.core.movie import Movie
from pydm3d.core.progress import Progress, silent
from pydm3d.io.folders import tiff_files
from pydm3d.io.images import write_movie
from pydm3d.mesh.distance import erosion_count, z_interval
from pydm3d.mesh.regions import label_boxes
from pydm3d.mesh.watershed import neighbour_steps, numbered, occupied_box, watershed

log = logging.getLogger(__name__)

BACKGROUND, BORDER, INSIDE = 1, 2, 4
_DEEPEST = 31  # The most that five bits hold. DM3D lets 32 wrap around to 0.
_SPECK_OUTLINE = 16  # voxels
_FLAKE = 1e-3  # A part this much smaller than a typical object belongs to what it touches.


def _holes(occupied: Array) -> Array:
    """Return the parts of a (y, x) plane that cannot reach its edge."""
    parts = cc3d.connected_components(np.pad(~occupied, 1, constant_values=True), connectivity=4)
    return parts[1:-1, 1:-1] > 1


def pack(labels: Array, voxel_size: VoxelSize) -> Array:
    """Return DM3D's packed training labels of a (z, y, x) label image, as uint8."""
    packed = np.full(labels.shape, BACKGROUND, np.uint8)
    boxes = label_boxes(labels, margin=1)
    for value, box in boxes.items():
        inside = labels[box] == value
        depth = erosion_count(inside, z_every=z_interval(voxel_size), rounds=_DEEPEST)
        off_outline = erosion_count(inside, z_every=2, rounds=1)
        np.copyto(packed[box], BORDER + off_outline * (INSIDE - BORDER + 8 * depth), where=inside)
    if boxes:
        starts, stops = np.array([[(s.start, s.stop) for s in box] for box in boxes.values()]).T
        for plane in packed[tuple(map(slice, starts.min(axis=1), stops.max(axis=1), strict=True))]:
            plane[_holes(plane > BACKGROUND)] = INSIDE
    return packed


def is_packed(labels: Array) -> bool:
    """Whether a (z, y, x) image holds packed training labels rather than one number an object."""
    highest = BACKGROUND
    for plane in labels:
        values = plane.astype(np.uint8)
        inside, background = values & 7 == INSIDE, values == BACKGROUND
        if not ((inside | background | (values == BORDER)) & (values == plane)).all():
            return False
        if (inside[1:] & background[:-1]).any() or (inside[:-1] & background[1:]).any():
            return False  # An outline always lies between the two.
        highest = max(highest, values.max())
    return bool(highest != BORDER)


def _open_holes(plane: Array) -> None:
    """Clear the enclosed background of a packed (y, x) plane, which has the value of a cap.

    A cap's outline is its own, whereas a hole's outline also touches the inside of an object.
    """
    parts, count = ndimage.label(plane >= INSIDE)
    flat = np.bincount(parts[plane > INSIDE], minlength=count + 1) == 0
    flat[0] = False
    if count < 2 or not flat.any():
        return
    y, x = np.nonzero(plane == BORDER)
    padded = np.pad(parts, 1)
    around = np.sort([padded[y + j, x + i] for j in range(3) for i in range(3)], axis=0)
    distinct = around[1:] * (around[1:] != around[:-1])
    outline = np.bincount(distinct.ravel(), minlength=count + 1)
    common = distinct[:, np.count_nonzero(distinct, axis=0) > 1]
    shared = np.bincount(common.ravel(), minlength=count + 1)
    holes = (flat & (2 * shared > outline))[parts]
    # A speck may as well be the tip of an object, and is left to its neighbours.
    plane[holes] = np.where(outline[parts[holes]] > _SPECK_OUTLINE, BACKGROUND, BORDER)


def _unite_sections(plane: Array, basins: Array) -> None:
    """Give all that one outline encloses to the basin that holds most of its depth."""
    inside = basins > 0
    if inside.any():
        parts = ndimage.label(plane >= INSIDE)[0][inside]
        votes = csr_array((plane[inside].astype(float) ** 2, (parts, basins[inside])))
        basins[inside] = votes.argmax(axis=1)[parts]


def _claim(basins: Array, wanted: Array, steps: Array) -> int:
    """Give the free voxels of `wanted` to the basins that reach them; return how many are left."""
    flat, strides = basins.ravel(), steps @ np.array([basins[0].size, basins.shape[2], 1])
    voxels, count = np.flatnonzero(wanted & (basins == 0)), 0
    while len(voxels) != count:
        count = len(voxels)
        around = flat[voxels + strides[:, None]]
        flat[voxels] = around[(around > 0).argmax(axis=0), np.arange(count)]
        voxels = voxels[flat[voxels] == 0]
    return count


def unpack(packed: Array, voxel_size: VoxelSize) -> Array:
    """Return the objects of (z, y, x) packed training labels, numbered from 1.

    The packing does not record where one object ends along z and the next begins. They are told
    apart by the dip in depth between them, which thin objects in coarse slices may not have.
    """
    if not is_packed(packed):
        raise InputError("The image does not hold DM3D's packed labels (1, 2 and 4 + 8d).")
    box = occupied_box(packed, BACKGROUND)
    if box is None:
        return np.zeros(packed.shape, np.uint16)
    values = np.pad(packed[box].astype(np.uint8, order="C"), 1)
    for plane in values:
        _open_holes(plane)
    # A depth that has survived a round along z proves that the voxels above and below are its own.
    peak, certain = np.arange(256), 2 * z_interval(voxel_size) + 1
    apart_below = np.where(peak >= certain, certain, peak - 3)
    basins, _, sizes = watershed(values >> 2, apart_below, np.zeros((0, 3), int))
    typical = sizes @ sizes / max(int(sizes.sum()), 1)
    basins[(sizes < _FLAKE * typical)[basins]] = 0
    for plane, owners in zip(values, basins, strict=True):
        _unite_sections(plane, owners)
    occupied = values > BACKGROUND
    for along_z in (False, True):
        loose = _claim(basins, occupied, neighbour_steps(voxel_size, along_z=along_z))
    if loose:
        specks = cc3d.connected_components(occupied & (basins == 0))
        basins[specks > 0] = specks[specks > 0] + basins.max()
    return numbered(basins, np.bincount(basins[basins > 0], minlength=1) > 0, box, packed.shape)


def write_training_folders(
    folder: PathLike,
    movie: Movie,
    labels_at: Callable[[int], Array],
    frames: slice | Sequence[int] | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[tuple[Path, Path]]:
    """Write ``images/<title>-t0007.tif`` and ``labels/<title>-t0007.tif`` for each frame.

    Files of other frames and other movies in the folders stay, so a training set can grow.

    Parameters
    ----------
    folder
        Where the two folders go.
    movie
        The image; all its channels are copied.
    labels_at
        Returns a frame's (z, y, x) label image: ``labels.read`` for a movie of labels, or
        ``lambda frame: rasterize(lineage.at(frame), lineage.geometry)`` for meshes.
    frames
        Any frames of the movie; all by default.

    Returns
    -------
    The (image, labels) paths.
    """
    title, geometry = movie.path.stem if movie.path else "image", movie.geometry
    pairs = {}
    for frame in movie.select_frames(frames):
        name = f"{title}-t{frame:04d}.tif"
        pairs[frame] = Path(folder, "images", name), Path(folder, "labels", name)
        for path in pairs[frame]:
            refuse_existing(path, overwrite)
    for done, (frame, (image, target)) in enumerate(pairs.items(), 1):
        labels = labels_at(frame)
        if labels.shape != geometry.shape:
            raise InputError(
                f"{movie.name} has {geometry}, but its labels have shape {labels.shape}. "
                "Give the image that they were made for."
            )
        packed = pack(labels, geometry.voxel_size)
        pixels = np.stack([movie.read(frame, channel) for channel in range(len(movie.channels))])
        write_movie(
            image, [pixels], geometry, n_frames=1, dtype=movie.dtype, channels=movie.channels
        )
        write_movie(target, [packed[None]], geometry, n_frames=1, dtype=np.uint8)
        progress("Writing training data", done, len(pairs))
    return list(pairs.values())


def _name(path: Path) -> object:
    return path.stem.casefold()


def _last_number(path: Path) -> object:
    numbers = re.findall(r"[0-9]+", path.stem)
    return int(numbers[-1]) if numbers else None


def pair_files(files: Sequence[Path], partners: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Give each file the partner of its name or, if no names agree, of its last number."""
    key = _last_number if set(map(_name, files)).isdisjoint(map(_name, partners)) else _name
    found = defaultdict(list)
    for partner in partners:
        found[key(partner)].append(partner)
    pairs = []
    for file in files:
        matches = found.pop(key(file), [])
        if len(matches) != 1:
            raise InputError(
                f"{file} has no single partner in {partners[0].parent}. "
                "Give the two files of each frame the same name."
            )
        pairs.append((file, matches[0]))
    return pairs


def training_pairs(folder: PathLike) -> list[tuple[Path, Path]]:
    """Return the (image, labels) files of a folder that holds ``images/`` and ``labels/``.

    The labels may be packed or not (see `is_packed`). Images without labels are left out.
    """
    images, labels = (
        tiff_files(part) if part.is_dir() else []
        for part in (Path(folder, "images"), Path(folder, "labels"))
    )
    if not images or not labels:
        raise InputError(
            f"{folder} has no TIFF files in {'labels' if images else 'images'}/. Give a folder "
            "with images/ and labels/ in it, as DM3D's training export makes."
        )
    pairs = [(image, label) for label, image in pair_files(labels, images)]
    if unused := len(images) - len(pairs):
        log.warning("%s: %d of the images have no labels, and are left out.", folder, unused)
    return pairs
