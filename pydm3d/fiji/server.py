"""A server for DM3D's "remote prediction" menu."""

import ipaddress
import logging
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from pydm3d.core.arrays import Array, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.geometry import Geometry
from pydm3d.core.movie import Movie, finite
from pydm3d.fiji.protocol import encode_outputs, read_frames

log = logging.getLogger(__name__)

type Predictor = Callable[[Iterator[Array]], Iterator[Array]]
"""Turns the (c, z, y, x) frames of one request into (n, z, y, x) outputs, frame by frame."""

_MOST_CLIENTS = 8
_SLOWEST = 50_000  # bytes a second; a client that trickles may not hold its place for ever
_CHUNK = 2**20
_USUAL_PIXEL = 0.4  # µm; only the first guess at the size of objects depends on it


class PredictionServer(socketserver.ThreadingTCPServer):
    """Answers each client in a thread of its own. A bad request costs only its own connection.

    Parameters
    ----------
    host, port
        Where to listen. Port 0 takes any free one; `port` then tells which.
    patience
        Seconds that a client may stay silent.
    """

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There, two servers would share the port.

    def __init__(
        self, predictor: Predictor, host: str = "127.0.0.1", port: int = 5050, patience: float = 60
    ) -> None:
        self._predictor, self._patience = predictor, patience
        self._places = threading.Semaphore(_MOST_CLIENTS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), socketserver.BaseRequestHandler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
            ) from None
        self.port = self.server_address[1]

    def finish_request(self, request: socket.socket, client_address: tuple[str, int]) -> None:  # type: ignore[override]
        """Answer one client. The protocol has no error message, so a refusal hangs up."""
        client = client_address[0]
        if not self._places.acquire(blocking=False):
            log.warning("Refused %s: %d clients are being served.", client, _MOST_CLIENTS)
            return
        try:
            frames = read_frames(lambda count: self._read(request, count))
            for frame, outputs in enumerate(self._predictor(frames)):
                request.settimeout(self._patience)
                for piece in encode_outputs(outputs):
                    request.sendall(piece)
                log.info("Answered frame %d for %s.", frame, client)
        except (InputError, OSError, MemoryError) as error:
            log.warning("Dropped the request from %s: %s", client, error)
        finally:
            self._places.release()

    def _read(self, connection: socket.socket, count: int) -> bytearray:
        """Take memory as the bytes arrive, not when a header announces them."""
        data, start = bytearray(), time.monotonic()
        connection.settimeout(self._patience)
        while len(data) < count and (more := connection.recv(min(_CHUNK, count - len(data)))):
            data += more
            if time.monotonic() - start > self._patience + len(data) / _SLOWEST:
                raise TimeoutError("It arrives too slowly.")
        return data


def apparent_voxel_size(pixels: Array) -> VoxelSize:
    """Estimate the voxel size of a (z, y, x) image, up to a factor, taking objects to be round.

    A row of voxels then meets surfaces at a rate that is proportional to the length of its steps.
    """
    smooth = ndimage.uniform_filter(pixels, (1, 5, 5))
    bright = smooth > threshold_otsu(smooth.ravel())
    z, y, x = (np.count_nonzero(np.diff(bright, axis=axis)) for axis in range(3))
    ratio = float(np.clip(2 * z / (y + x), 1, 20)) if y + x else 1.0
    return (ratio * _USUAL_PIXEL, _USUAL_PIXEL, _USUAL_PIXEL)


def network_predictor(
    model: PathLike = "nuclei",
    *,
    channel: int = 1,
    voxel_size: VoxelSize | None = None,
    diameter: float | None = None,
) -> Predictor:
    """Return a predictor of border, mask and distance, as whole numbers from 0 to 255.

    DM3D sends no calibration. Without `voxel_size`, the slice spacing is estimated from the first
    frame of each request. `channel` counts from 1, and `diameter` is in µm.
    """
    from pydm3d.network.model import load_model
    from pydm3d.pipeline.inputs import input_channels, movie_diameter
    from pydm3d.pipeline.predict import predict_frame

    network, one_at_a_time = load_model(model), threading.Lock()
    if voxel_size is not None:
        Geometry((1, 1, 1), voxel_size)
    elif diameter is not None:
        raise InputError("DM3D sends no voxel size, so --diameter needs --voxel-size too.")

    def predict(frames: Iterator[Array]) -> Iterator[Array]:
        frames = map(finite, frames)
        if (first := next(frames, None)) is None:
            return
        main = Movie.from_array(first[np.newaxis], (1, 1, 1)).channel_index(channel)
        sides = voxel_size or network.voxel_size or apparent_voxel_size(first[main])
        movie = Movie.from_array(first[np.newaxis], sides)
        channels = list(input_channels(movie, network, main))
        log.info(
            "Predicting on channel %d of %d, with slices %.2g pixels apart%s.",
            *(main + 1, len(first), sides[0] / sides[2]),
            "" if voxel_size else " (assumed; --voxel-size sets it)",
        )
        with one_at_a_time:
            size = movie_diameter(movie, channels, network, [0], diameter)
        for frame in chain([first], frames):
            if frame.shape != first.shape:
                raise InputError("Its frames differ in size.")
            with one_at_a_time:
                outputs = predict_frame(frame[channels], sides, network, diameter=size)
            yield outputs

    return predict


def serve(
    model: PathLike = "nuclei",
    *,
    host: str = "127.0.0.1",
    port: int = 5050,
    channel: int = 1,
    voxel_size: VoxelSize | None = None,
    diameter: float | None = None,
) -> None:
    """Answer DM3D's remote prediction until interrupted.

    Parameters
    ----------
    model
        "nuclei", "membranes" or a model file.
    host, port
        Where to listen. The default admits only this computer; port 0 takes any free one.
    channel
        The one to predict on, counted from 1.
    voxel_size, diameter
        (z, y, x) sides, which DM3D does not send, and a typical object's size, both in µm. By
        default they are estimated.
    """
    predictor = network_predictor(model, channel=channel, voxel_size=voxel_size, diameter=diameter)
    with PredictionServer(predictor, host, port) as server:
        if not ipaddress.ip_address(server.socket.getsockname()[0]).is_loopback:
            log.warning("Anyone who can reach this port can use it, and images travel unencrypted.")
        log.info(
            "Listening on %s:%d. In DM3D, choose tools > remote prediction. Ctrl-C stops.",
            *(host, server.port),
        )
        server.serve_forever()
