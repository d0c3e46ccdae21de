"""What `write_movie` writes reads back the same, in little memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from image_files import GEOMETRY, PIXELS, VOXEL, assert_same

from pydm3d.core.geometry import Geometry
from pydm3d.io import tiff_writer
from pydm3d.io.images import open_image, open_movie, write_movie


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize("compress", [True, False])
def test_what_is_written_is_read_by_many_threads(tmp_path, name, compress):
    path, channels = tmp_path / name, ("núcleos", "<b> & 'x'")
    options = {"n_frames": 3, "dtype": np.uint16, "channels": channels, "compress": compress}
    write_movie(path, iter(PIXELS), GEOMETRY, **options)
    movie = open_movie(path)
    assert_same(movie)
    assert (movie.geometry, movie.channels) == (GEOMETRY, channels)
    keys = list(np.ndindex(3, 2)) * 8
    with ThreadPoolExecutor(6) as pool:
        frames = list(pool.map(lambda key: movie.read(*key), keys))
    assert all(np.array_equal(frame, PIXELS[key]) for frame, key in zip(frames, keys, strict=True))


@pytest.mark.parametrize("shape", [(1, 1, 3, 4, 3), (3, 3, 4, 1, 1), (2, 1, 1, 6, 7)])
@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr"])
def test_sizes_that_could_be_taken_for_colours(tmp_path, shape, name):
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    options = {"n_frames": shape[0], "dtype": np.uint8, "channels": [""] * shape[1]}
    write_movie(tmp_path / name, pixels, Geometry(shape[2:], VOXEL), **options)
    image = open_image(tmp_path / name)
    assert tuple(image.sizes.values()) == shape
    np.testing.assert_array_equal(image.read(shape[0] - 1, shape[1] - 1), pixels[-1, -1])


@pytest.mark.parametrize(("blank", "pages"), [(True, 30), (False, 1)])
def test_the_layout_of_a_large_file_follows_its_compressed_size(
    tmp_path, monkeypatch, blank, pages
):
    monkeypatch.setattr(tiff_writer, "_LARGEST_LISTED", 20_000)
    pixels = PIXELS * (not blank)
    write_movie(tmp_path / "a.tif", pixels, GEOMETRY, n_frames=3, dtype="u2", channels=("", ""))
    assert_same(open_movie(tmp_path / "a.tif"), pixels)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert len(file.pages) == pages


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
@pytest.mark.parametrize("count", [2, 4])
def test_a_failed_write_leaves_nothing(tmp_path, name, count):
    with pytest.raises(ValueError, match="zip"):
        write_movie(tmp_path / name, [PIXELS[0, :1]] * count, GEOMETRY, n_frames=3, dtype="u2")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("compress", [True, False])
def test_memory_does_not_grow_with_the_frames(tmp_path, compress):
    frame, geometry = np.ones((1, 4, 256, 256), np.uint16), Geometry((4, 256, 256), VOXEL)
    frames = (frame + t for t in range(40))
    tracemalloc.start()
    write_movie(tmp_path / "a.tif", frames, geometry, n_frames=40, dtype="u2", compress=compress)
    movie = open_movie(tmp_path / "a.tif")
    assert [movie.read(t).max() for t in range(40)] == list(range(1, 41))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * frame.nbytes
