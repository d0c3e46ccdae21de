"""The demo, and through it the main job with the real networks."""

import shutil

import made
import numpy as np
import pytest
import tifffile

from pydm3d.core.errors import InputError
from pydm3d.network.model import model_path
from pydm3d.pipeline.demo import demo
from pydm3d.pipeline.results import Results
from pydm3d.pipeline.segment import segment


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, demo(folder)


def test_finds_the_cells_and_their_divisions(done):
    folder, scores = done
    assert scores["nuclei"].f1[0.5] > 0.97 and scores["membranes"].f1[0.5] > 0.95
    assert Results(folder).lineage().divisions


def test_runs_twice(cli, done):
    ran = cli("demo", "-o", done[0])
    assert ran.status == 0 and "F1" in ran.out and str(done[0] / "report.html") in ran.out


def test_intensities_are_those_under_the_labels(done):
    folder, _ = done
    image = tifffile.imread(folder / "simulation" / "image.tif")[4]
    labels = tifffile.imread(folder / "nuclei_labels.tif")[4]
    rows = [row for row in made.rows(folder / "cells.csv") if row["frame"] == "4"]
    means = [image[:, 0][labels == int(row["cell"])].mean() for row in rows]
    assert np.allclose([float(row["mean_intensity_ch1"]) for row in rows], means, rtol=0.01)


def test_frames_come_out_alike_in_any_run(done, tmp_path, monkeypatch):
    monkeypatch.setenv("PYDM3D_THREADS", "1")
    image, whole = done[0] / "simulation" / "image.tif", Results(done[0]).run
    nucleus, cell = whole.diameters.values()
    options = {"nuclei": 1, "membranes": 2, "diameter": nucleus, "cell_diameter": cell}
    alone = segment(image, tmp_path, frames=[0], **options).run
    for kind in whole.kinds:
        assert alone.mesh_checksums[kind][0] == whole.mesh_checksums[kind][0]


def test_a_model_that_changes_is_noticed(done, tmp_path):
    image, model = done[0] / "simulation" / "image.tif", tmp_path / "model.npz"
    shutil.copy(model_path("nuclei"), model)

    def retrain(stage, step, total):
        if (stage, step) == ("Segmenting", 1):
            with np.load(model) as weights:
                np.savez(model, **dict(reversed(list(weights.items()))))

    options = {"nuclei": 1, "diameter": 8, "model": model, "frames": [0]}
    with pytest.raises(InputError, match="replaced during"):
        segment(image, tmp_path / "out", **options, progress=retrain)
    segment(image, tmp_path / "out", **options)
    retrain("Segmenting", 1, 1)
    with pytest.raises(InputError, match="model has changed"):
        segment(image, tmp_path / "out", **options)


def test_leaves_a_folder_of_the_users_alone(cli, tmp_path):
    (tmp_path / "simulation").mkdir()
    before = made.save(tmp_path / "simulation" / "image.tif").read_bytes()
    assert "--overwrite" in cli("demo", "-o", tmp_path).err
    assert (tmp_path / "simulation" / "image.tif").read_bytes() == before
