"""A folder with a file for each frame, channel or slice is one movie."""

import logging

import numpy as np
import pytest
import tifffile
from image_files import PIXELS, VOXEL, assert_same, imagej, in_order

from pydm3d.core.errors import InputError
from pydm3d.io.images import open_movie


def save_frames(folder, names, **options):
    for name, frame in zip(names, in_order("TZCYX"), strict=False):
        imagej(folder / name, frame, said={"axes": "ZCYX"}, **options)


def test_a_folder_is_a_movie_in_natural_order(tmp_path):
    save_frames(tmp_path, ["Org 2_t9.tif", "org 2_T10.TIF", "Org 2_t11.tiff"])
    (tmp_path / "._Org 2_t9.tif").write_text("what macOS leaves behind")
    (tmp_path / "notes.txt").write_text("")
    assert_same(open_movie(tmp_path))
    assert_same(open_movie(tmp_path, axes="ZCYX"))
    assert_same(open_movie(tmp_path, axes="TZCYX"))


def test_a_folder_with_a_file_for_each_channel(tmp_path):
    for t, c in np.ndindex(3, 2):
        imagej(tmp_path / f"ch{c}_t{t + 8}.tif", PIXELS[t, c], said={"axes": "ZYX"})
    assert_same(open_movie(tmp_path))
    (tmp_path / "ch1_t9.tif").unlink()
    with pytest.raises(InputError, match="no file for frame '_t9', channel '1'"):
        open_movie(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "channels"),
    [
        ("a_t{t:03}_z{z:03}_c{c:03}_pos{p}.tif", ("", "")),
        ("img_channel{c:03}_position{p:03}_time{t:09}_z{z:03}.tif", ("", "")),
        ("exp1_w{c}{name}_s{p}_t{t}.TIF", ("GFP", "mCherry 2")),
        ("t{t:04}_{name}_Position {p}.tif", ("GFP", "mCherry 2")),
    ],
    ids=["ImageJ", "Micro-Manager", "MetaMorph", "Viventis"],
)
def test_names_that_count_slices_channels_and_positions(tmp_path, pattern, channels):
    for p, t, c, z in np.ndindex(2, 3, 2, 5 if "{z" in pattern else 1):
        name = pattern.format(p=p + 1, t=t + 8, c=c + 9, z=z + 7, name=["GFP", "mCherry 2"][c])
        pixels, axes = (PIXELS[t, c, z], "YX") if "{z" in pattern else (PIXELS[t, c], "ZYX")
        imagej(tmp_path / name, pixels + p, said={"axes": axes})
    with pytest.raises(InputError, match=r"2 positions.*--position"):
        open_movie(tmp_path)
    assert_same(movie := open_movie(tmp_path, position=2), PIXELS + 1)
    assert movie.channels == channels


def test_a_folder_of_stacks_saved_as_time_series(tmp_path):
    for t, frame in enumerate(in_order("TZCYX")):
        imagej(tmp_path / f"{t}.tif", frame, said={"axes": "TCYX"})
    with pytest.raises(InputError, match="--axes"):
        open_movie(tmp_path)
    assert_same(open_movie(tmp_path, axes="TZCYX"))


def test_a_folder_of_slices(tmp_path):
    for z, plane in enumerate(PIXELS[0, 0]):
        tifffile.imwrite(tmp_path / f"{z}.tif", plane)
    with pytest.raises(InputError, match="--axes ZYX"):
        open_movie(tmp_path, voxel_size=VOXEL)
    movie = open_movie(tmp_path, voxel_size=VOXEL, axes="ZYX")
    np.testing.assert_array_equal(movie.read(0, 0, slice(1, 3)), PIXELS[0, 0, 1:3])


@pytest.mark.parametrize(
    "names",
    [
        ["image.tif", "labels.tif"],
        ["p1_t1.tif", "p1_t2.tif", "p2_t1.tif"],
        ["a1_t1.tif", "a1_t2.tif", "a2_t1.tif"],
        ["1.tif", "01.tif"],
    ],
)
def test_a_folder_of_other_things_is_no_movie(tmp_path, names):
    with pytest.raises(InputError, match="no TIFF file"):
        open_movie(tmp_path)
    save_frames(tmp_path, names)
    with pytest.raises(InputError, match="frame number"):
        open_movie(tmp_path)


def test_a_folder_with_a_gap_or_a_stranger(tmp_path, caplog):
    save_frames(tmp_path, ["t1.tif", "t2.tif", "t4.tif"])
    with caplog.at_level(logging.WARNING):
        assert_same(open_movie(tmp_path))
    assert "skips a number after t2.tif" in caplog.text
    imagej(tmp_path / "t5.tif", PIXELS[0, 0], said={"axes": "ZYX"})
    with pytest.raises(InputError, match=r"t5\.tif.*differs"):
        open_movie(tmp_path)
