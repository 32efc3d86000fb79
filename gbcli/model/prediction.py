"""Margins and leaves for blocks of rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gbcli.data.blocks import Block, DenseBlock
from gbcli.data.schema import Schema
from gbcli.model.packing import TILE_ROWS, pack_trees
from gbcli.model.traversal import TASK_ROWS, score_rows
from gbcli.model.tree import Tree
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.threads import thread_count

# Trees pass over a block in groups of about this many nodes, so that a group and its tile stay in the second cache.
GROUP_NODES = 24_000

_NO_DENSE = np.empty((0, 0), np.float32)
_NO_SPARSE = tuple(np.empty(0, dtype) for dtype in (np.int64, np.uint32, np.float32, np.uint32))
_NO_SCRATCH = np.empty((0, 0, 0), np.float32)
_NO_LEAVES = np.empty((0, 0), np.int32)


def starting_margin(
    intercept: np.ndarray, rows: int, base_margin: np.ndarray | None = None, exposure: np.ndarray | None = None
) -> np.ndarray:
    """A new float32 (outputs, rows) array. `base_margin` replaces the intercept, and log `exposure` is added."""
    margin = np.empty((intercept.size, rows), np.float32)
    margin[:] = intercept[:, None] if base_margin is None else base_margin
    if exposure is not None:
        margin += np.log(exposure, dtype=np.float64).astype(np.float32)
    return margin


def add_trees(
    margin: np.ndarray,
    blocks: Iterable[Block],
    schema: Schema,
    trees: Sequence[Tree],
    outputs: Sequence[int],
    weights: Sequence[float] | np.ndarray | None = None,
) -> None:
    """Add each tree's leaf, times its weight, to `margin[outputs[i]]`: in float32, and in tree order."""
    TreeScorer(schema, trees, weights).add(margin, blocks, outputs)


def write_leaves(blocks: Iterable[Block], schema: Schema, trees: Sequence[Tree], out: np.ndarray) -> None:
    """Write the id of the leaf that each row reaches to `out`, int32 (trees, rows)."""
    TreeScorer(schema, trees).write_leaves(out, blocks)


class TreeScorer:
    """Trees packed once, to score any number of blocks."""

    def __init__(
        self, schema: Schema, trees: Sequence[Tree], weights: Sequence[float] | np.ndarray | None = None
    ) -> None:
        factors = np.ones(len(trees), np.float32) if weights is None else np.array(weights, np.float32)
        self._tree_count, self._feature_count = len(trees), schema.feature_count
        self._groups = [(group, pack_trees(trees[group], factors[group])) for group in _groups(trees)]
        self._width = max((packed.columns.size for _, packed in self._groups), default=0)

    def add(self, margin: np.ndarray, blocks: Iterable[Block], outputs: Sequence[int]) -> None:
        self._score(blocks, np.array(outputs, np.int64), margin, _NO_LEAVES)

    def write_leaves(self, out: np.ndarray, blocks: Iterable[Block]) -> None:
        self._score(blocks, np.arange(self._tree_count), _NO_DENSE, out)

    def _score(self, blocks: Iterable[Block], outputs: np.ndarray, margin: np.ndarray, leaves: np.ndarray) -> None:
        tiles = aligned_empty((thread_count(), (self._width + 2) * TILE_ROWS), np.uint32)
        scattered, lines = _NO_SCRATCH, None
        offset = 0
        for block in blocks:
            if offset + block.rows > max(margin.shape[1], leaves.shape[1]):
                raise ValueError("the blocks have more rows than the result")
            tasks = -(-block.rows // TASK_ROWS)
            for group, packed in self._groups:
                rest = tiles, tuple(packed), outputs[group], offset, margin, leaves
                if isinstance(block, DenseBlock):
                    score_rows(tasks, block.rows, block.values, _NO_SPARSE, _NO_SCRATCH, *rest)
                    continue
                if lines is None:
                    scattered = aligned_empty((len(tiles), self._width + 1, TILE_ROWS), np.float32)
                    scattered.fill(np.nan)
                    lines = np.zeros(self._feature_count, np.uint32)
                lines[packed.columns["feature"]] = np.arange(1, packed.columns.size + 1)
                score_rows(tasks, block.rows, _NO_DENSE, (*block, lines), scattered, *rest)
                lines[packed.columns["feature"]] = 0
            offset += block.rows


def _groups(trees: Sequence[Tree]) -> Iterator[slice]:
    first = nodes = 0
    for position, tree in enumerate(trees, 1):
        nodes += tree.nodes.size + tree.categories.size // 2  # a node takes about as much room as two words of a set
        if nodes >= GROUP_NODES or position == len(trees):
            yield slice(first, position)
            first, nodes = position, 0
