"""Jython: moving meshes into and out of the DM3D plugin, and into a result folder."""

from __future__ import unicode_literals

import threading

from ij import IJ
from ij.gui import GenericDialog
from java.awt import Container, Frame
from java.io import File
from java.lang import ClassNotFoundException, Throwable
from javax.swing import JButton
from pydm3d_command import Problem, ask, image_arguments, pydm3d

ADVICE = (
    "To add DM3D: choose Help > Update > Manage Update Sites, add "
    "https://sites.imagej.net/Odinsbane and restart Fiji."
)
_PATIENCE = 10  # seconds


def plugin_class(name):
    """Return a class from ImageJ's plugins, or None if it is not installed."""
    try:
        return IJ.getClassLoader().loadClass(name)
    except ClassNotFoundException:
        return None


def has_dm3d():
    """Whether DM3D is installed."""
    return plugin_class("deformablemesh.SegmentationController") is not None


def running():
    """Return the controller of the open DM3D, or None. DM3D has no accessor for it."""
    panel = plugin_class("deformablemesh.gui.ControlFrame")
    if panel is None or panel.instance is None or not panel.instance.isVisible():
        return None
    parts = [panel.instance]
    for part in parts:
        parts += part.getComponents() if isinstance(part, Container) else []
        for listener in part.getActionListeners() if isinstance(part, JButton) else []:
            for field in listener.getClass().getDeclaredFields():
                if field.getType() == panel:
                    field.setAccessible(True)
                    owner = field.get(listener)
                    controller = owner.getClass().getDeclaredField("segmentationController")
                    controller.setAccessible(True)
                    return controller.get(owner)
    return None


def start():
    """Open DM3D, without its 3D canvas where OpenGL is missing, and return its controller."""
    before = list(Frame.getFrames())
    try:
        plugin = plugin_class("deformablemesh.Deforming3DMesh_Plugin")
        return plugin.createDeformingMeshApplication()
    except Throwable:
        for frame in Frame.getFrames():
            if frame not in before:
                frame.dispose()
        return plugin_class("DeformingMeshSans3D").createDeformingMeshApplication()


def editor():
    """Return the controller of the open DM3D, which must have an image."""
    controller = running()
    if controller is None or not controller.hasOriginalPlus():
        advice = "Open the image and its meshes in DM3D first." if has_dm3d() else ADVICE
        raise Problem("This command works on the meshes in DM3D. " + advice)
    return controller


def image_of(controller):
    """Return the image in DM3D."""
    return controller.getMeshImageStack().getOriginalPlus()


def settle(controller):
    """Wait until DM3D has done all that it was asked to."""
    done = threading.Event()
    controller.submit(lambda: done.set())
    if not done.wait(_PATIENCE):
        raise Problem("DM3D is busy. Stop its deformation, then try again.")


def save_meshes(controller, scratch):
    """Write DM3D's meshes to a new file, and return it."""
    settle(controller)
    meshes = File(scratch, "dm3d.bmf")
    plugin_class("deformablemesh.io.MeshWriter").saveMeshes(meshes, controller.getAllTracks())
    return meshes


def load_meshes(controller, meshes):
    """Replace DM3D's meshes by those of a file. DM3D's undo brings back the old ones."""
    controller.setMeshTracks(plugin_class("deformablemesh.io.MeshReader").loadMeshes(meshes))
    settle(controller)


def transform(controller, scratch, run):
    """Replace DM3D's meshes by what ``run(meshes, image, output)`` writes."""
    meshes, output = save_meshes(controller, scratch), File(scratch, "new.bmf")
    state = controller.getCurrentState()
    run(meshes, image_arguments(image_of(controller), File(scratch, "image")), output)
    if controller.getCurrentState() != state:
        raise Problem("You edited the meshes meanwhile, so they are left as they are. Try again.")
    load_meshes(controller, output)


def relink(controller, scratch, **options):
    """Run ``pydm3d track`` on DM3D's meshes."""
    if image_of(controller).getProperty("pydm3d.partial"):
        raise Problem(
            "DM3D holds only some of the frames, and tracking needs them all. Quit Fiji, and run "
            "pydm3d track on the result folder."
        )

    def track(meshes, image, output):
        report = pydm3d("track", meshes, "--image", image, output=output, quiet=True, **options)
        IJ.log("Now in DM3D: " + report.rpartition(": ")[2])

    transform(controller, scratch, track)


def result_of(image):
    """Return the result folder and kind of mesh that go with an image, asking if unknown."""
    if image is not None and image.getProperty("pydm3d.result"):
        return File(image.getProperty("pydm3d.result")), image.getProperty("pydm3d.kind")
    dialog = GenericDialog("pydm3d: which result?")
    dialog.addDirectoryField("Result folder", "")
    dialog.addChoice("Meshes", ["nuclei", "membranes"], "nuclei")
    ask(dialog)
    return File(dialog.getNextString().strip()), dialog.getNextChoice()


def save_corrections(controller, scratch):
    """Take DM3D's meshes into their result folder; return that and their kind."""
    image = image_of(controller)
    folder, kind = result_of(image)
    meshes, frames = save_meshes(controller, scratch), image.getProperty("pydm3d.frames")
    pydm3d("fiji", "pull", folder, meshes, kind=kind, frames=frames)
    return folder, kind
