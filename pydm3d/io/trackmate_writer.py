"""Writing spots as a project that TrackMate 7 and 8 open without an error."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import tifffile

from pydm3d.core.arrays import Ints
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, replacing
from pydm3d.core.spots import Spots
from pydm3d.io.units import micrometres, seconds

type Declaration = tuple[str, str, bool]
"""A feature's title, its TrackMate dimension, and whether it is an integer."""

_SPOT_FEATURES: dict[str, Declaration] = {
    "QUALITY": ("Quality", "QUALITY", False),
    "POSITION_X": ("X", "POSITION", False),
    "POSITION_Y": ("Y", "POSITION", False),
    "POSITION_Z": ("Z", "POSITION", False),
    "POSITION_T": ("T", "TIME", False),
    "FRAME": ("Frame", "NONE", True),
    "RADIUS": ("Radius", "LENGTH", False),
    "VISIBILITY": ("Visibility", "NONE", True),
}
_EDGE_FEATURES: dict[str, Declaration] = {
    "SPOT_SOURCE_ID": ("Source spot ID", "NONE", True),
    "SPOT_TARGET_ID": ("Target spot ID", "NONE", True),
    "LINK_COST": ("Edge cost", "COST", False),
    "DISPLACEMENT": ("Displacement", "LENGTH", False),
    "SPEED": ("Speed", "VELOCITY", False),
}
_TRACK_FEATURES: dict[str, Declaration] = {
    "TRACK_INDEX": ("Track index", "NONE", True),
    "TRACK_ID": ("Track ID", "NONE", True),
    "NUMBER_SPOTS": ("Number of spots in track", "NONE", True),
}
# TrackMate runs these after each edit and each new tracking.
_ANALYZERS = {
    "SpotAnalyzers": ["Manual spot color"],
    "EdgeAnalyzers": [
        "Directional change",
        "Edge speed",
        "Edge target",
        "Edge location",
        "Manual edge color",
    ],
    "TrackAnalyzers": [
        "Branching analyzer",
        "Track duration",
        "Track index",
        "Track location",
        "Track speed",
    ],
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_KEY = re.compile(r"[^\W\d][\w.-]*")


def _quoted(value: object) -> str:
    if isinstance(value, str):
        return quoteattr(_NOT_IN_XML.sub("\ufffd", value))
    return f'"{value}"'.replace("inf", "Infinity")


def _tag(tag: str, attributes: Mapping[str, object], end: str = " />") -> str:
    pairs = " ".join([f"{key}={_quoted(value)}" for key, value in attributes.items()])
    return f"<{tag} {pairs}{end}"


def _declarations(spots: Spots) -> Iterator[str]:
    own = {key: (f.name, f.dimension, f.is_integer) for key, f in spots.features.items()}
    yield "<FeatureDeclarations>"
    for group, features in (
        ("SpotFeatures", own | _SPOT_FEATURES),
        ("EdgeFeatures", _EDGE_FEATURES),
        ("TrackFeatures", _TRACK_FEATURES),
    ):
        yield f"<{group}>"
        for key, (name, dimension, is_integer) in features.items():
            titles = {"feature": key, "name": name, "shortname": name}
            yield _tag(
                "Feature", titles | {"dimension": dimension, "isint": str(is_integer).lower()}
            )
        yield f"</{group}>"
    yield "</FeatureDeclarations>"


def _groups(keys: Ints) -> dict[int, list[int]]:
    """Return the indices that have each key, by rising key."""
    found = defaultdict(list)
    for index, key in enumerate(keys.tolist()):
        found[key].append(index)
    return dict(sorted(found.items()))


def _spots(spots: Spots) -> Iterator[str]:
    yield _tag("AllSpots", {"nspots": len(spots)}, ">")
    for frame, members in _groups(spots.frames).items():
        yield _tag("SpotsInFrame", {"frame": frame}, ">")
        for i in members:
            x, y, z = spots.positions[i].tolist()
            attributes = {
                "ID": int(spots.ids[i]),
                "name": spots.names[i],
                "FRAME": frame,
                "POSITION_T": frame * (spots.frame_interval or 1.0),
                "POSITION_X": x,
                "POSITION_Y": y,
                "POSITION_Z": z,
                "RADIUS": float(spots.radii[i]),
                "VISIBILITY": int(spots.visible[i]),
                "QUALITY": 1.0,
            }
            for key, feature in spots.features.items():
                if not math.isnan(value := float(feature.values[i])):
                    whole = feature.is_integer and value.is_integer()
                    attributes[key] = int(value) if whole else value
            if i in spots.outlines:
                corners = " ".join(map(str, spots.outlines[i].ravel().tolist()))
                attributes["ROI_N_POINTS"] = len(spots.outlines[i])
                yield _tag("Spot", attributes, f">{corners}</Spot>")
            else:
                yield _tag("Spot", attributes)
        yield "</SpotsInFrame>"
    yield "</AllSpots>"


def _tracks(spots: Spots) -> Iterator[str]:
    """TrackMate's tracks are the connected sets of spots."""
    from scipy.sparse import coo_array, csgraph  # slow to load, and readers do not need it

    source, target = spots.links.T
    graph = coo_array((np.ones(len(source)), (source, target)), shape=(len(spots),) * 2)
    trees = csgraph.connected_components(graph, directed=False)[1]
    sizes = np.bincount(trees)
    names = {int(trees[spot]): name for spot, name in spots.track_names.items()}
    hidden = {int(trees[spot]) for spot in spots.hidden_tracks}
    lengths = np.linalg.norm(spots.positions[target] - spots.positions[source], axis=1).tolist()
    steps = np.abs(spots.frames[target] - spots.frames[source])
    durations = (steps * (spots.frame_interval or 1.0)).tolist()
    ends = spots.ids[spots.links].tolist()
    shown: list[int] = []
    yield "<AllTracks>"
    for number, (tree, edges) in enumerate(_groups(trees[source]).items()):
        track = {"name": names.get(tree, f"Track_{number}"), "TRACK_ID": number}
        yield _tag("Track", track | {"TRACK_INDEX": number, "NUMBER_SPOTS": int(sizes[tree])}, ">")
        for edge in edges:
            values = [*ends[edge], -1.0, lengths[edge]]
            if durations[edge]:
                values.append(lengths[edge] / durations[edge])
            yield _tag("Edge", dict(zip(_EDGE_FEATURES, values, strict=False)))
        yield "</Track>"
        if tree not in hidden:
            shown.append(number)
    yield "</AllTracks>"
    yield "<FilteredTracks>"
    yield from (_tag("TrackID", {"TRACK_ID": number}) for number in shown)
    yield "</FilteredTracks>"


def _settings(spots: Spots, path: Path) -> Iterator[str]:
    if spots.geometry:
        (nz, ny, nx), (dz, dy, dx) = spots.geometry.shape, spots.geometry.voxel_size
    else:
        reach = (spots.positions + spots.radii[:, None]).max(axis=0, initial=0)
        (nx, ny, nz), (dz, dy, dx) = (int(side) + 1 for side in reach), (1.0, 1.0, 1.0)
    n_frames = max(spots.n_frames or 1, int(spots.frames.max(initial=0)) + 1)
    folder = spots.image.absolute().parent if spots.image else None
    image = {
        "filename": spots.image.name if spots.image else "",
        "folder": "" if folder in (None, path.absolute().parent) else str(folder),
        "width": nx,
        "height": ny,
        "nslices": nz,
        "nframes": n_frames,
        "pixelwidth": dx,
        "pixelheight": dy,
        "voxeldepth": dz,
        "timeinterval": spots.frame_interval or 1.0,
    }
    crop: dict[str, int] = {}
    for axis, size in zip("xyzt", (nx, ny, nz, n_frames), strict=True):
        crop |= {f"{axis}start": 0, f"{axis}end": size - 1}
    radius = float(np.median(spots.radii)) if len(spots) else 1.0
    yield "<Settings>"
    yield _tag("ImageData", image)
    yield _tag("BasicSettings", crop)
    yield _tag("DetectorSettings", {"DETECTOR_NAME": "MANUAL_DETECTOR", "RADIUS": radius})
    yield _tag("InitialSpotFilter", {"feature": "QUALITY", "value": 0.0, "isabove": "true"})
    yield "<SpotFilterCollection />"
    yield _tag("TrackerSettings", {"TRACKER_NAME": "MANUAL_TRACKER"})
    yield "<TrackFilterCollection />"
    yield "<AnalyzerCollection>"
    for group, keys in _ANALYZERS.items():
        yield from (f"<{group}>", *(_tag("Analyzer", {"key": key}) for key in keys), f"</{group}>")
    yield "</AnalyzerCollection>"
    yield "</Settings>"


def _image_units(image: Path | None) -> tuple[str, str]:
    """Return the units of length and time that ImageJ finds in a TIFF, or else µm and seconds."""
    found = {}
    if image and image.is_file():
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(image) as tiff:
            found = tiff.imagej_metadata or {}
    length, time = found.get("unit"), found.get("tunit")
    return (
        "µm" if micrometres(1, length) in (None, 1) else str(length),
        "sec" if seconds(1, time) in (None, 1) else str(time),
    )


def _lines(spots: Spots, path: Path) -> Iterator[str]:
    # TrackMate takes every number to be in the units of the image, whatever the file says.
    length, time = _image_units(spots.image)
    length, time = (
        length if spots.calibrated else "pixel",
        time if spots.frame_interval else "frame",
    )
    spots = spots.scaled(1 / (micrometres(1, length) or 1), 1 / (seconds(1, time) or 1))
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<TrackMate version="7.14.0">'
    yield _tag("Model", {"spatialunits": length, "timeunits": time}, ">")
    yield from _declarations(spots)
    yield from _spots(spots)
    yield from _tracks(spots)
    yield "</Model>"
    yield from _settings(spots, path)
    yield '<GUIState state="ConfigureViews" />'
    yield "<DisplaySettings>{}</DisplaySettings>"
    yield "</TrackMate>"


def write_spots(path: PathLike, spots: Spots) -> None:
    """Write spots and links as they are, with every feature declared, in their image's units."""
    path = Path(path)
    for key in spots.features:
        if not _KEY.fullmatch(key):
            raise InputError(f"{path} cannot hold the feature '{key}'. Use letters, digits and _.")
    with replacing(path) as written, written.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in _lines(spots, path))
