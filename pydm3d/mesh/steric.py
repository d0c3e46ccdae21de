"""Keeping meshes out of each other.

A k-d tree finds the meshes whose boxes overlap, and a tree of boxes over each mesh's triangles
finds where a node's normal crosses it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.jit import kernel
from pydm3d.core.mesh import Mesh
from pydm3d.core.parallel import thread_map
from pydm3d.mesh.measures import fill_mixed_areas
from pydm3d.mesh.vectors import Vector, add_to_row, cross, dot, minus, row

_LEAF = 4
_EDGE_SLACK = 1e-9


class Obstacle(NamedTuple):
    """A mesh with a binary tree of (2, 3) boxes: node ``n`` has children ``2n`` and ``2n + 1``.

    Node 1 is the root, and the leaves hold the triangles in order, four each.
    """

    points: Floats
    faces: Ints
    boxes: Floats


@kernel
def _curve_positions(points: Floats, faces: Ints, corner: Floats, side: float) -> Ints:
    """Return each triangle's place on a Z-order curve through a cube."""
    codes = np.full(len(faces), 0)
    for f in range(len(faces)):
        for axis in range(3):
            a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
            centre = (points[a, axis] + points[b, axis] + points[c, axis]) / 3
            cell = int((centre - corner[axis]) / side * 255)
            for bit in range(8):
                codes[f] |= ((cell >> bit) & 1) << (3 * bit + axis)
    return codes


@kernel
def _fit_boxes(points: Floats, faces: Ints, boxes: Floats) -> None:
    leaves = len(boxes) // 2
    for n in range(len(boxes) - 1, 0, -1):
        for axis in range(3):
            if n < leaves:
                low = min(boxes[2 * n, 0, axis], boxes[2 * n + 1, 0, axis])
                high = max(boxes[2 * n, 1, axis], boxes[2 * n + 1, 1, axis])
            else:
                low, high = np.inf, -np.inf
                for f in range((n - leaves) * _LEAF, min((n - leaves + 1) * _LEAF, len(faces))):
                    for corner in range(3):
                        value = points[faces[f, corner], axis]
                        low, high = min(low, value), max(high, value)
            boxes[n, 0, axis], boxes[n, 1, axis] = low, high


def obstacle(mesh: Mesh, earlier: Obstacle | None = None) -> Obstacle:
    """Index a mesh's triangles. `earlier` is the index of the same triangles before they moved."""
    if earlier is None:
        low, high = mesh.bounds
        codes = _curve_positions(mesh.vertices, mesh.faces, low, (high - low).max() or 1.0)
        faces = mesh.faces[np.argsort(codes)]
    else:
        faces = earlier.faces
    boxes = np.empty((2 << ((len(faces) - 1) // _LEAF).bit_length(), 2, 3))
    _fit_boxes(mesh.vertices, faces, boxes)
    return Obstacle(mesh.vertices, faces, boxes)


def neighbours(obstacles: Sequence[Obstacle]) -> list[list[int]]:
    """Return, for each obstacle, the others whose bounding boxes overlap its own."""
    low, high = np.array([each.boxes[1] for each in obstacles]).transpose(1, 0, 2)
    centres = (low + high) / 2
    # Of two boxes that overlap, the larger finds the other.
    near = KDTree(centres).query_ball_point(centres, (high - low).max(axis=1), p=np.inf)
    i, j = np.repeat(np.arange(len(near)), list(map(len, near))), np.concatenate(near)
    touch = (i != j) & ((low[i] <= high[j]) & (low[j] <= high[i])).all(axis=1)
    found: list[set[int]] = [set() for _ in obstacles]
    for a, b in zip(i[touch].tolist(), j[touch].tolist(), strict=True):
        found[a].add(b)
        found[b].add(a)
    return [sorted(others) for others in found]


@kernel
def _meets_box(boxes: Floats, n: int, point: Vector, inverse: Vector, reach: float) -> bool:
    enter, leave = -reach, reach
    for axis in range(3):
        a = (boxes[n, 0, axis] - point[axis]) * inverse[axis]
        b = (boxes[n, 1, axis] - point[axis]) * inverse[axis]
        enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
    return enter <= leave + _EDGE_SLACK and boxes[n, 0, 0] <= boxes[n, 1, 0]


@kernel
def _nearest_crossing(
    other: Obstacle, point: Vector, direction: Vector, reach: float
) -> tuple[float, Vector]:
    """Return the signed distance along a line to the surface, and the surface's normal there.

    The normal is not of unit length, and is zero if nothing is within `reach`.
    """
    points, faces, boxes = other
    inverse = (
        1 / (direction[0] or 1e-30),
        1 / (direction[1] or 1e-30),
        1 / (direction[2] or 1e-30),
    )
    leaves, n, nearest, facing = len(boxes) // 2, 1, reach, (0.0, 0.0, 0.0)
    while n:
        if _meets_box(boxes, n, point, inverse, abs(nearest)):
            if n < leaves:
                n *= 2
                continue
            for f in range((n - leaves) * _LEAF, min((n - leaves + 1) * _LEAF, len(faces))):
                a = row(points, faces[f, 0])
                ab, ac = minus(row(points, faces[f, 1]), a), minus(row(points, faces[f, 2]), a)
                normal, away = cross(ab, ac), minus(a, point)
                scale, swept = 1 / dot(direction, normal), cross(direction, away)
                u, v, s = -dot(ac, swept) * scale, dot(ab, swept) * scale, dot(away, normal) * scale
                if abs(s) < abs(nearest) and min(u, v, 1 - u - v) >= -_EDGE_SLACK:
                    nearest, facing = s, normal
        while n & 1:
            n >>= 1
        n += n > 0
    return nearest, facing


@kernel
def _add_exits(
    points: Floats, normals: Floats, other: Obstacle, reach: float, square: bool, moves: Floats
) -> None:
    """For each node inside `other`, add the way out along its normal, or `square` to the wall."""
    for i in range(len(points)):
        point, normal, within = row(points, i), row(normals, i), True
        for axis in range(3):
            within &= other.boxes[1, 0, axis] <= point[axis] <= other.boxes[1, 1, axis]
        if within:
            distance, facing = _nearest_crossing(other, point, normal, reach)
            depth = distance * dot(normal, facing)
            if depth > 0 and square:
                add_to_row(moves, i, depth / dot(facing, facing), facing)
            elif depth > 0:
                add_to_row(moves, i, distance, normal)


def ways_out(
    mesh: Mesh, others: Sequence[Obstacle], *, reach: float = math.inf, square: bool = False
) -> Floats:
    """Return the (V, 3) moves in µm that would take a mesh's nodes out of its neighbours.

    A node moves along its normal to the nearest crossing, as in DM3D's steric force, or with
    `square` at right angles to the wall that it crosses there. Nodes deeper than `reach` stay.
    """
    moves, normals = np.zeros(mesh.vertices.shape), np.empty(mesh.vertices.shape)
    if others:
        areas, curvatures = np.empty((2, len(moves)))
        fill_mixed_areas(mesh.vertices, mesh.faces, areas, normals, curvatures)
    for other in others:
        _add_exits(mesh.vertices, normals, other, float(reach), square, moves)
    return moves


def separate(meshes: Sequence[Mesh], reach: float) -> list[Mesh]:
    """Push apart meshes that overlap by up to `reach` µm; both sides give way equally."""
    meshes = list(meshes)
    if len(meshes) < 2:
        return meshes
    obstacles = list(thread_map(obstacle, meshes))
    near = neighbours(obstacles)
    for share in (0.5, 1.02, 1.02):

        def retreat(i: int, share: float = share) -> tuple[Mesh, Obstacle]:
            moves = ways_out(meshes[i], [obstacles[j] for j in near[i]], reach=reach, square=True)
            mesh = meshes[i].with_vertices(meshes[i].vertices + share * moves)
            return mesh, obstacle(mesh, obstacles[i])

        meshes[:], obstacles[:] = zip(*thread_map(retreat, range(len(meshes))), strict=True)
    return meshes
