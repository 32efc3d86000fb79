"""Path-dependent TreeSHAP by Gauss-Legendre quadrature, for many rows at once.

Take a leaf with value v. For each feature j on its path, let z_j be the share of cover that follows the path at that
feature's splits, and o_j be 1 if the row follows it at all of them, or else 0. With f_j(t) = z_j (1 - t) + o_j t and
s_j(t) = (o_j - z_j) / f_j(t), Shapley's weights are a beta integral, and the leaf gives

    v * integral over [0, 1] of s_i * product of all f_j           to feature i,
    v * integral over [0, 1] of s_i * s_k * product of all f_j / 2  to the pair (i, k).

Each edge changes one feature's f and s. So the product is carried down the tree, its sum over the leaves is carried
back up, and an edge credits its feature with that sum times its change in s. The changes on a path add up to s.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from gbcli.model.tree import NO_CHILD
from gbcli.runtime.intrinsics import stack_array, use_widest_vectors
from gbcli.runtime.jit import subroutine
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.parallel import parallel_kernel

TASK_ROWS = 128

# The edge into the node at one level of the current path. `share` is z of its feature so far.
_EDGE = np.dtype([("node", "i8"), ("visits", "i8"), ("feature", "i8"), ("share", "f8")], align=True)


class Path(NamedTuple):
    """Scratch space for the path from the root. Each array's first axis is the worker and its second the level."""

    edges: np.ndarray
    goes_left: np.ndarray  # (rows,): at the level's node
    follows: np.ndarray  # (rows,): o of the edge's feature
    product: np.ndarray  # (points, rows): on the way down
    total: np.ndarray  # (points, rows): on the way up
    change: np.ndarray  # (points, rows): in s, at the edge

    @classmethod
    def allocate(cls, workers: int, depth: int, points: int) -> "Path":
        levels = workers, depth + 1
        return cls(
            np.empty(levels, _EDGE),
            *(np.empty((*levels, TASK_ROWS), np.int32) for _ in range(2)),
            *(aligned_empty((*levels, points, TASK_ROWS), np.float32) for _ in range(3)),
        )


@subroutine
def _route(node: np.record, sets: np.ndarray, values: np.ndarray, goes_left: np.ndarray) -> None:
    """Write `goes_left` for a split's feature `values`. `sets` are its tree's."""
    use_widest_vectors()
    threshold, default_left = node.threshold, node.default_left
    if not node.category_words:
        for row in range(uint64(values.size)):
            goes_left[row] = values[row] < threshold if values[row] == values[row] else default_left != 0
        return
    own, beyond = sets[node.category_start :], float32(64 * node.category_words)
    for row in range(uint64(values.size)):
        value = values[row]
        is_code = (value >= 0) & (value < beyond)
        code = uint64(np.int32(value if is_code else float32(0)))
        is_listed = is_code & (own[code >> uint64(6)] >> (code & uint64(63)) & uint64(1) != 0)
        goes_left[row] = (not is_listed) & ((value == value) | (default_left != 0))


@subroutine
def _descend(path: Path, worker: int, level: int, is_left: bool, share: float, points: np.ndarray, rows: int) -> None:
    """Fill in `level` for an edge that takes this `share` of its parent's cover."""
    use_widest_vectors()
    edges = path.edges[worker]
    earlier = level - 1  # the last edge of the same feature. The root's level stands in, with z and o of 1.
    while earlier and edges[earlier].feature != edges[level].feature:
        earlier -= 1
    before = edges[earlier].share
    after = edges[level].share = before * share
    followed, follows = path.follows[worker, earlier], path.follows[worker, level]
    goes_left = path.goes_left[worker, level - 1]
    for row in range(rows):
        follows[row] = followed[row] & (goes_left[row] == is_left)
    for at in range(points.size):
        t = points[at]
        f_before, f_after = before * (1 - t) + t, after * (1 - t) + t
        # Three cases: the row still follows, it parts here, or it had parted before, where s stays -1 / (1 - t).
        stays, parts, parted = float32(f_after / f_before), float32(after * (1 - t) / f_before), float32(share)
        s_before = (1 - before) / f_before
        change_stays, change_parts = float32((1 - after) / f_after - s_before), float32(-1 / (1 - t) - s_before)
        above, product = path.product[worker, level - 1, at], path.product[worker, level, at]
        change = path.change[worker, level, at]
        for row in range(rows):
            factor = parts if followed[row] else parted
            step = change_parts if followed[row] else float32(0)
            product[row] = above[row] * (stays if follows[row] else factor)
            change[row] = change_stays if follows[row] else step


@subroutine
def _ascend(
    path: Path, worker: int, level: int, below: np.ndarray, scale: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add `below * scale`, the sum over the leaves under `level`, to the parent's, and credit the edge to `out`.

    Leaves `below` multiplied by the edge's change and the points' weights, for the pairs.
    """
    use_widest_vectors()
    rows = uint64(out.size)
    credit = stack_array(TASK_ROWS, np.float32)
    for row in range(rows):
        credit[row] = 0
    is_first = path.edges[worker, level - 1].visits == 1
    for at in range(weights.size):
        weight, sums = weights[at], below[at]
        parent, change = path.total[worker, level - 1, at], path.change[worker, level, at]
        for row in range(rows):
            total = sums[row] * scale
            parent[row] = total if is_first else parent[row] + total
            sums[row] = total * change[row] * weight
            credit[row] += sums[row]
    for row in range(rows):
        out[row] += credit[row]


@subroutine
def _credit_pairs(
    path: Path, worker: int, level: int, credit: np.ndarray, pairs: np.ndarray, first: int, rows: int
) -> None:
    """Pair the edge at `level` with each edge above it. `pairs` is (features, rows), for the edge's feature."""
    use_widest_vectors()
    for upper in range(1, level):
        feature = path.edges[worker, upper].feature
        if feature != path.edges[worker, level].feature:
            for at in range(credit.shape[0]):
                for row in range(rows):
                    pairs[feature, first + row] += credit[at, row] * path.change[worker, upper, at, row]


@parallel_kernel
def add_contributions(
    task: int,
    worker: int,
    values: np.ndarray,
    trees: tuple,
    left_shares: np.ndarray,
    outputs: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    path: Path,
    singles: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add to `singles`, float64 (outputs, features, rows), for `values`, float32 (features, rows).

    Unless it is empty, also add to `pairs`, float64 (outputs, features, features, rows), in such a way that a pair's
    value is the mean of its two entries. `trees` are joined, and `left_shares` is by node.
    """
    nodes, node_starts, categories, category_starts = trees
    first, end = task * TASK_ROWS, min((task + 1) * TASK_ROWS, values.shape[1])
    rows, edges = uint64(end - first), path.edges[worker]
    for row in range(rows):
        path.follows[worker, 0, row] = 1
        for at in range(points.size):
            path.product[worker, 0, at, row] = 1
    for tree in range(outputs.size):
        root, output, level = node_starts[tree], outputs[tree], np.int64(0)
        edges[0].node, edges[0].visits, edges[0].share = root, 0, 1
        while level >= 0:
            edge = edges[level]
            node = nodes[edge.node]
            if node.left == NO_CHILD or edge.visits == 2:
                if level:
                    is_leaf = node.left == NO_CHILD
                    below = path.product[worker, level] if is_leaf else path.total[worker, level]
                    scale = node.value if is_leaf else float32(1)
                    _ascend(path, worker, level, below, scale, weights, singles[output, edge.feature, first:end])
                    if pairs.size:
                        _credit_pairs(path, worker, level, below, pairs[output, edge.feature], uint64(first), rows)
                level -= 1
                continue
            is_left, share = edge.visits == 0, left_shares[edge.node]
            if is_left:
                sets = categories[category_starts[tree] :]
                _route(node, sets, values[node.feature, first:end], path.goes_left[worker, level])
            edge.visits += 1
            level += 1
            child = edges[level]
            child.node, child.visits, child.feature = root + (node.left if is_left else node.right), 0, node.feature
            _descend(path, worker, level, is_left, share if is_left else 1 - share, points, rows)
