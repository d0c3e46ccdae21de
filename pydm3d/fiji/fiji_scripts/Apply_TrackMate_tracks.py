"""Give the meshes in DM3D the links and divisions that were saved in TrackMate."""

import pydm3d_plugin as dm3d
from ij.gui import GenericDialog
from java.io import File
from pydm3d_command import ask, menu_command

with menu_command() as scratch:
    controller = dm3d.editor()
    sent = dm3d.image_of(controller).getProperty("pydm3d.trackmate")
    dialog = GenericDialog("pydm3d: apply TrackMate's tracks")
    dialog.addFileField("TrackMate file", sent or "")
    ask(dialog)
    dm3d.relink(controller, scratch, from_trackmate=File(dialog.getNextString().strip()))
