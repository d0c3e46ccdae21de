"""Save the corrections in DM3D, and teach the network from all corrected frames of the result."""

import pydm3d_plugin as dm3d
from ij import WindowManager
from ij.gui import GenericDialog
from pydm3d_command import ask, menu_command, pydm3d, unused

with menu_command() as scratch:
    dialog = GenericDialog("pydm3d: train")
    dialog.addNumericField("Minutes", 5, 1)
    ask(dialog)
    minutes = dialog.getNextNumber()
    controller = dm3d.running()
    if controller and controller.hasOriginalPlus() and controller.getAllTracks():
        folder, kind = dm3d.save_corrections(controller, scratch)
    else:
        folder, kind = dm3d.result_of(WindowManager.getCurrentImage())
    model = unused("%s-%s" % (folder.getAbsolutePath(), kind), ".model")
    pydm3d("train", folder, kind=kind, minutes=minutes, output=model)
