"""Meshes that hold several cells, told by their shape and confirmed by the frames around them.

A mesh that is large and has a waist is tracked on trial as the lobes that it seems to be made of.
It is cut only into those lobes whose cells have a mesh of their own a few frames away, so a
nucleus that is merely bent stays whole.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh
from pydm3d.core.parallel import thread_map
from pydm3d.core.spots import branches, count_children
from pydm3d.tracking.assignment import assign
from pydm3d.tracking.costs import Scene, squared
from pydm3d.tracking.refit import cut, drawn, nearest_sphere
from pydm3d.tracking.repair import Edit, Mending
from pydm3d.tracking.solids import Frames, Solids, medians

_SUSPECT = 2.5  # times as far from an ellipsoid as the movie's usual mesh
_MOST_LOBES = 4
_VOXELS = 400
_SHORT_RUN = 8  # frames
_IN_LINE = 0.7  # the cosine of the angle between lobes and the cells that they become
_WITNESS_VOLUME = 1.5  # the most that a lobe's cell may have when seen alone, over the lobe's


@dataclass(frozen=True, eq=False)
class _Lobes:
    """The k parts of a mesh, smallest first, with the spheres that share it out among them."""

    positions: Floats
    shares: Floats
    covariances: Floats
    radii: Floats

    def cut(self, mesh: Mesh) -> tuple[Mesh, ...]:
        return cut(mesh, self.positions, self.radii)


def _likely_counts(solids: Solids) -> Ints:
    """Return (N,) how many cells each object could hold, to judge by its shape and volume."""
    assert solids.covariances is not None
    # Of all solids with the same second moments, the ellipsoid has the greatest volume.
    ellipsoids = 4 / 3 * math.pi * np.sqrt(np.abs(np.linalg.det(5 * solids.covariances)))
    deficits = 1.005 - solids.volumes / np.maximum(ellipsoids, solids.volumes)
    sizes = solids.volumes / medians(solids.volumes, solids.steps)[solids.steps]
    suspect = deficits * np.sqrt(sizes) > _SUSPECT * np.median(deficits)
    return np.where(suspect, np.clip(sizes + 0.7, 2, _MOST_LOBES), 1).astype(np.int64)


def _lobes(mesh: Mesh, count: int) -> _Lobes:
    """Cluster a mesh's voxels like k-means, but let a larger cluster reach further."""
    canvas = drawn([mesh], _VOXELS)
    points = canvas.points(canvas.labels > 0)
    centres, radii = points.mean(axis=0, keepdims=True), np.zeros(count)
    for _ in range(count):
        farthest = points[squared(points[:, None] - centres).min(axis=1).argmax()]
        centres = np.vstack([centres, farthest])
    centres = centres[1:]
    for _ in range(12):
        members = nearest_sphere(points, centres, radii) == np.arange(count)[:, None]
        sizes = members.sum(axis=1)
        if sizes.min() < 0.02 * len(points):
            raise InputError("The mesh has fewer lobes.")
        centres = members @ points / sizes[:, None]
        radii = np.sqrt(np.abs(members @ squared(points) / sizes - squared(centres)) * 5 / 3)
    order = np.argsort(sizes, kind="stable")
    covariances = np.array([np.cov(points[inside].T, bias=True) for inside in members[order]])
    covariances += np.eye(3) * canvas.step**2 / 12
    return _Lobes(centres[order], sizes[order] / len(points), covariances, radii[order])


def _find_lobes(frames: Frames, solids: Solids, counts: Ints) -> dict[int, _Lobes]:
    """Return the lobes of each object that should have several, or as many as it has."""
    found = {}
    for index in np.flatnonzero(counts > 1).tolist():
        frame, number = solids.key(index)
        for count in range(counts[index], 1, -1):
            with suppress(InputError):
                found[index] = _lobes(frames[frame][number], count)
                break
    return found


def _with_lobes(scene: Scene, known: Ints, lobes: Mapping[int, _Lobes]) -> tuple[Scene, Ints, Ints]:
    """Track with lobes in place of their meshes; return also each new object's old index."""
    solids, counts = scene.solids, np.ones(len(known), np.int64)
    assert solids.covariances is not None
    counts[list(lobes)] = [len(parts.shares) for parts in lobes.values()]
    hosts, firsts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    positions, volumes = solids.positions[hosts], solids.volumes[hosts]
    covariances = solids.covariances[hosts]
    for host, parts in lobes.items():
        rows = slice(firsts[host], firsts[host] + counts[host])
        positions[rows], covariances[rows] = parts.positions, parts.covariances
        volumes[rows] *= parts.shares
    parted = Solids(solids.frames[hosts], solids.ids[hosts], positions, volumes, covariances)
    scene = replace(scene, solids=parted)
    return scene, assign(scene, np.where(known < 0, known, firsts[known.clip(0)])[hosts]), hosts


def _in_line(lobes: Floats, witnesses: Floats, hosts: Ints) -> Array:
    """Return whether each lobe lies to the others of its host as its witness does to theirs."""
    counts = np.bincount(hosts)[hosts, None]
    here, there = (
        points - np.transpose([np.bincount(hosts, axis)[hosts] for axis in points.T]) / counts
        for points in (lobes, witnesses)
    )
    return (here * there).sum(axis=1) > _IN_LINE * np.sqrt(squared(here) * squared(there))


def _witnessed(scene: Scene, parents: Ints, hosts: Ints) -> Array:
    """Return (N,) whether each object is whole, or a lobe whose cell is seen alone.

    Its track needs a whole mesh of about its size both before and after a run of lobes, or on one
    side of a short run. A long run that only ends in two cells may be a bent nucleus that divides.
    So may a short one whose lobes lie across the line of those cells, as chromosomes do.
    """
    solids, whole = scene.solids, np.bincount(hosts)[hosts] == 1
    cells = branches(solids.frames, parents)[0]
    order, witnesses = np.argsort(cells, kind="stable"), np.full((2, len(cells)), -1)
    for side, way in zip(witnesses, (order, order[::-1]), strict=True):
        witness = way[np.maximum.accumulate(np.where(whole[way], np.arange(len(way)), 0))]
        alike = solids.volumes[witness] < _WITNESS_VOLUME * solids.volumes[way]
        side[way] = np.where(whole[witness] & (cells[witness] == cells[way]) & alike, witness, -1)
    runs = np.cumsum((np.diff(cells[order], prepend=0) > 0) | np.diff(whole[order], prepend=False))
    before, after = witnesses >= 0
    short = np.empty(len(cells), bool)
    short[order] = np.bincount(runs)[runs] <= _SHORT_RUN
    parting = after.copy()
    sisters = after & (np.bincount(hosts, after & ~before)[hosts] > 1)
    later = scene.points[witnesses[1, sisters]]
    parting[sisters] = _in_line(scene.points[sisters], later, hosts[sisters])
    return before & after | short & (before | parting)


def untangle(
    frames: Frames, scene: Scene, known: Ints, fixed: Collection[int]
) -> tuple[Scene, Mending]:
    """Link the objects of a scene, and cut the meshes that hold several cells.

    Objects with `known` links, as for `assign`, and those of the `fixed` frames stay whole.
    The scene that is returned has an object for each part, under the number of its mesh.
    """
    solids, counts = scene.solids, _likely_counts(scene.solids)
    counts[(known != -1) | (count_children(known) > 0) | np.isin(solids.frames, list(fixed))] = 1
    lobes = _find_lobes(frames, solids, counts)
    if lobes:
        trial, parents, hosts = _with_lobes(scene, known, lobes)
        seen = _witnessed(trial, parents, hosts)
        counts = np.bincount(hosts[seen], minlength=len(counts))
        lobes = {i: parts for i, parts in lobes.items() if len(parts.shares) == counts[i]}
        counts[list(lobes)] = 1
        lobes |= _find_lobes(frames, solids, counts)

    def parts_of(host: int) -> tuple[Mesh, ...]:
        return Edit("split", [solids.key(host)], [], lobes[host].cut).apply(frames)

    made = dict(zip(lobes, thread_map(parts_of, lobes), strict=True))
    lobes = {host: lobes[host] for host in sorted(made) if made[host]}
    scene, parents, hosts = _with_lobes(scene, known, lobes)
    mending = Mending(scene.solids.frames.tolist(), parents.tolist())
    for host, parts in lobes.items():
        targets = list(range(*np.searchsorted(hosts, [host, host + 1])))
        mending.add(Edit("split", [solids.key(host)], targets, parts.cut), made[host])
    return scene, mending
