"""``run.json``: what a result was made from, and what pydm3d last wrote into its folder."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydm3d.core.errors import InputError
from pydm3d.core.files import replacing
from pydm3d.core.geometry import Geometry
from pydm3d.network.model import Kind
from pydm3d.pipeline.source import ImageLink

FORMAT = 1
RECORD = "run.json"


@dataclass(frozen=True)
class Run:
    """The contents of ``run.json``.

    Attributes
    ----------
    versions
        Of pydm3d, Python and the libraries that compute.
    image
        None if the movie was not a file.
    geometry, n_frames, channels
        Of the image.
    parameters
        As the user chose them. Channels are numbers from 1.
    diameters
        The typical size of each kind of object in µm, as given or estimated.
    model
        The names and hashes of the networks.
    frames
        The frames that were segmented.
    failed_frames
        The cause for each frame that could not be.
    corrected_frames
        The frames whose meshes the user has changed or approved.
    edited
        Whether the user has changed the mesh files in any way, also before a later `segment`.
    repairs
        What tracking changed in the segmentation.
    unconverged
        The fingerprints of the meshes that were still moving at their last step.
    job
        The key of the saved frames.
    stamp
        Of the image's files.
    pixel_checksums
        By frame.
    mesh_checksums
        By kind, one for every frame of the image.
    files
        The SHA-256 of each file, by name.
    links
        Those that tracking made, from `record_links`. Early records have none.
    """

    versions: dict[str, str]
    image: ImageLink | None
    geometry: Geometry
    n_frames: int
    channels: list[str]
    parameters: dict[str, Any]
    diameters: dict[Kind, float | None]
    model: dict[str, Any]
    frames: list[int]
    failed_frames: dict[int, str]
    corrected_frames: list[int]
    edited: bool
    repairs: list[dict[str, Any]]
    unconverged: list[str]
    job: str
    stamp: str | None
    pixel_checksums: dict[int, int]
    mesh_checksums: dict[Kind, list[str]]
    files: dict[str, str]
    links: str | None = None

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The kinds of mesh in the result. The first is the one that was tracked."""
        both: tuple[Kind, ...] = ("nuclei", "membranes")
        return tuple(kind for kind in both if self.parameters[kind] is not None)


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_run(folder: Path, run: Run) -> None:
    """Write a folder's record, with one line for each field."""
    fields = {"format": FORMAT, **asdict(run)}
    lines = (f'  "{key}": {json.dumps(value)}' for key, value in fields.items())
    with replacing(folder / RECORD) as path:
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read_run(folder: Path) -> Run:
    """Read a folder's record."""
    path = folder / RECORD
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            for name in ("failed_frames", "pixel_checksums"):
                fields[name] = {int(frame): value for frame, value in fields[name].items()}
            fields["image"] = fields["image"] and ImageLink(**fields["image"])
            fields["geometry"] = Geometry(**fields["geometry"])
            return Run(**{name: fields[name] for name in fields.keys() & Run.__dataclass_fields__})
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError(
            f"{path} is damaged, or is not pydm3d's. Restore it, or segment into another folder."
        ) from None
    raise InputError(f"{path} was written by a newer pydm3d. Upgrade pydm3d to read it.")
