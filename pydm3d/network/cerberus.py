"""Importing the ``.h5`` models of the original network, by reading their weights alone."""

import json
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from pydm3d.core.arrays import Floats, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.network.model import MAX_BYTES, Architecture, Kind, Model

_KNOWN_LAYERS = {
    "Activation",
    "Concatenate",
    "Conv3D",
    "InputLayer",
    "MaxPooling3D",
    "SpatialDropout3D",
    "UpSampling3D",
}
_HEADS = {
    ("expansion-b-1", "sigmoid"): "border",
    ("expansion-b-0", "sigmoid"): "mask",
    ("expansion-b-0", "relu"): "distance",
}


def _source(layer: dict[str, Any]) -> str:
    return str(layer["inbound_nodes"][0][0][0])


def _kernel_and_bias(file: h5py.File, name: str) -> tuple[Floats, Floats]:
    group = file["model_weights"][name]
    kernel, bias = (group[weight] for weight in group.attrs["weight_names"])
    if kernel.nbytes + bias.nbytes > MAX_BYTES:
        raise ValueError(f"its layer '{name}' takes over {MAX_BYTES >> 30} GiB")
    return kernel[()].astype(np.float32), bias[()].astype(np.float32)


def _read(file: h5py.File) -> tuple[Architecture, dict[str, Floats]]:
    config = json.loads(file.attrs["model_config"])["config"]
    layers = {layer["name"]: layer for layer in config["layers"]}
    if unknown := {layer["class_name"] for layer in layers.values()} - _KNOWN_LAYERS:
        raise ValueError(f"it has layers of the kinds {', '.join(sorted(unknown))}")
    found = {
        name: _kernel_and_bias(file, name)
        for name in layers
        if name.startswith(("contraction-", "expansion-"))
    }
    if any(kernel.shape[:3] != (3, 3, 3) for kernel, _ in found.values()):
        raise ValueError("its kernels are not 3 x 3 x 3")
    levels = sum(name.startswith("contraction-a") for name in found)
    widths = tuple(len(found[f"contraction-a-{level}"][1]) for level in range(levels))
    found["stem"] = found.pop("contraction-a-0")
    for name, *_ in config["output_layers"]:
        convolution = _source(layers[name])
        head = _HEADS.get((_source(layers[convolution]), layers[name]["config"]["activation"]))
        if head is None or head in found:
            raise ValueError(f"its head '{name}' is none of border, mask and distance")
        kernel, bias = _kernel_and_bias(file, convolution)
        # Of two labels, the first is the background and the second the border. What the
        # original calls its mask is the background too, and sigmoid(-x) = 1 - sigmoid(x).
        label, sign = (slice(0, 1), -1) if head == "mask" else (slice(-1, None), 1)
        found[head] = sign * kernel[..., label], sign * bias[label]
    if missing := set(_HEADS.values()) - set(found):
        raise ValueError(f"it has no head for the {' or '.join(sorted(missing))}")
    pool = next(layer for layer in layers.values() if layer["class_name"] == "MaxPooling3D")
    weights = {
        f"{name}.{part}": values
        for name, pair in found.items()
        for part, values in zip(("kernel", "bias"), pair, strict=True)
    }
    return Architecture("paper", widths, pool["config"]["pool_size"]), weights


def read_cerberus(
    path: PathLike, *, kind: Kind, voxel_size: VoxelSize, normalization: Literal["none", "z-score"]
) -> Model:
    """Return the model in an ``.h5`` file that ActiveUnetSegmentation's ``cerberus`` wrote.

    The file records neither what it finds, nor the (z, y, x) voxel size in µm of its training
    images, nor whether they were normalized.
    """
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not all(0 < side < np.inf for side in voxel_size):
        raise InputError(f"The voxel size must be three positive numbers, not {voxel_size}.")
    try:
        with h5py.File(path, "r") as file:
            architecture, weights = _read(file)
    except (OSError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a three-headed model of the original network ({error}). "
            "Give the .h5 file that 'cerberus train' saved."
        ) from error
    return Model(
        architecture,
        kind,
        channels=tuple(str(n + 1) for n in range(weights["stem.kernel"].shape[3])),
        voxel_size=voxel_size,
        normalization=normalization,
        distance="erosion",
        provenance={"imported from": Path(path).name},
        weights=weights,
    )
