"""Link the meshes in DM3D into lineages, over the whole movie."""

import pydm3d_plugin as dm3d
from ij.gui import GenericDialog
from pydm3d_command import ask, menu_command

with menu_command() as scratch:
    controller = dm3d.editor()
    dialog = GenericDialog("pydm3d: track")
    dialog.addCheckbox("Keep the present links, and join only loose ends", True)
    ask(dialog)
    dm3d.relink(controller, scratch, keep_links=dialog.getNextBoolean())
