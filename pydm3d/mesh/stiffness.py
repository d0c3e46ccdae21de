"""The implicit half of a step: solving ``(I + tension * L + bending * B) x = b``.

``L`` is the graph Laplacian and ``B`` is DM3D's bending matrix, which is not symmetric. A Gauss-
Seidel sweep and a substitution with LU factors are both a list of rows, each of which sets one
unknown to a weighted sum of others, so one kernel runs either.
"""

from typing import NamedTuple

import numpy as np

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.jit import exact_kernel, kernel
from pydm3d.core.mesh import Mesh

# Above this ratio of a row's other entries to its diagonal, factors are quicker than sweeps.
_MOST_COUPLING = 0.5
_MOST_SWEEPS = 60


class System(NamedTuple):
    """Rows that act on a (2V, 3) state: the V unknowns, then the V right-hand sides.

    Row ``r`` sets ``state[targets[r]]`` to the sum of ``values[k] * state[columns[k]]`` for ``k``
    from ``starts[r]`` to ``starts[r + 1]``. After a pass, the error is at most `error_ratio` times
    the largest change.
    """

    targets: Ints
    starts: Ints
    columns: Ints
    values: Floats
    error_ratio: float


@kernel
def _neighbours(faces: Ints, nodes: int) -> tuple[Ints, Ints, Ints, Ints]:
    """List each node's neighbours from `starts` to `stops`, with the triangles on each edge."""
    starts = np.full(nodes + 1, 0)
    for f in range(len(faces)):
        for corner in range(3):
            starts[faces[f, corner] + 1] += 2
    stops = np.full(nodes, 0)
    for i in range(nodes):
        starts[i + 1] += starts[i]
        stops[i] = starts[i]
    others, triangles = np.full(starts[nodes], 0), np.full(starts[nodes], 0)
    for f in range(len(faces)):
        for pair in range(6):
            i, j = faces[f, pair % 3], faces[f, (pair + 1 + pair // 3) % 3]
            at = starts[i]
            while at < stops[i] and others[at] != j:
                at += 1
            others[at], stops[i] = j, max(stops[i], at + 1)
            triangles[at] += 1
    return starts, stops, others, triangles


@kernel
def stiffness_rows(
    faces: Ints, nodes: int, tension: float, bending: float
) -> tuple[Floats, Ints, Ints]:
    """Return ``tension * L + bending * B`` as CSR values, columns and row starts, diagonal first.

    ``B`` adds (2, -1, -1) at (i, j, k) for every path j-i-k, and (1, -2, 1) for every path i-j-k,
    unless the three nodes form a triangle.
    """
    first, stop, others, triangles = _neighbours(faces, nodes)
    room = nodes
    for i in range(nodes):
        room += (stop[i] - first[i]) * (stop[i] - first[i] + 1)
    values, columns, starts = np.zeros(room), np.full(room, 0), np.full(nodes + 1, 0)
    slots, size = np.full(nodes, -1), 0
    for i in range(nodes):
        columns[size], slots[i] = i, size
        size += 1
        for at in range(first[i], stop[i]):
            j = others[at]
            pairs = stop[i] - first[i] - 1 - triangles[at]
            paths = stop[j] - first[j] - 1 - triangles[at]
            columns[size], slots[j] = j, size
            values[size] = -tension - bending * (pairs + 2 * paths + triangles[at])
            size += 1
        for at in range(first[i], stop[i] if bending else first[i]):
            for beyond in range(first[others[at]], stop[others[at]]):
                k = others[beyond]
                if slots[k] < starts[i]:
                    columns[size], slots[k] = k, size
                    size += 1
                values[slots[k]] += bending
        total = 0.0
        for at in range(starts[i] + 1, size):
            total += values[at]
        values[starts[i]], starts[i + 1] = -total, size
    return values[:size], columns[:size], starts


def build_system(mesh: Mesh, tension: float, bending: float) -> System:
    """Prepare the steps of a mesh: sweeps if they are sure to converge fast, or else factors."""
    nodes = len(mesh.vertices)
    index = np.arange(nodes)
    if not (tension or bending):
        return _system(index, np.arange(nodes + 1), index + nodes, np.ones(nodes), 0.0)
    values, columns, starts = stiffness_rows(mesh.faces, nodes, float(tension), float(bending))
    heads = starts[:-1]
    values[heads] += 1
    scaled = values / np.repeat(values[heads], np.diff(starts))
    coupling = float(np.add.reduceat(np.abs(scaled), heads).max()) - 1
    if coupling > _MOST_COUPLING:
        return _factor(values, columns, starts)
    scaled[heads], columns[heads] = -1 / values[heads], index + nodes
    return _system(index, starts, columns, -scaled, coupling / (1 - coupling))


def _factor(values: Floats, columns: Ints, starts: Ints) -> System:
    """Forward substitution in place on the right-hand sides, then back into the unknowns."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    nodes = len(starts) - 1
    matrix = sparse.csr_array((values, columns, starts), shape=(nodes, nodes)).tocsc()
    try:
        factors = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.1)
    except RuntimeError as error:
        raise InputError("With this alpha and beta a step has no solution. Raise gamma.") from error
    sides, unknowns = np.argsort(factors.perm_r) + nodes, np.argsort(factors.perm_c)
    lower, upper = factors.L.tocsr(), factors.U.tocsr()[::-1]
    rows = np.repeat(np.arange(nodes), np.diff(lower.indptr))
    forward = np.where(lower.indices == rows, 1.0, -lower.data)
    rows = np.repeat(np.arange(nodes)[::-1], np.diff(upper.indptr))
    diagonal = upper.indices == rows
    backward = np.where(diagonal, 1.0, -upper.data) / factors.U.diagonal()[rows]
    return _system(
        np.r_[sides, unknowns[::-1]],
        np.r_[lower.indptr, upper.indptr[1:] + lower.nnz],
        np.r_[sides[lower.indices], np.where(diagonal, sides[rows], unknowns[upper.indices])],
        np.r_[forward, backward],
        0.0,
    )


def _system(targets: Array, starts: Array, columns: Array, values: Floats, ratio: float) -> System:
    # Unsigned indices spare the kernel a test for negative ones.
    unsigned = np.uint32
    return System(
        targets.astype(unsigned), starts.astype(unsigned), columns.astype(unsigned), values, ratio
    )


@exact_kernel  # Left free to reorder, the compiler picks vector gathers, which are slower.
def solve(system: System, state: Floats, tolerance: float) -> None:
    """Improve the unknowns in `state` until their error is below `tolerance`."""
    targets, starts, columns, values, error_ratio = system
    for _ in range(_MOST_SWEEPS):
        change = 0.0
        for r in range(len(targets)):
            x = y = z = 0.0
            for k in range(starts[r], starts[r + 1]):
                x += values[k] * state[columns[k], 0]
                y += values[k] * state[columns[k], 1]
                z += values[k] * state[columns[k], 2]
            i = targets[r]
            change = max(change, abs(x - state[i, 0]) + abs(y - state[i, 1]) + abs(z - state[i, 2]))
            state[i, 0], state[i, 1], state[i, 2] = x, y, z
        if not change * error_ratio > tolerance:
            return
