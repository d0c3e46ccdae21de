"""Plain descriptions of what Fiji is to show, and of what it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.geometry import Geometry


@dataclass(frozen=True)
class Abilities:
    """A running ImageJ: its version, Java's, the heap in bytes, and whether it has these."""

    imagej: str
    java: str
    heap: int
    windows: bool
    dm3d: bool


@dataclass(frozen=True, eq=False)
class Picture:
    """A hyperstack without its pixels.

    Attributes
    ----------
    bits
        8, 16 or 32.
    ranges
        The values shown as black and as white, for each channel.
    palette
        (3, 256) uint8 red, green and blue, or None for grey.
    properties
        Notes on the image for the commands of the pydm3d menu.
    """

    title: str
    geometry: Geometry
    n_frames: int
    bits: int
    ranges: Sequence[tuple[float, float]]
    palette: Array | None = None
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Outline:
    """A named polygon: (N, 2) corners (x, y) in ImageJ's pixel coordinates, and ``#rrggbb``."""

    name: str
    corners: Floats
    colour: str


@dataclass(frozen=True)
class Place:
    """Where to look.

    Attributes
    ----------
    track
        The name of the track to select, if any.
    z, box
        The slice, and (x, y, width, height) around the place, in pixels.
    centre
        Its middle in DM3D's normalized coordinates.
    """

    frame: int
    track: str | None
    z: int
    box: tuple[int, int, int, int]
    centre: list[float]


@dataclass(frozen=True)
class Dump:
    """What goes with a file of DM3D's meshes.

    Attributes
    ----------
    geometry
        The grid of the image in DM3D; None if there is no calibrated one.
    same_image
        Whether that is still the image that the meshes were pushed with.
    broken
        The track name and frame of each mesh left out because it has blown up.
    """

    geometry: Geometry | None
    same_image: bool
    broken: tuple[tuple[str, int], ...]


class Request(Enum):
    """What the user can ask for in the review window."""

    GO_TO = auto()
    SAVE = auto()
    APPROVE = auto()
