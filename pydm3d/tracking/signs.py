"""Signs that a mesh or a link is wrong, each with a score from 0 to about 10."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.mesh import Mesh
from pydm3d.core.spots import count_children, links_of
from pydm3d.mesh.proximity import signed_distances
from pydm3d.tracking.costs import Costs, Scene, calibrate, squared
from pydm3d.tracking.solids import Frames, Neighbours, Solids, medians, plain_links

_SHORTEST_CYCLE = 4  # frames
_DEPTHS = np.cbrt((np.arange(64) * 0.618034 + 0.3) % 1)[:, None]  # spread evenly through a solid


@dataclass(frozen=True)
class Sign:
    """One reason to look at a cell in a frame, at (x, y, z) in µm."""

    frame: int
    cell: int | None
    position: tuple[float, ...]
    score: float
    reason: str


def sign_at(solids: Solids, index: int, score: float, reason: str) -> Sign:
    """Return a sign on one object."""
    return Sign(*solids.key(index), tuple(solids.positions[index].tolist()), float(score), reason)


def _loose_ends(scene: Scene, parents: Ints) -> Iterator[Sign]:
    solids = scene.solids
    starts = (parents < 0) & (solids.steps > 0)
    ends = (count_children(parents) == 0) & (solids.steps < solids.steps[-1])
    for loose, outside, verb in ((starts, scene.entering, "starts"), (ends, scene.leaving, "ends")):
        for index in np.flatnonzero(loose).tolist():
            where = "at the image's border" if outside[index] > 0.1 else "mid-movie"
            score = 9 - 7 * min(3 * outside[index], 1)
            yield sign_at(solids, index, score, f"track {verb} {where}")


def _gaps(scene: Scene, parents: Ints) -> Iterator[Sign]:
    solids, (early, late) = scene.solids, links_of(parents).T
    for i in np.flatnonzero(solids.steps[late] - solids.steps[early] > 1):
        first, last = solids.steps[early[i]] + 1, solids.steps[late[i]] - 1
        start, end = scene.points[early[i]], scene.points[late[i]]
        frame = int(solids.times[first])
        position = scene.motion.restore(start + (end - start) / (last - first + 2), frame)
        until = f" until frame {solids.times[last]}" if last > first else ""
        cell = int(solids.ids[late[i]])
        yield Sign(frame, cell, tuple(position.tolist()), 8.5, f"mesh is missing{until}")


def _jumps(
    changes: Floats, limits: Floats | float, early: Ints, late: Ints
) -> Iterator[tuple[int, int, float, str]]:
    """Find steps whose (E, n) change passes a limit. A jump there and back is one mesh's fault.

    Yields the link, the object to blame, the score, and words for the reason.
    """
    excess = np.sqrt(squared(changes)) / limits
    large = np.flatnonzero(excess > 0.6).tolist()
    onward: dict[int, int] = dict(zip(early[large].tolist(), large, strict=True))
    returns = set()
    for link in large:
        back = onward.get(int(late[link]))
        undone = back is not None and (
            squared(changes[link] + changes[back]) < 0.5 * squared(changes[[link, back]]).min()
        )
        size = max(excess[link], excess[back]) if undone else excess[link]
        if size <= 1 or (link in returns and not undone):
            continue
        if undone:
            returns.add(back)
        score = min(3 + 3 * np.log2(size), 8) + 1.5 * undone
        yield link, int(late[link]), float(score), " and back" if undone else ""


def _steps(costs: Costs, parents: Ints) -> Iterator[Sign]:
    scene, solids, children = costs.scene, costs.scene.solids, count_children(parents)
    early, late = links_of(parents).T
    early, late = early[children[early] == 1], late[children[early] == 1]
    steps = solids.steps[late] - solids.steps[early]
    # Mothers condense and daughters part and grow, so two steps either side are given latitude.
    dividing = np.append((children > 1) | (parents >= 0) & (children[parents] > 1), False)
    next_to = dividing[parents] | np.isin(np.arange(len(solids)), parents[dividing[:-1]])
    ease = np.where(dividing[early] | dividing[late], 4, 1 + (next_to[early] | next_to[late]))
    moves = scene.points[late] - costs.expected[early]
    limits = np.maximum(4.5 * np.sqrt(costs.spread(early, late)), 0.2) * scene.spacings[early]
    for link, index, score, back in _jumps(moves, limits * ease**0.5, early, late):
        length = np.linalg.norm(moves[link])
        yield sign_at(solids, index, score, f"position jumps by {length:.1f} µm{back}")
    growth = (scene.sizes[late] - scene.sizes[early])[:, None]
    limits = np.maximum(4 * np.sqrt(costs.size_variance * steps), 0.2)
    for link, index, score, back in _jumps(growth, limits * ease, early, late):
        change = np.expm1(growth[link, 0])
        yield sign_at(solids, index, score, f"volume jumps by {change:+.0%}{back}")
    assert scene.shapes is not None
    limits = np.maximum(6 * np.sqrt(costs.shape_variance * steps), 0.4)
    changes = scene.shapes[late] - scene.shapes[early]
    for _, index, score, back in _jumps(changes, limits * ease**2, early, late):
        yield sign_at(solids, index, 0.8 * score, f"shape jumps{back}")


def _divisions(costs: Costs, parents: Ints) -> Iterator[Sign]:
    solids, children = costs.scene.solids, count_children(parents)
    daughters = np.flatnonzero((parents >= 0) & (children[parents] > 1))
    daughters = daughters[np.argsort(parents[daughters], kind="stable")]
    mothers, starts = np.unique(parents[daughters], return_index=True)
    first, second = daughters[starts], daughters[starts + 1]
    odd = costs.divide(mothers, first, second)
    relative = (
        solids.volumes[mothers] / medians(solids.volumes, solids.steps)[solids.steps[mothers]]
    )
    born = dict(zip(solids.ids[daughters].tolist(), solids.frames[daughters].tolist(), strict=True))
    for i, mother in enumerate(mothers.tolist()):
        frame, cell = solids.key(mother)
        if children[mother] > 2:
            yield sign_at(solids, mother, 9, f"divides into {children[mother]} cells")
        elif cell in born and frame - born[cell] + 1 < _SHORTEST_CYCLE:
            age = frame - born[cell] + 1
            yield sign_at(solids, mother, 8, f"divides {age} frame(s) after its own birth")
        elif relative[i] > 1.7:
            reason = f"divides at {relative[i]:.1f} times the usual volume, so it may be two cells"
            yield sign_at(solids, mother, 6, reason)
        elif odd[i] > 9.5:
            reason = "division with daughters of unusual size or place"
            yield sign_at(solids, mother, min(odd[i] - 6.5, 8), reason)


def track_signs(scene: Scene, parents: Ints) -> Iterator[Sign]:
    """Find loose ends, gaps, jumps and odd divisions in a movie of two or more frames."""
    costs = calibrate(scene, *plain_links(scene.solids, parents))
    yield from _loose_ends(scene, parents)
    yield from _gaps(scene, parents)
    yield from _steps(costs, parents)
    yield from _divisions(costs, parents)


def _share_inside(mesh: Mesh, centre: Floats, other: Mesh) -> float:
    """Estimate the share of a mesh's volume that lies in another."""
    if not len(mesh.vertices) or not len(other.faces):
        return 0.0
    nodes = mesh.vertices[np.linspace(0, len(mesh.vertices) - 1, len(_DEPTHS)).astype(int)]
    return float(np.mean(signed_distances(centre + _DEPTHS * (nodes - centre), other) < 0))


def _reach(solids: Solids, objects: Ints, directions: Floats) -> Floats:
    """Return how far ellipsoids extend along unit directions, in µm."""
    assert solids.covariances is not None
    spread = np.einsum("ni,nij,nj->n", directions, solids.covariances[objects], directions)
    return np.sqrt(5 * np.abs(spread))


def overlaps(frames: Frames, solids: Solids, noun: str) -> Iterator[Sign]:
    """Find meshes that lie partly in another. Only those whose ellipsoids meet are loaded."""
    near = Neighbours(solids.positions, solids.steps).near(solids.positions, solids.steps, 7)[1]
    rows, columns = np.nonzero((near >= 0) & (near != np.arange(len(solids))[:, None]))
    pairs = np.sort([rows, near[rows, columns]], axis=0)
    pairs = np.array(np.divmod(np.unique(pairs[0] * len(solids) + pairs[1]), len(solids)))
    small, large = np.where(solids.volumes[pairs[0]] < solids.volumes[pairs[1]], pairs, pairs[::-1])
    offsets = solids.positions[large] - solids.positions[small] + 1e-9
    apart = np.sqrt(squared(offsets))
    reach = [_reach(solids, objects, offsets / apart[:, None]) for objects in (small, large)]
    deep = reach[0] + reach[1] - apart > 0.45 * reach[0]
    for one, other in zip(small[deep].tolist(), large[deep].tolist(), strict=True):
        (frame, cell), (_, neighbour) = solids.key(one), solids.key(other)
        share = _share_inside(frames[frame][cell], solids.positions[one], frames[frame][neighbour])
        if share > 0.08:
            reason = f"{share:.0%} of the {noun} overlaps cell {neighbour}"
            yield sign_at(solids, one, min(2.5 + 15 * share, 9), reason)


def strays(nuclei: Frames, inner: Solids, membranes: Frames, outer: Solids) -> Iterator[Sign]:
    """Find nuclei outside their cells, and nuclei and membranes that lack each other."""
    index = dict(outer.indices)
    partners = np.array([index.pop(spot, -1) for spot in inner.indices], dtype=np.int64)
    for i in index.values():
        yield sign_at(outer, i, 6, "membrane has no nucleus")
    for i in np.flatnonzero((partners < 0) & np.isin(inner.frames, outer.times)).tolist():
        yield sign_at(inner, i, 6, "nucleus has no membrane")
    paired = np.flatnonzero(partners >= 0)
    offsets = inner.positions[paired] - outer.positions[partners[paired]] + 1e-9
    apart = np.sqrt(squared(offsets))
    outward = offsets / apart[:, None]
    near_wall = apart + _reach(inner, paired, outward) > _reach(outer, partners[paired], outward)
    crowded = inner.volumes[paired] > 0.7 * outer.volumes[partners[paired]]
    for i in paired[near_wall | crowded].tolist():
        frame, cell = inner.key(i)
        share = 1 - _share_inside(nuclei[frame][cell], inner.positions[i], membranes[frame][cell])
        if share > 0.1:
            reason = f"{share:.0%} of the nucleus is outside its cell"
            yield sign_at(inner, i, min(2.5 + 15 * share, 9), reason)
