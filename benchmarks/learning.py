"""Fine-tuning on two frames, and training from scratch beside StarDist 3D. About 25 minutes.

The second part runs where StarDist is installed.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from benchmarks.bench import Bench, Figure, cpu_seconds, speedup
from pydm3d.analysis.scores import score_frames
from pydm3d.core.arrays import Array
from pydm3d.core.movie import Movie
from pydm3d.mesh.rasterize import rasterize
from pydm3d.network.plan import TrainingPlan
from pydm3d.pipeline.evaluate import evaluate
from pydm3d.pipeline.frame import Settings, segment_frame, settle
from pydm3d.pipeline.segment import segment
from pydm3d.pipeline.simulate import write_simulation
from pydm3d.pipeline.train import train
from pydm3d.simulate.organoid import Organoid
from pydm3d.simulate.staining import Stain

_EMBRYO_VOXEL = (1.75, 0.8, 0.8)


def _fine_tuning(folder: Path) -> Iterator[Figure]:
    """A cytoplasmic marker shows nuclei as dark holes, which the bundled model has never seen."""
    for name, seed in (("taught", 9200), ("other", 9201)):
        write_simulation(folder / name, Organoid(30, 4, seed=seed, stain=Stain(cytoplasm=2.0)))
    sources = [folder / "taught/image.tif", folder / "taught/nuclei.bmf"]
    trained = train(sources, folder / "tuned", channels=[1], frames=[0, 3])
    before, after = (
        evaluate(
            folder / "other/nuclei_labels.tif",
            segment(folder / "other/image.tif", folder / name, nuclei=1, model=model).labels_path(),
        )
        for name, model in (("before", None), ("after", trained.model))
    )
    yield Figure(
        "Errors on another organoid, before and after 5 minutes on two frames",
        f"{before.errors[0.5]} to {after.errors[0.5]}",
        "at most half",
        f"{after.n_true} nuclei; {trained.steps} steps; Jaccard {after.mean_jaccard:.3f} after",
    )


def _stacks(folder: Path) -> tuple[list[Array], list[Array]]:
    images, labels = (sorted(folder.glob(f"{part}/*.tif")) for part in ("images", "labels"))
    return list(map(tifffile.imread, images)), list(map(tifffile.imread, labels))


def _stardist(images: list[Array], labels: list[Array], seconds: float, folder: Path) -> Any:
    """Train as StarDist's 3D example does, until the CPU time is spent; then tune thresholds."""
    from csbdeep.utils import normalize
    from stardist import Rays_GoldenSpiral, calculate_extents
    from stardist.models import Config3D, StarDist3D

    from pydm3d.network.backend import keras

    extents = calculate_extents(labels)
    anisotropy = tuple(np.max(extents) / extents)
    config = Config3D(
        rays=Rays_GoldenSpiral(96, anisotropy=anisotropy),
        grid=(2, 2, 2),
        anisotropy=anisotropy,
        train_patch_size=(32, 48, 48),
        train_batch_size=1,
        train_tensorboard=False,
        train_checkpoint=None,
        train_learning_rate=1e-3,
    )
    model = StarDist3D(config, "stardist", str(folder))
    model.prepare_for_training()
    deadline = time.process_time() + seconds

    def stop(*_: object, **__: object) -> None:
        model.keras_model.stop_training = time.process_time() > deadline

    model.callbacks.append(keras.callbacks.LambdaCallback(on_train_batch_end=stop))
    scaled = [normalize(image, 1, 99.8) for image in images]
    model.train(scaled, labels, validation_data=(scaled[:1], labels[:1]), steps_per_epoch=10_000)
    model.optimize_thresholds(scaled[3::16], labels[3::16], nms_threshs=[0.3])
    return model


def _beside_stardist(data: Path, folder: Path) -> Iterator[Figure]:
    from csbdeep.utils import normalize

    start = time.process_time()
    trained = train(
        [data / "train"], folder / "new", scratch="compact", plan=TrainingPlan(4), held_out=0
    )
    budget = time.process_time() - start
    with redirect_stdout(sys.stderr):  # its progress bar would break up the table
        rival = _stardist(*_stacks(data / "train"), budget, folder)

    def ours(image: Array) -> Array:
        movie = Movie.from_array(image[None, None], _EMBRYO_VOXEL)
        fits = segment_frame(movie, 0, settle(movie, Settings(model=str(trained.model)), [0]))
        return rasterize({n: fit.mesh for n, fit in fits.nuclei.items()}, movie.geometry)

    def theirs(image: Array) -> Array:
        return rival.predict_instances(normalize(image, 1, 99.8))[0]

    images, truths = _stacks(data / "validation")
    found: dict[Callable[[Array], Array], list[Array]] = {ours: [], theirs: []}
    seconds = dict.fromkeys(found, 0.0)
    for method in found:
        method(images[0])  # to warm up
    # They take turns, so that a machine whose speed drifts slows both alike.
    for image, method in product(images, found):
        seconds[method] += cpu_seconds(
            lambda run=method, stack=image: found[run].append(run(stack)), repeats=1, warm=False
        )
    scores = [score_frames(zip(truths, one, strict=True), _EMBRYO_VOXEL) for one in found.values()]
    yield Figure(
        f"Errors on BBBC050 validation after {budget:.0f} CPU seconds each",
        f"{scores[0].errors[0.5]}; StarDist {scores[1].errors[0.5]}",
        "at most half",
        f"F1 {scores[0].f1[0.5]:.3f} after {trained.steps} steps; StarDist "
        f"{scores[1].f1[0.5]:.3f} after {int(rival.keras_model.optimizer.iterations)}",
    )
    yield speedup(f"Image to labels, {len(images)} stacks", *seconds.values(), 10, "StarDist")


def run(bench: Bench) -> Iterator[Figure]:
    """Train on the default backend, as a user without a GPU would."""
    yield from _fine_tuning(bench.folder)
    if bench.shared and find_spec("stardist"):
        yield from _beside_stardist(bench.shared / "data/bbbc050", bench.folder)
