"""Jython: running pydm3d's command line from Fiji, with progress, and errors in words."""

from __future__ import unicode_literals

import re
import textwrap
import threading
from contextlib import contextmanager

from ij import IJ, ImagePlus, WindowManager
from ij.gui import Overlay
from ij.io import FileSaver, RoiDecoder
from java.io import BufferedReader, File, InputStreamReader
from java.lang import ProcessBuilder
from java.nio.file import Files
from java.util.concurrent import TimeUnit
from java.util.zip import ZipFile
from pydm3d_settings import PYTHON

_PROGRESS = re.compile(r".*: (\d+)/(\d+)$")


class Problem(Exception):
    """Something to tell the user. Without a message, they have cancelled."""


@contextmanager
def menu_command():
    """Yield a scratch folder for one command, and show a `Problem` in a dialog and the Log."""
    scratch = Files.createTempDirectory("pydm3d-").toFile()
    try:
        yield scratch
    except Problem as problem:
        if problem.args:
            IJ.log("Error: " + problem.args[0])
            lines = textwrap.wrap(problem.args[0], 90, break_long_words=False)
            IJ.error("pydm3d", "\n".join(lines))
    finally:
        for leftover in scratch.listFiles():
            leftover.delete()
        scratch.delete()


def ask(dialog):
    """Show a dialog, and end the command if it is cancelled."""
    dialog.showDialog()
    if dialog.wasCanceled():
        raise Problem


def pydm3d(*arguments, **options):
    """Run a command and return its last line. Esc stops it.

    An argument may be a list of several. An option such as ``keep_links=True`` becomes
    ``--keep-links``, and one that is None, False or empty is left out.
    With ``quiet=True`` only warnings reach the Log window.
    """
    quiet = options.pop("quiet", False)
    command = [PYTHON, "-P", "-X", "utf8", "-m", "pydm3d"]
    for argument in arguments:
        command += map(_text, argument if isinstance(argument, list) else [argument])
    for name, value in options.items():
        if value is not None and value is not False and value != "":
            flag = "--" + name.replace("_", "-")
            command.append(flag if value is True else flag + "=" + _text(value))
    if not File(PYTHON).exists():
        raise Problem("pydm3d is no longer at %s. In a terminal, run: pydm3d fiji install" % PYTHON)
    IJ.resetEscape()
    IJ.showStatus("pydm3d %s... (Esc stops it)" % arguments[0])
    process = ProcessBuilder(command).redirectErrorStream(True).start()
    process.getOutputStream().close()
    stopped = threading.Event()
    threading.Thread(target=_stop_on_escape, args=(process, stopped)).start()
    try:
        last, error = _follow(process, quiet)
    except Exception:
        if not stopped.is_set():  # Stopping the process closes its output.
            raise
    finally:
        IJ.showProgress(1.0)
        IJ.showStatus("")
    if stopped.is_set():
        IJ.log("pydm3d was stopped.")
        raise Problem
    if process.waitFor():
        raise Problem(error or "pydm3d stopped unexpectedly. " + last)
    return last


def _text(value):
    return value.getAbsolutePath() if isinstance(value, File) else "%s" % value


def _stop_on_escape(process, stopped):
    while not process.waitFor(200, TimeUnit.MILLISECONDS):
        if IJ.escapePressed():
            stopped.set()
            process.destroy()


def _follow(process, quiet):
    output = BufferedReader(InputStreamReader(process.getInputStream(), "UTF-8"))
    last = error = ""
    for last in iter(output.readLine, None):
        step = _PROGRESS.match(last)
        if error or last.startswith("Error: "):
            error += " " + last if error else last[len("Error: ") :]
        elif step:
            IJ.showStatus("pydm3d: %s (Esc stops it)" % last)
            IJ.showProgress(float(step.group(1)) / int(step.group(2)))
        elif not quiet or last.startswith("Warning: "):
            IJ.log(last)
    return last, error


def current_image():
    """Return the image in front."""
    image = WindowManager.getCurrentImage()
    if image is None:
        raise Problem("Open an image first.")
    return image


def source_of(image):
    """Return the file that an image came from, or None."""
    if image.getProperty("pydm3d.image"):
        return File(image.getProperty("pydm3d.image"))
    info = image.getOriginalFileInfo()
    return File(info.directory, info.fileName) if info and info.directory else None


def unused(stem, extension):
    """Return a file that does not exist yet: the name as given, or with a number."""
    candidate, number = File(stem + extension), 1
    while candidate.exists():
        number += 1
        candidate = File("%s-%d%s" % (stem, number, extension))
    return candidate


def image_arguments(image, stem):
    """Return the arguments that name an image: a file, and then its voxel size.

    The file is the image's own if that is up to date, or else a copy named after `stem`.
    """
    own = None if image.changes else source_of(image)
    width, height, channels, slices, frames = image.getDimensions()
    sides = image.getCalibration()
    facts = [frames, channels, slices, height, width]
    facts += [sides.pixelDepth, sides.pixelHeight, sides.pixelWidth, sides.getUnit()]
    answer = pydm3d("fiji", "holds", own or "unsaved", facts, quiet=True).split()
    voxel_size = ["--voxel-size"] + answer[1:]
    if own and answer[0] == "yes":
        return [own] + voxel_size
    # Saving the image itself would rename it and make it look saved.
    twin = ImagePlus(image.getTitle(), image.getStack())
    twin.setDimensions(channels, slices, frames)
    twin.setOpenAsHyperStack(True)
    twin.setCalibration(sides)
    copy = unused(stem.getAbsolutePath(), ".tif")
    copy.getParentFile().mkdirs()
    if not FileSaver(twin).saveAsTiff(copy.getPath()):
        raise Problem("The image could not be saved as %s." % copy.getPath())
    return [copy] + voxel_size


def show_outlines(image, meshes, scratch, pixels):
    """Draw meshes in an image's overlay. `pixels` are its `image_arguments`."""
    rois = File(scratch, "outlines.zip")
    pydm3d("convert", meshes, rois, "--image", pixels, quiet=True)
    overlay = Overlay()
    for roi in image.getOverlay() or []:
        if roi.getProperty("pydm3d") is None:  # What the user drew stays.
            overlay.add(roi)
    archive = ZipFile(rois)
    try:
        for entry in archive.entries():
            roi = RoiDecoder.openFromByteArray(archive.getInputStream(entry).readAllBytes())
            roi.setProperty("pydm3d", "outline")
            overlay.add(roi)
    finally:
        archive.close()
    image.setOverlay(overlay)
