"""Every way of saving an image gives the same movie, or a message that says what is missing."""

import itertools
import sys

import numpy as np
import pytest
import tifffile
from image_files import (
    PIXELS,
    VOXEL,
    assert_same,
    everything,
    imagej,
    in_order,
    ome,
    shaped,
)

from pydm3d.core.errors import InputError
from pydm3d.io.images import open_image, open_movie

IN_NM = {f"PhysicalSize{a}Unit": "nm" for a in "ZYX"}
IN_NM |= {"PhysicalSizeZ": 2000, "PhysicalSizeY": 250, "PhysicalSizeX": 400}
WAYS = {
    "plain": imagej,
    "big-endian": lambda p: imagej(p, byteorder=">"),
    "one directory entry": lambda p: imagej(p, truncate=True),
    "one entry, big-endian": lambda p: imagej(p, truncate=True, byteorder=">"),
    "deflate": lambda p: imagej(p, compression="zlib", predictor=True, rowsperstrip=8),
    "lzw, big-endian": lambda p: imagej(p, compression="lzw", byteorder=">"),
    "packbits": lambda p: imagej(p, compression="packbits"),
    "tiled": lambda p: imagej(p, tile=(16, 16)),
    "micron": lambda p: imagej(p, said={"unit": "micron"}),
    "Microns": lambda p: imagej(p, said={"unit": "Microns"}),
    "escaped µm": lambda p: imagej(p, said={"unit": "\\u00B5m"}),
    "nm": lambda p: imagej(p, per_micron=1000, said={"unit": "nm"}),
    "mm": lambda p: imagej(p, per_micron=0.001, said={"unit": "mm"}),
    "z unit of its own": lambda p: imagej(p, said={"zunit": "nm", "spacing": 2000}),
    "top down": lambda p: imagej(p, said={"spacing": -2.0}),
    "minutes": lambda p: imagej(p, said={"tunit": "min", "finterval": 1.5}),
    "OME": ome,
    "OME BigTIFF": lambda p: ome(p, bigtiff=True),
    "OME tiled": lambda p: ome(p, tile=(16, 32), compression="zstd"),
    "OME nm": lambda p: ome(p, said=IN_NM),
    "OME ms": lambda p: ome(p, said={"TimeIncrement": 9e4, "TimeIncrementUnit": "ms"}),
    **{
        f"OME {''.join(order)}": lambda p, order=order: ome(p, "".join(order) + "YX")
        for order in itertools.permutations("TCZ")
    },
    "tifffile's own": lambda p: shaped(p, "ZTCYX"),
    "channels last": lambda p: shaped(p, "TZYXC"),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_movie(tmp_path, way):
    path = tmp_path / "día 1 (copy).TIF"
    WAYS[way](path)
    movie = open_movie(path)
    assert_same(movie)
    assert movie.geometry.frame_interval == pytest.approx(90)


@pytest.mark.parametrize("unit", ["µm".encode(), "μm".encode(), "µm".encode("latin-1")])
def test_the_micro_sign_in_any_encoding(tmp_path, unit):
    path = imagej(tmp_path / "a.tif", said={"unit": "@" * len(unit)})
    path.write_bytes(path.read_bytes().replace(b"=" + b"@" * len(unit), b"=" + unit, 1))
    assert_same(open_movie(path))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system with sparse files")
def test_the_last_frame_of_an_imagej_file_over_4_gb(tmp_path):
    path, frame = tmp_path / "a.tif", in_order("TZCYX")[0]
    said = "ImageJ=1.54p\nimages=2000000\nchannels=2\nslices=5\nframes=200000"
    start, _ = tifffile.imwrite(
        path, frame[0, 0], description=said, returnoffset=True, metadata=None
    )
    with path.open("r+b") as file:
        assert file.seek(start + 199_999 * frame.nbytes) > 2**32
        file.write(frame.tobytes())
    movie = open_movie(path, voxel_size=VOXEL)
    np.testing.assert_array_equal(movie.read(movie.n_frames - 1, 1), PIXELS[0, 1])


def test_y_has_its_own_unit(tmp_path):
    movie = open_movie(imagej(tmp_path / "a.tif", said={"yunit": "mm"}))
    assert movie.geometry.voxel_size == pytest.approx((2, 250, 0.4))


@pytest.mark.parametrize(("planned", "interval"), [(0, 45), (0.001, 45), (44, 44)])
def test_ome_time_stamps_overrule_an_interval_that_was_not_kept(tmp_path, planned, interval):
    stamps = {"DeltaT": np.repeat([0.0, 45.0, 90.0], 10).tolist()}
    path = ome(tmp_path / "a.tif", said={"Plane": stamps, "TimeIncrement": planned})
    assert open_movie(path).geometry.frame_interval == interval


@pytest.mark.parametrize("axes", ["TCZYX", "CTZYX", "TZYXC", "XYZCT", "ZYXTC"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_unnamed_axes_are_refused_until_named(tmp_path, axes, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, in_order(axes), compression=compression)
    with pytest.raises(InputError, match=r"a\.tif.*--axes.*--voxel-size"):
        open_movie(path)
    assert_same(open_movie(path, axes=axes.lower(), voxel_size=VOXEL))


def test_planes_appended_one_by_one_are_one_stack(tmp_path):
    for plane in PIXELS[0, 0]:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    with pytest.raises(InputError, match="--axes ZYX"):
        open_movie(tmp_path / "a.tif", voxel_size=VOXEL)
    movie = open_movie(tmp_path / "a.tif", voxel_size=VOXEL, axes="ZYX")
    np.testing.assert_array_equal(movie.read(0), PIXELS[0, 0])


@pytest.mark.parametrize(("saved_as", "cause"), [("TYX", "2D time series"), ("CYX", "2D image")])
def test_slices_saved_as_frames_or_channels(tmp_path, saved_as, cause):
    path = imagej(tmp_path / "a.tif", PIXELS[0, 0], said={"axes": saved_as})
    with pytest.raises(InputError, match=f"{cause}.*--axes ZYX"):
        open_movie(path)
    movie = open_movie(path, axes="ZYX")
    assert (movie.n_frames, movie.channels) == (1, ("",))
    np.testing.assert_array_equal(movie.read(0), PIXELS[0, 0])


def test_axes_may_name_those_of_length_one(tmp_path):
    path = imagej(tmp_path / "a.tif", in_order("TZCYX")[:1])
    np.testing.assert_array_equal(everything(open_movie(path, axes="TZCYX")), PIXELS[:1])
    assert open_movie(path, axes="ZTYX").n_frames == 2


@pytest.mark.parametrize("axes", ["ZYX", "TZZYX", "TZCYQ", "TZC", ""])
def test_wrong_axes(tmp_path, axes):
    with pytest.raises(InputError, match="--axes"):
        open_movie(imagej(tmp_path / "a.tif"), axes=axes)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({"spacing": None}, "no z spacing. Add --voxel-size Z 0.25 0.4"),
        ({"spacing": 0}, "no z spacing"),
        ({"spacing": float("nan")}, "no z spacing"),
        ({"unit": None}, "no calibration"),
        ({"unit": "pixel"}, "no calibration"),
        ({"unit": "inch"}, "no calibration"),
    ],
)
def test_calibration_is_never_guessed(tmp_path, said, cause):
    path = imagej(tmp_path / "a.tif", said=said)
    with pytest.raises(InputError, match=cause):
        open_movie(path)
    assert_same(open_movie(path, voxel_size=VOXEL))
    with pytest.raises(InputError, match="positive"):
        open_movie(path, voxel_size=(0, 1, 1))


def test_a_position_must_be_chosen(tmp_path):
    path = tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path) as file:
        for z in (1, 2):
            sizes = {"PhysicalSizeZ": z, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.4}
            file.write(PIXELS + z, metadata={"axes": "TCZYX"} | sizes)
    for position in (None, 0, 3):
        with pytest.raises(InputError, match=r"2 positions.*--position"):
            open_movie(path, position=position)
    assert_same(open_movie(path, position=2), PIXELS + 2)


def unnamed(path, **options):
    tifffile.imwrite(path, PIXELS.reshape(-1, 34, 37), **options)


@pytest.mark.parametrize(
    "save",
    [
        *(WAYS[way] for way in ("plain", "one directory entry", "deflate", "OME", "OME tiled")),
        unnamed,
        lambda p: unnamed(p, compression="zlib"),
        lambda p: unnamed(p, metadata=None),
        lambda p: unnamed(p, metadata=None, compression="zlib"),
    ],
)
def test_a_truncated_file_is_refused_on_opening(tmp_path, save, capfd):
    path = tmp_path / "a.tif"
    save(path)
    whole = path.read_bytes()
    for share in (0.0001, 0.002, 0.1, 0.5, 0.77, 0.9):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=r"a\.tif is cut short"):
            open_image(path)
    assert capfd.readouterr().err == ""


def test_damaged_pixels_are_reported_when_read(tmp_path):
    path = imagej(tmp_path / "a.tif", compression="zlib")
    data = bytearray(path.read_bytes())
    data[1000:1100] = bytes(100)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        open_movie(path).read(0)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.czi", "Zeiss.*Bio-Formats"),
        ("a.ND2", "Nikon.*Bio-Formats"),
        ("a.tif", "not a TIFF"),
        ("a.png", "not an image"),
        ("a.bmf", "not an image but a DM3D mesh file"),
    ],
)
def test_files_that_are_no_image(tmp_path, name, cause):
    with pytest.raises(InputError, match="does not exist"):
        open_movie(tmp_path / name)
    (tmp_path / name).write_text("words")
    with pytest.raises(InputError, match=cause):
        open_movie(tmp_path / name)


def test_pixels_that_are_no_numbers_become_background(tmp_path):
    pixels = in_order("TZCYX").astype(np.float32) + 500
    pixels[0, 1, 0, :3, 0] = np.nan, np.inf, -np.inf
    pixels[0, 4, 0, 0, 0], pixels[1] = -1e6, np.nan
    movie = open_movie(imagej(tmp_path / "a.tif", pixels))
    frame = movie.read(0)
    assert frame.dtype == np.float32 and frame.max() < 5000
    assert frame[1, :3, 0] == pytest.approx(540, abs=15)
    assert not movie.read(1).any()


def test_labels_on_a_background_of_nan(tmp_path):
    labels = np.zeros((5, 34, 37), np.float32)
    labels[:, 3:9, 3:20], labels[:, 20:, 5:] = 4, 9
    path = imagej(tmp_path / "a.tif", np.where(labels, labels, np.nan), said={"axes": "ZYX"})
    np.testing.assert_array_equal(open_movie(path).read(0), labels)


def test_a_replaced_file_is_noticed(tmp_path):
    movie = open_movie(imagej(tmp_path / "a.tif"))
    imagej(tmp_path / "a.tif", compression="zlib")
    with pytest.raises(InputError, match="changed"):
        movie.read(0)
