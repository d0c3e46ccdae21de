"""A result folder: reading it, and keeping it in step with the user's corrections."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, check_name, refuse_existing
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage
from pydm3d.core.movie import Movie
from pydm3d.core.progress import Progress, silent
from pydm3d.io.bmf import read_bmf
from pydm3d.network.model import Kind
from pydm3d.pipeline.results.contents import (
    CELLS,
    LABELS,
    MESHES,
    REPORT,
    TRACKS,
    Contents,
    derived_names,
)
from pydm3d.pipeline.results.locking import WORK, back_up, changing, locked, recover
from pydm3d.pipeline.results.record import RECORD, Run, file_hash, read_run, write_run
from pydm3d.tracking.review import Suspect

log = logging.getLogger(__name__)


class Results:
    """The folder that `segment` wrote. Every property reflects the files as they are now."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not self.is_at(self.folder):
            if (self.folder / WORK).is_dir():
                raise InputError(
                    f"{folder} is not finished. Run the same pydm3d segment command again."
                )
            raise InputError(
                f"{folder} is not a result folder: it has no {RECORD}. "
                "Give the folder that pydm3d segment wrote."
            )

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @staticmethod
    def is_at(path: PathLike) -> bool:
        """Whether a path is a result folder."""
        recover(Path(path))
        return (Path(path) / RECORD).is_file()

    @classmethod
    def holding(cls, path: Path) -> tuple[Results, Kind] | None:
        """Return the result that a mesh file is part of, and which of its kinds the file holds."""
        results = cls(path.parent) if cls.is_at(path.parent) else None
        kinds = [kind for kind in results.kinds if MESHES[kind] == path.name] if results else []
        return (results, kinds[0]) if results and kinds else None

    @property
    def run(self) -> Run:
        """The contents of ``run.json``."""
        return read_run(self.folder)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The kinds of mesh: "nuclei", "membranes" or both. The first was tracked."""
        return self.run.kinds

    @property
    def geometry(self) -> Geometry:
        """The grid of the image."""
        return self.run.geometry

    @property
    def n_frames(self) -> int:
        """The number of frames of the image, segmented or not."""
        return self.run.n_frames

    def _kind(self, kind: Kind | None) -> Kind:
        kinds = self.kinds
        if kind is not None and kind not in kinds:
            raise InputError(f"{self.folder} has no {kind}, only {' and '.join(kinds)}.")
        return kind or kinds[0]

    def meshes_path(self, kind: Kind | None = None) -> Path:
        """Return the ``.bmf`` file of a kind; by default, of the tracked one."""
        return self.folder / MESHES[self._kind(kind)]

    def labels_path(self, kind: Kind | None = None) -> Path:
        """Return the label image of a kind; by default, of the tracked one."""
        return self.folder / LABELS[self._kind(kind)]

    @property
    def tracks_path(self) -> Path:
        """The TrackMate file."""
        return self.folder / TRACKS

    @property
    def cells_path(self) -> Path:
        """The table with a row for each cell and frame."""
        return self.folder / CELLS

    @property
    def report_path(self) -> Path:
        """The report page."""
        return self.folder / REPORT

    def movie(self) -> Movie:
        """Open the image that was segmented, wherever it went along with the folder."""
        run = self.run
        if run.image is None:
            raise InputError(f"{self.folder} was made from a Movie in Python, not from a file.")
        return run.image.follow(self.folder, run.geometry)

    def lineage(self, kind: Kind | None = None, *, lazy: bool = False) -> Lineage:
        """Read the meshes of a kind, in µm; by default, of the tracked one.

        With `lazy`, each stays on disk until it is asked for.
        """
        return read_bmf(self.meshes_path(kind), self.geometry, lazy=lazy)

    def contents(self, *, with_image: bool = False) -> Contents:
        """Return the meshes with all that follows from them. A missing image is a warning."""
        run, movie = self.run, None
        if with_image and run.image:
            try:
                movie = self.movie()
            except InputError as error:
                log.warning("%s Until then, what needs its pixels is left out.", error)
        lineages = {kind: self.lineage(kind, lazy=True) for kind in run.kinds}
        return Contents(self.folder, run, lineages, movie)

    def suspects(self) -> list[Suspect]:
        """Return the likely errors, worst first."""
        return self.contents().suspects

    def changed_files(self, names: Iterable[str] | None = None) -> list[str]:
        """Return the names of the files, or of those given, that are not as pydm3d left them."""
        recorded = self.run.files
        return [
            name
            for name in (recorded if names is None else names)
            if (self.folder / name).is_file()
            and file_hash(self.folder / name) != recorded.get(name)
        ]

    @property
    def stale(self) -> bool:
        """Whether the meshes have changed since the other files were made from them."""
        return bool(self.changed_files(MESHES[kind] for kind in self.kinds))

    @property
    def corrected_frames(self) -> list[int]:
        """The frames that were marked, and those in which a mesh was added, changed or deleted."""
        run = self.run
        changed = [kind for kind in run.kinds if self.changed_files([MESHES[kind]])]
        lineages = {kind: self.lineage(kind, lazy=True) for kind in changed}
        return Contents(self.folder, run, lineages).corrected_frames

    def mark_corrected(self, frames: Iterable[int]) -> None:
        """Record frames as correct: `segment` keeps their meshes, and `train` learns from them."""
        with self.lock():
            run, marked = self.run, set(map(int, frames))
            if wrong := sorted(marked - set(range(run.n_frames))):
                raise InputError(
                    f"{self.folder} has frames 0 to {run.n_frames - 1}, but no frame {wrong[0]}."
                )
            corrected = sorted(marked.union(run.corrected_frames))
            write_run(self.folder, replace(run, corrected_frames=corrected))

    def lock(self) -> AbstractContextManager[None]:
        """Keep other writers out during a ``with`` block, or refuse if one is at work."""
        return locked(self.folder)

    def backup(self, paths: Iterable[PathLike]) -> Path:
        """Copy files into a new dated folder under ``backups``, and return that."""
        return back_up(self.folder, map(Path, paths))

    def _save_edited(self, names: Iterable[str]) -> None:
        if edited := self.changed_files(names):
            backup = self.backup(self.folder / name for name in edited)
            log.warning("Your edited %s went to %s.", ", ".join(edited), backup)

    def refresh(self, *, progress: Progress = silent) -> None:
        """Make labels, XML, tables, review list and report again from the ``.bmf`` files.

        Any of these that the user has edited is moved to ``backups`` first.
        """
        with changing(self.folder) as draft:
            hashes = {path.name: file_hash(path) for path in map(self.meshes_path, self.kinds)}
            contents = self.contents(with_image=True)
            run = replace(contents.run, edited=contents.run.edited or self.stale)
            replace(contents, run=run).write(draft, hashes, progress)
            self._save_edited(derived_names(run.kinds))

    def write_report(self, *, progress: Progress = silent) -> None:
        """Write the report again, and all the rest too if the meshes have changed.

        Unless it was edited, ``tracks.xml`` is also pointed to where the image is now.
        """
        if self.stale:
            log.info("The meshes have changed, so labels, tracks and tables are made again too.")
            self.refresh(progress=progress)
            return
        with changing(self.folder) as draft:
            contents = self.contents(with_image=True)
            contents.write_report(draft / REPORT)
            if contents.movie and not self.changed_files([TRACKS]):
                contents.write_tracks(draft / TRACKS)
            files = contents.run.files | {path.name: file_hash(path) for path in draft.iterdir()}
            write_run(draft, replace(contents.run, files=files))
            self._save_edited([REPORT])


def report(
    folder: PathLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write the report of a result folder from its meshes as they are now; return its path.

    With `output` the page goes there, and the folder is left as it is.
    """
    results = Results(folder)
    if output is None or Path(output).resolve() == results.report_path.resolve():
        results.write_report(progress=progress)
        return results.report_path
    check_name(output, "a web page", ".html", ".htm")
    refuse_existing(output, overwrite)
    results.contents(with_image=True).write_report(Path(output))
    return Path(output)
