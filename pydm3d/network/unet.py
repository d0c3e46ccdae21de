"""The U-Nets, as Keras models from (n, z, y, x, channels) to (n, z, y, x, 3).

The outputs are border, mask and distance before their activations.
"""

import math
from typing import Any

import numpy as np

from pydm3d.core.arrays import Floats
from pydm3d.core.errors import InputError
from pydm3d.network.backend import BACKEND, HAS_GPU, keras
from pydm3d.network.model import HEADS, Architecture, Model

ops = keras.ops
Tensor = Any


class _Conv(keras.layers.Layer):
    """A cubic convolution whose kernel is kept as a matrix, as the Muon optimizer needs."""

    def __init__(self, name: str, filters: int, side: int = 3, gain: float = 2.0) -> None:
        super().__init__(name=name)
        self.filters, self.side, self.gain = filters, side, gain

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel_shape = (*[self.side] * 3, shape[-1], self.filters)
        self.kernel = self.add_weight(
            shape=(math.prod(self.kernel_shape[:-1]), self.filters),
            initializer=keras.initializers.VarianceScaling(self.gain),
        )
        self.bias = self.add_weight(shape=(self.filters,), initializer="zeros")

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], self.filters)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        n, depth, height, width, channels = ops.shape(x)
        kernel = ops.reshape(self.kernel, self.kernel_shape)
        if self.side == 1:
            y = ops.matmul(ops.reshape(x, (-1, channels)), self.kernel)
        elif training and BACKEND == "tensorflow" and not HAS_GPU:
            # TensorFlow's CPU gradient of a 3D convolution is tens of times slower than that of
            # a 2D one over three stacked slices, which is the same sum.
            x = ops.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
            x = ops.concatenate([x[:, :-2], x[:, 1:-1], x[:, 2:]], axis=-1)
            kernel = ops.reshape(ops.transpose(kernel, (1, 2, 0, 3, 4)), (3, 3, -1, self.filters))
            y = ops.conv(ops.reshape(x, (-1, height, width, 3 * channels)), kernel, padding="same")
        else:
            return ops.conv(x, kernel, padding="same") + self.bias
        return ops.reshape(y + self.bias, (n, depth, height, width, self.filters))


class _Fold(keras.layers.Layer):
    """Halves the resolution without loss: each block of 2 x 2 x 2 voxels becomes channels."""

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return (None, None, None, None, shape[-1] * 8)

    def call(self, x: Tensor) -> Tensor:
        n, depth, height, width, channels = ops.shape(x)
        x = ops.reshape(x, (-1, 2, height // 2, 2, width // 2, 2 * channels))
        x = ops.transpose(x, (0, 2, 4, 1, 3, 5))
        return ops.reshape(x, (n, depth // 2, height // 2, width // 2, 8 * channels))


class _Unfold(keras.layers.Layer):
    """The inverse of `_Fold`."""

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return (None, None, None, None, shape[-1] // 8)

    def call(self, x: Tensor) -> Tensor:
        n, depth, height, width, channels = ops.shape(x)
        x = ops.reshape(x, (-1, height, width, 2, 2, channels // 4))
        x = ops.transpose(x, (0, 3, 1, 4, 2, 5))
        return ops.reshape(x, (n, 2 * depth, 2 * height, 2 * width, channels // 8))


def _arcsinh(x: Tensor) -> Tensor:
    """TensorFlow's own takes one number at a time, and so a tenth of a prediction's time."""
    size = ops.minimum(ops.abs(x), 1e18)  # whose square is still finite
    return ops.sign(x) * ops.log(size + ops.sqrt(size * size + 1))


def _residual(x: Tensor, name: str) -> Tensor:
    inner = ops.relu(_Conv(f"{name}-a", x.shape[-1])(x))
    return ops.relu(x + _Conv(f"{name}-b", x.shape[-1], gain=0.2)(inner))


def _compact(x: Tensor, architecture: Architecture) -> Tensor:
    top, *lower = architecture.widths
    x = ops.relu(_Conv("stem", top)(_Fold()(x)))
    x = ops.relu(_Conv("down-0", top)(x))
    skips = []
    for level, width in enumerate(lower, 1):
        skips.append(x)
        x = _residual(_Conv(f"shrink-{level}", width, 1, 1.0)(_Fold()(x)), f"down-{level}")
    for level, skip in reversed(list(enumerate(skips))):
        x = _Unfold()(_Conv(f"grow-{level}", 8 * skip.shape[-1], 1, 0.5)(x))
        x = _residual(x + skip, f"up-{level}")
    return _Unfold()(_Conv("heads", 8 * len(HEADS), 1, 0.1)(x))


def _paper(x: Tensor, architecture: Architecture) -> Tensor:
    enlarge = keras.layers.UpSampling3D(architecture.pooling)
    levels = []
    for level, width in enumerate(architecture.widths):
        if level:
            x = keras.layers.MaxPooling3D(architecture.pooling)(x)
        x = ops.relu(_Conv(f"contraction-a-{level}" if level else "stem", width)(x))
        x = ops.relu(_Conv(f"contraction-b-{level}", 2 * width)(x))
        levels.append(x)
    for level in reversed(range(len(levels) - 1)):
        width = levels[level].shape[-1]
        x = ops.concatenate([enlarge(x), levels[level]], axis=-1)
        x = ops.relu(_Conv(f"expansion-a-{level}", width)(x))
        levels[level] = x = ops.relu(_Conv(f"expansion-b-{level}", width)(x))
    border = enlarge(_Conv("border", 1, 1, 0.1)(levels[1]))
    return ops.concatenate([border, *(_Conv(head, 1, 1, 0.1)(x) for head in HEADS[1:])], axis=-1)


def _convolutions(network: keras.Model) -> list[_Conv]:
    return [layer for layer in network.layers if isinstance(layer, _Conv)]


def build(model: Model) -> keras.Model:
    """Return the model's network with its weights, or with random ones if it has none."""
    x = image = keras.Input((None, None, None, model.n_inputs))
    if model.normalization == "structure":
        x = _arcsinh(2 * x)  # bright debris must not drown dim nuclei
    layout = _compact if model.architecture.family == "compact" else _paper
    network = keras.Model(image, layout(x, model.architecture))
    for layer in _convolutions(network) if model.weights else []:
        kernel, bias = (model.weights.get(f"{layer.name}.{part}") for part in ("kernel", "bias"))
        if kernel is None or bias is None or kernel.shape != layer.kernel_shape:
            raise InputError(f"The model's weights do not fit its layer '{layer.name}'.")
        layer.set_weights([kernel.reshape(layer.kernel.shape), bias])
    return network


def weights_of(network: keras.Model) -> dict[str, Floats]:
    """Return the weights by name; kernels are (z, y, x, in, out)."""
    weights = {}
    for layer in _convolutions(network):
        kernel, bias = layer.get_weights()
        weights[f"{layer.name}.kernel"] = np.array(kernel).reshape(layer.kernel_shape)
        weights[f"{layer.name}.bias"] = np.array(bias)
    return weights
