"""Segment and track the current image, saved or not, and load the result into DM3D."""

import pydm3d_plugin as dm3d
from ij import IJ
from ij.gui import GenericDialog
from java.io import File
from pydm3d_command import (
    Problem,
    ask,
    current_image,
    image_arguments,
    menu_command,
    pydm3d,
    show_outlines,
    source_of,
)

with menu_command() as scratch:
    image = current_image()
    source = source_of(image)
    beside = source.getParent() if source else IJ.getDirectory("home")
    choices = ["none"] + [str(number + 1) for number in range(image.getNChannels())]
    dialog = GenericDialog("pydm3d: segment")
    dialog.addDirectoryField("Result folder", File(beside, image.getShortTitle() + "-pydm3d").path)
    dialog.addChoice("Nuclei channel", choices, str(image.getC()))
    dialog.addChoice("Membranes channel", choices, "none")
    dialog.addNumericField("Diameter (0 to estimate)", 0, 1, 6, "micron")
    dialog.addChoice("Pixels are", ["image", "distance", "labels"], "image")
    dialog.addFileField("Model (empty for the built-in one)", "")
    dialog.addCheckbox("Overwrite an earlier result", False)
    ask(dialog)
    chosen = dialog.getNextString().strip()
    nuclei, membranes = dialog.getNextChoiceIndex(), dialog.getNextChoiceIndex()
    if not chosen or not (nuclei or membranes):
        raise Problem("Choose a result folder, and the channel of the nuclei or the membranes.")
    folder = File(chosen).getAbsoluteFile()

    pixels = image_arguments(image, File(folder.path + "-image"))
    pydm3d(
        "segment",
        pixels,
        "--from=" + dialog.getNextChoice(),
        output=folder,
        nuclei=nuclei or None,
        membranes=membranes or None,
        diameter=dialog.getNextNumber() or None,
        model=dialog.getNextString().strip(),
        overwrite=dialog.getNextBoolean(),
    )
    kind = "nuclei" if nuclei else "membranes"
    meshes = File(folder, kind + ".bmf")
    image.setProperty("pydm3d.result", folder.path)
    image.setProperty("pydm3d.kind", kind)
    image.setProperty("pydm3d.frames", "0:%d" % image.getNFrames())
    image.setProperty("pydm3d.partial", None)
    if dm3d.has_dm3d():
        controller = dm3d.running() or dm3d.start()
        controller.setOriginalPlus(image, (nuclei or membranes) - 1)
        dm3d.load_meshes(controller, meshes)
        IJ.log("Correct the meshes in DM3D, then choose Plugins > pydm3d > Save corrections.")
    else:
        show_outlines(image, meshes, scratch, pixels)
        IJ.log("The meshes are shown as outlines. " + dm3d.ADVICE)
