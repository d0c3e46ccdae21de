from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from solids import lumpy

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.mesh import track_editing as edit
from pydm3d.mesh.contact import surface_distance
from pydm3d.mesh.editing import merge, move, rebuild, sculpt, split
from pydm3d.mesh.measures import centroid, edge_lengths, is_sound, moments, volume
from pydm3d.mesh.seeding import union_of_spheres
from pydm3d.mesh.shapes import ellipsoid, sphere

BALL = sphere((10, 10, 10), 5, 3)
seeds = st.integers(0, 10**6)


@settings(max_examples=12)
@given(seeds)
def test_splitting_and_merging_again_keep_meshes_sound_and_whole(seed):
    mesh, rng = lumpy(seed), np.random.default_rng(seed)
    point, normal = rng.uniform(-1.5, 1.5, 3), rng.normal(size=3)
    front, back = split(mesh, point, normal)
    joined = merge(front, back)
    assert all(map(is_sound, (front, back, joined)))
    assert (centroid(front) - point) @ normal > 0 > (centroid(back) - point) @ normal
    assert volume(front) + volume(back) == pytest.approx(volume(mesh), rel=0.005)
    assert volume(joined) == pytest.approx(volume(mesh), rel=0.02)
    assert surface_distance(joined, mesh).mean < 0.1


@pytest.mark.parametrize("normal", [(1, 0, 0), (0, 0, -3), (1, 1, 0)])
@pytest.mark.parametrize("height", [5, 2, 0.5])
def test_a_cut_off_cap_has_the_volume_of_the_formula(normal, height):
    point = (5 - height) * np.array(normal) / np.linalg.norm(normal)
    cap, _ = split(sphere((0, 0, 0), 5, 4), point, normal)
    assert is_sound(cap)
    assert volume(cap) == pytest.approx(np.pi * height**2 * (15 - height) / 3, rel=0.01, abs=0.1)


def test_a_plane_through_both_arms_of_a_u_loses_neither():
    path = [(0, 9), (0, 6), (0, 3), (1, 0), (4, -1), (7, 0), (8, 3), (8, 6)]
    mesh = union_of_spheres([((x, y, 0), 2.2) for x, y in path])
    arm, rest = split(mesh, (0, 4.5, 0), (0, 1, 0))
    assert arm.bounds[1, 0] < 3
    assert volume(arm) + volume(rest) == pytest.approx(volume(mesh), rel=0.005)


def test_meshes_merge_across_a_gap_only_if_allowed():
    a, b = sphere((0, 0, 0), 5, 3), sphere((13, 0, 0), 5, 3)
    with pytest.raises(InputError, match="wider gap"):
        merge(a, b)
    joined = merge(a, b, gap=10)
    assert is_sound(joined)
    assert joined.bounds[:, 0] == pytest.approx([-5, 18], abs=0.3)


def test_rebuilding_rights_a_mesh_that_is_inside_out():
    rebuilt = rebuild(Mesh(BALL.vertices, BALL.faces[:, ::-1]))
    assert is_sound(rebuilt)
    assert volume(rebuilt) == pytest.approx(volume(BALL), rel=0.005)


def test_moving_turns_and_scales_about_the_centroid():
    turn = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    moved = move(ellipsoid((1, 2, 3), (4, 1, 1)), (1, 0, 0), rotation=turn, scale=2)
    assert moved.bounds == pytest.approx(np.array([(0, -6, 1), (4, 10, 5)]))


@given(seeds, st.floats(0.7, 6))
def test_sculpting_keeps_a_mesh_sound_and_follows_the_brush(seed, radius):
    mesh, rng = lumpy(seed), np.random.default_rng(seed)
    start = mesh.vertices[rng.integers(642)]
    end = start + rng.normal(0, radius, 3)
    sculpted = sculpt(mesh, start, end, radius)
    assert is_sound(sculpted)
    assert np.linalg.norm(sculpted.vertices - end, axis=1).min() < 0.5 * radius
    assert edge_lengths(sculpted).max() < 2.5 * edge_lengths(mesh).mean()


def test_sculpting_moves_only_the_chosen_nodes():
    chosen = np.flatnonzero(BALL.vertices[:, 0] >= 10)
    sculpted = sculpt(BALL, (10, 10, 15), (10, 10, 16), 3, nodes=chosen)
    moved = np.flatnonzero((sculpted.vertices != BALL.vertices).any(axis=1))
    assert set() < set(moved) < set(chosen)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: split(BALL, (30, 0, 0), (1, 0, 0)), "does not cut"),
        (lambda: split(BALL, (10, 10, 10), (0, 0, 0)), "direction"),
        (lambda: split(BALL, (10, 10), (1, 0, 0)), "three numbers"),
        (lambda: split(Mesh(BALL.vertices, BALL.faces[1:]), (10, 10, 10), (1, 0, 0)), "closed"),
        (lambda: merge(), "closed"),
        (lambda: move(BALL, scale=-1), "positive"),
        (lambda: sculpt(BALL, (0, 0, 0), (1, 0, 0), 0), "radius"),
    ],
)
def test_impossible_edits_name_their_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


def family():
    """Cell 1 divides into 2 and 3; cell 4 lives beside them."""
    spans = {1: (0, 2, None), 2: (2, 4, 1), 3: (2, 4, 1), 4: (0, 3, None)}
    tracks = (
        Track(cell, dict.fromkeys(range(first, stop), BALL), mother)
        for cell, (first, stop, mother) in spans.items()
    )
    return Lineage(Geometry((20, 20, 20), (1, 1, 1)), tuple(tracks))


def outline(lineage):
    return {track.cell: (track.frames, track.mother) for track in lineage.tracks}


def test_splitting_a_track_hands_on_the_daughters_and_joining_undoes_it():
    cut = edit.split_track(family(), 1, 1)
    assert outline(cut) == outline(family()) | {
        1: ([0], None),
        5: ([1], None),
        2: ([2, 3], 5),
        3: ([2, 3], 5),
    }
    assert outline(edit.join_tracks(cut, 1, 5)) == outline(family())


def test_a_false_division_is_undone_by_deleting_and_joining():
    mended = edit.join_tracks(edit.delete_track(family(), 3), 1, 2)
    assert outline(mended) == {1: ([0, 1, 2, 3], None), 4: ([0, 1, 2], None)}


def test_meshes_are_copied_moved_and_deleted():
    lineage = edit.copy_mesh(family(), 4, 0, [3, 5])
    lineage = edit.reassign_mesh(edit.delete_mesh(lineage, 4, 1), 4, 5, to=2)
    lineage = edit.shift_frames(edit.reassign_mesh(lineage, 4, 0), 7, cells=[5])
    assert [lineage.cells[cell].frames for cell in (2, 4, 5)] == [[2, 3, 5], [2, 3], [7]]
    assert edit.delete_track(lineage, 1).cells[2].mother is None


def test_cells_are_cut_and_merged_in_one_frame():
    cut = edit.split_cell(family(), 4, 1, (10, 10, 10), (0, 1, 0))
    assert moments(cut.at(1)[5]).centroid[1] > 10 > moments(cut.at(1)[4]).centroid[1]
    merged = edit.merge_cells(cut, 4, 5, 1)
    assert outline(merged) == outline(family())
    assert volume(merged.at(1)[4]) == pytest.approx(volume(BALL), rel=0.01)


def test_imported_tracks_keep_their_relatives_and_unsound_meshes_go():
    both = edit.add_tracks(family(), family())
    assert both.daughters == {1: [2, 3], 5: [6, 7]}
    spoiled = edit.add_mesh(both, BALL.with_vertices(BALL.vertices * np.nan), 9)
    assert outline(edit.delete_unsound(spoiled)) == outline(both)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda old: edit.copy_mesh(old, 4, 0, 1), "has a mesh in frame 1"),
        (lambda old: edit.copy_mesh(old, 1, 0, 2), "daughter 2 starts in frame 2"),
        (lambda old: edit.join_tracks(old, 1, 4), "has a mesh in frame 0"),
        (lambda old: edit.shift_frames(old, -1), "before frame 0"),
        (lambda old: edit.delete_mesh(old, 2, 0), "no mesh in frame 0"),
        (lambda old: edit.delete_track(old, 9), "no cell 9"),
        (lambda old: edit.set_mother(old, 4, 4), "daughter"),
        (lambda old: edit.merge_cells(old, 4, 4, 0), "itself"),
    ],
)
def test_edits_that_would_lose_a_mesh_or_break_the_lineage_are_refused(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt(family())


@given(seeds)
def test_any_series_of_edits_keeps_every_mesh_and_a_valid_lineage(seed):
    rng, lineage = np.random.default_rng(seed), family()
    for _ in range(40):
        a, b = rng.choice(list(lineage.cells), 2).tolist()
        frame = int(rng.integers(5))
        function, arguments, options = [
            (edit.split_track, (a, frame), {}),
            (edit.join_tracks, (a, b), {}),
            (edit.set_mother, (a, b), {}),
            (edit.reassign_mesh, (a, frame), {"to": b}),
            (edit.shift_frames, (frame - 2,), {"cells": [a]}),
        ][rng.integers(5)]
        with suppress(InputError):
            lineage = function(lineage, *arguments, **options)
        assert sum(len(track.meshes) for track in lineage.tracks) == 9
        assert all(track.mother in (None, *lineage.cells) for track in lineage.tracks)
        assert all(earlier[1] < later[1] for earlier, later in lineage.links)
