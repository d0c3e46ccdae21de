"""Tracking a whole movie as one assignment.

Each object has one past and one future. An event (a step, a gap, a division, two cells merged for
a while, one cell in two pieces, a flicker) explains some of these, and a track starts or ends
wherever none does. The cheapest set of events that explains nothing twice is the lineage.
A first guess links objects that are each other's best match. Only events that could compete
with it are listed, so the cost is linear in the number of objects.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.spots import branches, count_children, links_of
from pydm3d.tracking.costs import MISSED, MISSED_AGAIN, Costs, Scene, calibrate
from pydm3d.tracking.packing import pack

LONGEST_GAP = 3
"""The most frames in a row in which a cell may be missed. Empty frames do not count."""

NO_PAST = -2
"""Stands for the known predecessor of an object that must start a track."""

_LONGEST_MERGE, _LONGEST_BREAK = 12, 3
_PARTNERS, _DAUGHTERS = 6, 10  # the nearest objects that are tried
_MARGIN = 8.0  # by which an event may be dearer than the first guess and still be listed
_BLOCK = 4096  # objects at a time, which keeps the arrays of their candidates small


@dataclass(frozen=True, eq=False)
class _Events:
    """H events of m links each, as (H, m) objects. A link to itself marks an object as no cell."""

    early: Ints
    late: Ints
    costs: Floats


@dataclass(frozen=True, eq=False)
class _Guess:
    """The (N,) best partners or -1, and what each future and past costs with them."""

    after: Ints
    before: Ints
    future: Floats
    past: Floats
    doubtful_future: Array
    doubtful_past: Array


def _blocks(objects: Ints) -> list[Ints]:
    return np.array_split(objects, len(objects) // _BLOCK + 1)


def _near(costs: Costs, objects: Ints, steps: int, count: int) -> Ints:
    """Return the (M, count) objects nearest to where some should be, `steps` later or earlier."""
    points = costs.expected if steps > 0 else costs.scene.points
    when = costs.scene.solids.steps[objects] + steps
    return costs.scene.neighbours.near(points[objects], when, count)[1]


def _pairs(objects: Ints, partners: Ints) -> tuple[Ints, Ints]:
    rows, columns = np.nonzero(partners >= 0)
    return objects[rows], partners[rows, columns]


def _cheapest(owners: Ints, values: Floats, count: int) -> Array:
    """Return which rows are the cheapest of their owners; of equals, the first."""
    least, first = np.full(count, np.inf), np.full(count, len(owners))
    np.minimum.at(least, owners, values)
    rows = np.flatnonzero(values == least[owners])
    np.minimum.at(first, owners[rows], rows)
    return first[owners] == np.arange(len(owners))


def _mutual(early: Ints, late: Ints, values: Floats, count: int) -> Array:
    return _cheapest(early, values, count) & _cheapest(late, values, count)


def _steps(costs: Costs) -> tuple[Ints, Ints, Floats]:
    """List each object's likely successors, with the cost of each link."""
    found = []
    for block in _blocks(np.arange(len(costs.expected))):
        early, late = _pairs(block, _near(costs, block, 1, _PARTNERS))
        found.append((early, late, costs.move(early, late)))
    early, late, values = map(np.concatenate, zip(*found, strict=True))
    return early, late, values


def _first_costs(scene: Scene) -> Costs:
    """Calibrate on mutual nearest neighbours."""
    count = len(scene.solids)
    distances, nearest = scene.neighbours.near(scene.points, scene.solids.steps + 1, 1)
    early, late = _pairs(np.arange(count), nearest)
    mutual = _cheapest(late, distances[early, 0], count)
    return calibrate(scene, early[mutual], late[mutual])


def _guess(early: Ints, late: Ints, values: Floats, starts: Floats, ends: Floats) -> _Guess:
    count = len(starts)
    best = _mutual(early, late, values, count) & (values < ends[early] + starts[late])
    early, late, values = early[best], late[best], values[best]
    after, before = np.full((2, count), -1)
    after[early], before[late] = late, early
    future, past = ends.copy(), starts.copy()
    future[early] = past[late] = values / 2
    usual = min(float(np.median(values)) + 3, 2) / 2 if len(values) else 0
    return _Guess(
        after, before, future, past, (after < 0) | (future > usual), (before < 0) | (past > usual)
    )


def _gaps(costs: Costs, guess: _Guess) -> Iterator[_Events]:
    """Link loose ends and loose starts to doubtful objects, in the next frame or further off."""
    ends, starts = np.flatnonzero(guess.after < 0), np.flatnonzero(guess.before < 0)
    for steps in range(1, LONGEST_GAP + 2):
        onward = _pairs(ends, _near(costs, ends, steps, 4))
        back = _pairs(starts, _near(costs, starts, -steps, 4))[::-1]
        early, late = np.unique(np.concatenate([onward, back], axis=1), axis=1)
        open_ = guess.doubtful_future[early] & guess.doubtful_past[late]
        early, late = early[open_], late[open_]
        values = costs.move(early, late) + costs.missed(early, late)
        yield _Events(early[:, None], late[:, None], values)


def _triples(
    costs: Costs, wholes: Ints, steps: tuple[int, int], wanted: Array, count: int
) -> Iterator[tuple[Ints, Ints, Ints]]:
    """List objects with two others near them, some steps away. One of the two is `wanted`."""
    for block in _blocks(wholes):
        first = _near(costs, block, steps[0], count)
        second = first if steps[0] == steps[1] else _near(costs, block, steps[1], count)
        allowed = (first >= 0)[:, :, None] & ((second >= 0) & wanted[second])[:, None, :]
        if first is second:
            allowed &= (first[:, :, None] < second[:, None, :]) | ~wanted[first][:, :, None]
        rows, one, other = np.nonzero(allowed)
        yield block[rows], first[rows, one], second[rows, other]


def _around(costs: Costs, objects: Array, steps: int) -> Array:
    """Mark the objects that are near the marked ones, some steps away."""
    near = _near(costs, np.flatnonzero(objects), steps, 4)
    marked = np.zeros(len(objects), dtype=bool)
    marked[near[near >= 0]] = True
    return marked


def _divisions(costs: Costs, guess: _Guess) -> Iterator[_Events]:
    """List mitoses, also those in which the mother or a daughter was missed."""
    new = guess.before < 0
    for steps in ((1, 1), (1, 2), (1, 3), (1, 4), (2, 2), (2, 3), (3, 3)):
        mothers = _around(costs, new, -steps[1])
        if steps == (1, 1):
            mothers, wanted = mothers | guess.doubtful_future, guess.doubtful_past
        else:
            mothers, wanted = mothers & guess.doubtful_future, new
        for mother, first, second in _triples(
            costs, np.flatnonzero(mothers), steps, wanted, _DAUGHTERS
        ):
            values = costs.divide(mother, first, second) + costs.missed(mother, second)
            yield _Events(np.stack([mother, mother], 1), np.stack([first, second], 1), values)


def _unions(costs: Costs, guess: _Guess, step: int) -> tuple[Ints, Floats]:
    """Return for each object the (N, 2) pieces, one step away, that it could be made of."""
    doubtful = (guess.doubtful_future, guess.doubtful_past)[::step]
    loose = (guess.before if step > 0 else guess.after) < 0
    wholes = np.flatnonzero(doubtful[0] & _around(costs, loose, -step))
    pieces, values = np.full((len(loose), 2), -1), np.full(len(loose), np.inf)
    for whole, first, second in _triples(costs, wholes, (step, step), doubtful[1], 4):
        found = costs.union(whole, first, second)
        best = _cheapest(whole - whole[:1], found, int(np.ptp(whole)) + 1 if len(whole) else 0)
        best &= found < 5
        pieces[whole[best]] = np.stack([first[best], second[best]], axis=1)
        values[whole[best]] = found[best]
    return pieces, values


def _merges(
    costs: Costs, guess: _Guess, fused: tuple[Ints, Floats], parted: tuple[Ints, Floats]
) -> Iterator[_Events]:
    """List two cells that are one object for a while: the larger keeps it, the other has a gap."""
    volumes = costs.scene.solids.volumes
    chain: Ints = np.flatnonzero(np.isfinite(fused[1]))[:, None]
    values = fused[1][chain[:, 0]] + MISSED
    for _ in range(_LONGEST_MERGE):
        over = np.isfinite(parted[1][chain[:, -1]])
        blob = chain[over]
        before = fused[0][blob[:, 0]]
        larger, smaller = np.take_along_axis(before, np.argsort(-volumes[before]), axis=1).T
        total = values[over] + np.maximum(parted[1][blob[:, -1]] + 2, 0)
        for one, other in (parted[0][blob[:, -1]].T, parted[0][blob[:, -1]].T[::-1]):
            yield _Events(
                np.column_stack([larger, blob, smaller]),
                np.column_stack([blob, one, other]),
                total + costs.move(larger, one) + costs.move(smaller, other),
            )
        goes_on = guess.after[chain[:, -1]] >= 0
        values = (values + 2 * guess.future[chain[:, -1]] + MISSED_AGAIN / 2)[goes_on]
        chain = np.column_stack([chain, guess.after[chain[:, -1]]])[goes_on]


def _breaks(
    costs: Costs, guess: _Guess, fused: tuple[Ints, Floats], parted: tuple[Ints, Floats]
) -> Iterator[_Events]:
    """List cells that are in two pieces for a while: the track goes through the larger piece."""
    volumes = costs.scene.solids.volumes
    wholes = np.flatnonzero(np.isfinite(fused[1]))
    heals = np.full(len(volumes), -1)
    heals[fused[0][wholes]] = wholes[:, None]
    cell = np.flatnonzero(np.isfinite(parted[1]))
    pieces = parted[0][cell]
    chain = np.take_along_axis(pieces, np.argsort(-volumes[pieces]), axis=1)[:, :, None]
    values = parted[1][cell] + MISSED + 3
    for _ in range(_LONGEST_BREAK):
        last = chain[:, :, -1]
        healed = heals[last[:, 0]]
        over = (healed >= 0) & (healed == heals[last[:, 1]])
        larger, smaller = chain[over, 0], chain[over, 1]
        yield _Events(
            np.column_stack([cell[over], larger, smaller]),
            np.column_stack([larger, healed[over], smaller]),
            values[over] + fused[1][healed[over]],
        )
        goes_on = (guess.after[last] >= 0).all(axis=1)
        values = (values + 2 * guess.future[last].sum(axis=1) + MISSED_AGAIN)[goes_on]
        cell, chain = cell[goes_on], np.dstack([chain, guess.after[last]])[goes_on]


def _events(costs: Costs, guess: _Guess) -> Iterator[_Events]:
    yield from _gaps(costs, guess)
    yield from _divisions(costs, guess)
    steps = costs.scene.solids.steps
    inner = (steps > 0) & (steps < steps[-1])
    alone = np.flatnonzero(guess.doubtful_future & guess.doubtful_past & inner)
    yield _Events(alone[:, None], alone[:, None], costs.spurious(alone))
    if costs.scene.solids.has_sizes:
        fused, parted = _unions(costs, guess, -1), _unions(costs, guess, 1)
        yield from _merges(costs, guess, fused, parted)
        yield from _breaks(costs, guess, fused, parted)


def _needs(events: _Events, count: int) -> Ints:
    """Return (H, r) the futures (from 0) and pasts (from `count`) that events explain."""
    early = events.early
    divides = early.shape[1] == 2
    return np.column_stack([early[:, :1] if divides else early, events.late + count])


def _solve(costs: Costs, known: Ints) -> Ints:
    count, parents = len(known), np.maximum(known, -1)
    starts, ends = costs.ends()
    early, late, values = _steps(costs)
    guess = _guess(early, late, values, starts, ends)

    unexplained = np.concatenate([ends, starts])
    unexplained[parents[parents >= 0]] = unexplained[count:][known != -1] = -np.inf
    guessed = np.concatenate([guess.future, guess.past])
    listed, needs, gains = [], [], []
    for source in ([_Events(early[:, None], late[:, None], values)], _events(costs, guess)):
        for events in source:
            rows = _needs(events, count)
            gain = unexplained[rows].sum(axis=1) - events.costs
            keep = (gain > 0) & (events.costs < guessed[rows].sum(axis=1) + _MARGIN)
            listed.append((events.early[keep], events.late[keep]))
            needs.append(rows[keep])
            gains.append(gain[keep])
    widths = np.concatenate([np.full(len(rows), rows.shape[1]) for rows in needs])
    if not len(widths):
        return parents
    indices = np.concatenate([rows.ravel() for rows in needs])
    matrix = csc_array(
        (np.ones(len(indices)), indices, np.append(0, np.cumsum(widths))), (2 * count, len(widths))
    )
    chosen = pack(matrix, np.concatenate(gains))
    cuts = np.cumsum([len(gain) for gain in gains])[:-1]
    for (early, late), taken in zip(listed, np.split(chosen, cuts), strict=True):
        parents[late[taken]] = np.where(early == late, -1, early)[taken]
    return parents


def _slip_in(costs: Costs, parents: Ints, known: Ints) -> bool:
    """Put loose tracks into the gaps of others that they fit; return whether any did."""
    solids, steps = costs.scene.solids, costs.scene.solids.steps
    cells = branches(solids.frames, parents)[0]
    lasts = np.zeros(cells.max() + 1, dtype=np.int64)
    np.maximum.at(lasts, cells, np.arange(len(cells)))
    loose = (parents < 0) & (known != NO_PAST) & (count_children(parents)[lasts[cells]] == 0)
    links = links_of(parents)
    skipped = steps[links[:, 1]] - steps[links[:, 0]] - 1
    links = np.repeat(links, skipped, axis=0)
    within = np.arange(len(links)) - np.repeat(np.cumsum(skipped) - skipped, skipped) + 1
    near = costs.scene.neighbours.near(costs.expected[links[:, 0]], steps[links[:, 0]] + within, 4)
    rows, first = _pairs(np.arange(len(links)), near[1])
    (early, late), last = links[rows].T, lasts[cells[first]]
    fits = loose[first] & (steps[last] < steps[late])
    early, first, last, late = early[fits], first[fits], last[fits], late[fits]
    starts, ends = costs.ends()
    values = costs.move(early, first) + costs.move(last, late) - starts[first] - ends[last]
    best = _mutual(first, late, values, len(parents)) & (values < 0)
    parents[first[best]], parents[late[best]] = early[best], last[best]
    return bool(best.any())


def assign(scene: Scene, known: Ints) -> Ints:
    """Return the (N,) predecessor of each object of two or more frames, or -1.

    `known` has the same form, and may hold `NO_PAST`. Its links stay, but loose objects may slip
    into their gaps.
    """
    costs = _first_costs(scene)
    parents = _solve(costs, known)
    while (known >= 0).any() and _slip_in(costs, parents, known):
        pass
    return parents
