"""Label images open as whole numbers on their image's grid."""

import numpy as np
import pytest
import tifffile
from image_files import PIXELS, imagej

from pydm3d.core.errors import InputError
from pydm3d.io.images import open_movie
from pydm3d.io.labels import open_labels


def test_labels_borrow_axes_and_calibration_from_their_image(tmp_path):
    movie = open_movie(imagej(tmp_path / "a.tif"))
    tifffile.imwrite(tmp_path / "masks.tif", PIXELS[:, 0].astype(np.float32))
    labels = open_labels(tmp_path / "masks.tif", like=movie)
    assert labels.geometry == movie.geometry and labels.read(2).dtype == labels.dtype == np.uint32
    np.testing.assert_array_equal(labels.read(2), PIXELS[2, 0])
    tifffile.imwrite(tmp_path / "masks.tif", PIXELS[:, 0, :, 1:])
    with pytest.raises(InputError, match="does not fit"):
        open_labels(tmp_path / "masks.tif", like=movie)
    for wrong in (PIXELS[:, 0] / 7, -PIXELS[:, 0].astype(np.int16)):
        tifffile.imwrite(tmp_path / "masks.tif", wrong)
        with pytest.raises(InputError, match="not a label image"):
            open_labels(tmp_path / "masks.tif", like=movie).read(0)
    with pytest.raises(InputError, match="2 channels"):
        open_labels(tmp_path / "a.tif")


def test_packed_training_labels_are_read_as_objects(golden):
    labels = open_labels(golden / "iso" / "training_from_labels.tif")
    assert np.unique(labels.read(0)).tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(labels.read(0, 0, slice(30, 32)), labels.read(0)[30:32])
