"""How unlikely each event is, as a negative log-likelihood.

Lengths count in units of the spacing between cells, and the spread of steps, volumes and shapes
is measured on the movie itself, so nothing here depends on the specimen's size or speed.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.geometry import Geometry
from pydm3d.tracking.motion import Motion
from pydm3d.tracking.solids import Neighbours, Solids, medians

# Chances for one cell in one frame.
_DIVIDES = 0.02
_APPEARS = 0.003  # or vanishes, away from the image's border
_RESTLESS = 0.03  # jumps and changes shape, as around mitosis
MISSED = -math.log(0.02)
MISSED_AGAIN = -math.log(0.25)
_SPURIOUS = -math.log(0.005)

_TAIL = 4  # degrees of freedom of every distribution: outliers are the rule in real movies
_MEDIAN_SQUARE = {n: n * special.fdtri(n, _TAIL, 0.5) for n in (1, 3, 5)}


def surprise(squares: Floats, variance: Floats | float, dimensions: int = 1) -> Floats:
    """Return the negative log-density of Student's t at squared distances from its centre."""
    power = (_TAIL + dimensions) / 2
    scale = dimensions / 2 * np.log(_TAIL * math.pi * variance)
    constant = math.lgamma(_TAIL / 2) - math.lgamma(power)
    return constant + scale + power * np.log1p(squares / (_TAIL * variance))


def squared(vectors: Floats) -> Floats:
    """Return the squared lengths of (..., n) vectors."""
    return np.einsum("...i,...i->...", vectors, vectors)


def _variance(squares: Floats, dimensions: int, least: float) -> float:
    return max(float(np.median(squares)) / _MEDIAN_SQUARE[dimensions] if len(squares) else 0, least)


@dataclass(frozen=True, eq=False)
class Scene:
    """The objects of a movie as they would be without drift and rotation."""

    solids: Solids
    motion: Motion
    geometry: Geometry | None

    @cached_property
    def points(self) -> Floats:
        """(N, 3) steadied positions, in µm."""
        return self.motion.remove(self.solids.positions, self.solids.frames)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Searches `points`."""
        return Neighbours(self.points, self.solids.steps)

    @cached_property
    def spacings(self) -> Floats:
        """(N,) the spacing of cells in each object's frame, in µm."""
        return self.solids.spacings[self.solids.steps]

    def _out_of_view(self, direction: int) -> Floats:
        solids, geometry = self.solids, self.geometry
        if geometry is None or max(geometry.shape) == 1:
            return np.zeros(len(solids))
        frames = solids.times[np.clip(solids.steps + direction, 0, len(solids.times) - 1)]
        points = self.motion.restore(self.points, frames) + geometry.spacing / 2
        margins = np.minimum(points, geometry.extent - points)
        margin = margins[:, np.array(geometry.shape[::-1]) > 1].min(axis=1)
        return special.expit(-2.5 * margin / solids.radii)

    @cached_property
    def entering(self) -> Floats:
        """(N,) from 0 to 1: how far the motion puts each object out of view one step earlier."""
        return self._out_of_view(-1)

    @cached_property
    def leaving(self) -> Floats:
        """(N,) the same for one step later. It is 0.5 for a centre on the image's border."""
        return self._out_of_view(1)

    @cached_property
    def sizes(self) -> Floats:
        """(N,) logarithms of the volumes."""
        return np.log(self.solids.volumes)

    @cached_property
    def shapes(self) -> Floats | None:
        """(N, 5) steadied ellipsoids as traceless matrix logarithms; None for bare spots.

        The squared distance between two is, to second order, 16 times the negative logarithm of
        the ellipsoids' overlap (Bhattacharyya's coefficient) at equal centre and volume.
        """
        if self.solids.covariances is None:
            return None
        values, axes = np.linalg.eigh(self.solids.covariances)
        axes = self.motion.rotations[self.solids.steps].mT @ axes
        logs = np.log(np.maximum(values, 1e-3 * self.solids.radii[:, None] ** 2))
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = np.einsum("nik,nk,njk->ijn", axes, logs, axes)
        parts = [(xx - yy) / 2, (xx + yy - 2 * zz) / math.sqrt(12), xy, xz, yz]
        return np.stack(parts, axis=1) * math.sqrt(2)


@dataclass(frozen=True, eq=False)
class Costs:
    """The costs of events in one movie. Arguments are arrays of object indices.

    Attributes
    ----------
    expected
        (N, 3) where each object should be one step later, to judge by its neighbours.
    wander
        (T,) the variance of a cell's position since the first step, along one axis, in µm².
    size_variance, shape_variance
        Of the change in one step.
    shape_diversity
        The variance of the difference in shape between two cells.
    """

    scene: Scene
    expected: Floats
    wander: Floats
    size_variance: float
    shape_variance: float
    shape_diversity: float

    def spread(self, early: Ints, late: Ints) -> Floats:
        """Return the variance of a step along one axis, in units of the spacing."""
        steps = self.scene.solids.steps
        return np.abs(self.wander[steps[late]] - self.wander[steps[early]]) / self._unit(early)

    def _unit(self, objects: Ints) -> Floats:
        return self.scene.spacings[objects] ** 2

    def _size(self, change: Floats, variance: Floats | float) -> Floats | float:
        return surprise(change**2, variance) if self.scene.solids.has_sizes else 0.0

    def missed(self, early: Ints, late: Ints) -> Floats:
        """Return the cost of the frames between two objects in which the cell was not found."""
        skipped = self.scene.solids.steps[late] - self.scene.solids.steps[early] - 1
        return np.where(skipped > 0, MISSED + MISSED_AGAIN * (skipped - 1), 0)

    def move(self, early: Ints, late: Ints) -> Floats:
        """Return the cost that two objects are one cell, which is either calm or restless."""
        scene = self.scene
        steps = scene.solids.steps[late] - scene.solids.steps[early]
        distances = squared(scene.points[late] - self.expected[early]) / self._unit(early)
        spread, growth = self.spread(early, late), scene.sizes[late] - scene.sizes[early]
        cut = np.maximum(scene.leaving[early], scene.entering[late]) ** 2
        calm = surprise(distances, spread, 3) + self._size(growth, self.size_variance * steps + cut)
        if scene.shapes is not None:
            change = squared(scene.shapes[late] - scene.shapes[early])
            variance = np.minimum(self.shape_variance * steps, self.shape_diversity)
            # Halved, because errors of shape, size and place come together.
            calm += (surprise(change, variance, 5) - surprise(change, self.shape_diversity, 5)) / 2
        restless = surprise(distances, spread + 0.35**2, 3) - math.log(_RESTLESS)
        restless += self._size(growth, self.size_variance + cut + 0.4**2)
        return -np.logaddexp(-calm, -restless)

    def divide(self, mother: Ints, first: Ints, second: Ints) -> Floats:
        """Return the cost of a mitosis: like daughters, smaller than and around their mother."""
        points, sizes, unit = self.scene.points, self.scene.sizes, self._unit(mother)
        offset = squared((points[first] + points[second]) / 2 - self.expected[mother]) / unit
        place = surprise(offset, self.spread(mother, second) + 0.2**2, 3)
        apart = np.log(squared(points[first] - points[second]) / unit + 1e-6) / 2
        # The density of a direction and a length, for a pair that has no order.
        parting = surprise(apart**2, 0.35**2) + math.log(2 * math.pi) + 3 * np.maximum(apart, -0.7)
        shrinking = (sizes[first] + sizes[second]) / 2 - sizes[mother] - math.log(0.55)
        size = self._size(shrinking, self.size_variance + 0.3**2)
        size += self._size(sizes[first] - sizes[second], 2 * self.size_variance + 0.15**2)
        return place + parting + size - math.log(_DIVIDES)

    def union(self, whole: Ints, first: Ints, second: Ints) -> Floats:
        """Return the cost that an object is two touching ones of the step before or after."""
        points, solids = self.scene.points, self.scene.solids
        total = solids.volumes[first] + solids.volumes[second]
        share = (solids.volumes[first] / total)[:, None]
        centre = share * points[first] + (1 - share) * points[second]
        spread = self.spread(whole, first)
        place = surprise(squared(centre - points[whole]) / self._unit(whole), spread + 0.05**2, 3)
        size = self._size(np.log(total) - self.scene.sizes[whole], self.size_variance + 0.1**2)
        apart = np.sqrt(squared(points[first] - points[second]))
        clear = np.maximum(apart - 1.2 * (solids.radii[first] + solids.radii[second]), 0)
        return place + size + np.minimum(clear**2 / self._unit(whole) / (4 * spread + 0.02), 50)

    def _stranger(self, objects: Ints, ratio: float, variance: float) -> Floats | float:
        """Return the cost of the size of an object that has no past."""
        sizes, steps = self.scene.sizes, self.scene.solids.steps
        usual = medians(sizes, steps)[steps[objects]]
        return self._size(sizes[objects] - usual - math.log(ratio), variance)

    def spurious(self, objects: Ints) -> Floats:
        """Return the cost that an object is no cell and lasts for one frame."""
        return np.full(len(objects), _SPURIOUS) + self._stranger(objects, 0.5, 0.8**2)

    def ends(self) -> tuple[Floats, Floats]:
        """Return the (N,) costs that a track starts, and that it ends, with each object."""
        starts, ends = (
            -np.log(_APPEARS + outside * (0.1 + 0.9 * outside**2))
            for outside in (self.scene.entering, self.scene.leaving)
        )
        return starts + self._stranger(np.arange(len(starts)), 0.8, 0.5**2), ends


def _flow(scene: Scene, early: Ints, late: Ints) -> Floats:
    """Return (N, 3) the step that each object's neighbours take, as far as it predicts its own."""
    solids, moves = scene.solids, np.zeros_like(scene.points)
    moves[early] = scene.points[late] - scene.points[early]
    weights = np.zeros(len(solids) + 1)
    usual = np.median(squared(moves[early])) + 1e-12
    weights[early] = 1 / (1 + squared(moves[early]) / (4 * usual))
    distances, near = scene.neighbours.near(scene.points, solids.steps, 9)
    shares = weights[near[:, 1:]] / (1 + (distances[:, 1:] / scene.spacings[:, None]) ** 4)
    flow = np.einsum("nk,nkj->nj", shares, moves[near[:, 1:]]) / (shares.sum(axis=1)[:, None] + 0.1)
    agreement = weights[early] @ np.einsum("nj,nj->n", flow[early], moves[early])
    return flow * np.clip(agreement / (weights[early] @ squared(flow[early]) + 1e-12), 0, 1.2)


def calibrate(scene: Scene, early: Ints, late: Ints) -> Costs:
    """Measure how cells behave from links between successive steps, most of which are right."""
    solids, count = scene.solids, len(scene.solids.times) - 1
    expected = scene.points + (_flow(scene, early, late) if len(early) else 0)
    squares, steps = squared(scene.points[late] - expected[early]), solids.steps[early]
    durations = np.diff(solids.times)
    # Each step's own spread, drawn towards the movie's where it rests on few cells.
    overall = _variance(squares / durations[steps], 3, 0) * durations
    own, cells = medians(squares, steps, count) / _MEDIAN_SQUARE[3], np.bincount(steps, None, count)
    variances = (cells * own + 15 * overall) / (cells + 15) + (0.03 * solids.spacings[:-1]) ** 2
    shape_variance = shape_diversity = 1.0
    if scene.shapes is not None:
        shape_variance = _variance(squared(scene.shapes[late] - scene.shapes[early]), 5, 0.04**2)
        strangers = squared(scene.shapes[late] - scene.shapes[np.roll(early, 1)])
        shape_diversity = _variance(strangers, 5, shape_variance)
    return Costs(
        scene,
        expected,
        np.concatenate([[0], np.cumsum(variances)]),
        _variance((scene.sizes[late] - scene.sizes[early]) ** 2, 1, 0.04**2),
        shape_variance,
        shape_diversity,
    )
