"""Open the meshes in DM3D as spots and tracks in TrackMate."""

import pydm3d_plugin as dm3d
from ij import IJ
from ij.gui import GenericDialog
from java.io import File
from pydm3d_command import Problem, ask, image_arguments, menu_command, pydm3d, source_of, unused

with menu_command() as scratch:
    controller = dm3d.editor()
    loader = dm3d.plugin_class("fiji.plugin.trackmate.LoadTrackMatePlugIn")
    if loader is None:
        raise Problem("This Fiji has no TrackMate. Restore it with Help > Update.")
    image = dm3d.image_of(controller)
    source = source_of(image)
    beside = source.getParent() if source else IJ.getDirectory("home")
    suggestion = unused(File(beside, image.getShortTitle() + "-tracks").path, ".xml")
    dialog = GenericDialog("pydm3d: send to TrackMate")
    dialog.addFileField("New TrackMate file", suggestion.path)
    ask(dialog)
    xml = File(dialog.getNextString().strip()).getAbsoluteFile()

    pixels = image_arguments(image, File(xml.path.rsplit(".", 1)[0] + "-image"))
    meshes = dm3d.save_meshes(controller, scratch)
    pydm3d("convert", meshes, xml, "--image", pixels, quiet=True)
    image.setProperty("pydm3d.trackmate", xml.path)
    IJ.log("Edit and save in TrackMate, then choose Plugins > pydm3d > Apply TrackMate tracks.")
    loader().run(xml.path)
