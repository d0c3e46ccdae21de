"""Virtual hyperstacks, and outlines drawn on the slice that is on show."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from jpype import JArray, JByte, JClass, JFloat, JProxy, JShort

from pydm3d.core.arrays import Array
from pydm3d.fiji.channel import FijiClosed
from pydm3d.fiji.java.stack_class import stack_class
from pydm3d.fiji.views import Outline, Picture

_PIXELS = {
    8: ("ByteProcessor", JByte, "duplicate"),
    16: ("ShortProcessor", JShort, "asShortBuffer"),
    32: ("FloatProcessor", JFloat, "asFloatBuffer"),
}


def hyperstack(picture: Picture, read: Callable[[int, int, int], Array]) -> Any:
    """Return a calibrated ImagePlus that gets each plane from ``read(frame, channel, z)``."""
    geometry, channels = picture.geometry, len(picture.ranges)
    slices, height, width = geometry.shape
    name, element, typed_view = _PIXELS[picture.bits]
    processor, array = JClass(f"ij.process.{name}"), JArray(element)
    # Planes pass through a buffer of Java's own. That copies ten times faster than JPype's
    # conversion does, and Java never holds memory that Python may free.
    buffer = JClass("java.nio.ByteBuffer").allocateDirect(height * width * picture.bits // 8)
    buffer.order(JClass("java.nio.ByteOrder").nativeOrder())
    buffer_bytes, in_use = np.frombuffer(buffer, np.uint8), threading.Lock()

    def plane(number: int) -> Any:
        frame, z, channel = np.unravel_index(number - 1, (picture.n_frames, slices, channels))
        values, pixels = read(int(frame), int(channel), int(z)), array(height * width)
        with in_use:
            buffer_bytes[:] = values.ravel().view(np.uint8)
            getattr(buffer, typed_view)().get(pixels)
        return processor(width, height, pixels, None)

    stack = stack_class()(
        width, height, picture.n_frames * slices * channels, f"{picture.bits}-bit"
    )
    stack.planes = JProxy("java.util.function.IntFunction", {"apply": plane})
    image = JClass("ij.ImagePlus")(picture.title, stack)
    image.setDimensions(channels, slices, picture.n_frames)
    image.setOpenAsHyperStack(True)
    calibration = image.getCalibration()
    calibration.setUnit("micron")
    calibration.pixelDepth, calibration.pixelHeight, calibration.pixelWidth = geometry.voxel_size
    calibration.frameInterval = geometry.frame_interval or 0.0
    if channels > 1:
        composite = JClass("ij.CompositeImage")
        image = composite(image, composite.COMPOSITE)
    image.setIgnoreFlush(True)  # DM3D goes on reading it after its window is closed.
    for key, value in picture.properties.items():
        image.setProperty(key, value)
    if picture.palette is not None:
        red, green, blue = (JArray(JByte)(part.view(np.int8)) for part in picture.palette)
        image.setLut(JClass("ij.process.LUT")(red, green, blue))
    for channel, (low, high) in reversed(list(enumerate(picture.ranges, 1))):
        image.setPositionWithoutUpdate(channel, slices // 2 + 1, 1)
        image.setDisplayRange(low, high)
    return image


def scroll_to(image: Any, box: tuple[int, int, int, int]) -> None:
    """Bring a box (x, y, width, height) to the middle of a window that is zoomed in."""
    if (canvas := image.getCanvas()) is not None:
        (x, y, width, height), view = box, canvas.getSrcRect()
        view.x = max(0, min(x + (width - view.width) // 2, image.getWidth() - view.width))
        view.y = max(0, min(y + (height - view.height) // 2, image.getHeight() - view.height))
        image.draw()


class OutlineLayer:
    """Keeps an image's overlay to the outlines of its current slice, fetched when needed."""

    def __init__(self, image: Any, source: Callable[[int, int], list[Outline]]) -> None:
        self._image, self._source = image, source
        self._shown: tuple[int, int] | None = None
        self._drawing = threading.Lock()
        methods = {
            "imageUpdated": self._updated,
            "imageOpened": lambda _: None,
            "imageClosed": lambda _: None,
            "imageSaved": lambda _: None,
        }
        self._listener = JProxy("ij.ImageListener", methods)
        image.addImageListener(self._listener)

    def replace(self, source: Callable[[int, int], list[Outline]]) -> None:
        """Take the outlines from another source from now on."""
        with self._drawing:
            self._source, self._shown = source, None

    def draw(self) -> None:
        """Bring the overlay up to date."""
        with self._drawing, suppress(FijiClosed):
            place = (int(self._image.getT()) - 1, int(self._image.getZ()) - 1)
            if place == self._shown:
                return
            overlay = self._image.getOverlay() or JClass("ij.gui.Overlay")()
            overlay = overlay.duplicate()
            for roi in overlay.toArray():
                if roi.getProperty("pydm3d") is not None:  # What the user drew stays.
                    overlay.remove(roi)
            for outline in self._source(*place):
                overlay.add(_polygon(outline))
            self._image.setOverlay(overlay)
            self._shown = place

    def _updated(self, image: Any) -> None:
        if image.getID() == self._image.getID():
            threading.Thread(target=self.draw, daemon=True).start()


def _polygon(outline: Outline) -> Any:
    polygon = JClass("ij.gui.PolygonRoi")
    x, y = (JArray(JFloat)(np.ascontiguousarray(part, np.float32)) for part in outline.corners.T)
    roi = polygon(x, y, polygon.POLYGON)
    roi.setName(outline.name)
    roi.setProperty("pydm3d", "outline")
    roi.setStrokeColor(JClass("java.awt.Color").decode(outline.colour))
    return roi
