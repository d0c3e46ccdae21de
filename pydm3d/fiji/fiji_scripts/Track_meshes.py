"""Link the meshes in DM3D into lineages, over the whole movie."""

import pydm3d_plugin as dm3d
from ij.gui import GenericDialog
from pydm3d_command import ask, menu_command, pydm3d

with menu_command() as scratch:
    controller = dm3d.editor()
    dialog = GenericDialog("pydm3d: track")
    dialog.addCheckbox("Keep the present links, and join only loose ends", True)
    ask(dialog)
    keep = dialog.getNextBoolean()

    def track(meshes, image, output):
        """Run the command."""
        pydm3d("track", meshes, "--image", image, output=output, keep_links=keep)

    dm3d.transform(controller, scratch, track)
