import numpy as np
import pytest
import tifffile
from solids import GOLDEN_GEOMETRIES, golden_mesh, packed_cells

from pydm3d.analysis.scores import score_frame
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.movie import Movie
from pydm3d.io.images import open_movie
from pydm3d.io.packed import is_packed, pack, training_pairs, unpack, write_training_folders
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.shapes import sphere

CUBIC = (1.0, 1.0, 1.0)


def read(golden, name, file):
    return tifffile.imread(golden / name / f"{file}.tif")


@pytest.mark.parametrize("name", GOLDEN_GEOMETRIES)
def test_packing_is_javas_voxel_for_voxel_and_unpacking_undoes_it(golden, name):
    sides, labels = GOLDEN_GEOMETRIES[name].voxel_size, read(golden, name, "labels_in")
    java = read(golden, name, "training_from_labels")
    assert np.array_equal(pack(labels, sides), java)
    assert score_frame(labels, unpack(java, sides), sides).mean_jaccard > 0.999
    assert is_packed(java)
    assert not is_packed(labels)


@pytest.mark.parametrize("name", GOLDEN_GEOMETRIES)
def test_packing_of_meshes_differs_from_javas_only_by_its_rasterizer(golden, name):
    geometry, java = GOLDEN_GEOMETRIES[name], read(golden, name, "training_from_meshes")
    assert np.array_equal(pack(read(golden, name, "labels"), geometry.voxel_size), java)
    kinds = enumerate(("irregular", "neighbour", "border"), 1)
    labels = rasterize({i: golden_mesh(golden, name, kind) for i, kind in kinds}, geometry)
    ours = pack(labels, geometry.voxel_size)
    assert ((ours > 1) & (java > 1)).sum() / ((ours > 1) | (java > 1)).sum() > 0.95


def test_the_deepest_voxels_saturate_where_javas_wrap(golden):
    labels, java = read(golden, "deep", "labels_in"), read(golden, "deep", "training_from_labels")
    wrapped = read(golden, "deep", "distance") == 32
    assert np.array_equal(pack(labels, CUBIC), np.where(wrapped, 252, java))
    assert np.array_equal(unpack(java, CUBIC) > 0, labels > 0)


def test_a_lumen_is_filled_as_in_java_but_does_not_become_a_cell():
    angles = np.arange(8) * np.pi / 4
    centres = np.stack(
        [30 + 17 * np.cos(angles), 30 + 17 * np.sin(angles), 0 * angles + 12], axis=1
    )
    meshes = {i: sphere(centre, 10, 3) for i, centre in enumerate(centres, 1)}
    labels = rasterize(meshes, Geometry((25, 60, 60), CUBIC))
    packed = pack(labels, CUBIC)
    assert (labels[12, 30, 30], packed[12, 30, 30]) == (0, 4)
    found = unpack(packed, CUBIC)
    assert found.max() == 8
    assert score_frame(labels, found, CUBIC).mean_jaccard > 0.99


def test_unpacking_keeps_every_voxel_of_irregular_cells():
    labels = packed_cells(1) + 1
    assert unpack(pack(labels, CUBIC), CUBIC).all()


def test_empty_frames_and_other_images():
    assert not unpack(pack(np.zeros((3, 4, 5), np.uint8), CUBIC), CUBIC).any()
    assert not is_packed(np.array([1, 2, 2, 4, 1], np.uint8)[packed_cells(0)])
    assert not is_packed(packed_cells(0) % 2 + 1)
    with pytest.raises(InputError, match="packed"):
        unpack(packed_cells(0), CUBIC)


def test_folders_hold_each_frames_own_image_and_labels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 999, (12, 2, 24, 40, 36), np.uint16)
    movie = Movie.from_array(pixels, (2, 0.5, 0.5))
    written = write_training_folders(tmp_path, movie, packed_cells, [10, 2])
    assert training_pairs(tmp_path) == written
    for frame, (image, labels) in zip((2, 10), written, strict=True):
        assert image.name == labels.name == f"image-t{frame:04d}.tif"
        assert np.array_equal(open_movie(image).read(0, 1), pixels[frame, 1])
        assert open_movie(labels).geometry.matches(movie.geometry)
        assert np.array_equal(tifffile.imread(labels), pack(packed_cells(frame), (2, 0.5, 0.5)))
    with pytest.raises(InputError, match="overwrite"):
        write_training_folders(tmp_path, movie, packed_cells, [0, 2])
    assert training_pairs(tmp_path) == written


def folders(root, images, labels):
    for part, names in (("images", images), ("labels", labels)):
        (root / part).mkdir()
        for name in names:
            (root / part / name).touch()
    return root


def test_files_pair_by_last_number_if_their_names_differ(tmp_path, caplog):
    root = folders(
        tmp_path, ["raw2.tif", "raw10.tif", "raw11.tif", "._raw2.tif"], ["m002.TIF", "m010.tif"]
    )
    names = [(image.name, labels.name) for image, labels in training_pairs(root)]
    assert names == [("raw2.tif", "m002.TIF"), ("raw10.tif", "m010.tif")]
    assert "1 of the images" in caplog.text


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (["a-t1.tif", "b-t1.tif"], ["mask1.tif"], "no single partner"),
        (["t1.tif"], ["t1.tif", "t2.tif"], "t2.tif has no single partner"),
        (["t1.tif"], [], "no TIFF files in labels/"),
    ],
)
def test_files_are_never_paired_by_guess(tmp_path, images, labels, cause):
    with pytest.raises(InputError, match=cause):
        training_pairs(folders(tmp_path, images, labels))
