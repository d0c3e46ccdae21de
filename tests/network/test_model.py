import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from pydm3d import InputError
from pydm3d.network.adapt import adapted
from pydm3d.network.backend import inference
from pydm3d.network.model import BUNDLED, PRESETS, Model, load_model, model_path, save_model
from pydm3d.network.unet import _arcsinh, build

BATCH = np.random.default_rng(0).random((1, 8, 16, 24, 1), np.float32)


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_are_small_and_survive_saving(name, tmp_path):
    assert model_path(name).stat().st_size < 5e6
    model = load_model(name)
    save_model(tmp_path / "copy", model)
    copy = load_model(tmp_path / "copy")
    assert repr(copy) == repr(model) and copy.kind == name
    assert all(np.array_equal(copy.weights[key], model.weights[key]) for key in model.weights)


@pytest.mark.parametrize(("preset", "count"), [("paper", 3_929_059), ("paper-large", 65_257_923)])
def test_the_papers_networks_have_its_number_of_parameters(preset, count):
    assert build(Model(PRESETS[preset], "nuclei", ("1", "2"))).count_params() == count


def test_brightness_is_compressed_by_the_arcsinh_that_models_were_trained_with():
    values = np.float32([0, 1e-6, 0.02, 1, 40, 1e9]) * np.float32([[1], [-1]])
    np.testing.assert_allclose(_arcsinh(values), np.arcsinh(values), rtol=1e-6, atol=1e-6)
    assert np.isfinite(_arcsinh(np.float32([-3e38, 3e38]))).all()


def test_the_sum_used_in_training_is_the_one_used_in_prediction():
    network = build(load_model("nuclei"))
    np.testing.assert_allclose(network(BATCH, training=True), inference(network)(BATCH), atol=1e-3)


@pytest.mark.parametrize("name", BUNDLED)
def test_a_new_channel_starts_without_influence(name):
    model = load_model(name)
    wider = build(adapted(model, ("1", "2"), 8.0))
    both = np.concatenate([BATCH, 1 - BATCH], axis=-1)
    unguided = both[..., : model.n_inputs] * [1, 0][: model.n_inputs]
    np.testing.assert_allclose(wider(both), build(model)(unguided), atol=1e-3)


@pytest.mark.skipif(not find_spec("torch"), reason="needs the torch extra")
def test_the_torch_backend_gives_the_same_result(tmp_path):
    np.save(tmp_path / "in.npy", BATCH)
    script = (
        "import numpy as np; from pydm3d.network import backend, model, unet;"
        "assert backend.BACKEND == 'torch';"
        "run = backend.inference(unet.build(model.load_model('nuclei')));"
        "np.save('out', run(np.load('in.npy')))"
    )
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    ours = inference(build(load_model("nuclei")))(BATCH)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), ours, atol=1e-3)


@pytest.mark.parametrize(("version", "kind"), [(1, "nuclei"), (2, "membranes")])
def test_a_model_of_each_format_still_predicts_the_same(golden, version, kind):
    model = load_model(golden.with_name(f"model_format_{version}.npz"))
    assert (model.kind, model.channels, model.object_size) == (kind, ("H2B",), 13)
    assert model.guided == (version == 2)
    heads = inference(build(model))(np.repeat(BATCH, model.n_inputs, -1))[0, 3, 9, 14]
    np.testing.assert_allclose(heads, model.provenance["heads at 3, 9, 14"], atol=1e-5)


def test_files_that_are_no_models_are_refused(tmp_path):
    model = load_model("nuclei")
    (tmp_path / "text").write_text("hello")
    (tmp_path / "cut").write_bytes(model_path("nuclei").read_bytes()[:100_000])
    np.savez(tmp_path / "pickle.npz", model=np.array([print], object))
    np.savez(tmp_path / "newer.npz", model=json.dumps({"format_version": 99}))
    save_model(tmp_path / "nan", replace(model, weights={"stem.bias": np.array([np.nan])}))
    for name, cause in {
        "absent": "no such model",
        "text": "not a model",
        "cut": "not a model",
        "pickle.npz": "allow_pickle",
        "newer.npz": "newer pydm3d",
        "nan": "not numbers",
    }.items():
        with pytest.raises(InputError, match=cause):
            load_model(tmp_path / name)
