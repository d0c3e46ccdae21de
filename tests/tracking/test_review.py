import csv

import numpy as np
import pytest
from colonies import GRID, MIDDLE, colony, lineage_of

from pydm3d.mesh.editing import merge, move
from pydm3d.mesh.measures import centroid
from pydm3d.mesh.shapes import sphere
from pydm3d.simulate.organoid import Organoid, simulate
from pydm3d.simulate.tissue import Tissue
from pydm3d.tracking.link import link_meshes
from pydm3d.tracking.review import review, write_review


def test_a_true_lineage_with_divisions_has_next_to_no_suspects():
    truth = simulate(Organoid(12, 12, tissue=Tissue(division_rate=0.05))).nuclei
    assert len(truth.divisions) >= 3
    assert [suspect for suspect in review(truth) if suspect.score > 4] == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda mesh: move(mesh, (2, 2, 2)), "position jumps"),
        (lambda mesh: move(mesh, scale=0.8), "volume jumps by -49% and back"),
        (lambda mesh: move(mesh, rotation=np.diag([1.4, 1 / 1.4, 1])), "shape jumps"),
    ],
)
def test_one_odd_mesh_is_one_suspect_at_its_place(change, words):
    frames = colony()
    frames[4][3] = change(frames[4][3])
    (suspect,) = review(lineage_of(frames))
    assert (suspect.frame, suspect.cell) == (4, 3)
    assert suspect.position == pytest.approx(centroid(frames[4][3]))
    assert words in suspect.reason


def test_a_gap_is_listed_where_the_mesh_should_be():
    frames = colony()
    lost = frames[4].pop(3)
    (suspect,) = review(lineage_of(frames))
    assert (suspect.frame, suspect.cell, suspect.reason) == (4, 3, "mesh is missing")
    assert suspect.position == pytest.approx(centroid(lost), abs=0.8)


def test_loose_ends_rank_above_those_at_the_border():
    frames = colony(turn=0, drift=0)
    for frame in range(5, 9):
        frames[frame][30] = frames[frame].pop(3)
        frames[frame][31] = sphere((0.5, 100, 100), 3.5)
    assert [(s.frame, s.cell, s.reason) for s in review(lineage_of(frames))] == [
        (4, 3, "track ends mid-movie"),
        (5, 30, "track starts mid-movie"),
        (5, 31, "track starts at the image's border"),
    ]


def test_two_merged_cells_that_come_apart_are_a_suspect_division():
    frames = colony(turn=0)
    for frame in range(4):
        frames[frame][30] = merge(frames[frame].pop(1), frames[frame].pop(2), gap=12)
    first = review(lineage_of(frames, {1: 30, 2: 30}))[0]
    assert (first.frame, first.cell) == (3, 30)
    assert "may be two cells" in first.reason


def test_overlaps_strays_and_unconverged_meshes_are_found_in_a_single_frame():
    nuclei = {1: sphere(MIDDLE, 4), 2: sphere(MIDDLE + np.array([3, 0, 0]), 3.9)}
    nuclei |= {cell: sphere(MIDDLE + 15 * cell, 4) for cell in (3, 4, 5)}
    cells = {3: sphere(MIDDLE + 48, 5), 4: sphere(MIDDLE + 60, 6), 6: sphere(MIDDLE - 30, 6)}
    suspects = review(
        lineage_of({0: nuclei}), membranes=lineage_of({0: cells}), unconverged=[(4, 0)]
    )
    reasons = {suspect.cell: suspect.reason for suspect in suspects}
    share, words = reasons[2].split("%")
    assert int(share) == pytest.approx(48, abs=8)  # the lens of the two spheres
    assert words.startswith(" of the nucleus overlaps cell 1")
    assert reasons[3].endswith("of the nucleus is outside its cell")
    assert reasons[4] == "mesh did not converge"
    assert (reasons[5], reasons[6]) == ("nucleus has no membrane", "membrane has no nucleus")


def test_repairs_and_empty_frames_are_listed_and_written(tmp_path):
    frames = colony()
    del frames[3][5]
    frames[5][99], frames[7] = sphere(MIDDLE + 5, 2), {}
    tracked = link_meshes(frames, GRID)
    suspects = review(tracked.lineage, repairs=tracked.repairs, frames=range(9))
    write_review(tmp_path / "review.csv", suspects)
    with (tmp_path / "review.csv").open(encoding="utf-8") as file:
        rows = [(r["rank"], r["frame"], r["cell"], r["reason"][:14]) for r in csv.DictReader(file)]
    assert rows == [
        ("1", "7", "", "frame has no c"),
        ("2", "3", "5", "repair: missed"),
        ("3", "5", "", "repair: droppe"),
    ]
