"""Give the meshes in DM3D the links and divisions that were saved in TrackMate."""

import pydm3d_plugin as dm3d
from ij.gui import GenericDialog
from java.io import File
from pydm3d_command import ask, menu_command, pydm3d

with menu_command() as scratch:
    controller = dm3d.editor()
    sent = dm3d.image_of(controller).getProperty("pydm3d.trackmate")
    dialog = GenericDialog("pydm3d: apply TrackMate's tracks")
    dialog.addFileField("TrackMate file", sent or "")
    ask(dialog)
    xml = File(dialog.getNextString().strip())

    def apply_tracks(meshes, image, output):
        """Run the command."""
        pydm3d("track", meshes, "--image", image, output=output, from_trackmate=xml)

    dm3d.transform(controller, scratch, apply_tracks)
