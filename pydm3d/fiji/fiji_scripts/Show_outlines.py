"""Draw the meshes in DM3D, or else those of a file, as outlines on the slices of their image."""

import pydm3d_plugin as dm3d
from ij.gui import GenericDialog
from java.io import File
from pydm3d_command import ask, current_image, image_arguments, menu_command, show_outlines

with menu_command() as scratch:
    controller = dm3d.running()
    if controller and controller.hasOriginalPlus() and controller.getAllTracks():
        image, meshes = dm3d.image_of(controller), dm3d.save_meshes(controller, scratch)
    else:
        image = current_image()
        dialog = GenericDialog("pydm3d: show outlines")
        dialog.addFileField("Meshes (.bmf)", "")
        ask(dialog)
        meshes = File(dialog.getNextString().strip())
    show_outlines(image, meshes, scratch, image_arguments(image, File(scratch, "image")))
