"""Train a bundled model: ``python recipes/train_bundled.py nuclei DATA -o MODEL``.

DATA is the folder of public images that docs/models.md lists. A stopped run goes on from its
checkpoint. On a processor with bfloat16, ``KERAS_BACKEND=torch`` with ``--bfloat16`` is the
quickest way without a GPU.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import tifffile
import typer

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.geometry import Geometry
from pydm3d.mesh.regions import find_regions
from pydm3d.network.examples import Example, make_example
from pydm3d.network.grid import Box, Grid
from pydm3d.network.model import OBJECT_SIZE, PRESETS, Kind, Model, load_model, save_model
from pydm3d.network.plan import TrainingPlan
from pydm3d.network.view import typical_diameter, view_of
from pydm3d.simulate.microscope import expose
from pydm3d.simulate.organoid import CHANNELS, simulate
from pydm3d.simulate.variety import random_organoid

FIRST_SEED = 1_000_000
"""Tests and benchmarks use seeds below this, so they measure on unseen organoids."""
LARGEST = 80
"""Examples are cut to this many voxels a side."""

# Image pattern, label pattern, voxel size (assumed where unrecorded), share of all patches.
REAL: dict[str, list[tuple[str, str, VoxelSize, float]]] = {
    "nuclei": [
        ("bbbc050/train/images/*.tif", "bbbc050/train/labels/*.tif", (1.75, 0.8, 0.8), 0.28),
        ("ovule_nuclei/*_image.tif", "ovule_nuclei/*_labels.tif", (0.284, 0.127, 0.127), 0.05),
        ("cells3d/nuclei.tif", "cells3d/nuclei_labels.tif", (0.29, 0.26, 0.26), 0.025),
        ("stardist_synthetic/image.tif", "stardist_synthetic/labels.tif", (1, 1, 1), 0.015),
    ],
    "membranes": [
        ("plant_membranes/image.tif", "plant_membranes/labels.tif", (1.6, 1, 1), 0.04),
        ("ovule_boundary_map/b*.tif", "ovule_boundary_map/labels.tif", (0.235, 0.15, 0.15), 0.02),
    ],
}


def _diameter(labels: Array, voxel_size: VoxelSize) -> float:
    return typical_diameter(find_regions(labels).sizes * np.prod(voxel_size))


def _middle(shape: tuple[int, ...], sides: list[int], rng: np.random.Generator) -> Box:
    starts = [int(max(0, n - s) * rng.uniform(0.3, 0.7)) for n, s in zip(shape, sides, strict=True)]
    return tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))


def _real(model: Model, data: Path) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for images, truths, size, share in REAL[model.kind]:
        pairs = list(zip(sorted(data.glob(images)), sorted(data.glob(truths)), strict=True))
        if not pairs:
            raise typer.BadParameter(f"{data} has no {images}")
        frames = [(tifffile.imread(image), tifffile.imread(truth)) for image, truth in pairs]
        crowding = np.sqrt([len(find_regions(labels).sizes) for _, labels in frames])
        for (pixels, labels), weight in zip(frames, share * crowding / crowding.sum(), strict=True):
            for zoom, part in ((0.5, 0.04), (1.0, 0.6), (1.2, 0.29), (2.0, 0.07)):
                view = view_of([pixels], size, model, _diameter(labels, size) / zoom)
                if zoom == 2:
                    view = view.cropped(_middle(view.grid.shape, [LARGEST] * 3, rng))
                yield make_example(view, labels, Grid(labels.shape, size), weight=weight * part)


def _simulated(model: Model, seed: int, weight: float) -> Example:
    """Most show objects near the model's size. The rest teach it to tell when they are not."""
    rng = np.random.default_rng(seed)
    spec = random_organoid(seed)
    simulation = simulate(spec)
    frame, channel = spec.n_frames - 1, CHANNELS.index(model.kind)
    step = spec.tissue.diameter / 22
    fine = Geometry(tuple(simulation.geometry.extent[::-1] / step), (step, step, step))
    labels = (simulation.nuclei_labels, simulation.cell_labels)[channel](frame, fine)
    pixels = simulation.movie.read(frame, channel)
    # A mismatch of refractive indices stretches some stacks along z.
    stretch = rng.uniform(1, 1.7) if rng.random() < 0.15 else 1.0
    size = (spec.voxel_size[0] * stretch, *spec.voxel_size[1:])
    label_grid = Grid(labels.shape, (step * stretch, step, step))
    zooms = [np.exp(rng.normal(0, 0.13)), rng.uniform(1.4, 3.2), rng.uniform(0.14, 0.65)]
    diameter = _diameter(labels, label_grid.voxel_size) / rng.choice(zooms, p=[0.86, 0.07, 0.07])
    if rng.random() < 0.025:  # an empty field
        glow = np.linspace(0, rng.choice([0, 0.1]), pixels.shape[2], dtype=np.float32)
        pixels = expose(np.broadcast_to(glow, pixels.shape), spec.microscope, rng)
        labels = np.zeros_like(labels)
    elif rng.random() < 0.2:  # tissue from edge to edge
        box = _middle(
            pixels.shape, [int(n * rng.uniform(0.45, 0.8)) + 1 for n in pixels.shape], rng
        )
        origin = Grid(pixels.shape, size).cropped(box).origin
        pixels, label_grid = pixels[box], replace(label_grid, origin=tuple(-np.array(origin)))
    view = view_of([pixels], size, model, diameter)
    view = view.cropped(_middle(view.grid.shape, [LARGEST] * 3, rng))
    return make_example(view, labels, label_grid, weight=weight)


def examples_for(model: Model, data: Path, simulations: int) -> list[Example]:
    """Return the real and the simulated examples; their weights add up to 1."""
    real = list(_real(model, data))
    weight = (1 - sum(example.weight for example in real)) / simulations
    return real + [_simulated(model, FIRST_SEED + i, weight) for i in range(simulations)]


def untrained(kind: Kind) -> Model:
    """Return a bundled model before its training."""
    diameter = {"nuclei": 9.0, "membranes": 13.0}[kind]
    return Model(PRESETS["compact"], kind, (kind,), OBJECT_SIZE[kind], diameter=diameter)


def main(
    kind: Kind,
    data: Path,
    output: Annotated[Path, typer.Option("-o")],
    steps: int = 12_000,
    simulations: int = 900,
    bfloat16: bool = False,
) -> None:
    """Train from scratch, and store the weights as float16."""
    from pydm3d.network.backend import keras
    from pydm3d.network.training import fit

    logging.basicConfig(level=logging.INFO)
    if bfloat16:
        keras.config.set_dtype_policy("mixed_bfloat16")
    checkpoint = output.with_name(output.name + ".checkpoint")
    model = load_model(checkpoint) if checkpoint.exists() else untrained(kind)
    model = fit(
        model,
        examples_for(model, data, simulations),
        TrainingPlan(steps=steps, learning_rate=5e-3, batch_size=3, augmentation=1.0),
        checkpoint=lambda unfinished: save_model(checkpoint, unfinished),
    )
    weights = {name: values.astype(np.float16) for name, values in model.weights.items()}
    provenance = {"recipe": "recipes/train_bundled.py", "steps": steps, "simulations": simulations}
    save_model(output, replace(model, weights=weights, provenance=provenance))


if __name__ == "__main__":
    typer.run(main)
