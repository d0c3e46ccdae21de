import made
import numpy as np
import pytest

from pydm3d.pipeline.measure import measure
from pydm3d.pipeline.segment import segment


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measure")
    movie = made.save(folder / "movie.tif", radii=(3.5, 5.4))
    return segment(movie, folder / "out", nuclei=1, membranes=2, start="labels")


def test_a_result_folder_gives_its_own_tables(cli, results, tmp_path):
    cells, organoid = tmp_path / "c.csv", tmp_path / "o.csv"
    assert cli("measure", results.folder, "-o", cells, "--organoid", organoid).status == 0
    assert cells.read_bytes() == results.cells_path.read_bytes()
    assert [row["cells"] for row in made.rows(organoid)] == ["5"] * 4
    assert "--overwrite" in cli("measure", results.folder, "-o", cells).err
    assert ".csv" in cli("measure", results.folder, "-o", tmp_path / "c.xlsx").err


def test_intensities_come_from_the_image_given(results, tmp_path):
    flat = made.save(tmp_path / "flat.tif", change=lambda t, pixels: np.full_like(pixels, 10 + t))
    for meshes in (results.meshes_path(), results.folder, results.labels_path()):
        table = measure(meshes, image=flat)
        assert table["mean_intensity_ch1"].tolist() == (10 + table["frame"]).tolist()
        assert np.nanmedian(table["speed_um_per_min"]) == pytest.approx(0.25, abs=0.05)
