"""A running Fiji, as Python sees it."""

import logging
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pydm3d.core.arrays import VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.lineage import Lineage
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Channel, Movie
from pydm3d.fiji.drawing import outline_source, picture_of, place_of, plane_reader
from pydm3d.fiji.installation import find_fiji
from pydm3d.fiji.process import FijiProcess
from pydm3d.fiji.views import Abilities, Dump
from pydm3d.io.bmf import Sidecar, from_raw, sidecar_of, to_raw
from pydm3d.io.bmf_raw import read_raw, write_raw
from pydm3d.io.images import Image, corrected, open_movie
from pydm3d.io.stack import Stack

log = logging.getLogger(__name__)

_SAME_EXTENT = 0.02  # A binned copy of an image loses up to a voxel.


@dataclass(frozen=True, eq=False)
class Window:
    """An image on show in Fiji. `id` is ImageJ's own, as the macro function selectImage takes."""

    id: int
    movie: Movie


class Fiji:
    """A running Fiji or ImageJ. Get one from `start` or `attach`, and `close` it, or use ``with``.

    Attributes
    ----------
    abilities
        Its versions, and whether it has windows and DM3D.
    gone
        Set once Fiji has exited.
    """

    def __init__(self, scratch: tempfile.TemporaryDirectory[str], process: FijiProcess | None):
        self._scratch, self.process = scratch, process
        self._window: Window | None = None
        self._pushed: Lineage | None = None
        if process is None:
            from pydm3d.fiji.java.desktop import Desktop

            self._desktop = Desktop()
        self.gone = process.channel.closed if process else threading.Event()
        self.abilities: Abilities = self.call("abilities")

    @classmethod
    def start(
        cls, path: PathLike | None = None, *, headless: bool = False, memory: float | None = None
    ) -> Self:
        """Start Fiji in a child process.

        Parameters
        ----------
        path
            Its folder. By default ``PYDM3D_FIJI``, then the usual places, then a download.
        headless
            Open no windows. Macros and scripts run; DM3D does not.
        memory
            The size of Java's heap in GB; by default three quarters of the computer's memory.
        """
        installation = find_fiji(path)
        scratch = tempfile.TemporaryDirectory(prefix="pydm3d-fiji-", ignore_cleanup_errors=True)
        return cls(scratch, FijiProcess(installation, Path(scratch.name), headless, memory))

    @classmethod
    def attach(cls) -> Self:
        """Use the Fiji that runs in this process, as in Fiji's Python mode or after imagej.init."""
        if "jpype" not in sys.modules or not sys.modules["jpype"].isJVMStarted():
            raise InputError("No Fiji runs in this process. Use Fiji.start() instead.")
        return cls(tempfile.TemporaryDirectory(prefix="pydm3d-fiji-"), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End a Fiji that was started; leave one that was attached to running."""
        if self.process is not None and self.process.end() and Path(self._scratch.name).exists():
            log.warning("Fiji crashed, or had to be killed.\n%s", self.process.last_words())
        self._scratch.cleanup()

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `java.desktop.Desktop`, in whichever process Fiji is."""
        if self.process is None:
            return getattr(self._desktop, method)(*arguments)
        return self.process.channel.call(method, *arguments)

    def show(
        self,
        image: Any,
        *,
        voxel_size: VoxelSize | None = None,
        axes: str | None = None,
        title: str | None = None,
        labels: bool = False,
        properties: Mapping[str, str] | None = None,
    ) -> Window:
        """Show an image as a calibrated virtual hyperstack, which reads only the planes viewed.

        Parameters
        ----------
        image
            A path, a `Movie`, or an array from NumPy, Dask, Zarr or the like.
        voxel_size
            (z, y, x) in µm. An array needs it.
        axes
            The order of the axes, such as "TZYX". An array needs it unless it is (z, y, x).
        labels
            Show each value in a colour of its own.
        properties
            Set on the ImagePlus, for scripts to read.
        """
        if isinstance(image, str | Path):
            image = open_movie(image, voxel_size=voxel_size, axes=axes)
        movie = image if isinstance(image, Movie) else _wrap(image, voxel_size, axes)
        title = title or (movie.path.name if movie.path else "pydm3d")
        notes = {"pydm3d.image": str(movie.path.absolute())} if movie.path else {}
        picture = picture_of(movie, title, labels, {**notes, **(properties or {})})
        self._window = Window(self.call("show", picture, plane_reader(movie)), movie)
        return self._window

    def outline(self, lineage: Lineage, window: Window | None = None) -> None:
        """Draw meshes as outlines on the slices of an image; by default, of the one shown last."""
        self.call("outline", self._window_for(lineage, window).id, outline_source(lineage))

    def go_to(self, lineage: Lineage, cell: int, frame: int, window: Window | None = None) -> None:
        """Move an image, and DM3D if meshes were pushed, to a frame and a cell in it."""
        window = self._window_for(lineage, window)
        window.movie.select_frames([frame])
        self.call("go_to", window.id, place_of(lineage, cell, frame))

    def push(
        self,
        lineage: Lineage,
        window: Window | None = None,
        *,
        channel: Channel = 1,
        view_3d: bool = True,
    ) -> None:
        """Load meshes into DM3D on a channel of an image; by default, of the one shown last.

        A DM3D that is open is used. A new one has its 3D canvas if `view_3d` and OpenGL allow.
        """
        window = self._window_for(lineage, window)
        index = window.movie.channel_index(channel)
        path = Path(self._scratch.name, "push.bmf")
        try:
            write_raw(path, to_raw(lineage))
            has_3d = self.call("push", path, window.id, index, view_3d)
        finally:
            path.unlink(missing_ok=True)
        if view_3d and not has_3d and self._pushed is None:
            log.info("DM3D runs without its 3D canvas, which needs OpenGL.")
        self._pushed = lineage

    def pull(self) -> Lineage:
        """Return the meshes now in DM3D, in µm. Untouched ones are the very meshes pushed."""
        path = Path(self._scratch.name, "pull.bmf")
        try:
            dump = self.call("pull", path, False)
            tracks = read_raw(path)
        finally:
            path.unlink(missing_ok=True)
        warn_of_broken(dump)
        if self._pushed is not None and fits(dump, self._pushed):
            return _restored(from_raw(tracks, sidecar_of(self._pushed), "DM3D"), self._pushed)
        if dump.geometry is None:
            raise InputError("DM3D's image has no voxel size. Set it in Image > Properties.")
        return from_raw(tracks, Sidecar(dump.geometry), "DM3D")

    def run_macro(self, code: str, argument: str = "") -> str | None:
        """Run ImageJ macro code, and return the text that it returns.

        The macro gets `argument` from ``getArgument()``.
        """
        return self.call("run_macro", code, argument)

    def run_script(
        self, code: str, inputs: Mapping[str, Any] | None = None, *, extension: str = "py"
    ) -> dict[str, Any]:
        """Run a script in Jython, or in the language of another file `extension`.

        `inputs` become variables, and ``controls`` is DM3D's controller if DM3D is open. Returns
        the script's ``#@output`` values, or else its variable ``result`` under that name.
        """
        return self.call("run_script", code, extension, dict(inputs or {}))

    def _window_for(self, lineage: Lineage, window: Window | None) -> Window:
        window = window or self._window
        if window is None:
            raise InputError("Meshes need their image. Call show() with it first.")
        if not lineage.geometry.matches(window.movie.geometry):
            raise InputError(
                f"The meshes belong to an image of {lineage.geometry}, not to one of "
                f"{window.movie.geometry}. Show the image that they were made on."
            )
        return window


def fits(dump: Dump, lineage: Lineage) -> bool:
    """Whether DM3D's image covers the same space as a lineage's, so that coordinates agree."""
    return dump.geometry is not None and np.allclose(
        dump.geometry.extent, lineage.geometry.extent, rtol=_SAME_EXTENT
    )


def warn_of_broken(dump: Dump) -> None:
    """Name the meshes that could not be pulled."""
    for name, frame in dump.broken:
        log.warning("The mesh of %s in frame %d has blown up, and is left out.", name, frame)


def _restored(pulled: Lineage, pushed: Lineage) -> Lineage:
    """Swap in the pushed meshes for those that differ only by the trip to DM3D's coordinates."""
    geometry = pushed.geometry

    def travelled(mesh: Mesh, count: int | None = None) -> bytes:
        return geometry.from_normalized(geometry.to_normalized(mesh.vertices[:count])).tobytes()

    known = {
        (frame, travelled(mesh, 1)): mesh
        for track in pushed.tracks
        for frame, mesh in track.meshes.items()
    }

    def restore(frame: int, mesh: Mesh) -> Mesh:
        old = known.get((frame, mesh.vertices[:1].tobytes()))
        if old is None or not np.array_equal(old.faces, mesh.faces):
            return mesh
        return old if travelled(old) == mesh.vertices.tobytes() else mesh

    tracks = (
        replace(track, meshes={frame: restore(frame, mesh) for frame, mesh in track.meshes.items()})
        for track in pulled.tracks
    )
    return replace(pulled, tracks=tuple(tracks))


def _wrap(array: Any, voxel_size: VoxelSize | None, axes: str | None) -> Movie:
    """Make a movie of an array without reading it."""
    if voxel_size is None or (axes is None and len(array.shape) != 3):
        raise InputError("An array needs voxel_size=(z, y, x) in µm and, unless 3D, its axes.")
    dtype = np.dtype(array.dtype).newbyteorder("=")
    stack = Stack(
        "array",
        "?" * len(array.shape),
        tuple(array.shape),
        dtype,
        lambda index: np.asarray(array[index], dtype),
    )
    image = corrected(Image(Path("array"), stack), voxel_size=voxel_size, axes=axes or "ZYX")
    return replace(image.movie(), path=None)
