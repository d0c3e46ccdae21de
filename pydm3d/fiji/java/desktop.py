"""Everything that Python may ask of a running ImageJ."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jpype import JClass

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError
from pydm3d.fiji.channel import FijiClosed
from pydm3d.fiji.installation import DM3D_ADVICE
from pydm3d.fiji.java import dm3d, scripting
from pydm3d.fiji.java.images import OutlineLayer, hyperstack, scroll_to
from pydm3d.fiji.java.panel import Panel
from pydm3d.fiji.java.windows import on_swing_thread
from pydm3d.fiji.views import Abilities, Dump, Outline, Picture, Place, Request

_PATIENCE = 10.0  # seconds to wait for DM3D's queue
_PATIENCE_AT_EXIT = 2.0


class Desktop:
    """The ImageJ of this process. Images are known by their ImageJ IDs."""

    def __init__(self) -> None:
        self._headless = bool(JClass("java.awt.GraphicsEnvironment").isHeadless())
        self._images: dict[int, Any] = {}
        self._layers: dict[int, OutlineLayer] = {}
        self._dm3d: dm3d.Dm3d | None = None
        self._panel: Panel | None = None
        self._exit_hook: Any = None

    def abilities(self) -> Abilities:
        """Say what is running."""
        return Abilities(
            imagej=str(JClass("ij.IJ").getVersion()),
            java=str(JClass("java.lang.System").getProperty("java.version")),
            heap=int(JClass("java.lang.Runtime").getRuntime().maxMemory()),
            windows=not self._headless,
            dm3d=dm3d.is_installed(),
        )

    def show(self, picture: Picture, read: Callable[[int, int, int], Array]) -> int:
        """Open a virtual hyperstack, and return its ID."""
        image = hyperstack(picture, read)
        if not self._headless:
            image.show()
            image.setPosition(1, image.getNSlices() // 2 + 1, 1)
        self._images[int(image.getID())] = image
        return int(image.getID())

    def outline(self, image: int, source: Callable[[int, int], list[Outline]]) -> None:
        """Draw ``source(frame, z)`` on whichever slice of an image is on show."""
        if image in self._layers:
            self._layers[image].replace(source)
        else:
            self._layers[image] = OutlineLayer(self._images[image], source)
        self._layers[image].draw()

    def go_to(self, image: int, place: Place) -> None:
        """Move an image, and DM3D if it was given meshes, to a place, and draw a box there."""
        shown = self._images[image]
        if not self._headless and shown.getWindow() is None:
            shown.show()
        shown.setPosition(shown.getC(), place.z + 1, place.frame + 1)
        shown.setRoi(*place.box)
        scroll_to(shown, place.box)
        if image in self._layers:
            self._layers[image].draw()
        if self._dm3d is not None:
            with suppress(JClass("java.util.concurrent.RejectedExecutionException")):
                self._dm3d.go_to(place)

    def reread(self, image: int) -> None:
        """Fetch the plane on show again."""
        shown = self._images[image]
        shown.getProcessor().setPixels(shown.getStack().getPixels(shown.getCurrentSlice()))
        shown.updateAndDraw()

    def push(self, path: Path, image: int, channel: int, view_3d: bool) -> bool:
        """Load a mesh file into the open DM3D, or a new one. Return whether it has a 3D canvas."""
        if not dm3d.is_installed():
            raise InputError(f"This ImageJ has no DM3D. {DM3D_ADVICE}")
        if self._headless:
            raise InputError("DM3D needs windows, and Fiji was started without them.")
        self._dm3d = dm3d.Dm3d.running() or dm3d.Dm3d.start(view_3d)
        self._dm3d.load(path, self._images[image], channel, _PATIENCE)
        return bool(self._dm3d.controller.has3DViewer())

    def pull(self, path: Path, interrupt: bool) -> Dump:
        """Write DM3D's meshes to a file, first stopping a deformation if told to `interrupt`."""
        editor = self._editor()
        if interrupt:
            editor.controller.stopRunning()
        try:
            return editor.queued(
                lambda: editor.dump(path), _PATIENCE_AT_EXIT if interrupt else _PATIENCE
            )
        except InputError:
            if not interrupt:
                raise
            return editor.dump(path)

    def current_frame(self) -> int:
        """Return the frame that DM3D is on."""
        return int(self._editor().controller.getCurrentFrame())

    def pull_at_exit(self, path: Path | None, done: Callable[[Dump], None] | None) -> None:
        """Have DM3D's meshes written to `path` when Java exits, for whatever reason; or not."""
        runtime = JClass("java.lang.Runtime").getRuntime()
        if self._exit_hook is not None:
            runtime.removeShutdownHook(self._exit_hook)
            self._exit_hook = None
        if path is None or done is None:
            return

        def hook() -> None:
            with suppress(FijiClosed):
                done(self.pull(path, interrupt=True))

        self._exit_hook = JClass("java.lang.Thread")(JClass("java.lang.Runnable") @ hook)
        runtime.addShutdownHook(self._exit_hook)

    def halt(self) -> None:
        """Do the pull at exit, and end the process. Fiji's own shutdown can hang on its windows."""
        try:
            if self._exit_hook is not None:
                self._exit_hook.run()
        finally:
            JClass("java.lang.Runtime").getRuntime().halt(0)

    def open_panel(self, title: str, editable: bool, ask: Callable[[Request, int], None]) -> None:
        """Open the window with the review list."""

        def pass_on(request: Request, row: int) -> None:
            threading.Thread(target=ask, args=(request, row), daemon=True).start()

        on_swing_thread(lambda: setattr(self, "_panel", Panel(title, editable, pass_on)))

    def update_panel(self, status: str, rows: list[str] | None) -> None:
        """Change the panel's message and, unless None, its list."""
        if (panel := self._panel) is not None:
            on_swing_thread(lambda: panel.set_status(status))
            if rows is not None:
                on_swing_thread(lambda: panel.set_rows(rows))

    def close_panel(self) -> None:
        """Close the window with the review list."""
        if self._panel is not None:
            self._panel.window.dispose()
            self._panel = None

    def run_macro(self, code: str, argument: str) -> str | None:
        """Run a macro. Without windows, the image shown last is the current one."""
        current = next(reversed(self._images.values()), None) if self._headless else None
        return scripting.run_macro(code, argument, current)

    def run_script(self, code: str, extension: str, inputs: dict[str, Any]) -> dict[str, Any]:
        """Run a script, in which ``controls`` is DM3D's controller as in DM3D's own console."""
        if not self._headless and (editor := self._dm3d or dm3d.Dm3d.running()):
            inputs = {"controls": editor.controller, **inputs}
        return scripting.run_script(code, extension, inputs)

    def _editor(self) -> dm3d.Dm3d:
        editor = self._dm3d or (None if self._headless else dm3d.Dm3d.running())
        if editor is None:
            raise InputError("DM3D is not open, so there are no meshes to pull. Push some first.")
        return editor
