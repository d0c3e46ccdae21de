import json
from dataclasses import asdict

import numpy as np
import pytest
from colonies import GRID, MIDDLE, colony

from pydm3d.mesh.editing import merge, move, split
from pydm3d.mesh.measures import centroid, is_sound, volume
from pydm3d.mesh.rasterize import rasterize
from pydm3d.mesh.shapes import sphere
from pydm3d.tracking.link import follow, link_meshes


def miss(meshes):
    del meshes[1]


def fuse(meshes):
    meshes[1] = merge(meshes[1], meshes.pop(2))


def shatter(meshes):
    meshes[1], meshes[99] = split(meshes[1], centroid(meshes[1]), (1, 0, 0))


def flicker(meshes):
    meshes[99] = sphere(MIDDLE + 5, 2)


FAULTS = {miss: "recovered", fuse: "split", shatter: "joined", flicker: "dropped"}


def touching_colony():
    frames = colony(turn=3)
    for meshes in frames.values():
        toward = centroid(meshes[1]) - centroid(meshes[2])
        meshes[2] = move(meshes[2], toward * (1 - 6.3 / np.linalg.norm(toward)))
    return frames


def spoiled(fault, when=(4,)):
    frames = touching_colony()
    for frame in when:
        fault(frames[frame])
    return frames


@pytest.mark.parametrize(
    ("fault", "when"),
    [
        *((fault, [4]) for fault in FAULTS),
        (miss, [3, 4]),
        (fuse, [2, 3, 4, 5, 6]),
        (shatter, [4, 5]),
    ],
)
def test_each_fault_is_put_right_and_marked(fault, when):
    tracked, truth = link_meshes(spoiled(fault, when), GRID), touching_colony()
    assert {(r.kind, r.frame) for r in tracked.repairs} == {(FAULTS[fault], t) for t in when}
    assert [track.frames for track in tracked.lineage.tracks] == [list(range(9))] * 20
    for cell in (1, 2):
        for frame, mesh in tracked.lineage.cells[cell].meshes.items():
            assert is_sound(mesh)
            assert centroid(mesh) == pytest.approx(centroid(truth[frame][cell]), abs=0.8)
            assert volume(mesh) == pytest.approx(volume(truth[frame][cell]), rel=0.25)
    assert json.loads(json.dumps(asdict(tracked.repairs[0])))["frame"] == when[0]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("options", [{"repair": False}, {"fixed": [4]}])
def test_meshes_stay_as_they_are_in_fixed_frames_and_without_repair(fault, options):
    frames = spoiled(fault)
    tracked = link_meshes(frames, GRID, **options)
    assert tracked.repairs == []
    assert set(tracked.lineage.at(4).values()) == set(frames[4].values())
    assert tracked.lineage.divisions == []
    assert (
        sum(track.frames[0] == 0 and track.frames[-1] == 8 for track in tracked.lineage.tracks)
        == 20
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_membranes_follow_their_nuclei_through_every_repair(fault):
    frames = spoiled(fault)
    cells = {t: {n: move(m, scale=1.1) for n, m in meshes.items()} for t, meshes in frames.items()}
    cells[2][77] = drawn = sphere(MIDDLE + 40, 5)
    tracked = link_meshes(frames, GRID)
    membranes = follow(tracked, cells)
    assert membranes.links == tracked.lineage.links
    assert membranes.cells[21].meshes[2] is drawn
    for cell, nucleus in tracked.lineage.at(4).items():
        assert centroid(membranes.at(4)[cell]) == pytest.approx(centroid(nucleus), abs=0.8)


def test_a_neighbour_gives_back_the_place_of_a_recovered_membrane():
    places = {n: np.add(MIDDLE, (12 * n - 24, 3 * (n % 2), n * n - 4)) for n in range(5)}
    nuclei = {t: {n: sphere(at, 3) for n, at in places.items()} for t in range(5)}
    cells = {t: {n: sphere(at, 5.5) for n, at in places.items()} for t in range(5)}
    del nuclei[2][1], cells[2][1]
    cells[2][0] = sphere(np.add(places[0], (3, 0, 0)), 8)
    found = follow(link_meshes(nuclei, GRID), cells).at(2)
    assert len(found) == 5
    apart = sum(np.count_nonzero(rasterize({1: mesh}, GRID)) for mesh in found.values())
    assert apart == pytest.approx(np.count_nonzero(rasterize(found, GRID)), rel=0.002)


def test_frames_that_have_little_in_common_are_not_repaired():
    random = np.random.default_rng(0)
    frames = {
        frame: {i: sphere(random.uniform(20, 180, 3), random.uniform(2, 6), 1) for i in range(12)}
        for frame in range(6)
    }
    assert link_meshes(frames, GRID).repairs == []


def test_a_cell_in_the_first_or_last_frame_only_is_no_flicker():
    tracked = link_meshes(spoiled(flicker, (0, 8)), GRID)
    assert tracked.repairs == []
    assert len(tracked.sources) == 9 * 20 + 2


def row_of_three():
    """A colony in which the cells 2 and 3 touch cell 1 from opposite sides."""
    frames = colony(turn=0)
    for meshes in frames.values():
        for cell, side in ((2, -1), (3, 1)):
            place = centroid(meshes[1]) + side * np.array([3.7, 3.7, 3.7])
            meshes[cell] = move(meshes[cell], place - centroid(meshes[cell]))
    return frames


@pytest.mark.parametrize(
    "merged",
    [
        {0: [1, 2], 1: [1, 2], 2: [1, 2]},
        {7: [1, 2], 8: [1, 2]},
        {3: [1, 2, 3], 4: [1, 2, 3]},
        {2: [1, 2], 3: [1, 2], 4: [1, 3], 5: [1, 3], 6: [1, 2]},
    ],
    ids=["from the first frame", "until the last", "three at once", "with changing partners"],
)
def test_cells_in_one_mesh_are_cut_apart(merged):
    frames, truth = row_of_three(), row_of_three()
    for frame, cells in merged.items():
        frames[frame][1] = merge(*(frames[frame].pop(cell) for cell in cells), gap=1)
    tracked = link_meshes(frames, GRID)
    assert {(r.kind, r.frame) for r in tracked.repairs} == {("split", frame) for frame in merged}
    assert [track.frames for track in tracked.lineage.tracks] == [list(range(9))] * 20
    for track in tracked.lineage.tracks:
        cell = tracked.sources[track.cell, min(set(range(9)) - set(merged))]
        for frame, mesh in track.meshes.items():
            assert centroid(mesh) == pytest.approx(centroid(truth[frame][cell]), abs=0.8)
    assert follow(tracked, frames).links == tracked.lineage.links


@pytest.mark.parametrize("when", [range(12), range(3, 7), range(10)], ids=str)
def test_a_bent_nucleus_stays_whole_even_if_it_divides(when):
    frames = colony(n_frames=12, turn=0)
    for frame, meshes in frames.items():
        lobes = [move(meshes[1], [2.4 * side] * 2 + [0]) for side in (-1, 1)]
        if frame in when:
            meshes[1] = merge(*lobes, gap=0.5)
        elif when == range(10):
            meshes[1], meshes[99] = lobes
        else:
            meshes[1] = move(meshes[1], scale=2 ** (1 / 3))
    tracked = link_meshes(frames, GRID)
    assert tracked.repairs == []
    assert len(tracked.lineage.divisions) == (when == range(10))


@pytest.mark.parametrize(("lie", "divides"), [((1, 1, 0), 4), ((1, -1, 0), 6), ((0, 0, 1.4), 6)])
def test_lobes_before_a_division_are_daughters_only_if_they_lie_along_it(lie, divides):
    frames = colony(turn=0)
    for frame, meshes in frames.items():
        offset = 2.4 * np.array(lie if frame < 6 else (1.2, 1.2, 0))
        lobes = [move(meshes[1], side * offset) for side in (-1, 1)]
        if frame < 4:
            meshes[1] = move(meshes[1], scale=2 ** (1 / 3))
        elif frame < 6:
            meshes[1] = merge(*lobes, gap=0.5)
        else:
            meshes[1], meshes[99] = lobes
    tracked = link_meshes(frames, GRID)
    assert {repair.frame for repair in tracked.repairs} == set(range(divides, 6))
    assert [t.frames[0] for t in tracked.lineage.tracks if t.mother] == [divides] * 2
