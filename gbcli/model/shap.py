"""SHAP values: each feature's part in a row's margin, and each pair's."""

import math
from collections.abc import Iterator

import numpy as np

from gbcli.data.blocks import Block, DenseBlock
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.pieces import pieces
from gbcli.model.shap_kernel import TASK_ROWS, Path, add_contributions
from gbcli.model.tree import NO_CHILD, join_trees
from gbcli.runtime.threads import thread_count


class Explainer:
    """Explains rows by `features`, the ones that the model uses. Any other's values would all be 0."""

    def __init__(self, model: Model) -> None:
        self.features = model.ensemble.used_features()
        self._outputs = model.outputs
        self._ensemble = model.ensemble
        if isinstance(model.ensemble, Linear):
            self._expected = model.ensemble.bias
        else:
            self._trees = _Trees(model.ensemble, self.features, model.outputs)
            self._expected = self._trees.expected

    def contributions(self, block: Block, start: np.ndarray) -> np.ndarray:
        """float64 (outputs, features + 1, rows), with the bias last. `start` is the rows' starting margin."""
        return self._explain(block, start, np.empty((0, 0, 0, 0)))

    def interactions(self, block: Block, start: np.ndarray) -> np.ndarray:
        """float64 (outputs, features + 1, features + 1, rows): symmetric, with rows that sum to the contributions."""
        side = self.features.size + 1
        pairs = np.zeros((self._outputs, side, side, block.rows))
        singles = self._explain(block, start, pairs)
        pairs = (pairs + pairs.swapaxes(1, 2)) / 2
        pairs[:, range(side), range(side)] = singles - pairs.sum(axis=2)
        return pairs

    def total_sizes(self, block: Block) -> np.ndarray:
        """float64 (outputs, features): absolute contributions, summed over the rows."""
        if isinstance(self._ensemble, Linear):  # sparse rows stay sparse
            weights = np.abs(self._ensemble.weights)
            if isinstance(block, DenseBlock):
                sums = np.nansum(np.abs(block.values), axis=1, dtype=np.float64)
            else:
                sums = np.bincount(block.features, np.abs(block.values), weights.shape[1])
            return (weights * sums)[:, self.features]
        zeros = np.zeros((self._outputs, self.features.size))
        return sum((np.abs(values).sum(axis=2) for values in self._by_piece(block)), zeros)

    def effects(self, block: Block, places: np.ndarray) -> np.ndarray:
        """(places, rows): the contributions to the first output of `features[places]`, which ascend."""
        if isinstance(self._ensemble, Linear):
            chosen = self.features[places]
            return self._ensemble.weights[0, chosen, None] * np.nan_to_num(feature_columns(block, chosen))
        return np.hstack([values[0, places] for values in self._by_piece(block)])

    def _by_piece(self, block: Block) -> Iterator[np.ndarray]:
        for _, piece in pieces(block, self._outputs * (self.features.size + 1)):
            yield self.contributions(piece, np.zeros((self._outputs, piece.rows), np.float32))[:, :-1]

    def _explain(self, block: Block, start: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        values = feature_columns(block, self.features)
        singles = np.zeros((self._outputs, self.features.size + 1, block.rows))
        singles[:, -1] = start + self._expected[:, None]
        if isinstance(self._ensemble, Linear):
            singles[:, :-1] += self._ensemble.weights[:, self.features, None] * np.nan_to_num(values).astype(np.float64)
        else:
            self._trees.add(values, singles, pairs)
        return singles


def feature_columns(block: Block, features: np.ndarray) -> np.ndarray:
    """float32 (features, rows) for some ascending `features`."""
    if isinstance(block, DenseBlock):
        return block.values[features]
    values = np.full((features.size, block.rows), np.nan, np.float32)
    wanted = np.isin(block.features, features)
    values[features.searchsorted(block.features[wanted]), block.entry_rows()[wanted]] = block.values[wanted]
    return values


class _Trees:
    """A forest in the kernel's terms, and its `expected` value for each output when no feature is known."""

    def __init__(self, forest: Forest, features: np.ndarray, outputs: int) -> None:
        self._joined = joined = join_trees(forest.weighted_trees())
        self._tree_outputs = np.array(forest.outputs, np.int64)
        nodes, trees = joined.nodes, joined.tree_of_node()
        nodes["feature"] = features.searchsorted(nodes["feature"])
        self._left_shares = np.zeros(nodes.size)
        reach = np.zeros(nodes.size)  # the share of the root's cover
        level, self._depth = joined.node_starts[:-1], 0
        reach[level] = 1
        while (level := level[nodes["left"][level] != NO_CHILD]).size:
            left, right = (joined.node_starts[trees[level]] + nodes[side][level] for side in ("left", "right"))
            covers = np.nan_to_num(nodes["cover"][[left, right]]).clip(0).astype(np.float64)
            covers[:, ~covers.any(axis=0)] = 1
            share = self._left_shares[level] = covers[0] / covers.sum(axis=0)
            reach[left], reach[right] = reach[level] * share, reach[level] * (1 - share)
            level, self._depth = np.concatenate((left, right)), self._depth + 1
        leaves = nodes["left"] == NO_CHILD
        self.expected = np.bincount(self._tree_outputs[trees[leaves]], (reach * nodes["value"])[leaves], outputs)
        self._points, self._weights = _quadrature(min(self._depth, features.size))

    def add(self, values: np.ndarray, singles: np.ndarray, pairs: np.ndarray) -> None:
        tasks = -(-values.shape[1] // TASK_ROWS)
        workers = min(tasks, thread_count())
        path = Path.allocate(workers, self._depth, self._points.size)
        trees = tuple(self._joined), self._left_shares, self._tree_outputs
        add_contributions(tasks, values, *trees, self._points, self._weights, path, singles, pairs)


def _quadrature(path_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in (0, 1) and their weights.

    With d features on a path the integrand has degree d - 1, so d / 2 points are exact. It is a product of linear
    factors that are positive on [0, 1], so the error with n points falls as exp(-4 n² / d), and 3 √d always suffice.
    """
    count = max(1, math.ceil(min(path_features / 2, 3 * math.sqrt(path_features))))
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, (weights / 2).astype(np.float32)
