"""What the tests of the Fiji bridge share."""

import time
from pathlib import Path

import numpy as np

from pydm3d.core.geometry import Geometry
from pydm3d.io.images import write_movie

IMAGEJ, JYTHON = Path("/usr/share/java/ij.jar"), Path("/usr/share/java/jython.jar")
GEOMETRY = Geometry((14, 32, 84), (1.0, 0.5, 0.5), 60.0)
CENTRES = [(8.0, 8.0, 7.0), (21.0, 8.0, 7.0), (34.0, 8.0, 7.0)]
RADII = (3.0, 5.0)


def write_cells(path, n_frames=3):
    """Write label images of three drifting balls: nuclei in channel 1, and cells in channel 2."""
    z, y, x = np.indices(GEOMETRY.shape) * np.reshape(GEOMETRY.voxel_size, (3, 1, 1, 1))
    frames = np.zeros((n_frames, 2, *GEOMETRY.shape), np.uint8)
    for frame, channel, cell in np.ndindex(n_frames, 2, len(CENTRES)):
        cx, cy, cz = CENTRES[cell]
        distance = np.sqrt((x - cx - 0.3 * frame) ** 2 + (y - cy) ** 2 + (z - cz) ** 2)
        frames[frame, channel][distance < RADII[channel]] = cell + 1
    write_movie(path, frames, GEOMETRY, n_frames=n_frames, dtype=np.uint8, channels=("", ""))


def eventually(condition, seconds=120):
    """Return the first true value of something that another thread or process brings about."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


PRESS = """
from java.awt import Container, EventQueue, Frame
from javax.swing import JButton
parts = [f for f in Frame.getFrames() if f.isVisible() and f.getTitle().startswith("pydm3d:")]
for part in parts:
    parts += part.getComponents() if isinstance(part, Container) else []
    if isinstance(part, JButton) and part.getText() == label:
        EventQueue.invokeAndWait(lambda: part.doClick())
        result = True
"""


def press(fiji, label):
    """Click a button of the review window; return whether there is one."""
    return bool(fiji.run_script(PRESS, {"label": label})["result"])


def log_of(fiji):
    """Return the text of ImageJ's Log window."""
    return fiji.run_macro('return "" + getInfo("log");')


RUN_SCRIPT = """
import sys
from ij import IJ, Macro
from java.lang import RuntimeException, Thread
sys.path.insert(0, library)
Thread.currentThread().setName("Run$_test")  # ImageJ gives options only to threads so named.
Macro.setOptions(options)
IJ.redirectErrorMessages(True)
IJ.log("\\\\Clear")
try:
    execfile(script, {"__name__": "__main__"})
except RuntimeException as error:
    if error.getMessage() != Macro.MACRO_CANCELED:
        raise
finally:
    IJ.redirectErrorMessages(False)
result = "".join(line for line in (IJ.getLog() or "").splitlines() if line.startswith("Error: "))
"""


def run_menu_script(fiji, layout, name, options=""):
    """Run an installed script with its dialog filled in; return the error it shows, or ""."""
    script = layout / "scripts" / "Plugins" / "pydm3d" / f"{name}.py"
    inputs = {"script": str(script), "library": str(layout / "jars" / "Lib"), "options": options}
    return fiji.run_script(RUN_SCRIPT, inputs)["result"]
