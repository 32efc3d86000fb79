"""Recomputing a tree's statistics on other data."""

import numpy as np
from numba import float32

from gbcli.data.dataset import Dataset
from gbcli.model.prediction import write_leaves
from gbcli.model.tree import NO_CHILD, Tree
from gbcli.runtime.jit import kernel
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows
from gbcli.runtime.threads import thread_count
from gbcli.trees.gain import Rules, weigh
from gbcli.trees.histograms import Gradients, fixed_pair
from gbcli.trees.pairs import add_pairs, load_pair, store_pair
from gbcli.trees.row_sampling import RowDraw, start_sample


def refresh(tree: Tree, dataset: Dataset, gradients: np.ndarray, rules: Rules, eta: float | None) -> Tree:
    """New covers, weights and gains from `gradients`, float32 (rows, 2). With an `eta`, new leaf values too."""
    leaves = np.empty((1, dataset.rows), np.int32)
    scaled = start_sample(gradients, RowDraw(np.uint64(0), 1.0), leaves[0].view(np.uint32)).gradients
    write_leaves(dataset.blocks, dataset.schema, [tree], leaves)
    sums = np.zeros((thread_count(), tree.nodes.size, 2), np.int64)
    _sum_by_leaf(row_tasks(dataset.rows), leaves[0], scaled, sums)
    nodes = tree.nodes.copy()
    _restate(nodes, sums.sum(axis=0), rules._replace(grad_unit=1 / scaled.grad_scale, hess_unit=1 / scaled.hess_scale))
    if eta is not None:
        nodes["value"] = np.where(nodes["left"] == NO_CHILD, nodes["weight"] * np.float32(eta), 0)
    return Tree(nodes, tree.categories)


@parallel_kernel
def _sum_by_leaf(task: int, thread: int, leaves: np.ndarray, gradients: Gradients, sums: np.ndarray) -> None:
    first, last = task_rows(task, leaves.size)
    for row in range(first, last):
        store_pair(
            sums[thread], leaves[row], add_pairs(load_pair(sums[thread], leaves[row]), fixed_pair(gradients, row))
        )


@kernel
def _restate(nodes: np.ndarray, sums: np.ndarray, rules: Rules) -> None:
    """Carry `sums`, int64 (nodes, 2), from the leaves up, writing each node's weight, cover and gain."""
    lower, upper = float32(-np.inf), float32(np.inf)
    for number in range(nodes.size - 1, -1, -1):
        node, children_score = nodes[number], float32(0)
        if node.left != NO_CHILD:
            for child in (node.left, node.right):
                store_pair(sums, number, add_pairs(load_pair(sums, number), load_pair(sums, child)))
                children_score += weigh(rules, sums[child, 0], sums[child, 1], lower, upper)[1]
        node.weight, score = weigh(rules, sums[number, 0], sums[number, 1], lower, upper)
        node.cover = sums[number, 1] * rules.hess_unit
        node.gain = float32(0) if node.left == NO_CHILD else children_score - score
