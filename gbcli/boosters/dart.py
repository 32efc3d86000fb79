"""DART: each round fits what is left after dropping some trees, then weighs the new trees against the dropped ones.

A float sum cannot give back one of its terms exactly, so the trees are summed in fixed point. A round then passes
only its dropped trees over the rows, and the margins still depend on nothing but the current weights.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba import float32

from gbcli.boosters.booster import ScoredRows, Task
from gbcli.boosters.tree_source import TreeSource
from gbcli.model.model import Forest
from gbcli.model.prediction import TreeScorer
from gbcli.runtime import draws, ranks
from gbcli.runtime.errors import DataError
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows

_HEADROOM_BITS = 20  # how far the sum of the trees may outgrow the labels and the starting margins
_TREES_AT_ONCE = 64


class _TreeSum:
    """One set's margins: where they started, plus the weighted trees in fixed point."""

    def __init__(self, rows: ScoredRows, scale: float) -> None:
        self._dataset, self._margin, self._scale = rows.dataset, rows.margin, scale
        self._start = rows.margin.copy()
        self.sums = np.zeros(rows.margin.shape, np.int64)

    def add(self, forest: Forest, positions: Sequence[int], weights: Sequence[np.ndarray], sums: np.ndarray) -> None:
        """For each k, add the trees at `positions`, times `weights[k]`, to `sums[k]`. Negated weights undo that."""
        for first in range(0, len(positions), _TREES_AT_ONCE):
            chosen = positions[first : first + _TREES_AT_ONCE]
            trees = [forest.trees[position] for position in chosen]
            sizes = [tree.nodes.size for tree in trees]
            values = np.concatenate([tree.nodes["value"] for tree in trees]).astype(np.float64)
            factors = np.repeat(np.array(weights)[:, first : first + _TREES_AT_ONCE], sizes, axis=1)
            fixed = np.rint(values * factors * self._scale)
            if not np.abs(fixed).max() < 2.0**56:
                raise DataError("a leaf has grown far beyond the labels: training has diverged")
            lookup = (fixed.astype(np.int64), np.cumsum(sizes) - sizes, np.array([forest.outputs[at] for at in chosen]))
            scorer, first_row = TreeScorer(self._dataset.schema, trees), 0
            for block in self._dataset.blocks:
                leaves = np.empty((len(trees), block.rows), np.int32)
                scorer.write_leaves(leaves, [block])
                _add_fixed_leaves(row_tasks(4 * block.rows), leaves, *lookup, first_row, sums)
                first_row += block.rows

    def write_margin(self) -> None:
        flat = (array.reshape(-1) for array in (self._start, self.sums, self._margin))
        _write_margin(row_tasks(self.sums.size), 1 / self._scale, *flat)


@parallel_kernel
def _add_fixed_leaves(
    task: int,
    _: int,
    leaves: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    outputs: np.ndarray,
    first_row: int,
    sums: np.ndarray,
) -> None:
    """Add `values[k, starts[tree] + leaf]` to `sums[k, outputs[tree]]`, for a quarter of a usual task's rows."""
    first, last = task_rows(task, 4 * leaves.shape[1])
    for tree in range(leaves.shape[0]):
        for k in range(values.shape[0]):
            by_leaf, by_row = values[k, starts[tree] :], sums[k, outputs[tree], first_row:]
            for row in range(first >> np.uint64(2), last >> np.uint64(2)):
                by_row[row] += by_leaf[np.uint32(leaves[tree, row])]


@parallel_kernel
def _write_margin(task: int, _: int, unit: float, start: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> None:
    first, last = task_rows(task, margin.size)
    for position in range(first, last):
        margin[position] = float32(start[position] + sums[position] * unit)


class DartBooster:
    def __init__(self, task: Task, forest: Forest, source: TreeSource) -> None:
        config, objective, training, watched, _ = task
        self._config, self._forest, self._objective, self._source = config, forest, objective, source
        self._training = training
        self._gradients = np.empty((*training.margin.shape, 2), np.float32)
        on_label_scale = objective.link in ("identity", "sorted")
        label_size = np.abs(training.dataset.targets.label).max(initial=0) if on_label_scale else 1.0
        size = max(ranks.gather(float(max(label_size, np.abs(training.margin).max(initial=0))))) or 1.0
        scale = math.ldexp(1.0, 62 - _HEADROOM_BITS - math.frexp(size)[1])
        self._sets = [_TreeSum(rows, scale) for rows in (training, *watched)]
        if forest.weights is None:
            forest.weights = np.ones(len(forest.trees), np.float32)
        self._add_to_all(range(len(forest.trees)), forest.weights)

    def boost(self, round_number: int) -> None:
        forest, config = self._forest, self._config
        assert forest.weights is not None
        dropped, count = self._draw_dropped(forest.weights, round_number), len(forest.trees)
        new_weight = rescale = 1.0
        if dropped:
            peers = 1 if config.normalize_type == "forest" else len(dropped)
            new_weight, rescale = 1 / (peers + config.eta), peers / (peers + config.eta)
        before = forest.weights[dropped]
        after = before * np.float32(rescale)
        changes = [np.zeros((2, *tree_sum.sums.shape), np.int64) for tree_sum in self._sets] if dropped else []
        for tree_sum, change in zip(self._sets, changes, strict=False):
            tree_sum.add(forest, dropped, (-before, after), change)
            tree_sum.sums += change[0]
        self._sets[0].write_margin()

        self._objective.write_gradients(
            self._training.margin, self._training.dataset.targets, round_number, self._gradients
        )
        trees, outputs = zip(*self._source.trees(round_number, self._gradients, None), strict=True)
        forest.add_round(trees, outputs)
        forest.weights[dropped], forest.weights[count:] = after, new_weight
        for tree_sum, change in zip(self._sets, changes, strict=False):
            tree_sum.sums += change[1]
        self._add_to_all(range(count, len(forest.trees)), forest.weights[count:])

    def _add_to_all(self, positions: range, weights: np.ndarray) -> None:
        for tree_sum in self._sets:
            tree_sum.add(self._forest, positions, (weights,), tree_sum.sums[None])
            tree_sum.write_margin()

    def _draw_dropped(self, weights: np.ndarray, round_number: int) -> list[int]:
        config = self._config
        chances = draws.uniforms(draws.stream(config.seed, "drop", round_number), weights.size + 2)
        if not weights.size or chances[0] < config.skip_drop:
            return []
        shares = weights.astype(np.float64) if config.sample_type == "weighted" else np.ones(weights.size)
        running = np.cumsum(shares)
        dropped = np.flatnonzero(chances[2:] < config.rate_drop * weights.size * shares / running[-1]).tolist()
        if not dropped and config.one_drop:
            return [int(np.searchsorted(running, chances[1] * running[-1]))]
        return dropped
