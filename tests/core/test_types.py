import threading

import numpy as np
import pytest

from pydm3d import Geometry, InputError, Lineage, Movie, Track
from pydm3d.core.errors import needs_extra
from pydm3d.core.files import replacing
from pydm3d.core.parallel import cores, thread_map
from pydm3d.mesh.shapes import icosphere


@pytest.mark.parametrize("case", ["iso", "aniso"])
def test_normalized_coordinates_are_dm3ds(golden, case):
    java = np.load(golden / case / "coords.npz")
    geometry = Geometry(java["shape_xyz"][::-1], java["voxel_size_xyz"][::-1])
    points = java["voxel"] * geometry.spacing
    np.testing.assert_allclose(geometry.to_normalized(points), java["normalized"], atol=1e-12)
    np.testing.assert_allclose(geometry.from_normalized(java["normalized"]), points, atol=1e-10)


@pytest.mark.parametrize("side", [0, -1, np.nan, np.inf])
def test_a_voxel_size_must_be_positive(side):
    with pytest.raises(InputError, match="voxel size"):
        Geometry((2, 2, 2), (side, 1, 1))


def test_links_cross_gaps_and_divisions():
    ball = icosphere(0)
    tracks = Track(1, {0: ball, 2: ball}), Track(2, {3: ball}, 1), Track(3, {3: ball}, 1)
    lineage = Lineage(Geometry((2, 2, 2), (1, 1, 1)), (*tracks, Track(4, {}, 2)))
    assert lineage.links == [((1, 0), (1, 2)), ((1, 2), (2, 3)), ((1, 2), (3, 3))]
    assert lineage.divisions == [1]
    assert list(lineage.at(3)) == [2, 3]


def test_channels_are_names_or_numbers_from_one():
    movie = Movie.from_array(np.zeros((3, 2, 1, 1, 1)), (1, 1, 1), channels=["H2B", "Actin"])
    assert [movie.channel_index(c) for c in (1, "2", " actin")] == [0, 1, 1]
    for wrong in (None, 0, 3, "DAPI"):
        with pytest.raises(InputError, match=r"1 \(H2B\), 2 \(Actin\)"):
            movie.channel_index(wrong)
    assert movie.select_frames(slice(1, None)) == [1, 2]
    for wrong in (slice(0, 4), slice(2, 2), [-1]):
        with pytest.raises(InputError, match="frames 0 to 2"):
            movie.select_frames(wrong)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_threads_keep_order_and_share_the_cores(monkeypatch):
    monkeypatch.setenv("PYDM3D_THREADS", "4")
    assert list(thread_map(lambda i: (i, cores()), range(9))) == [(i, 1) for i in range(9)]
    assert list(thread_map(lambda _: cores(), range(2))) == [2, 2]
    assert list(thread_map(lambda _: threading.current_thread(), [0])) == [threading.main_thread()]


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(InputError, match=r"pip install \"\.\[zarr\]\""), needs_extra("zarr"):
        __import__("a_package_that_is_not_there")
