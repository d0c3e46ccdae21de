"""Against files that Keras 2 writes and runs, in the layout of the original network."""

import numpy as np
import pytest

from pydm3d.io.images import open_movie, write_movie
from pydm3d.network.grid import Grid
from pydm3d.network.model import load_model
from pydm3d.network.prediction import predict_view
from pydm3d.network.view import View
from pydm3d.simulate.organoid import Organoid, simulate


def original(path, pixels, *, pool, labels, extra=False):
    """Save a small three-level network, and return its heads for (c, z, y, x) pixels."""
    import tf_keras
    from tf_keras import layers

    tf_keras.utils.set_random_seed(0)
    first = {"data_format": "channels_first"}

    def conv(x, filters, name, side=3, activation="relu"):
        options = {"padding": "same", "activation": activation, "bias_initializer": "uniform"}
        return layers.Conv3D(filters, side, name=name, **options, **first)(x)

    x = image = layers.Input(pixels.shape)
    if extra:
        x = layers.BatchNormalization()(x)
    ends = []
    for level in range(3):
        x = layers.MaxPooling3D(pool, **first)(x) if level else x
        x = conv(x, 4 << level, f"contraction-a-{level}")
        x = layers.SpatialDropout3D(0.0625, **first)(x)
        x = layers.SpatialDropout3D(0.0625, **first)(conv(x, 8 << level, f"contraction-b-{level}"))
        ends.append(x)
    for level in (1, 0):
        x = layers.concatenate([layers.UpSampling3D(pool, **first)(x), ends[level]], axis=1)
        x = conv(x, 8 << level, f"expansion-a-{level}")
        ends[level] = x = conv(x, 8 << level, f"expansion-b-{level}")
    heads = ("membrane", 1, labels, "sigmoid"), ("mask", 0, labels, "sigmoid"), ("d", 0, 1, "relu")
    outputs = [
        layers.Activation(activation, name=name)(conv(ends[level], n, f"cerberus_{name}", 1, None))
        for name, level, n, activation in heads
    ]
    network = tf_keras.Model(image, outputs)
    network.save(path)
    return [head[0] for head in network.predict_on_batch(pixels[None])]


OPTIONS = ("--voxel-size", 1, 1, 1, "--normalization", "none")
pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


@pytest.mark.parametrize(("pool", "labels"), [((2, 2, 2), 1), ((1, 2, 2), 2)])
def test_an_imported_model_predicts_the_same(cli, tmp_path, pool, labels):
    pixels = np.random.default_rng(0).uniform(0, 30, (2, 8, 12, 16)).astype(np.float32)
    border, background, distance = original(tmp_path / "a.h5", pixels, pool=pool, labels=labels)
    assert cli("import-model", tmp_path / "a.h5", "-o", tmp_path / "model", *OPTIONS).status == 0
    view = View(np.moveaxis(pixels, 0, -1), Grid(pixels.shape[1:], (1, 1, 1)))
    ours = predict_view(view, load_model(tmp_path / "model"))
    assert distance.std() > 0.01 and background.std() > 0.01
    np.testing.assert_allclose(ours.border, np.kron(border[-1], np.ones(pool)), atol=1e-4)
    np.testing.assert_allclose(1 - ours.mask, background[0], atol=1e-4)
    np.testing.assert_allclose(ours.distance, distance[0], atol=1e-4)


def test_an_imported_model_segments_and_fine_tunes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original("a.h5", np.zeros((1, 8, 8, 8), np.float32), pool=(2, 2, 2), labels=1)
    simulation = simulate(Organoid(2, 1, (1, 1, 1)))
    for name, pixels in (("i", simulation.movie.read(0)), ("l", simulation.nuclei_labels(0))):
        write_movie(f"{name}.tif", [pixels[None]], simulation.geometry, n_frames=1, dtype="u2")
    assert cli("import-model", "a.h5", "-o", "model", *OPTIONS).status == 0
    assert cli("predict", "i.tif", "-o", "p.tif", "--model", "model").status == 0
    assert open_movie("p.tif").geometry.matches(simulation.geometry)
    assert cli("segment", "i.tif", "-o", "out", "--model", "model").status == 0
    assert cli("train", "i.tif", "l.tif", "-o", "new", "--model", "model", "--steps", 1).status == 0
    before, after = (load_model(name).weights["stem.kernel"] for name in ("model", "new"))
    assert 0 < np.abs(after - before).max() < 0.01


def test_other_files_are_refused(cli, tmp_path):
    pixels = np.zeros((1, 8, 8, 8), np.float32)
    original(tmp_path / "other.h5", pixels, pool=(2, 2, 2), labels=1, extra=True)
    (tmp_path / "text.h5").write_text("hello")
    for name, cause in (("other.h5", "BatchNormalization"), ("text.h5", "not a three-headed")):
        outcome = cli("import-model", tmp_path / name, "-o", tmp_path / "model", *OPTIONS)
        assert outcome.status == 1 and cause in outcome.err
    assert not (tmp_path / "model").exists()
