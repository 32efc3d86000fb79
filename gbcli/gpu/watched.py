"""A watched set on the device. It keeps its own values, which the training set's bins could not always tell apart."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numba import cuda, float32, int64

from gbcli.boosters.booster import ScoredRows
from gbcli.data.blocks import SparseBlock
from gbcli.data.dataset import Dataset
from gbcli.gpu.device import (
    DeviceArray,
    Mailbox,
    aligned,
    allocate,
    device_function,
    gpu_kernel,
    launch_over,
    upload,
    upload_at,
)
from gbcli.gpu.rows import has_category
from gbcli.model.tree import NO_CHILD, NODE, Tree, join_trees

_NODE = aligned(NODE.descr)


class WatchedSet:
    def __init__(self, rows: ScoredRows) -> None:
        self.margin = upload(rows.margin)
        self._rows = _upload_sparse(rows.dataset) if rows.dataset.blocks.is_sparse else _upload_dense(rows.dataset)
        self._nodes, self._sets, self._trees = Mailbox(_NODE), Mailbox(np.uint64), Mailbox(np.int64, 3)

    def add(self, trees: Sequence[Tree], outputs: Sequence[int]) -> None:
        joined = join_trees(trees)
        starts = np.column_stack((joined.node_starts[:-1], joined.category_starts[:-1], outputs))
        forest = (
            self._trees.send(starts),
            len(trees),
            self._nodes.send(joined.nodes),
            self._sets.send(joined.categories),
        )
        launch_over(_add_trees, self.margin.shape[1], *forest, *self._rows, self.margin)


def _upload_dense(dataset: Dataset) -> tuple[DeviceArray, ...]:
    width, first = dataset.schema.feature_count, 0
    values = allocate((dataset.rows * width,), np.float32)
    for block in dataset.blocks:
        first = upload_at(block.values.T.ravel(), values, first)
    return values, width, allocate((0,), np.int64), allocate((0,), np.uint32)


def _upload_sparse(dataset: Dataset) -> tuple[DeviceArray, ...]:
    """A block at a time, since the set may be larger than the host's memory."""
    blocks = cast(Iterable[SparseBlock], dataset.blocks)
    entries, first, row = sum(block.values.size for block in blocks), 0, 0
    values, features = allocate((entries,), np.float32), allocate((entries,), np.uint32)
    starts = allocate((dataset.rows + 1,), np.int64)
    for block in blocks:
        row = upload_at(first + block.starts, starts, row) - 1
        upload_at(block.features, features, first)
        first = upload_at(block.values, values, first)
    return values, 0, starts, features


@device_function
def _value(
    values: DeviceArray, width: int, starts: DeviceArray, features: DeviceArray, row: int, feature: int
) -> float:
    """Dense rows lie one after another. With a `width` of 0 the arrays are those of a `SparseBlock`."""
    if width:
        return values[row * width + feature]
    low, high = starts[row], starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if features[middle] == feature:
            return values[middle]
        low, high = (middle + 1, high) if features[middle] < feature else (low, middle)
    return float32(np.nan)


@gpu_kernel
def _add_trees(
    trees: DeviceArray,
    tree_count: int,
    nodes: DeviceArray,
    sets: DeviceArray,
    values: DeviceArray,
    width: int,
    starts: DeviceArray,
    features: DeviceArray,
    margin: DeviceArray,
) -> None:
    """Add to `margin`, float32 (outputs, rows), in tree order.

    `trees` is int64 (trees, 3): each one's first of the `nodes`, its first word of the uint64 `sets`, and its output.
    """
    for row in range(cuda.grid(1), margin.shape[1], cuda.gridsize(1)):
        for tree in range(tree_count):
            node = nodes[trees[tree, 0]]
            while node.left != NO_CHILD:
                value = _value(values, width, starts, features, row, int64(node.feature))
                if value != value:
                    is_left = node.default_left != 0
                elif not node.category_words:
                    is_left = value < node.threshold
                elif 0 <= value < 64 * node.category_words:
                    code = int64(value)
                    is_left = not has_category(sets[trees[tree, 1] + node.category_start + (code >> 6)], code)
                else:
                    is_left = True
                node = nodes[trees[tree, 0] + (node.left if is_left else node.right)]
            margin[trees[tree, 2], row] += node.value
