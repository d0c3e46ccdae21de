"""Run by Jython: prints what ImageJ 1 finds in each image or ROI file named."""

import json
import sys

from ij import IJ
from ij.io import RoiDecoder

for path in sys.argv[1:]:
    if path.endswith(".roi"):
        roi = RoiDecoder.open(path)
        facts = {
            "position": [roi.getCPosition(), roi.getZPosition(), roi.getTPosition()],
            "pixels": [[point.x, point.y] for point in roi.getContainedPoints()],
        }
    else:
        image = IJ.openImage(path)
        scale, stack = image.getCalibration(), image.getStack()
        last = stack.getProcessor(image.getStackIndex(2, 4, 3))
        facts = {
            "xyczt": list(image.getDimensions()),
            "voxel": [scale.pixelDepth, scale.pixelHeight, scale.pixelWidth],
            "unit": scale.getUnit(),
            "interval": [scale.frameInterval, scale.getTimeUnit()],
            "label": stack.getSliceLabel(2),
            "row": [last.getf(x, 5) for x in range(image.getWidth())],
        }
    print(json.dumps(facts))
