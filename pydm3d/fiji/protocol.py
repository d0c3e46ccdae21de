"""DM3D's remote-prediction protocol. All numbers are big-endian.

::

    client, once:       int32 frames
    client, per frame:  block
    server, per frame:  int32 outputs, block * outputs
    block:              int32 channels, width, height, slices; float32 pixels as (z, c, y, x)
"""

import math
import struct
from collections.abc import Callable, Iterator

import numpy as np

from pydm3d.core.arrays import Array
from pydm3d.core.errors import InputError

MAX_FRAMES = 1_000_000
MAX_CHANNELS = 64
MAX_BYTES = 2**31 - 1
"""The most that a Java array holds, and so the most that DM3D can send as one frame."""

type Read = Callable[[int], bytes | bytearray]
"""Returns that many bytes, or fewer where the stream ends."""


def read_frames(read: Read) -> Iterator[Array]:
    """Yield the (c, z, y, x) float32 frames of one request, reading each only when it is wanted."""
    (frames,) = struct.unpack(">i", _exactly(read, 4))
    if not 0 <= frames <= MAX_FRAMES:
        raise InputError(f"It announces {frames} frames, so it is not DM3D's remote prediction.")
    for _ in range(frames):
        channels, width, height, slices = struct.unpack(">4i", _exactly(read, 16))
        shape = (slices, channels, height, width)
        if min(shape) < 1 or channels > MAX_CHANNELS or 4 * math.prod(shape) > MAX_BYTES:
            raise InputError(
                f"It announces {channels} channels of {slices} x {height} x {width} voxels. "
                f"A frame may have 1 to {MAX_CHANNELS} channels and up to 2 GiB of 32-bit pixels."
            )
        pixels = np.frombuffer(_exactly(read, 4 * math.prod(shape)), ">f4").reshape(shape)
        yield pixels.swapaxes(0, 1).astype(np.float32, order="C")


def encode_outputs(outputs: Array) -> Iterator[bytes]:
    """Yield the answer to one frame in pieces: each of the (n, z, y, x) outputs as one channel."""
    count, slices, height, width = outputs.shape
    yield struct.pack(">i", count)
    for output in outputs:
        yield struct.pack(">4i", 1, width, height, slices)
        for plane in output:
            yield plane.astype(">f4").tobytes()


def _exactly(read: Read, count: int) -> bytes | bytearray:
    data = read(count)
    if len(data) < count:
        raise InputError(f"It ended {count - len(data)} bytes early.")
    return data
