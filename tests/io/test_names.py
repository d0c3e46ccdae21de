"""Track names carry lineage, keep users' words, and never crash DM3D."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.io.names import identify, parse_name, safe_name, track_colour, track_names

PIECES = ["-", "#", "#a1b2c3", "p", "-p", "-#", "1", "2", "0", "9" * 9, "midnight blue", " ", "٣"]
NAMES = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=6).map("".join)
NUMBERED = st.builds("#000000-{}-p{}".format, st.integers(1, 4), st.integers(1, 4))


def names_of(*tracks):
    return track_names(Lineage(Geometry((1, 1, 1), (1, 1, 1)), tracks))


def test_our_names_hold_colour_cell_and_mother():
    mother, daughter = Track(3, {}), Track(7, {}, 3)
    assert names_of(mother, daughter) == [
        f"{track_colour(mother)}-3",
        f"{track_colour(daughter)}-7-p3",
    ]
    assert track_colour(mother) != track_colour(daughter)
    assert names_of(Track(9, {}, None, "#12AB9f-2-p1")) == ["#12AB9f-9"]


def test_users_names_are_kept_and_tagged_only_for_relatives():
    given_names = ["Paneth", "red", "blue-3-0", "#12ab9f", "#12ab9f-3-0"]
    tracks = [Track(i, {}, 1 if i == 2 else None, n) for i, n in enumerate(given_names, 1)]
    assert names_of(*tracks) == ["Paneth-#1", "red-#2-p1", *given_names[2:]]
    assert [parse_name(name).cell for name in names_of(*tracks)] == [1, 2, None, None, None]


def test_a_number_that_no_name_can_hold_is_refused():
    with pytest.raises(InputError, match="Renumber"):
        names_of(Track(10**9, {}))


def test_a_deleted_mother_is_reported_and_her_number_not_used_again():
    found = identify(["#000000-1-p5", "red"], [[2], [0]])
    assert (found.cells, found.mothers) == ([1, 6], [None, None])
    assert found.problems == ["Cell 1 has no mother now: cell 5 was deleted."]


def test_daughters_follow_the_later_half_of_a_track_cut_in_two():
    names = ["#000000-1", "#000000-1", "#000000-2-p1", "#000000-3-p1"]
    found = identify(names, [[2, 3], [0, 1], [4], [4]])
    assert (found.cells, found.mothers) == ([4, 1, 2, 3], [None, None, 4, 4])
    assert len(found.problems) == 1 and "claim cell 1" in found.problems[0]


@settings(max_examples=200)
@given(NAMES)
def test_no_name_would_crash_dm3d(name):
    for written in (safe_name(name), *names_of(Track(2, {}, 1, name), Track(3, {}, None, name))):
        assert written.split("-")[0] not in ("", "midnight blue")
        assert safe_name(written) == written
    assert safe_name(name).endswith(name)


@settings(max_examples=200)
@given(st.lists(st.tuples(NAMES | NUMBERED, st.sets(st.integers(0, 5), max_size=2)), max_size=6))
def test_any_names_give_a_lineage_that_survives_writing(tracks):
    names, frames = [name for name, _ in tracks], [present for _, present in tracks]
    found = identify(names, frames)
    index = {cell: i for i, cell in enumerate(found.cells)}
    assert len(index) == len(names)
    for i, mother in enumerate(found.mothers):
        assert mother is None or max(frames[index[mother]]) < min(frames[i])

    written = names_of(*map(Track, found.cells, [{}] * len(names), found.mothers, names))
    known = [(n, c) for n, c in zip(written, found.cells, strict=True) if not parse_name(n).cell]
    again = identify(written, frames, known=known)
    assert (again.cells, again.mothers, again.problems) == (found.cells, found.mothers, [])
