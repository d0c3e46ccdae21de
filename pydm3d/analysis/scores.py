"""How well predicted objects match true ones: the paper's scores and the field's usual ones."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from pydm3d.core.arrays import Array, Floats, Ints, VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.mesh.regions import Regions, find_regions, overlaps

THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The Jaccard indices at which objects are matched one to one."""


@dataclass(frozen=True)
class ObjectScore:
    """One true object and the predicted object that overlaps it best.

    Attributes
    ----------
    frame, truth, predicted
        The frame and the two label values; `predicted` is None if nothing overlaps.
    jaccard
        Shared over joint voxels (the paper's Eq. 7).
    distance
        Between the two centres of mass, in µm; None if nothing overlaps.
    true_positive
        Whether the object is found by the paper's rule.
    """

    frame: int
    truth: int
    predicted: int | None
    jaccard: float
    distance: float | None
    true_positive: bool


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Scores:
    """Scores pooled over frames. A share of no objects is NaN.

    The paper's rule maps every object to the one on the other side with the highest Jaccard index
    of bounding boxes. A pair mapped only to each other is a true positive.

    Attributes
    ----------
    objects
        A row for each true object.
    frames
        The frames that were scored.
    n_predicted
        The number of predicted objects.
    matches
        By Jaccard threshold, the most one-to-one pairs that reach it.
    false_positives
        By the paper's rule: predictions that share a true object, or have none.
    false_negatives
        By the paper's rule: true objects that share a prediction, or have none.
    """

    objects: tuple[ObjectScore, ...]
    frames: tuple[int, ...]
    n_predicted: int
    matches: dict[float, int]
    false_positives: int
    false_negatives: int

    @property
    def n_true(self) -> int:
        """The number of true objects."""
        return len(self.objects)

    @property
    def f1(self) -> dict[float, float]:
        """The F1 score by Jaccard threshold: ``scores.f1[0.5]``."""
        total = self.n_true + self.n_predicted
        return {threshold: _ratio(2 * n, total) for threshold, n in self.matches.items()}

    @property
    def precision(self) -> dict[float, float]:
        """The share of predictions that are matched, by Jaccard threshold."""
        return {threshold: _ratio(n, self.n_predicted) for threshold, n in self.matches.items()}

    @property
    def recall(self) -> dict[float, float]:
        """The share of true objects that are matched, by Jaccard threshold."""
        return {threshold: _ratio(n, self.n_true) for threshold, n in self.matches.items()}

    @property
    def errors(self) -> dict[float, int]:
        """The unmatched objects of both sides, by Jaccard threshold."""
        total = self.n_true + self.n_predicted
        return {threshold: total - 2 * n for threshold, n in self.matches.items()}

    @property
    def mean_jaccard(self) -> float:
        """The mean best Jaccard index over all true objects, missed ones counting as 0."""
        return _ratio(sum(row.jaccard for row in self.objects), self.n_true)

    def share_above(self, jaccard: float) -> float:
        """Return the share of true objects whose best Jaccard index is above a value."""
        return _ratio(sum(row.jaccard > jaccard for row in self.objects), self.n_true)

    @property
    def mean_distance(self) -> float:
        """The mean distance in µm between the centres of true objects and their best overlaps."""
        distances = [row.distance for row in self.objects if row.distance is not None]
        return _ratio(sum(distances), len(distances))

    @property
    def true_positives(self) -> int:
        """The number of true objects found, by the paper's rule."""
        return sum(row.true_positive for row in self.objects)

    @property
    def true_positive_rate(self) -> float:
        """The share of true objects found, by the paper's rule."""
        return _ratio(self.true_positives, self.n_true)

    def as_dict(self) -> dict[str, Any]:
        """Return every score as plain values for JSON, with None for NaN."""

        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {str(key): plain(item) for key, item in value.items()}
            return None if isinstance(value, float) and math.isnan(value) else value

        names = (
            *("frames", "n_true", "n_predicted", "mean_jaccard", "mean_distance"),
            *("true_positives", "false_positives", "false_negatives", "true_positive_rate"),
            *("f1", "precision", "recall", "errors"),
        )
        scores = {name: getattr(self, name) for name in names}
        scores["share_above_0.7"] = self.share_above(0.7)
        return plain(scores) | {"objects": [asdict(row) for row in self.objects]}

    def __str__(self) -> str:
        lines = [
            f"Frames: {len(self.frames)}. Objects: {self.n_true} true, "
            f"{self.n_predicted} predicted.",
            f"Mean best Jaccard index: {self.mean_jaccard:.3f} "
            f"({self.share_above(0.7):.1%} of true objects above 0.7)",
            f"Mean distance between centres: {self.mean_distance:.3g} µm",
            f"The paper's rule: {self.true_positives} true positives "
            f"({self.true_positive_rate:.1%}), {self.false_positives} false positives, "
            f"{self.false_negatives} false negatives",
            "",
            "Jaccard     F1  Precision  Recall",
        ]
        lines += [
            f"{threshold:7.1f}  {f1:5.3f}  {self.precision[threshold]:9.3f}  "
            f"{self.recall[threshold]:6.3f}"
            for threshold, f1 in self.f1.items()
        ]
        return "\n".join(lines)


def _best(n: int, own: Ints, other: Ints, jaccard: Floats) -> tuple[Ints, Floats]:
    """Return each of `n` objects' best partner (-1 for none) and their Jaccard index."""
    order = np.lexsort((-jaccard, own))
    top = order[np.unique(own[order], return_index=True)[1]]
    partners, best = np.full(n, -1), np.zeros(n)
    partners[own[top]], best[own[top]] = other[top], jaccard[top]
    return partners, best


def _sole(partners: Ints) -> Array:
    """Whether each object has a partner that no other object has."""
    return (partners >= 0) & (np.bincount(partners + 1)[partners + 1] == 1)


def _detect(truth: Regions, found: Regions, voxel_size: VoxelSize) -> tuple[Array, int, int]:
    """Apply the paper's rule: which true objects are found, and how many are false of each side."""
    i, j, jaccard = overlapping_boxes(truth.bounds * voxel_size, found.bounds * voxel_size)
    forward, _ = _best(len(truth.values), i, j, jaccard)
    backward, _ = _best(len(found.values), j, i, jaccard)
    sole_true, sole_found = _sole(forward), _sole(backward)
    mutual = sole_true[i] & sole_found[j] & (forward[i] == j) & (backward[j] == i)
    hits = np.isin(np.arange(len(truth.values)), i[mutual])
    return hits, int((~sole_found).sum()), int((~sole_true).sum())


def _score_frame(frame: int, truth: Regions, found: Regions, voxel_size: VoxelSize) -> Scores:
    shape = len(truth.values), len(found.values)
    i, j, shared = overlaps(truth, found)
    jaccard = shared / (truth.sizes[i] + found.sizes[j] - shared)
    matches = {}
    for threshold in THRESHOLDS:
        good = jaccard >= threshold
        graph = csr_array((jaccard[good], (i[good], j[good])), shape=shape)
        matches[threshold] = int((maximum_bipartite_matching(graph) >= 0).sum())
    hits, false_positives, false_negatives = _detect(truth, found, voxel_size)
    partners, best = _best(shape[0], i, j, jaccard)
    true_centres, centres = truth.centres * voxel_size, found.centres * voxel_size
    rows = tuple(
        ObjectScore(
            frame,
            int(truth.values[own]),
            int(found.values[other]) if other >= 0 else None,
            float(best[own]),
            math.dist(true_centres[own], centres[other]) if other >= 0 else None,
            bool(hits[own]),
        )
        for own, other in enumerate(partners)
    )
    return Scores(rows, (frame,), shape[1], matches, false_positives, false_negatives)


def pool(parts: Iterable[Scores]) -> Scores:
    """Return the scores of several frames or movies taken together."""
    parts = list(parts)
    return Scores(
        tuple(row for part in parts for row in part.objects),
        tuple(frame for part in parts for frame in part.frames),
        sum(part.n_predicted for part in parts),
        {threshold: sum(part.matches[threshold] for part in parts) for threshold in THRESHOLDS},
        sum(part.false_positives for part in parts),
        sum(part.false_negatives for part in parts),
    )


def score_frame(truth: Array, predicted: Array, voxel_size: VoxelSize, *, frame: int = 0) -> Scores:
    """Score one (z, y, x) label image against the true one. Their numbers need not agree."""
    if truth.shape != predicted.shape:
        raise InputError(
            f"The true labels have shape {truth.shape} and the predicted ones {predicted.shape}. "
            "Compare labels of the same image."
        )
    return _score_frame(frame, find_regions(truth), find_regions(predicted), voxel_size)


def score_frames(pairs: Iterable[tuple[Array, Array]], voxel_size: VoxelSize) -> Scores:
    """Score (true, predicted) pairs of label images, one pair in memory at a time."""
    return pool(score_frame(*pair, voxel_size, frame=frame) for frame, pair in enumerate(pairs))
