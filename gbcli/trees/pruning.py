"""Undoing weak splits of a finished tree."""

import numpy as np

from gbcli.model.tree import NO_CHILD, Tree
from gbcli.trees.gain import LEAST_GAIN


def node_depths(nodes: np.ndarray) -> np.ndarray:
    """The depth of each node, or -1 where the root does not reach it."""
    depths, level = np.full(nodes.size, -1), np.zeros(1, np.int64)
    for depth in range(nodes.size):
        depths[level] = depth
        splits = level[nodes["left"][level] != NO_CHILD]
        if not splits.size:
            break
        level = np.concatenate((nodes["left"][splits], nodes["right"][splits]))
    return depths


def prune(tree: Tree, gamma: float, max_depth: int, eta: float) -> Tree:
    """From the leaves up, collapse each split of two leaves that gains less than `gamma` or lies too deep.

    Ids stay. A node that is cut off takes the value of the leaf above it, so rows already placed there score right.
    """
    nodes, depths = tree.nodes.copy(), node_depths(tree.nodes)
    left, right = tree.nodes["left"], tree.nodes["right"]
    is_weak = (nodes["gain"] < np.float32(max(gamma, LEAST_GAIN))) | (depths >= max_depth)
    collapsed = []
    for node in np.flatnonzero(is_weak & (left != NO_CHILD))[::-1].tolist():
        if nodes["left"][left[node]] == nodes["left"][right[node]] == NO_CHILD:
            nodes["left"][node] = nodes["right"][node] = NO_CHILD
            collapsed.append(node)
    nodes["value"][collapsed] = nodes["weight"][collapsed] * np.float32(eta)
    for name in ("feature", "threshold", "gain", "category_start", "category_words", "default_left"):
        nodes[name][collapsed] = 0
    for node in reversed(collapsed):
        nodes["value"][[left[node], right[node]]] = nodes["value"][node]
    return Tree(nodes, tree.categories)


def describe_tree(tree: Tree) -> str:
    depths = node_depths(tree.nodes)
    reached = np.count_nonzero(depths >= 0)
    return f"{reached} nodes ({reached - 1} extra nodes), {depths.size - reached} pruned nodes, depth {depths.max()}"
