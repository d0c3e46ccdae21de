"""Damaged input gives a sound result or an `InputError`, within a cap on memory and time."""

import logging
import random
import socket
import struct
import threading
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from capped import MEMORY, run_capped

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.fiji.server import PredictionServer
from pydm3d.io.bmf import read_bmf, write_bmf
from pydm3d.io.bmf_raw import RawTrack, write_raw
from pydm3d.io.images import open_movie
from pydm3d.io.names import identify, parse_name, safe_name, track_names

GEOMETRY = Geometry((5, 34, 37), (2, 0.5, 0.5))
TETRAHEDRON = Mesh(np.eye(4, 3), [[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]])
COUNTS = [struct.pack(">i", n) for n in (0, -1, 1, 3, 800, 6 * 10**7, 2**31 - 2, -(2**31))]
NAME_PIECES = ["-", "#", "#a1b2c3", "-p", "-#", *"p120 ٣\0\n🧬", "9" * 9, "midnight blue"]


def mutants(data, count, *, header, pieces=COUNTS):
    """Yield the bytes with a few pieces changed, added or cut, half of them in the header."""
    choose = random.Random(0)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(choose.randint(1, 3)):
            at = choose.randrange(choose.choice([header, len(data)]))
            at -= at % choose.choice([1, 4])
            piece = choose.choice([*pieces, choose.randbytes(choose.randint(1, 8))])
            changed[at : at + choose.choice([len(piece)] * 6 + [0, 9, len(data)])] = piece
        yield bytes(changed)


def count_read(path, contents, read):
    """Return how many of the contents of a file are not refused."""
    count = 0
    for data in contents:
        path.write_bytes(data)
        with suppress(InputError):
            read()
            count += 1
    return count


def mesh_files(folder):
    warnings.simplefilter("error")
    path, copy = Path(folder, "a.bmf"), Path(folder, "b.bmf")
    meshes = {1: TETRAHEDRON, 2: TETRAHEDRON}
    write_raw(path, [RawTrack("#000000-1", {0: TETRAHEDRON}), RawTrack("é-#2-p1", meshes)])

    def read():
        for lazy in (False, True):
            lineage = read_bmf(path, GEOMETRY, lazy=lazy)
            for mesh in (mesh for track in lineage.tracks for mesh in track.meshes.values()):
                assert np.isfinite(mesh.vertices[mesh.faces]).all()
        write_bmf(copy, lineage)

    assert 20 < count_read(path, mutants(path.read_bytes(), 1000, header=32), read) < 950


def sidecars(folder):
    path, sidecar = Path(folder, "a.bmf"), Path(folder, "a.bmf.json")
    write_bmf(path, Lineage(GEOMETRY, (Track(4, {0: TETRAHEDRON}, name="red"),)))
    data, pieces = sidecar.read_bytes(), b'0 7 - 1e999 NaN null "" [] {} true'.split()

    def read():
        (track,) = (lineage := read_bmf(path)).tracks
        assert track.cell > 0 and 0 < (lineage.geometry.frame_interval or 1) < np.inf

    typed = [data.replace(old, new) for old in (b"null", b"4", b"0.5", b"1") for new in pieces]
    changed = mutants(data, 2000, header=len(data), pieces=pieces)
    assert 10 < count_read(sidecar, [*typed, *changed], read) < 1900


def tiff_headers(folder):
    path, pixels = Path(folder, "a.tif"), np.ones((3, *GEOMETRY.shape), np.uint16)
    for options in ({"imagej": True}, {"imagej": True, "compression": "zlib"}, {"ome": True}):
        tifffile.imwrite(path, pixels, metadata={"axes": "TZYX"}, **options)
        # A compressed plane may rightly be of any size, so only opening must stay small.
        changed = mutants(path.read_bytes(), 150, header=400)
        assert 10 < count_read(path, changed, lambda: open_movie(path, voxel_size=(2, 1, 1))) < 140


def requests(folder):
    failures, answered = [], 0
    frame = struct.pack(">4i", 2, 5, 4, 3) + np.arange(120, dtype=">f4").tobytes()

    class Watch(logging.Handler):
        def emit(self, record):
            failures.extend(one for one in record.args if isinstance(one, MemoryError))

    logging.getLogger("pydm3d").addHandler(Watch())
    with PredictionServer(lambda frames: frames, port=0) as server:
        server.handle_error = lambda *request: failures.append(request)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        whole = struct.pack(">i", 2) + 2 * frame
        for data in (*mutants(whole, 600, header=20), whole):
            answer = b""
            with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
                with suppress(OSError):
                    connection.sendall(data)
                    connection.shutdown(socket.SHUT_WR)
                with suppress(ConnectionError):  # A refusal may reset the connection.
                    answer = connection.makefile("rb").read()
            answered += bool(answer)
        server.shutdown()
    assert not failures and 20 < answered < 580
    assert len(answer) == 2 * (4 + 2 * 16 + 480)


def names(folder):
    choose = random.Random(0)

    def name():
        if choose.random() < 0.4:
            return f"#000000-{choose.randint(1, 4)}-p{choose.randint(1, 4)}"
        return "".join(choose.choices(NAME_PIECES, k=choose.randint(0, 6)))

    for _ in range(3000):
        given = [name() for _ in range(choose.randint(0, 6))]
        assert_lineage_survives(
            given, [choose.sample(range(6), choose.randint(0, 2)) for _ in given]
        )
    longest = [(piece * 2**16)[: 2**16] for piece in (*NAME_PIECES, "-#1", "-#1-p1")]
    assert_lineage_survives(longest, [[0]] * len(longest))
    # Many tracks claim one number, and as many are its daughters.
    crowd = ["#000000-1"] * 40_000 + [f"#000000-{cell}-p1" for cell in range(2, 40_000)]
    assert_lineage_survives(crowd, [[frame] for frame in range(len(crowd))])


def assert_lineage_survives(given, frames):
    found = identify(given, frames)
    index = {cell: i for i, cell in enumerate(found.cells)}
    assert len(index) == len(given)
    for i, mother in enumerate(found.mothers):
        assert mother is None or max(frames[index[mother]]) < min(frames[i])

    tracks = map(Track, found.cells, [{}] * len(given), found.mothers, given, strict=True)
    written = track_names(Lineage(GEOMETRY, tuple(tracks)))
    for name in (*written, *map(safe_name, given)):
        assert name.split("-")[0] not in ("", "midnight blue")  # DM3D would throw on these.
        assert safe_name(name) == name
    known = [(n, c) for n, c in zip(written, found.cells, strict=True) if not parse_name(n).cell]
    again = identify(written, frames, known=known)
    assert (again.cells, again.mothers, again.problems) == (found.cells, found.mothers, [])


@pytest.mark.parametrize("fuzz", [mesh_files, sidecars, tiff_headers, requests, names])
def test_parsers(fuzz, tmp_path):
    run_capped(fuzz, tmp_path, seconds=30)


def allocate():
    np.empty(2 * MEMORY, np.uint8)


def spin():
    while True:
        pass


@pytest.mark.parametrize(("function", "end"), [(allocate, "MemoryError"), (spin, "status -")])
def test_the_caps_hold(function, end):
    with pytest.raises(AssertionError, match=end):
        run_capped(function, seconds=1)
