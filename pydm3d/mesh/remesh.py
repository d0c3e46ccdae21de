"""Splitting, collapsing and flipping edges until their lengths are within limits.

Half-edge ``h`` runs from node ``corners[h]`` to the next corner of triangle ``h // 3``, and
``twins[h]`` runs the other way. A deleted triangle has corners of -1.
"""

import math

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.jit import kernel
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.measures import area, is_closed
from pydm3d.mesh.vectors import Vector, add_to_row, along, cross, dot, minus, row

MOST_NODES = 1_000_000
_FEWEST_NODES = 12
_ROUNDS = 12


def check_edge_limits(shortest: float, longest: float) -> None:
    """Refuse limits that no mesh can meet."""
    if not 0 <= shortest < longest < math.inf:
        raise InputError(
            f"Remeshing needs a shortest and a longer, longest edge in µm, such as 0.75 1.6, "
            f"not {shortest:g} {longest:g}."
        )


def remesh(mesh: Mesh, shortest: float, longest: float) -> Mesh:
    """Return the same closed surface with edges from `shortest` to `longest` µm.

    Its volume and its topology are kept, and a mesh within the limits is returned as it is.
    No edge ends longer than `longest`. A short one stays only where removing it would pinch or
    fold the surface or leave under 12 nodes, or where the limits are much closer than 1 to 2.
    """
    check_edge_limits(shortest, longest)
    if not is_closed(mesh):
        raise InputError("A mesh is not a closed surface, so it cannot be remeshed. Delete it.")
    limits = float(shortest) ** 2, float(longest) ** 2
    points = mesh.vertices.copy()
    corners: Ints = mesh.faces.ravel().astype(np.int64)
    if not _count_outside(points, corners, *limits):
        return mesh
    if not 5 * area(mesh) < MOST_NODES * limits[1]:
        raise _too_many_nodes(longest)
    twins = _pair_half_edges(corners, len(points))
    for round_ in range(_ROUNDS):
        points, corners, twins = _split_all(points, corners, twins, longest)
        # Collapses may overshoot the long limit now and then, to unlock a patch of short edges.
        slack = 2.0 if round_ % 3 == 2 and round_ < _ROUNDS - 1 else 1.0
        points, corners, twins = _coarsen(points, corners, twins, *limits, slack)
        if not _count_outside(points, corners, *limits):
            break
    else:
        points, corners, twins = _split_all(points, corners, twins, longest)
    return Mesh(points, corners)


def _too_many_nodes(longest: float) -> InputError:
    return InputError(
        f"Edges of at most {longest:g} µm would give a mesh over {MOST_NODES:,} nodes. Remesh with "
        "longer edges (they are in µm, not DM3D's normalized units), or weaker forces."
    )


def _split_all(
    points: Floats, corners: Ints, twins: Ints, longest: float
) -> tuple[Floats, Ints, Ints]:
    """Split until no edge is too long, making room as needed."""
    while True:
        nodes, halves = len(points), len(corners)
        if nodes > MOST_NODES:
            raise _too_many_nodes(longest)
        points, corners, twins = np.tile(points, (4, 1)), np.tile(corners, 4), np.tile(twins, 4)
        room = min(3 * nodes, halves // 2)
        added = _split(points, corners, twins, nodes, halves, room, float(longest) ** 2)
        points = points[: nodes + added]
        corners, twins = corners[: halves + 6 * added], twins[: halves + 6 * added]
        if added < room:
            return points, corners, twins


@kernel
def _next(h: int) -> int:
    return h - 2 if h % 3 == 2 else h + 1


@kernel
def _previous(h: int) -> int:
    return h + 2 if h % 3 == 0 else h - 1


@kernel
def _join(twins: Ints, h: int, t: int) -> None:
    twins[h], twins[t] = t, h


@kernel
def _squared(points: Floats, corners: Ints, h: int) -> float:
    edge = minus(row(points, corners[_next(h)]), row(points, corners[h]))
    return dot(edge, edge)


@kernel
def _count_outside(points: Floats, corners: Ints, low: float, high: float) -> int:
    count = 0
    for h in range(len(corners)):
        count += not low <= _squared(points, corners, h) <= high
    return count


@kernel
def _pair_half_edges(corners: Ints, nodes: int) -> Ints:
    first, following = np.full(nodes, -1), np.full(len(corners), -1)
    for h in range(len(corners)):
        following[h], first[corners[h]] = first[corners[h]], h
    twins = np.full(len(corners), -1)
    for h in range(len(corners)):
        t = first[corners[_next(h)]]
        while corners[_next(t)] != corners[h]:
            t = following[t]
        twins[h] = t
    return twins


@kernel
def _split(
    points: Floats, corners: Ints, twins: Ints, nodes: int, halves: int, room: int, high: float
) -> int:
    """Halve long edges that are the longest of both their triangles; return how many."""
    added, before = 0, -1
    while added > before:
        before = added
        for h in range(halves + 6 * added):
            t = twins[h]
            if t < h:
                continue
            length = _squared(points, corners, h)
            if length <= high:
                continue
            rival = 0.0
            for side in (_next(h), _previous(h), _next(t), _previous(t)):
                rival = max(rival, _squared(points, corners, side))
            if rival > length * (1 + 1e-9):
                continue
            middle, new = nodes + added, halves + 6 * added
            for axis in range(3):
                points[middle, axis] = (points[corners[h], axis] + points[corners[t], axis]) / 2
            for half, face in ((h, new), (t, new + 3)):
                spoke = _next(half)
                corners[face], corners[face + 1] = middle, corners[spoke]
                corners[face + 2], corners[spoke] = corners[_previous(half)], middle
                _join(twins, face + 1, twins[spoke])
                _join(twins, face + 2, spoke)
            _join(twins, h, new + 3)
            _join(twins, t, new)
            added += 1
            if added == room:
                return added
    return added


@kernel
def _is_neighbour(corners: Ints, twins: Ints, h: int, node: int) -> bool:
    """Whether `node` is joined to the start of half-edge `h`."""
    spoke = h
    while corners[_next(spoke)] != node:
        spoke = twins[_previous(spoke)]
        if spoke == h:
            return False
    return True


@kernel
def _flip(points: Floats, corners: Ints, twins: Ints, low: float, high: float) -> None:
    """Turn the edges that face two wide angles, where that hardly moves the surface."""
    for h in range(len(corners)):
        t = twins[h]
        if corners[h] < 0 or t < h:
            continue
        left, right = corners[_previous(h)], corners[_previous(t)]
        a, b = row(points, corners[h]), row(points, corners[t])
        c, d = row(points, left), row(points, right)
        ca, cb, da, db = minus(a, c), minus(b, c), minus(a, d), minus(b, d)
        old, new = minus(b, a), minus(c, d)
        cosines = dot(ca, cb) / math.sqrt(dot(ca, ca) * dot(cb, cb))
        cosines += dot(da, db) / math.sqrt(dot(da, da) * dot(db, db))
        if not (cosines < -0.05 and low <= dot(new, new) <= high):
            continue
        normal = cross(old, new)
        if (
            dot(normal, ca) ** 2 > 0.01 * dot(normal, normal) * dot(new, new)
            or dot(cross(new, da), cross(db, new)) <= 0
            or _is_neighbour(corners, twins, _previous(h), right)
        ):
            continue
        outer_h, outer_t = twins[_next(h)], twins[_next(t)]
        corners[_next(h)], corners[_next(t)] = right, left
        _join(twins, h, outer_t)
        _join(twins, t, outer_h)
        _join(twins, _next(h), _next(t))


@kernel
def _rim(corners: Ints, twins: Ints, h: int, spokes: Ints) -> int:
    """List the corners at the ends of `h` whose triangles outlive its collapse; return the count.

    It is 0 if the collapse would pinch the surface.
    """
    count = 0
    for half in (h, twins[h]):
        spoke = twins[_previous(half)]
        while spoke != _next(twins[half]):
            if count == len(spokes):
                return 0
            spokes[count] = spoke
            count += 1
            spoke = twins[_previous(spoke)]
    for i in range(count):
        for j in range(i):
            if corners[_next(spokes[i])] == corners[_next(spokes[j])]:
                return 0
    return count if count > 2 else 0


@kernel
def _place(
    points: Floats, corners: Ints, h: int, t: int, spokes: Ints, share: float, high: float
) -> tuple[bool, Vector]:
    """Find where a collapsed edge encloses the same volume, and say if that place will do."""
    a, b = row(points, corners[h]), row(points, corners[t])
    place = along(a, share, minus(b, a))
    normal, lost, size = (0.0, 0.0, 0.0), 0.0, 0.0
    for spoke in spokes:
        u = minus(row(points, corners[_next(spoke)]), place)
        v = minus(row(points, corners[_previous(spoke)]), place)
        normal = along(normal, 1.0, cross(u, v))
        lost += dot(minus(row(points, corners[spoke]), place), cross(u, v))
        size += dot(u, u) / len(spokes)
    if lost != 0:
        if lost * lost > 0.25 * size * dot(normal, normal):
            return False, place
        place = along(place, lost / dot(normal, normal), normal)
    for spoke in spokes:
        u, v = row(points, corners[_next(spoke)]), row(points, corners[_previous(spoke)])
        edge, side = minus(u, place), minus(v, u)
        before, after = cross(minus(u, row(points, corners[spoke])), side), cross(edge, side)
        if dot(edge, edge) > high or (dot(before, after) < 0 and dot(normal, after) < 0):
            return False, place
    return True, place


@kernel
def _collapse(
    points: Floats, corners: Ints, twins: Ints, low: float, high: float, spare: int
) -> int:
    """Merge the ends of at most `spare` short edges; return how many."""
    spokes, merged = np.full(64, 0), 0
    for h in range(len(corners)):
        t = twins[h]
        if corners[h] < 0 or t < h or merged >= spare or _squared(points, corners, h) >= low:
            continue
        count = _rim(corners, twins, h, spokes)
        if not count:
            continue
        for share in (0.5, 0.0, 1.0):
            fine, place = _place(points, corners, h, t, spokes[:count], share, high)
            if fine:
                kept = corners[h]
                points[kept, 0], points[kept, 1], points[kept, 2] = place
                for i in range(count):
                    corners[spokes[i]] = kept
                for half in (h, t):
                    _join(twins, twins[_next(half)], twins[_previous(half)])
                    corners[half] = corners[_next(half)] = corners[_previous(half)] = -1
                merged += 1
                break
    return merged


@kernel
def _nudge(points: Floats, corners: Ints, low: float, high: float) -> bool:
    """Slide the ends of edges that just miss the limits; return whether there were any."""
    moved = False
    for h in range(len(corners)):
        a, b = corners[h], corners[_next(h)]
        if a < b:
            edge = minus(row(points, b), row(points, a))
            length = dot(edge, edge)
            if 0.5 * low < length < low or high < length < 1.3 * high:
                wanted = 1.02 * low if length < low else 0.98 * high
                share = (math.sqrt(wanted / length) - 1) / 2
                add_to_row(points, a, -share, edge)
                add_to_row(points, b, share, edge)
                moved = True
    return moved


@kernel
def _coarsen(
    points: Floats, corners: Ints, twins: Ints, low: float, high: float, slack: float
) -> tuple[Array, Array, Array]:
    """Remove short edges, the shortest first, and close the gaps that leaves in the arrays."""
    spare = len(points) - _FEWEST_NODES
    for share in (0.1, 0.3, 0.6, 1.0, 1.0):
        spare -= _collapse(points, corners, twins, share * low, slack * high, spare)
        if share > 0.5:
            _flip(points, corners, twins, share * low, high)
    for _ in range(20 if spare > 0 else 0):
        if not _nudge(points, corners, low, high):
            break
    new_node, new_half = np.full(len(points), -1), np.full(len(corners), -1)
    nodes = halves = 0
    for h in range(len(corners)):
        if corners[h] >= 0:
            new_node[corners[h]], new_half[h] = 0, halves
            halves += 1
    for i in range(len(points)):
        if new_node[i] == 0:
            new_node[i] = nodes
            points[nodes, 0], points[nodes, 1], points[nodes, 2] = row(points, i)
            nodes += 1
    for h in range(len(corners)):
        if new_half[h] >= 0:
            corners[new_half[h]], twins[new_half[h]] = new_node[corners[h]], new_half[twins[h]]
    return points[:nodes], corners[:halves], twins[:halves]
