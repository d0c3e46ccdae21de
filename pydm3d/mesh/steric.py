"""Keeping meshes out of each other. Only meshes whose boxes overlap are compared."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pydm3d.core.arrays import Floats, Ints
from pydm3d.core.mesh import Mesh
from pydm3d.core.parallel import thread_map
from pydm3d.mesh.boxes import overlapping_boxes
from pydm3d.mesh.measures import node_geometry
from pydm3d.mesh.proximity import FaceTree, add_exits, claim_points, face_tree, sorted_faces

# Two walls that each give up half of their overlap just touch. The last round leaves nothing over.
_RETREATS = (0.4, 0.5, 1.01)


def neighbours(meshes: Sequence[Mesh], faces: Sequence[Ints]) -> list[list[FaceTree]]:
    """Return, for each mesh, the indexed surfaces of the others that it may overlap.

    `faces` holds each one's `sorted_faces`.
    """
    trees = list(map(face_tree, meshes, faces, strict=True))
    boxes = np.array([(tree.lows[1], tree.highs[1]) for tree in trees])
    found: list[list[FaceTree]] = [[] for _ in meshes]
    for i, j in np.transpose(overlapping_boxes(boxes, boxes)[:2]).tolist():
        if i != j:
            found[i].append(trees[j])
    return found


def depths(points: Floats, directions: Floats, others: Sequence[FaceTree]) -> Floats:
    """Return how far back along its direction each point entered the others, in µm; 0 outside."""
    gaps, marks = np.zeros(len(points)), np.zeros(len(points), np.int64)
    for other in others:
        claim_points(other, points, directions, 0.0, 1, gaps, marks)
    return -gaps


def ways_out(points: Floats, normals: Floats, others: Sequence[FaceTree]) -> Floats:
    """Return DM3D's steric force at unit weight, as (V, 3) moves in µm.

    For each neighbour that holds a node, it is the shorter way out along the node's normal.
    """
    distances = np.zeros(len(points))
    for other in others:
        add_exits(other, points, normals, distances)
    return distances[:, None] * normals


def _retreat(share: float, reach: float, item: tuple[Mesh, list[FaceTree]]) -> Mesh:
    mesh, others = item
    if not others:
        return mesh
    normals = node_geometry(mesh)[1]
    depth = depths(np.array(mesh.vertices), normals, others)
    return mesh.with_vertices(mesh.vertices - (share * depth * (depth <= reach))[:, None] * normals)


def separate(meshes: Sequence[Mesh], reach: float) -> list[Mesh]:
    """Draw back the nodes that are up to `reach` µm inside another mesh. Both sides give way."""
    faces = list(thread_map(sorted_faces, meshes))
    for share in _RETREATS if meshes else ():
        pairs = zip(meshes, neighbours(meshes, faces), strict=True)
        meshes = list(thread_map(partial(_retreat, share, reach), pairs))
    return list(meshes)
