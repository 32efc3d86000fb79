"""The one grower. It decides which nodes to split, and asks a row store to search and divide them in batches."""

import heapq

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.schema import Schema
from gbcli.model.tree import NO_CHILD, Tree, with_categories
from gbcli.runtime import draws
from gbcli.trees.columns import Columns
from gbcli.trees.feature_choice import FeatureChoice, monotone_directions
from gbcli.trees.gain import NO_FEATURE, split_rules
from gbcli.trees.nodes import NodeTable, number_nodes, open_nodes
from gbcli.trees.pruning import prune
from gbcli.trees.row_sampling import RowDraw, draw_by_gradient
from gbcli.trees.row_store import MAX_BATCH, MemoryStore, StoreKind, set_words

UNLIMITED = 2**30
_NO_NODES = np.empty(0, np.int64)
_BATCH_BYTES = 1 << 22  # for what each node of a batch has by feature or by category


class Grower:
    def __init__(self, config: Config, schema: Schema, columns: Columns, store: StoreKind = MemoryStore) -> None:
        self._config, self._rules = config, split_rules(config)
        self._max_depth = config.max_depth or UNLIMITED
        self._max_splits = UNLIMITED if columns.exact or not config.max_leaves else config.max_leaves - 1
        self._by_gain = config.grow_policy == "lossguide" and not columns.exact
        self._eta = float(np.float32(config.eta) / np.float32(config.num_parallel_tree))
        self._monotone = monotone_directions(config, schema)
        self._features = FeatureChoice(config, schema)
        self._set_words = set_words(columns)
        self._table = NodeTable.empty(self._set_words.max(initial=0))
        node_bytes = self._table.right_sets[0].nbytes + (schema.feature_count if self._features.varies_by_node else 1)
        self._batch_parents = max(8, min(MAX_BATCH, _BATCH_BYTES // node_bytes) // 2)
        self._store = store(columns, self._rules, self._monotone, self._max_depth, self._max_splits + 1)
        self._last_gain = np.inf  # of the last loss-guided tree's weakest split

    def grow(self, gradients: np.ndarray, key: np.uint64, margin: np.ndarray | None) -> Tree:
        """Fit a tree to `gradients`, float32 (rows, 2), and add it to `margin`. `key` seeds all its draws."""
        self._open_root(gradients, key)
        order = self._split_by_gain() if self._by_gain else self._split_by_level()
        nodes, ids = number_nodes(self._table, self._count, order, self._rules, self._eta)
        tree = Tree(nodes)
        if self._table.right_sets.size:
            words = self._set_words[self._table.splits["feature"][order]]
            categorical, words = order[words > 0], words[words > 0]
            sets = self._table.right_sets[categorical]
            tree = with_categories(nodes, ids[categorical], sets[np.arange(sets.shape[1]) < words[:, None]], words)
        if self._config.tree_method == "exact" and self._config.gamma:
            tree = prune(tree, self._config.gamma, self._max_depth, self._eta)
        if margin is not None:
            self._store.add_leaves(self._table, tree.nodes["value"][ids], margin)
        return tree

    def _open_root(self, gradients: np.ndarray, key: np.uint64) -> None:
        draw = RowDraw(draws.stream(int(key), "rows"), self._config.subsample)
        if self._config.sampling_method == "gradient_based" and draw.rate < 1:
            gradients, draw = draw_by_gradient(gradients, draw.key, draw.rate)
        sample = self._store.start_tree(gradients, draw, self._features.start_tree(key))
        scaled = sample.gradients
        self._rules = self._rules._replace(grad_unit=1 / scaled.grad_scale, hess_unit=1 / scaled.hess_scale)
        root = self._table.nodes[0]
        root["grad"], root["hess"], root["path"] = sample.grad, sample.hess, key
        self._count = 0
        self._open(_NO_NODES, self._max_depth if self._max_splits else 0)

    def _open(self, parents: np.ndarray, max_depth: int) -> None:
        """Make the children of `parents`, or else the root, and find their best splits."""
        first, last = self._count, self._count + (2 * parents.size or 1)
        self._table, self._count = self._table.with_room(last), last
        open_nodes(self._table, self._rules, self._monotone, parents, first, max_depth)
        if parents.size:
            self._store.partition(self._table, parents)
        self._store.best_splits(self._table, self._rules, first, last, self._features.allowed(self._table, first, last))

    def _split(self, parents: np.ndarray, max_depth: int) -> None:
        for start in range(0, parents.size, self._batch_parents):
            self._open(parents[start : start + self._batch_parents], max_depth)

    def _split_by_level(self) -> np.ndarray:
        """Returns the nodes that were split, in order."""
        levels, first, budget = [_NO_NODES], 0, self._max_splits
        while first < self._count and budget:
            level = first + np.flatnonzero(self._table.splits["feature"][first : self._count] != NO_FEATURE)[:budget]
            first, budget = self._count, budget - level.size
            self._split(level, self._max_depth if budget else 0)
            levels.append(level)
        return np.concatenate(levels)

    def _split_by_gain(self) -> np.ndarray:
        """Always take the leaf with the highest gain, and the lower id among equals. Returns the nodes taken, in order.

        Splitting one leaf at a time would leave threads idle. So when the next leaf has no children yet, the leaves
        likely to follow it are split too. A split that is never taken is undone, and the tree is the same.
        """
        order: list[int] = []
        queue = [(0.0, 0, 0)] if self._table.splits["feature"][0] != NO_FEATURE else []  # (-gain, final id, node)
        # Leaves are taken in descending order of the least gain on their path. It is 0 for a node with no split.
        priorities = self._gains(0, 1)
        gains, lefts = priorities.tolist(), [NO_CHILD]
        while queue and len(order) < self._max_splits:
            node = queue[0][2]
            if lefts[node] == NO_CHILD:
                first = self._count
                self._split(self._likely_splits(node, priorities, order), self._max_depth)
                new_gains, parents = self._gains(first, self._count), self._table.nodes["parent"][first : self._count]
                priorities = np.concatenate((priorities, np.minimum(new_gains, priorities[parents])))
                gains += new_gains.tolist()
                lefts = self._table.nodes["left"][: self._count].tolist()
            heapq.heappop(queue)
            order.append(node)
            for side in range(2):
                if gains[lefts[node] + side]:
                    heapq.heappush(queue, (-gains[lefts[node] + side], 2 * len(order) + side, lefts[node] + side))
        self._last_gain = float(priorities[order[-1]]) if queue and order else 0.0
        return np.array(order, np.int64)

    def _gains(self, first: int, last: int) -> np.ndarray:
        splits = self._table.splits[first:last]
        return np.where(splits["feature"] != NO_FEATURE, splits["gain"], 0)

    def _likely_splits(self, following: int, priorities: np.ndarray, taken: list[int]) -> np.ndarray:
        """The leaf `following`, and those that would be among the taken if gains ran as in the last tree."""
        least = min(self._last_gain, 0.8 * float(priorities[following]))
        rank = len(taken) + (self._max_splits - len(taken)) * 3 // 4
        if rank < priorities.size:
            least = max(least, float(np.partition(priorities, -rank - 1)[-rank - 1]))
        likely = (priorities > least) & (self._table.nodes["left"][: self._count] == NO_CHILD)
        likely[following] = True
        return np.flatnonzero(likely)
