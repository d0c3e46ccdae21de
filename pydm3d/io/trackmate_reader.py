"""Reading the XML of TrackMate 3 to 8 and of MaMuT, one element at a time."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

import numpy as np
from lxml import etree

from pydm3d.core.arrays import Floats
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.geometry import Geometry
from pydm3d.core.spots import Feature, Spots
from pydm3d.io.units import micrometres, seconds

LAST_FRAME = 10_000_000
"""The highest frame number that is accepted."""

_PLACE = ("POSITION_X", "POSITION_Y", "POSITION_Z", "RADIUS")
_NOT_FEATURES = frozenset(
    ["ID", "name", "FRAME", "POSITION_T", "VISIBILITY", "ROI_N_POINTS", *_PLACE]
)


def _number(element: etree._Element, key: str, default: float | None = None) -> float:
    text = element.get(key)
    if text is None and default is not None:
        return default
    try:
        if math.isfinite(value := float(text)):
            return value
    except TypeError, ValueError:
        pass
    found = f"no {key}" if text is None else f'{key}="{text[:40]}", which is not a number'
    raise InputError(f"the <{element.tag}> on line {element.sourceline} has {found}")


def _index(element: etree._Element, key: str, default: int | None = None, most: int = 2**31) -> int:
    value = _number(element, key, default)
    if value != int(value) or not 0 <= value <= most:
        raise InputError(
            f'the <{element.tag}> on line {element.sourceline} has {key}="{element.get(key)}", '
            f"which is not a whole number from 0 to {most}"
        )
    return int(value)


class _Content:
    """Gathers what the elements say, in the file's own units."""

    def __init__(self) -> None:
        self.indices: dict[int, int] = {}
        self.names: list[str] = []
        self.numbers = array("d")
        self.features: dict[str, tuple[array[int], array[float]]] = defaultdict(
            lambda: (array("q"), array("d"))
        )
        self.outlines: dict[int, Floats] = {}
        self.edges = array("q")
        self.tracks: list[tuple[int, str | None, str | None]] = []
        self.shown: set[str] = set()
        self.declared: dict[str, Mapping[str, str]] = {}
        self.blocks: dict[str, Mapping[str, str]] = {}

    def add(self, element: etree._Element) -> None:
        """Take in one finished element."""
        if element.tag == "Spot":
            self._add_spot(element)
        elif element.tag == "Edge":
            self.edges.extend(_index(element, f"SPOT_{end}_ID") for end in ("SOURCE", "TARGET"))
        elif element.tag == "Track" and len(element):
            self.tracks.append((self.edges[-1], element.get("TRACK_ID"), element.get("name")))
        elif element.tag == "TrackID":
            self.shown.add(element.get("TRACK_ID"))
        elif element.tag == "Feature" and element.getparent().tag == "SpotFeatures":
            self.declared[element.get("feature")] = dict(element.attrib)
        elif element.tag in ("Model", "ImageData", "FilteredTracks"):
            self.blocks[element.tag] = dict(element.attrib)

    def _add_spot(self, spot: etree._Element) -> None:
        index, identity = len(self.names), _index(spot, "ID")
        if self.indices.setdefault(identity, index) != index:
            raise InputError(f"a second spot has the ID {identity}, on line {spot.sourceline}")
        self.names.append(spot.get("name", f"ID{identity}"))
        holder, key = (spot, "FRAME") if "FRAME" in spot.attrib else (spot.getparent(), "frame")
        self.numbers.extend([_number(spot, key) for key in _PLACE])
        self.numbers.append(_index(holder, key, most=LAST_FRAME))
        self.numbers.extend([_number(spot, "POSITION_T", 0), _number(spot, "VISIBILITY", 1)])
        for key, text in spot.items():
            if key not in _NOT_FEATURES:
                try:
                    value = float(text)
                except ValueError:  # other programs leave text here, which is no feature
                    continue
                self.features[key][0].append(index)
                self.features[key][1].append(value)
        if "ROI_N_POINTS" in spot.attrib and spot.text:
            try:
                self.outlines[index] = np.array(spot.text.split(), dtype=float).reshape(-1, 2)
            except ValueError:
                raise InputError(f"the outline on line {spot.sourceline} is damaged") from None


def _parse(path: Path) -> _Content:
    content = _Content()
    with path.open("rb") as file:
        elements = etree.iterparse(
            file,
            events=("start", "end"),
            resolve_entities=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        _, root = next(elements)
        if root.tag == "Tracks":
            raise InputError(
                "it is TrackMate's tracks-only export ('Export tracks to XML file'), "
                "which holds no radii, divisions or image"
            )
        if root.tag != "TrackMate":
            raise InputError(f"its top element is <{root.tag}>, not <TrackMate>")
        if root.getroottree().docinfo.doctype:
            raise InputError("it has a DOCTYPE, whose entities are never resolved")
        for event, element in elements:
            if event == "end" and element is not root:
                content.add(element)
                element.clear()
                if element.getprevious() is not None:
                    del element.getparent()[0]
    if "Model" not in content.blocks:
        raise InputError("it has no <Model>, so it holds no spots or is older than TrackMate 3")
    return content


def _setting(image: Mapping[str, str], key: str) -> float | None:
    """Return a positive number of the image block, where there is one."""
    try:
        value = float(image[key])
    except KeyError:
        return None
    except ValueError:
        raise InputError(f'<ImageData> has {key}="{image[key]}", which is not a number') from None
    return value if 0 < value < math.inf else None


def _geometry(image: Mapping[str, str]) -> Geometry | None:
    keys = ("nslices", "height", "width", "voxeldepth", "pixelheight", "pixelwidth")
    values = [value for key in keys if (value := _setting(image, key))]
    if len(values) < len(keys):
        return None
    nz, ny, nx, dz, dy, dx = values
    return Geometry((int(nz), int(ny), int(nx)), (dz, dy, dx))


def _image_path(image: Mapping[str, str], path: Path) -> Path | None:
    """Look where TrackMate does: in the stored folder, then beside the file."""
    if not (name := PureWindowsPath(image.get("filename", "")).name):
        return None
    folder = image.get("folder", "")
    if PureWindowsPath(folder).drive.startswith("\\\\"):  # asking a server could hang or log in
        return path.parent / name
    stored = path.parent / folder / name
    return stored if stored.exists() else path.parent / name


def _assemble(content: _Content, path: Path) -> Spots:
    model, image = content.blocks["Model"], content.blocks.get("ImageData", {})
    unit = model.get("spatialunits", "")
    factor = micrometres(1, unit)
    if factor is None and unit.strip().lower() not in ("", "pixel", "pixels", "px"):
        raise InputError(f"its unit of length, '{unit}', is neither metric nor pixels")
    second = seconds(1, model.get("timeunits"))
    numbers = np.array(content.numbers).reshape(-1, 7)
    frames, times = numbers[:, 4].astype(np.int64), numbers[:, 5]
    step = _setting(image, "timeinterval")
    if step is None and len(frames) and np.ptp(frames):
        step = float(np.ptp(times) / np.ptp(frames))

    features = {}
    for key, (indices, found) in content.features.items():
        declared = content.declared.get(key, {})
        values = np.full(len(frames), np.nan)
        values[indices] = found
        title, dimension = declared.get("name", key), declared.get("dimension", "NONE")
        features[key] = Feature(title, dimension, values, declared.get("isint") == "true")
    try:
        links = np.array([content.indices[end] for end in content.edges], dtype=np.int64)
    except KeyError as error:
        raise InputError(f"a link leads to the spot ID {error}, which is not in it") from None
    tracks = [(content.indices[spot], key, name) for spot, key, name in content.tracks]
    n_frames = _setting(image, "nframes")
    return Spots(
        ids=np.array(list(content.indices), dtype=np.int64),
        names=content.names,
        frames=frames,
        positions=numbers[:, :3],
        radii=numbers[:, 3],
        links=links.reshape(-1, 2),
        visible=numbers[:, 6] != 0,
        features=features,
        outlines=content.outlines,
        track_names={spot: name for spot, _, name in tracks if name},
        hidden_tracks=frozenset(
            spot
            for spot, key, _ in tracks
            if "FilteredTracks" in content.blocks and key not in content.shown
        ),
        calibrated=factor is not None,
        frame_interval=step if step and second else None,
        geometry=_geometry(image),
        n_frames=int(n_frames) if n_frames else None,
        image=_image_path(image, path),
    ).scaled(factor or 1.0, second or 1.0)


def read_spots(path: PathLike) -> Spots:
    """Read every spot and link of a TrackMate or MaMuT file, in µm and seconds.

    Spots and tracks that a filter hides are read too, and marked. Undeclared features are kept.
    """
    path = Path(path)
    try:
        return _assemble(_parse(path), path)
    except etree.XMLSyntaxError as error:
        cause = f"it is not complete XML ({error.msg})"
    except InputError as error:
        cause = str(error)
    raise InputError(
        f"{path} cannot be read as a TrackMate file: {cause}. "
        f"Use a file made with the Save button of TrackMate or MaMuT."
    )
