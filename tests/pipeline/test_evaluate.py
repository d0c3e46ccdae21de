import csv
import json
import shutil

import numpy as np
import pytest
import tifffile

from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.io.bmf import write_bmf
from pydm3d.io.images import write_movie
from pydm3d.io.labels import write_labels
from pydm3d.io.packed import pack
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.shapes import sphere
from pydm3d.pipeline.evaluate import evaluate
from pydm3d.pipeline.segment import segment

GEOMETRY = Geometry((16, 30, 50), (1, 0.5, 0.5))


def cells(frames=range(3), shift=0.0, geometry=GEOMETRY):
    tracks = (
        Track(cell, {t: sphere((x + t + shift, 7, 8), 4, 3) for t in frames})
        for cell, x in ((4, 6), (9, 16))
    )
    return Lineage(geometry, tuple(tracks))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_labels("truth.tif", cells(), 3)
    write_bmf("shifted.bmf", cells(shift=1))
    return tmp_path


def test_the_command_prints_scores_and_writes_table_and_plot(cli, here):
    outcome = cli("evaluate", "truth.tif", "shifted.bmf", "-o", "rows.csv", "--plot", "plot.png")
    assert outcome.status == 0
    assert "6 true positives (100.0%), 0 false positives" in outcome.out
    rows = list(csv.DictReader((here / "rows.csv").read_text().splitlines()))
    shared = (4 * 4 + 1) * (2 * 4 - 1) ** 2 / (16 * 4**3)
    assert [float(row["jaccard"]) for row in rows] == pytest.approx(
        [shared / (2 - shared)] * 6, abs=0.01
    )
    assert [float(row["distance"]) for row in rows] == pytest.approx([1] * 6, abs=0.01)
    assert (here / "plot.png").read_bytes().startswith(b"\x89PNG")
    again = cli("evaluate", "truth.tif", "shifted.bmf", "-o", "rows.csv")
    assert again.status == 1
    assert "--overwrite" in again.err


def test_json_is_all_that_is_printed(cli, here):
    scores = json.loads(cli("evaluate", "shifted.bmf", "truth.tif", "--json", "--frames", "1:").out)
    assert (scores["frames"], scores["f1"]["0.5"], scores["f1"]["0.9"]) == ([1, 2], 1, 0)


def test_a_side_without_geometry_takes_the_others(here):
    tifffile.imwrite("bare.tif", tifffile.imread("truth.tif").astype(np.int32))
    write_bmf("bare.bmf", cells())
    (here / "bare.bmf.json").unlink()
    for pair in (("bare.tif", "truth.tif"), ("truth.tif", "bare.bmf")):
        assert evaluate(*pair).mean_jaccard == 1
    assert evaluate("bare.bmf", "bare.tif", image="truth.tif").mean_jaccard == 1
    assert evaluate("bare.bmf", "bare.tif", voxel_size=(1, 0.5, 0.5), axes="TZYX").mean_jaccard == 1


def test_frames_without_truth_count_only_if_named(here, caplog):
    write_bmf("one_frame.bmf", cells([1]))
    scores = evaluate("one_frame.bmf", "truth.tif")
    assert (scores.frames, scores.false_positives) == ((1,), 0)
    assert "the 4 predicted there are not scored" in caplog.text
    assert evaluate("one_frame.bmf", "truth.tif", frames=slice(None)).false_positives == 4
    assert evaluate("truth.tif", "one_frame.bmf").false_negatives == 4


def test_a_result_folder_is_scored_on_the_frames_that_it_covers(cli, here):
    segment("truth.tif", "out", start="labels", frames=slice(1, 3))
    (here / "sim").mkdir()
    shutil.copy("truth.tif", "sim/nuclei_labels.tif")
    scores = evaluate("sim", "out")
    assert (scores.frames, scores.f1[0.9]) == ((1, 2), 1)
    assert "frame 0 was not segmented" in cli("evaluate", "sim", "out", "--frames", "0").err
    assert "has no membranes" in cli("evaluate", "truth.tif", "out", "--membranes").err


def test_folders_of_files_of_different_sizes_and_packed_labels(here):
    for number, depth in ((1, 16), (2, 14)):
        geometry = Geometry((depth, 30, 50), GEOMETRY.voxel_size)
        labels = rasterize(cells().at(0), geometry)
        packed = pack(labels, geometry.voxel_size)[None]
        write_movie(f"labels/a{number}.tif", [packed], geometry, n_frames=1, dtype=np.uint8)
        (here / "masks").mkdir(exist_ok=True)
        tifffile.imwrite(f"masks/mask{number:03d}.tif", labels)
    scores = evaluate("labels", "masks")
    assert (scores.frames, scores.n_true, scores.f1[0.9]) == ((0, 1), 4, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["truth.tif", "absent.bmf"], "does not exist"),
        (["truth.tif", "coarse.bmf"], "same image"),
        (["truth.tif", "short.tif"], "--frames 0:2"),
        (["short.tif", "shifted.bmf"], "--frames 0:2"),
        (["truth.tif", "short.tif", "--frames", "2"], "frames 0 to 1"),
        (["empty.bmf", "truth.tif"], "no objects"),
        (["truth.tif", "tracks.xml"], "no shapes"),
        (["truth.tif", "truth.tif", "--plot", "plot.doc"], ".png"),
        (["truth.tif", "truth.tif", "-o", "truth.tif", "--overwrite"], ".csv"),
    ],
)
def test_bad_input_gets_one_message(cli, here, arguments, cause):
    write_bmf("coarse.bmf", cells(geometry=Geometry(GEOMETRY.shape, (2, 0.5, 0.5))))
    write_bmf("empty.bmf", Lineage(GEOMETRY, ()))
    write_labels("short.tif", cells(), 2)
    (here / "tracks.xml").touch()
    outcome = cli("evaluate", *arguments)
    assert outcome.status == 1
    assert cause in outcome.err.splitlines()[-1]
