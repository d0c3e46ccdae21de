"""The drift and rotation of a group of cells as a whole."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.lineage import Lineage
from pydm3d.tracking.solids import Solids, describe, frames_of, parents_from, plain_links

type Pose = tuple[Floats, Floats]
"""Rotations (..., 3, 3) and shifts (..., 3) that take x to ``rotation @ x + shift``."""

_SAMPLE = 64  # cells that stand for a frame while poses are tried
_FEWEST_TO_SHIFT, _FEWEST_TO_TURN = 3, 5
_POOR_FIT = 0.27  # of the spacing; cells paired by chance are about 0.45 apart
_GRID = np.indices((15, 15, 15)).reshape(3, -1).T - 7.0
_TURNS = _GRID[np.argsort((_GRID**2).sum(axis=1), kind="stable")]  # smallest first
_WIDEST_TURN = np.radians(18)  # between neighbours in _TURNS


@dataclass(frozen=True, eq=False)
class Motion:
    """The rigid motion from the first frame that has cells to each of the T such frames.

    Attributes
    ----------
    frames
        (T,) rising frame numbers.
    rotations, shifts
        (T, 3, 3) and (T, 3): a point x of the first frame is at ``rotation @ x + shift``, in µm.
    centre
        The middle of the cells in the first frame as (x, y, z), in µm.
    """

    frames: Ints
    rotations: Floats
    shifts: Floats
    centre: Floats

    @property
    def drift(self) -> Floats:
        """(T, 3) how far the centre has moved since the first frame, in µm."""
        return self.rotations @ self.centre + self.shifts - self.centre

    @property
    def turns(self) -> Floats:
        """(T,) the angle turned since the frame before, in degrees; 0 for the first."""
        before = np.concatenate([self.rotations[:1], self.rotations[:-1]])
        traces = np.einsum("tij,tij->t", self.rotations, before)
        return np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1)))

    def pose(self, frames: ArrayLike) -> Pose:
        """Return the poses at some frames; a frame without cells has that of the one before."""
        steps = np.maximum(np.searchsorted(self.frames, frames, side="right") - 1, 0)
        return self.rotations[steps], self.shifts[steps]

    def remove(self, points: Floats, frames: ArrayLike) -> Floats:
        """Take (..., 3) points, seen in one frame or each in its own, back to the first frame."""
        rotation, shift = self.pose(frames)
        return np.einsum("...ji,...j->...i", rotation, points - shift)

    def restore(self, points: Floats, frames: ArrayLike) -> Floats:
        """Undo `remove`."""
        rotation, shift = self.pose(frames)
        return np.einsum("...ij,...j->...i", rotation, points) + shift


def _apply(pose: Pose, points: Floats) -> Floats:
    return points @ pose[0].mT + pose[1][..., None, :]


def _weights(distances: Floats, spacing: float) -> Floats:
    """Count for little the pairs that are much further apart than most."""
    middle = distances.shape[-1] // 2
    usual = np.partition(distances, middle, axis=-1)[..., middle, None]
    weights = 1 / (1 + (distances / (1.5 * usual + 0.02 * spacing)) ** 2) ** 2
    return weights / weights.sum(axis=-1, keepdims=True)


def _fit(before: Floats, after: Floats, weights: Floats, turning: bool) -> Pose:
    """Return the least-squares poses for (n, 3) points and K sets of (K, n, 3) partners."""
    start, end = weights @ before, np.einsum("kn,knj->kj", weights, after)
    rotations = np.broadcast_to(np.eye(3), (len(after), 3, 3))
    if turning:
        products = (weights[..., None] * (after - end[:, None])).mT @ before
        # The small multiple of the identity keeps a row of cells from spinning about itself.
        size = np.abs(products).sum(axis=(1, 2), keepdims=True)
        left, _, right = np.linalg.svd(products + 1e-6 * size * rotations)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
    return rotations, end - np.einsum("kij,kj->ki", rotations, start)


def _improve(
    poses: Pose, points: Floats, tree: KDTree, spacing: float, rounds: int
) -> tuple[Pose, Floats, Ints]:
    """Run iterative closest points from K poses; return them with distances and partners."""
    turning = min(len(points), tree.n) >= _FEWEST_TO_TURN
    distances, partners = tree.query(_apply(poses, points))
    for _ in range(rounds):
        poses = _fit(points, tree.data[partners], _weights(distances, spacing), turning)
        before = partners
        distances, partners = tree.query(_apply(poses, points))
        if (partners == before).all():
            break
    return poses, distances, partners


def _misfit(distances: Floats, spacing: float) -> Floats:
    """Return each pose's negative log-likelihood, allowing for the six numbers fitted."""
    costs = 1.5 * np.log(np.minimum(distances / spacing, 1) ** 2 + 0.01)
    return costs.mean(axis=1) * (distances.shape[1] - 2)


def _distant_poses(points: Floats, start: Floats, tree: KDTree, spacing: float) -> Pose:
    """Return trial poses for a sudden turn about the centre `start`, or a jump of the stage."""
    reach = np.sqrt(((points - start) ** 2).sum(axis=1).mean()) + spacing * 1e-6
    # More cells need finer trials, and pay for more of them.
    grid = _TURNS[: np.clip(tree.n, 147, 1419)]
    turns = Rotation.from_rotvec(grid * min(0.7 * spacing / reach, _WIDEST_TURN)).as_matrix()
    central = points[np.argmin(((points - start) ** 2).sum(axis=1))]
    jumps = tree.data[tree.query(central, min(_SAMPLE, tree.n))[1]] - central
    still = np.broadcast_to(np.eye(3), (len(jumps), 3, 3))
    shifts = tree.data.mean(axis=0) - turns @ start
    return np.concatenate([turns, still]), np.concatenate([shifts, jumps])


def _significant(pose: Pose, before: Floats, after: Floats, weights: Floats) -> Pose:
    """Shrink a fitted motion by the share that chance explains, which is large for few cells."""
    count, centre = 1 / float(weights @ weights), weights @ before
    noise = weights @ ((_apply(pose, before) - after) ** 2).sum(axis=1) / max(count - 2, 0.5)
    swing = weights @ (((before - centre) @ (pose[0] - np.eye(3)).T) ** 2).sum(axis=1)
    drift = pose[0] @ centre + pose[1] - centre
    turn, slide = (1 - noise / size if size > noise else 0 for size in (swing, drift @ drift))
    rotation = pose[0]
    if turn < 0.99:
        rotation = Rotation.from_rotvec(
            turn * Rotation.from_matrix(rotation).as_rotvec()
        ).as_matrix()
    return rotation, centre + slide * drift - rotation @ centre


def _register(before: Floats, after: Floats, last: Pose, spacing: float) -> Pose:
    """Find the motion between two sets of points whose partners are not known."""
    still = np.eye(3)
    if min(len(before), len(after)) < _FEWEST_TO_SHIFT:
        return still, np.zeros(3)
    points = before[np.linspace(0, len(before) - 1, min(len(before), _SAMPLE)).astype(int)]
    tree, start, end = KDTree(after), before.mean(axis=0), after.mean(axis=0)
    likely = (
        np.array([still, still, last[0], last[0]]),
        np.array([np.zeros(3), end - start, last[1], end - last[0] @ start]),
    )
    poses, distances, partners = _improve(likely, points, tree, spacing, 6)
    misfit = _misfit(distances, spacing)
    best = np.argmin(misfit)
    if len(points) > _FEWEST_TO_TURN and np.median(distances[best]) > _POOR_FIT * spacing:
        trials = _distant_poses(points, start, tree, spacing)
        trials, rough, _ = _improve(trials, points[:: 1 + len(points) // 40], tree, spacing, 1)
        top = np.argsort(_misfit(rough, spacing))[:8]
        found = _improve((trials[0][top], trials[1][top]), points, tree, spacing, 8)
        # The best of so many trials fits somewhat even by chance, so it must win clearly.
        if (other := _misfit(found[1], spacing)).min() < misfit[best] - 8:
            (poses, distances, partners), best = found, np.argmin(other)
    weights = _weights(distances[best], spacing)
    return _significant((poses[0][best], poses[1][best]), points, after[partners[best]], weights)


def _compose(solids: Solids, steps: list[Pose]) -> Motion:
    rotations, shifts = [np.eye(3)], [np.zeros(3)]
    for rotation, shift in steps:
        rotations.append(rotation @ rotations[-1])
        shifts.append(rotation @ shifts[-1] + shift)
    count = len(solids.times)
    centre = solids.positions[solids.slices[0]].mean(axis=0) if count else np.zeros(3)
    return Motion(solids.times, np.array(rotations)[:count], np.array(shifts)[:count], centre)


def register(solids: Solids) -> Motion:
    """Find the motion from positions alone, before any cell is linked."""
    steps: list[Pose] = [(np.eye(3), np.zeros(3))]
    for step, (early, late) in enumerate(pairwise(solids.slices)):
        before, after = solids.positions[early], solids.positions[late]
        steps.append(_register(before, after, steps[-1], solids.spacings[step]))
    return _compose(solids, steps[1:])


def fit_motion(solids: Solids, parents: Ints) -> Motion:
    """Fit the motion to the links between successive frames, divisions and outliers aside."""
    early, late = plain_links(solids, parents)
    bounds = np.searchsorted(late, [members.stop for members in solids.slices])
    steps = []
    for step, (start, stop) in enumerate(pairwise(bounds)):
        before, after = solids.positions[early[start:stop]], solids.positions[late[start:stop]]
        pose: Pose = np.eye(3)[None], np.zeros((1, 3))
        for _ in range(4 if len(before) else 0):
            distances = np.linalg.norm(_apply(pose, before) - after, axis=2)
            weights = _weights(distances, solids.spacings[step])
            pose = _fit(before, after[None], weights, len(before) >= _FEWEST_TO_SHIFT)
        steps.append((pose[0][0], pose[1][0]))
    return _compose(solids, steps)


def organoid_motion(lineage: Lineage) -> Motion:
    """Return the drift and rotation that best explain the tracks of a lineage."""
    solids = describe(frames_of(lineage))
    return fit_motion(solids, parents_from(lineage.links, solids))
