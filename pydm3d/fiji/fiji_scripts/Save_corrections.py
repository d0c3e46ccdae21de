"""Take the meshes in DM3D into their result folder, and update its labels, tracks and tables."""

import pydm3d_plugin as dm3d
from pydm3d_command import menu_command

with menu_command() as scratch:
    dm3d.save_corrections(dm3d.editor(), scratch)
