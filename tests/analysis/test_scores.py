import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pydm3d.analysis.scores import score_frame, score_frames
from pydm3d.core.errors import InputError

SIDES = (2.0, 1.0, 0.5)


def row(text):
    """A label image of one row: each character is a voxel, and a dot is background."""
    return np.array([[[int(character) for character in text.replace(".", "0")]]], np.uint16)


@pytest.mark.parametrize(
    ("truth", "predicted", "rule", "f1"),
    [
        ("1111.2222", "7777.3333", (2, 0, 0), 1),
        ("1111.2222", "1111.....", (1, 0, 1), 2 / 3),
        ("1111.....", "1111.2222", (1, 1, 0), 2 / 3),
        ("111111111", "112222222", (0, 2, 0), 2 / 3),
        ("112222222", "111111111", (0, 0, 2), 2 / 3),
        ("11111111.", "11112222.", (0, 2, 0), 2 / 3),
        ("1111.....", "...1111..", (1, 0, 0), 0),
        ("1111.....", ".........", (0, 0, 1), 0),
    ],
    ids=["same", "missed", "extra", "split", "fused", "halved", "far off", "nothing"],
)
def test_the_papers_rule_and_f1(truth, predicted, rule, f1):
    scores = score_frame(row(truth), row(predicted), SIDES)
    assert (scores.true_positives, scores.false_positives, scores.false_negatives) == rule
    assert scores.f1[0.5] == pytest.approx(f1)


def test_rows_hold_the_best_overlap_and_its_distance_in_micrometres():
    frames = [(row("5555..."), row(".3333.4")), (row("11....."), row("......."))]
    scores = score_frames(frames, SIDES)
    found, missed = scores.objects
    assert (found.truth, found.predicted, found.jaccard, found.distance) == (5, 3, 0.6, 0.5)
    assert (missed.frame, missed.predicted, missed.distance) == (1, None, None)
    assert (scores.mean_jaccard, scores.mean_distance) == (0.3, 0.5)
    assert (scores.f1[0.5], scores.f1[0.7], scores.errors[0.5]) == (0.5, 0, 2)


def test_matching_at_a_low_threshold_is_the_best_one_not_the_greedy_one():
    assert score_frame(row("11111112"), row("33444444"), SIDES).matches[0.1] == 2


@given(st.integers(0, 10**6))
def test_scores_are_symmetric_and_ignore_label_values(seed):
    a, b = np.random.default_rng(seed).integers(0, 5, (2, 2, 3, 4))
    forward, backward = score_frame(a, b * 10**8, SIDES), score_frame(b, a, SIDES)
    assert forward.matches == backward.matches
    assert forward.true_positives == backward.true_positives
    assert forward.false_positives == backward.false_negatives


def test_no_objects_give_no_scores_and_valid_json():
    scores = score_frame(row("..."), row("..."), SIDES)
    assert math.isnan(scores.f1[0.5])
    assert json.loads(json.dumps(scores.as_dict(), allow_nan=False))["f1"]["0.5"] is None


def test_images_of_different_sizes_are_refused():
    with pytest.raises(InputError, match="same image"):
        score_frame(row("1"), row("11"), SIDES)
