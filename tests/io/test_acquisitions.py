"""Files as Bio-Formats and Micro-Manager write them: split, stopped or cut short."""

import itertools
import json
import struct

import numpy as np
import pytest
import tifffile
from image_files import (
    PIXELS,
    VOXEL,
    assert_same,
    in_order,
)

from pydm3d.core.errors import InputError
from pydm3d.io.images import open_image, open_movie


def ome_xml(parts, uuid=""):
    sizes = 'SizeX="37" SizeY="34" SizeZ="5" SizeC="2" SizeT="3"'
    sides = 'PhysicalSizeX="0.4" PhysicalSizeY="0.25" PhysicalSizeZ="2"'
    pixels = f'<Pixels DimensionOrder="XYZCT" Type="uint16" {sizes} {sides}>{parts}</Pixels>'
    return ome_root(f'<Image ID="Image:0">{pixels}</Image>', uuid)


def ome_root(content, uuid=""):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<OME xmlns="{schema}" UUID="urn:uuid:{uuid}">{content}</OME>'


@pytest.mark.parametrize("master", [None, "t0.ome.tif", "a.companion.ome"])
def test_an_ome_tiff_spread_over_files(tmp_path, master):
    parts = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="10">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    (tmp_path / "a.companion.ome").write_text(ome_xml(parts))
    for t in range(3):
        path, link = tmp_path / f"t{t}.ome.tif", f'<BinaryOnly MetadataFile="{master}"/>'
        xml = ome_xml(parts, t) if master in (None, path.name) else ome_root(link, t)
        tifffile.imwrite(path, PIXELS[t].reshape(10, 34, 37), description=xml, metadata=None)
    assert_same(open_movie(tmp_path / "t1.ome.tif"))
    assert_same(open_movie(tmp_path))
    (tmp_path / "t2.ome.tif").unlink()
    with pytest.raises(InputError, match="20 of its 30 planes"):
        open_movie(tmp_path / "t1.ome.tif")


def test_bio_formats_plain_tiffs_claim_an_order_that_they_may_not_have(tmp_path):
    said = "ImageJ=\nhyperstack=true\nimages=30\nchannels=2\nslices=5\nframes=3"
    options = {"description": said, "metadata": None, "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "a.tif", in_order("TZCYX").reshape(-1, 34, 37), **options)
    with pytest.raises(InputError, match=r"Bio-Formats.*\.ome\.tif.*--axes TZCYX"):
        open_movie(tmp_path / "a.tif", voxel_size=VOXEL)
    assert_same(open_movie(tmp_path / "a.tif", voxel_size=VOXEL, axes="TZCYX"))
    (tmp_path / "a.tif").unlink()
    for t, c in np.ndindex(3, 2):
        tifffile.imwrite(tmp_path / f"t{t}_c{c}.tif", PIXELS[t, c], **options)
    assert_same(open_movie(tmp_path, voxel_size=VOXEL, axes="ZYX"))


def micro_manager(folder, planes, *, per_file=30, planned=3):
    """Write the first planes of two positions as Micro-Manager does, in files of limited size."""
    summary = {"MicroManagerVersion": "2", "Prefix": "a", "Positions": 2, "Frames": planned}
    summary = json.dumps(summary | {"Channels": 2, "Slices": 5}).encode()
    places = list(np.ndindex(3, 2, 5))[:planes]
    for position, start in itertools.product(range(2), range(0, planes, per_file)):
        here = places[start : start + per_file]
        xml = ome_xml("".join(f'<TiffData FirstT="{t}"/>' for t, _, _ in places))
        if start + per_file < planes:  # A full file has no room for the metadata.
            last = (planes - 1) // per_file
            xml = ome_root(f'<BinaryOnly MetadataFile="a_MMStack_Pos0_{last}.ome.tif"/>')
        step, first = 162 + PIXELS[0, 0, 0].nbytes, 48 + len(summary) + 20 * len(here)
        end = first + step * len(here)
        index = [(c, z, t, position, first + i * step) for i, (t, c, z) in enumerate(here)]
        head = (first, 54773648, 40 + len(summary), 483765892, 0, 99384722, 0, 2355492)
        data = b"II*\0" + struct.pack("<9I", *head, len(summary)) + summary
        data += struct.pack("<2I", 3453623, len(here)) + np.array(index, "<u4").tobytes()
        for c, z, t, _, at in index:
            numbers = {256: 37, 257: 34, 258: 16, 262: 1, 273: at + 162, 278: 34, 279: step - 162}
            tags = [(code, 4, 1, value) for code, value in numbers.items()]
            tags += [(270, 2, len(xml), end), (51123, 2, 3, int.from_bytes(b"{}", "little"))]
            entries = b"".join(struct.pack("<HHII", *tag) for tag in sorted(tags))
            link = struct.pack("<I", (at + step) % end)
            data += (struct.pack("<H", len(tags)) + entries + link).ljust(162, b"\0")
            data += (PIXELS[t, c, z] + position).astype("<u2").tobytes()
        part = f"_{start // per_file}" if start else ""
        (folder / f"a_MMStack_Pos{position}{part}.ome.tif").write_bytes(data + xml.encode())
    return folder / "a_MMStack_Pos0.ome.tif"


@pytest.mark.parametrize("per_file", [30, 12])
def test_micro_manager_positions_over_several_files(tmp_path, per_file):
    path = micro_manager(tmp_path, 30, per_file=per_file)
    assert_same(open_movie(path, position=2), PIXELS + 1)
    assert_same(open_movie(tmp_path, position=1))
    for other in tmp_path.glob("*Pos1*"):
        other.unlink()
    assert_same(open_movie(path))


def test_a_stopped_acquisition_keeps_its_whole_frames(tmp_path):
    path = micro_manager(tmp_path, 24, planned=1000)
    assert_same(open_movie(path, position=1), PIXELS[:2])


def test_an_acquisition_that_lost_a_file_or_its_end_is_refused(tmp_path):
    path = micro_manager(tmp_path, 30, per_file=12)
    lost = tmp_path / "a_MMStack_Pos1_1.ome.tif"
    lost.write_bytes(lost.read_bytes()[:20_000])
    with pytest.raises(InputError, match=r"cut short.*55 of its 60 planes"):
        open_movie(path, position=2)
    lost.unlink()
    with pytest.raises(InputError, match="lacks planes from frame 1 on"):
        open_movie(path, position=2)


def test_a_real_micro_manager_file_that_is_cut_short(tmp_path, shared):
    whole = (shared / "formats" / "ome_tiff" / "micromanager_two_positions.ome.tif").read_bytes()
    (tmp_path / "a.ome.tif").write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(InputError, match="cut short"):
        open_image(tmp_path / "a.ome.tif", position=1)
