"""What ImageJ, Bio-Formats, Micro-Manager and tifffile write about a TIFF's planes."""

import math
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, fromstring, tostring

import numpy as np
import tifffile

from pydm3d.io.formats import TIFF_SUFFIXES
from pydm3d.io.stack import Stack
from pydm3d.io.units import micrometres, seconds

_UNKNOWN_ORDER = (
    "Bio-Formats wrote it without saying whether channels or slices come first. Convert the "
    "original to .ome.tif instead or, if this file looks right in ImageJ, add --axes TZCYX."
)


def opening_options(path: Path) -> dict[str, Any]:
    """Return what tifffile must be told of a file that is only a part of an image."""
    with tifffile.TiffFile(path) as tiff:
        if "BinaryOnly" in (xml := tiff.ome_metadata or "") and (whole := _linked_xml(path, xml)):
            return {"omexml": whole}
        # bfconvert describes the whole image in each of the files that it splits it into.
        if (said := tiff.imagej_metadata or {}).get("ImageJ") == "":
            c, z, t = (said.get(key, 1) for key in ("channels", "slices", "frames"))
            if len(tiff.pages) in {1, c, z, c * z, z * t} - {c * z * t}:
                return {"is_imagej": False}
    return {}


def _linked_xml(path: Path, xml: str) -> str | None:
    """Return the OME-XML that a file leaves to another TIFF, or a companion file, beside it."""
    own = fromstring(xml)
    for link in own.iterfind("{*}BinaryOnly"):
        other = path.parent / PureWindowsPath(link.get("MetadataFile", "")).name
        if other.is_file():
            read = (
                tifffile.tiffcomment if other.suffix.lower() in TIFF_SUFFIXES else Path.read_bytes
            )
            root = fromstring(read(other) or "")
            root.set("UUID", own.get("UUID", ""))  # By this tifffile tells which file it has open.
            return tostring(root, "unicode")
    return None


def recorded_frames(tiff: tifffile.TiffFile) -> int:
    """Return the number of frames of which the OME-XML lists any plane; 0 without one."""
    planes = fromstring(tiff.ome_metadata or "<none/>").iterfind(".//{*}TiffData")
    return max((int(plane.get("FirstT", 0)) + 1 for plane in planes), default=0)


def described(
    stacks: list[Stack], series: list[tifffile.TiffPageSeries], tiff: tifffile.TiffFile
) -> list[Stack]:
    """Give a file's images their calibration and channel names. OME-XML overrules TIFF tags."""
    images = []
    if series[0].kind in ("ome", "mmstack") and tiff.ome_metadata:
        images = fromstring(tiff.ome_metadata).findall("{*}Image[{*}Pixels]")
    if not images:
        return [_with_imagej_metadata(stack, tiff) for stack in stacks]
    # tifffile leaves out an image whose files are all missing.
    names = {one.name for one in series}
    images = [image for image in images if image.get("Name") in names] or images
    return list(map(_with_ome_metadata, stacks, images, strict=False))


def _with_imagej_metadata(stack: Stack, tiff: tifffile.TiffFile) -> Stack:
    """Combine the resolution tags (x, y) with the description (z, time, units)."""
    # Without imagej=True, tifffile stores the same keys in a description of its own.
    said = tiff.imagej_metadata or next(iter(tiff.shaped_metadata or ()), {})
    tags = tiff.pages.first.tags
    unit = said.get("unit") or {3: "cm", 4: "mm", 5: "um"}.get(tags.valueof("ResolutionUnit"))

    def side(tag: str) -> float | None:
        pixels, length = tags.valueof(tag, (0, 0))[:2]
        return length / pixels if pixels else None

    voxel_size = (
        micrometres(said.get("spacing"), said.get("zunit", unit)),
        micrometres(side("YResolution"), said.get("yunit", unit)),
        micrometres(side("XResolution"), unit),
    )
    # Slice labels name the channels only if they repeat from one slice to the next.
    labels, count = said.get("Labels", ()), said.get("channels", 1)
    labels = [labels] if isinstance(labels, str) else list(labels)
    repeating = len(labels) == count or labels[:count] == labels[count : 2 * count]
    # Bio-Formats gives no version of ImageJ, and claims ImageJ's order but keeps the original's.
    unordered = said.get("ImageJ") == "" and min(count, said.get("slices", 1)) > 1
    return replace(
        stack,
        format="ImageJ TIFF" if tiff.is_imagej else "TIFF",
        voxel_size=voxel_size,
        frame_interval=seconds(said.get("finterval"), said.get("tunit", "s")),
        channels=tuple(labels[:count]) if repeating else (),
        axes_doubt=_UNKNOWN_ORDER if unordered else "",
    )


def _with_ome_metadata(stack: Stack, image: Element) -> Stack:
    pixels = image.findall("{*}Pixels")[0]
    z, y, x = (
        micrometres(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "um"))
        for a in "ZYX"
    )
    return replace(
        stack,
        format="OME-TIFF",
        voxel_size=(z, y, x),
        frame_interval=_ome_interval(pixels),
        channels=tuple(one.get("Name", "") for one in pixels.findall("{*}Channel")),
    )


def _ome_interval(pixels: Element) -> float | None:
    """Return the planned seconds between frames or, if they were not kept to, the measured ones."""
    planned = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    stamps = [
        seconds(plane.get("DeltaT"), plane.get("DeltaTUnit", "s")) or 0.0
        for plane in pixels.iterfind("{*}Plane")
        if plane.get("TheZ") == plane.get("TheC") == "0"
    ]
    measured = float(np.median(np.diff(sorted(stamps)))) if len(stamps) > 1 else 0.0
    kept = not measured or math.isclose(planned or 0, measured, rel_tol=0.1)
    return planned if kept else measured
