"""The info command, on files from other programs and on ours."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from mesh_files import family, write_image

from pydm3d.io.bmf import write_bmf
from pydm3d.network.model import PRESETS, Model, save_model

IMAGES = {
    "imagej/xyz_8bit__nuclei_autothresh.tif": ((1, 1, 37, 118, 132), 0.828643, 4.0),
    "imagej/xyz_8bit__mitotic_plate_calibrated.tif": ((1, 1, 6, 263, 263), 0.085196, 3.0),
    "imagej/xyz_8bit__mitotic_plate_badZcalibrated.tif": ((1, 1, 6, 263, 263), 0.085196, None),
    "imagej/xyzc_16bit__spots.tif": ((1, 2, 17, 88, 89), 0.094134, 0.4),
    "imagej/droplet_tzyx.tif": ((21, 1, 16, 30, 31), None, None),
    "imagej/FakeTracks.tif": ((50, 1, 1, 128, 128), None, None),
    "ome_tiff/cells3d2ch_legacy.tiff": ((1, 2, 60, 66, 85), 1.0, 1.0),
    "ome_tiff/neuron-4Ch_labels.tiff": ((1, 4, 1, 2508, 2500), 0.124080, None),
    "ome_tiff/micromanager_two_positions.ome.tif": ((10, 1, 1, 256, 256), 5.2304, None),
    "ome_zarr/mitosis_small.ome.zarr": ((2, 2, 5, 196, 171), None, None),
}
TRACKS = {
    "trackmate/Celegans-5pc-17timepoints.xml": (87, 83, 4, 4),
    "trackmate/organoid_budding_mamut.xml": (107, 88, 5, 19),
    "trackmate/organoid_enterocyst_mamut.xml": (127, 102, 1, 1),
    "trackmate/Ecoli_growth_on_agar_pad.xml": (526, 523, 71, 3),
    "trackmate/FakeTracks_old.xml": (84, 82, 2, 2),
    "trackmate/FakeTracks_mastodon.xml": (84, 82, 2, 2),
    "trackmate/FakeTracks_pycellin.xml": (107, 89, 2, 7),
    "trackmate/minimal_accepted.xml": (3, 1, 0, 1),
    "geff/Ecoli_growth_on_agar_pad.geff": (526, 523, 71, None),
    "ctc/Ecoli_growth_on_agar_pad_TMtoCTC.txt": (345, 340, 46, 99),
    "ctc/FakeTracks_TMtoCTC.txt": (84, 82, 2, 7),
}


@pytest.fixture
def info(cli):
    def run(path, *options):
        assert cli("info", path, *options).out.startswith("path:")
        return json.loads(cli("info", path, "--json", *options).out)

    return run


def counts(facts):
    return tuple(facts.get(key) for key in ("objects", "links", "divisions", "tracks"))


@pytest.mark.parametrize("name", IMAGES)
def test_images_of_other_programs(info, shared, name):
    shape, xy, z = IMAGES[name]
    facts = info(shared / "formats" / name)
    assert facts["shape"] == dict(zip("tczyx", shape, strict=True))
    assert facts["voxel_size"] == pytest.approx([z, xy, xy], abs=1e-6)
    assert bool(facts["problems"]) == (z is None)


def test_positions_channels_and_times(info, shared):
    folder = shared / "formats" / "ome_tiff"
    assert info(folder / "cells3d2ch_legacy.tiff")["channels"] == ["membrane", "nuclei"]
    facts = info(folder / "micromanager_two_positions.ome.tif", "--position", 2)
    assert (facts["positions"], facts["frame_interval"]) == (2, 5.0)


@pytest.mark.parametrize("name", TRACKS)
def test_tracks_of_other_programs(info, shared, name):
    assert counts(info(shared / "formats" / name)) == TRACKS[name]


def test_an_image_that_says_nothing(info, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((5, 6, 7), np.uint8))
    facts = info(tmp_path / "a.tif")
    assert facts["shape"] == {"t": None, "c": None, "z": None, "y": 6, "x": 7}
    assert (facts["voxel_size"], facts["frame_interval"]) == ([None] * 3, None)
    facts = info(tmp_path / "a.tif", "--axes", "ZYX", "--voxel-size", 2, 1, 1)
    assert (facts["shape"]["z"], facts["voxel_size"], facts["problems"]) == (5, [2, 1, 1], [])


def test_meshes_with_and_without_a_sidecar(info, tmp_path, golden):
    write_bmf(tmp_path / "a.bmf", family())
    facts = info(tmp_path / "a.bmf")
    assert (counts(facts), facts["frames"], facts["frame_interval"]) == ((9, 7, 1, 4), [0, 3], 120)
    facts = info(golden / "iso" / "raster_input.bmf")
    assert counts(facts) == (3, 0, 0, 3) and "--image" in facts["problems"][0]


@pytest.mark.parametrize("name", ["model.npz", "model"])
def test_a_model(info, tmp_path, name):
    save_model(tmp_path / name, Model(PRESETS["compact"], "nuclei", weights={"w": np.ones(7)}))
    facts = info(tmp_path / name)
    assert (facts["kind"], facts["finds"], facts["parameters"]) == ("model", "nuclei", 7)


def test_a_lineage_table_as_people_type_it(info, cli, tmp_path):
    path = tmp_path / "res_track.txt"
    path.write_bytes(b"\xef\xbb\xbf1\t0 1 0\r\n\r\n 2 2  3 1 \r\n3 2 2 1")
    assert counts(info(path)) == (5, 4, 1, 3)
    for text, cause in [
        ("1 0 1 0\n2 0 1", "line 2"),
        ("1 0 1 0\n1 2 3 0", "line 2"),
        ("1 0 -1 0", "line 1"),
        ("1 0 2 0\n2 2 3 1", "parent 1 of label 2"),
    ]:
        path.write_text(text)
        assert cause in cli("info", path).err


@pytest.mark.parametrize("suffix", ["tif", "bmf", "xml", "glb", "zip", "txt", "npz", "geff", "csv"])
def test_nonsense_gets_one_message(cli, tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(np.random.default_rng(0).bytes(999))
    outcome = cli("info", tmp_path / f"a.{suffix}", "--json")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert f"a.{suffix}" in outcome.err


def test_a_tiff_needs_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "pydm3d", "info"]
    run = subprocess.run(
        [*command, write_image(tmp_path / "a.tif")], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "tifffile" in imported and "1 x 0.5 x 0.4" in run.stdout
    assert imported.isdisjoint({"numba", "scipy", "tensorflow", "dask", "rich", "lxml"})


def test_a_result_folder(info, cli, tmp_path):
    write_bmf(tmp_path / "a.bmf", family())
    assert cli("convert", tmp_path / "a.bmf", tmp_path / "a.tif").status == 0
    assert (
        cli("segment", tmp_path / "a.tif", "--from", "labels", "-o", tmp_path / "out").status == 0
    )
    facts = info(tmp_path / "out")
    assert (facts["kind"], facts["meshes"], facts["problems"]) == ("results", ["nuclei"], [])
    assert cli("convert", tmp_path / "out", tmp_path / "a.xml").status == 0
    assert counts(info(tmp_path / "a.xml"))[:3] == counts(facts)[:3]
