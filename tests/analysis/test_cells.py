import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pydm3d.analysis.cells import mean_intensities, measure_cells
from pydm3d.analysis.organoid import measure_organoid
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.mesh.shapes import ellipsoid, sphere
from pydm3d.tracking.motion import organoid_motion

GEOMETRY = Geometry((60, 60, 60), (1, 1, 1), 120.0)


def lineage(*tracks, geometry=GEOMETRY):
    return Lineage(geometry, tracks)


def cube(corner, side=10.0):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * side + corner
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    return Mesh(corners, [t for a, b, c, d in quads for t in ((a, b, c), (a, c, d))])


def test_the_shape_of_an_ellipsoid():
    inner, cut = ellipsoid((20, 25, 30), (3, 6, 4), subdivisions=4), sphere((2, 25, 30), 3)
    table = measure_cells(lineage(Track(7, {3: inner}), Track(9, {3: cut})))
    row = {name: column[0] for name, column in table.items()}
    assert (row["frame"], row["time_min"], row["cell"]) == (3, 6, 7)
    assert [row["x_um"], row["y_um"], row["z_um"]] == pytest.approx([20, 25, 30])
    assert row["volume_um3"] == pytest.approx(4 / 3 * math.pi * 72, rel=0.005)
    axes = [row[f"{name}_axis_um"] for name in ("long", "middle", "short")]
    assert axes == pytest.approx([12, 8, 6], rel=0.005)
    assert row["nearest_cell_um"] == pytest.approx(18)
    assert table["touches_edge"].tolist() == [0, 1]


def test_speed_spans_gaps_and_starts_anew_in_daughters():
    mother = Track(1, {t: sphere((10 + 3 * t, 20, 20), 3) for t in (0, 1, 4)})
    daughter = Track(2, {5: sphere((40, 20, 20), 2)}, mother=1)
    table = measure_cells(lineage(mother, daughter))
    assert table["speed_um_per_min"] == pytest.approx([np.nan, 1.5, 1.5, np.nan], nan_ok=True)
    assert table["mother"].tolist() == [None, None, None, 1]
    untimed = measure_cells(lineage(mother, geometry=Geometry((60,) * 3, (1,) * 3)))
    assert untimed["speed_um_per_frame"][1] == pytest.approx(3) and np.isnan(untimed["time_min"][1])


def test_contacts_are_the_membranes_and_a_lone_membrane_has_a_row():
    corners = {1: (10, 10, 10), 2: (20, 10, 10), 3: (40, 40, 40)}
    cells = lineage(*(Track(cell, {0: cube(corner)}) for cell, corner in corners.items()))
    nuclei = lineage(*(Track(cell, {0: sphere(np.add(corners[cell], 5), 2)}) for cell in (1, 2)))
    table = measure_cells(nuclei, membranes=cells, membrane_intensities={(2, 0): [5.0]})
    assert table["membrane_volume_um3"] == pytest.approx([1000] * 3)
    assert table["contact_area_um2"] == pytest.approx([100, 100, 0])
    assert table["neighbour_cells"].tolist() == ["2", "1", ""]
    assert np.isnan(table["volume_um3"][2]) and table["membrane_mean_intensity_ch1"][1] == 5


def test_a_turning_organoid():
    places = np.random.default_rng(0).normal(0, 8, (8, 3))
    places -= places.mean(axis=0)
    turned = [Rotation.from_euler("z", 10 * t, degrees=True).apply(places) for t in range(3)]
    tracks = (
        Track(i + 1, {t: sphere(turned[t][i] + (30, 30 + 2 * t, 30), 2) for t in range(3)})
        for i in range(8)
    )
    organoid = lineage(*tracks)
    cells = measure_cells(organoid)
    assert (
        np.nanmax(cells["relative_speed_um_per_min"]) < 1e-3 < np.nanmin(cells["speed_um_per_min"])
    )
    table = measure_organoid(organoid, cells, organoid_motion(organoid), frames=range(4))
    assert table["cells"].tolist() == [8, 8, 8, 0]
    assert table["rotation_deg"][:3] == pytest.approx([0, 10, 10], abs=0.01)
    assert table["drift_y_um"][:3] == pytest.approx([0, 2, 4], abs=0.01)
    assert table["axis_z"][1] == pytest.approx(1)


def test_intensities_of_each_channel():
    z, _, x = np.indices((30, 30, 30), np.float32)
    movie = Movie.from_array(np.stack([z, x])[None], (2, 1, 1))
    means = mean_intensities([sphere((8, 9, 30), 5), sphere((-50, 0, 0), 2)], movie, 0)
    assert means[0] == pytest.approx([15, 8], abs=0.05) and np.isnan(means[1]).all()
