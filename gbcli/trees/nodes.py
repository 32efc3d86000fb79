"""The tree while it grows: a table of nodes in the order they were made, and the best split of each."""

from typing import NamedTuple

import numpy as np
from numba import float32

from gbcli.model.tree import NO_CHILD, NODE
from gbcli.runtime.draws import draw_bits
from gbcli.runtime.jit import inlined, kernel
from gbcli.trees.gain import SPLIT, Rules, least_hess, weigh

GROWING_NODE = np.dtype(
    [
        ("grad", "i8"),  # fixed-point sums over the node's sampled rows
        ("hess", "i8"),
        ("path", "u8"),  # a hash of the tree and the turns from its root, which keys the node's random draws
        ("parent", "i4"),
        ("left", "i4"),  # NO_CHILD until the node is split; the right child follows the left
        ("depth", "i4"),
        ("searchable", "i4"),  # 0 where the depth or the hessian already rules out a split
        ("lower", "f4"),  # monotone constraints keep the weight between these
        ("upper", "f4"),
        ("weight", "f4"),
        ("score", "f4"),
    ]
)


class NodeTable(NamedTuple):
    """Parallel arrays by node. `right_sets` is uint64 (nodes, words): a bit for each category that goes right."""

    nodes: np.ndarray
    splits: np.ndarray
    right_sets: np.ndarray

    @staticmethod
    def empty(set_words: int) -> "NodeTable":
        return NodeTable(np.zeros(1, GROWING_NODE), np.zeros(1, SPLIT), np.zeros((1, set_words), np.uint64))

    def with_room(self, nodes: int) -> "NodeTable":
        return self if nodes <= self.nodes.size else NodeTable(*(enlarged(array, 2 * nodes) for array in self))


def enlarged(array: np.ndarray, length: int) -> np.ndarray:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def open_nodes(
    table: NodeTable, rules: Rules, monotone: np.ndarray, parents: np.ndarray, first: int, max_depth: int
) -> None:
    """Write two children for each of `parents`, from position `first` on. With no parents, complete the root."""
    nodes = table.nodes
    if parents.size == 0:
        nodes[0].lower, nodes[0].upper = -np.inf, np.inf
        _complete(nodes[0], rules, max_depth)
    for position in range(parents.size):
        number = parents[position]
        parent, split = nodes[number], table.splits[number]
        parent.left = first + 2 * position
        left, right = nodes[parent.left], nodes[parent.left + 1]
        left.grad, right.grad = split.left_grad, parent.grad - split.left_grad
        left.hess, right.hess = split.left_hess, parent.hess - split.left_hess
        for side in range(2):
            child = nodes[parent.left + side]
            child.parent, child.depth, child.path = number, parent.depth + 1, draw_bits(parent.path, side)
            child.lower, child.upper = parent.lower, parent.upper
            _complete(child, rules, max_depth)
        middle = (left.weight + right.weight) * float32(0.5)
        if monotone[split.feature] > 0:
            left.upper = right.lower = middle
        elif monotone[split.feature] < 0:
            left.lower = right.upper = middle


@inlined
def _complete(node: np.record, rules: Rules, max_depth: int) -> None:
    node.weight, node.score = weigh(rules, node.grad, node.hess, node.lower, node.upper)
    node.left = NO_CHILD
    node.searchable = node.depth < max_depth and node.hess // 2 >= least_hess(rules)


def number_nodes(table: NodeTable, count: int, order: np.ndarray, rules: Rules, eta: float) -> tuple[np.ndarray, ...]:
    """The finished tree's nodes, when those in `order` are split in that order and all other splits are undone.

    Also gives the id of each of the `count` grown nodes. One below a leaf takes the id of that leaf.
    """
    finished, ids = np.zeros(2 * order.size + 1, NODE), np.zeros(count, np.int64)
    _number_nodes(table, order, rules.hess_unit, eta, finished, ids)
    return finished, ids


@kernel
def _number_nodes(
    table: NodeTable, order: np.ndarray, hess_unit: float, eta: float, finished: np.ndarray, ids: np.ndarray
) -> None:
    for position in range(order.size):
        left = table.nodes[order[position]].left
        ids[left], ids[left + 1] = 2 * position + 1, 2 * position + 2
    for number in range(ids.size):
        grown = table.nodes[number]
        if number and not ids[number]:
            ids[number] = ids[grown.parent]
            continue
        node = finished[ids[number]]
        node.weight, node.cover = grown.weight, grown.hess * hess_unit
        if grown.left != NO_CHILD and ids[grown.left]:
            split = table.splits[number]
            node.left, node.right, node.feature = ids[grown.left], ids[grown.left] + 1, split.feature
            node.threshold, node.gain, node.default_left = split.threshold, split.gain, split.default_left
        else:
            node.left = node.right = NO_CHILD
            node.value = grown.weight * float32(eta)
