"""The DM3D plugin, driven through its own controller, reader and writer."""

import traceback
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
from jpype import JClass, JException

from pydm3d.core.errors import InputError
from pydm3d.core.files import replacing
from pydm3d.core.geometry import Geometry
from pydm3d.fiji.java.windows import components
from pydm3d.fiji.views import Dump, Place
from pydm3d.io.units import micrometres

# DM3D makes an object of every node, edge and triangle, which takes this many times the file.
_HEAP_PER_BYTE = 7
_FARTHEST = 1e6  # in image widths


def plugin_class(name: str) -> Any:
    """Return a class from ImageJ's plugins, or None if it is not installed."""
    try:
        return JClass(JClass("ij.IJ").getClassLoader().loadClass(name))
    except JClass("java.lang.ClassNotFoundException"):
        return None


def is_installed() -> bool:
    """Whether this ImageJ has DM3D."""
    return plugin_class("deformablemesh.SegmentationController") is not None


class Dm3d:
    """One DM3D, whose work all goes through a queue."""

    def __init__(self, controller: Any) -> None:
        self.controller = controller
        self._image: int | None = None

    @property
    def same_image(self) -> bool:
        """Whether DM3D still shows the image that `load` gave it."""
        shown = self.controller.getMeshImageStack().getOriginalPlus()
        return shown is not None and shown.getID() == self._image

    @classmethod
    def running(cls) -> Dm3d | None:
        """Return the DM3D whose control panel is open. It has no accessor for its controller."""
        panel = plugin_class("deformablemesh.gui.ControlFrame")
        if panel is None or panel.instance is None or not panel.instance.isVisible():
            return None
        for part in components(panel.instance):
            buttons = isinstance(part, JClass("javax.swing.JButton"))
            for listener in part.getActionListeners() if buttons else []:
                for field in listener.getClass().getDeclaredFields():
                    if field.getType() == panel.class_:
                        controller = panel.class_.getDeclaredField("segmentationController")
                        field.setAccessible(True)
                        controller.setAccessible(True)
                        return cls(controller.get(field.get(listener)))
        return None

    @classmethod
    def start(cls, view_3d: bool) -> Dm3d:
        """Open DM3D, without its 3D canvas if that is unwanted or cannot be made."""
        frames = JClass("java.awt.Frame")
        before = list(frames.getFrames())
        if view_3d:
            try:
                plugin = plugin_class("deformablemesh.Deforming3DMesh_Plugin")
                return cls(plugin.createDeformingMeshApplication())
            except JException:  # Java 3D has many ways to say that there is no OpenGL.
                traceback.print_exc()
                for frame in frames.getFrames():
                    if frame not in before:
                        frame.dispose()
        return cls(plugin_class("DeformingMeshSans3D").createDeformingMeshApplication())

    def queued(self, work: Callable[[], Any], patience: float) -> Any:
        """Do `work` after all that DM3D has been asked so far, if its turn comes in time."""
        outcome: Future[Any] = Future()

        def execute() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work())
                except Exception as error:  # Raised again below, instead of in a dialog.
                    outcome.set_exception(error)

        try:
            self.controller.submit(execute)
            outcome.exception(patience)
        except JClass("java.util.concurrent.RejectedExecutionException"):
            return work()  # DM3D was closed, so nothing else touches its meshes.
        except TimeoutError:
            if outcome.cancel():
                raise InputError("DM3D is busy. Stop its deformation, then try again.") from None
        return outcome.result()

    def load(self, path: Path, image: Any, channel: int, patience: float) -> None:
        """Give DM3D an image and the meshes of a file. DM3D's undo brings back those it had."""
        heap = JClass("java.lang.Runtime").getRuntime().maxMemory()
        voxels = image.getWidth() * image.getHeight() * image.getNSlices()
        needed = _HEAP_PER_BYTE * path.stat().st_size + 8 * voxels
        if needed > heap:
            raise InputError(
                f"DM3D needs about {needed / 2**30:.1f} GB for these meshes and one frame, and "
                f"Fiji has {heap / 2**30:.1f} GB. Open fewer --frames, or give it more --memory."
            )
        had_meshes = not self.controller.getAllTracks().isEmpty()

        def work() -> None:
            reader = plugin_class("deformablemesh.io.MeshReader")
            tracks = reader.loadMeshes(JClass("java.io.File")(str(path)))
            self.controller.setOriginalPlus(image, channel)
            self.controller.setMeshTracks(tracks)
            self._image = int(image.getID())
            if not had_meshes:  # Else one undo too many would delete every mesh.
                self.controller.clearHistory()

        self.queued(work, patience)

    def dump(self, path: Path) -> Dump:
        """Write the meshes to a file at once, leaving out any that have blown up."""
        tracks, broken = JClass("java.util.ArrayList")(), []
        for track in self.controller.getAllTracks():
            meshes = track.getTrack()  # a copy
            for frame, mesh in list(meshes.items()):
                if not np.abs(memoryview(mesh.positions)).max(initial=0) < _FARTHEST:
                    broken.append((str(track.getName()), int(frame)))
                    meshes.remove(frame)
            copy = type(track)(track.getName(), track.getColor())
            copy.putAll(meshes)
            tracks.add(copy)
        with replacing(path) as temporary:
            writer = plugin_class("deformablemesh.io.MeshWriter")
            writer.saveMeshes(JClass("java.io.File")(str(temporary)), tracks)
        return Dump(self.geometry(), self.same_image, tuple(broken))

    def geometry(self) -> Geometry | None:
        """Return the grid of DM3D's image in µm, if it has an image in a unit of length."""
        stack = self.controller.getMeshImageStack()
        unit = str(stack.getUnits())
        sides = [micrometres(float(side), unit) for side in stack.pixel_dimensions]
        if not self.controller.hasOriginalPlus() or not all(sides):
            return None
        shape = (stack.getNSlices(), stack.getHeightPx(), stack.getWidthPx())
        return Geometry(shape, sides[::-1])  # type: ignore[arg-type]

    def go_to(self, place: Place) -> None:
        """Show a frame, select a track, and move the slicing plane and the 3D view there."""
        controller = self.controller
        controller.toFrame(place.frame)
        named = (track for track in controller.getAllTracks() if track.getName() == place.track)
        controller.selectMeshTrack(next(named, None))
        controller.setFurrowForCurrentFrame(place.centre, [0.0, 0.0, 1.0])
        if controller.has3DViewer():
            controller.getMeshFrame3D().centerView(place.centre)
