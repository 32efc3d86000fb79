"""Where a round's trees come from: the grower, or an earlier model's trees passed through updaters."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.model.model import Forest
from gbcli.model.prediction import add_trees
from gbcli.model.tree import Tree
from gbcli.runtime import draws
from gbcli.trees.binning import make_columns
from gbcli.trees.columns import Columns
from gbcli.trees.gain import split_rules
from gbcli.trees.grower import UNLIMITED, Grower
from gbcli.trees.pruning import prune
from gbcli.trees.row_store import MemoryStore, StoreKind


class TrainingRows:
    """A training set that keeps its latest binned form, for runs that share it."""

    def __init__(self, dataset: Dataset, single_use: bool = False) -> None:
        """With `single_use`, the raw values are given up once a run no longer needs them."""
        self.dataset, self._single_use = dataset, single_use
        self._columns: dict[int | None, Columns] = {}

    def columns(self, config: Config, room: int) -> Columns:
        exact = config.tree_method == "exact"
        key = None if exact else config.max_bin
        if key not in self._columns:
            self._columns.clear()
            release = self._single_use and not config.drops_trees
            weights = self.dataset.targets.weight
            self._columns[key] = make_columns(self.dataset, config.max_bin, exact, weights, release, room)
        return self._columns[key]


class TreeSource(Protocol):
    def trees(self, round_number: int, gradients: np.ndarray, margin: np.ndarray | None) -> Iterator[tuple[Tree, int]]:
        """The round's trees with their outputs, each added to the training `margin` if there is one."""


class GrownTrees:
    def __init__(
        self, config: Config, training: TrainingRows, constant_hessian: bool, room: int, store: StoreKind = MemoryStore
    ) -> None:
        """Growing takes at most `room` bytes of memory."""
        self._config, self._training, self._room, self._store = config, training, room, store
        self._cuts_follow_hessians = config.tree_method == "approx" and not constant_hessian
        self._grower: Grower | None = None

    def trees(self, round_number: int, gradients: np.ndarray, margin: np.ndarray | None) -> Iterator[tuple[Tree, int]]:
        for output, pairs in enumerate(gradients):
            grower = self._grower_for(pairs)
            for member in range(self._config.num_parallel_tree):
                key = draws.stream(self._config.seed, "tree", round_number, output, member)
                yield grower.grow(pairs, key, None if margin is None else margin[output]), output
            del grower  # approx makes one for each output, and there is room for only one

    def _grower_for(self, pairs: np.ndarray) -> Grower:
        config, dataset = self._config, self._training.dataset
        if self._cuts_follow_hessians:
            weights = pairs[:, 1] * (np.float32(1) if dataset.targets.weight is None else dataset.targets.weight)
            np.maximum(weights, 0, out=weights)
            columns = make_columns(dataset, config.max_bin, False, weights, release=False, room=self._room)
            return Grower(config, dataset.schema, columns)
        if self._grower is None:
            self._grower = Grower(config, dataset.schema, self._training.columns(config, self._room), self._store)
        return self._grower


class UpdatedTrees:
    """`process_type = update`: round r takes the trees of `earlier`'s round r."""

    def __init__(self, config: Config, dataset: Dataset, earlier: Forest) -> None:
        self._config, self._dataset, self._earlier = config, dataset, earlier

    def trees(self, round_number: int, gradients: np.ndarray, margin: np.ndarray | None) -> Iterator[tuple[Tree, int]]:
        from gbcli.trees.refresh import refresh

        config, dataset, earlier = self._config, self._dataset, self._earlier
        positions = range(*earlier.round_starts[round_number : round_number + 2])
        eta = config.eta / (len(positions) // len(gradients))
        for position in positions:
            tree, output = earlier.trees[position], earlier.outputs[position]
            for updater in config.updater:
                if updater == "refresh":
                    leaf_eta = eta if config.refresh_leaf else None
                    tree = refresh(tree, dataset, gradients[output], split_rules(config), leaf_eta)
                else:
                    tree = prune(tree, config.gamma, config.max_depth or UNLIMITED, eta)
            if margin is not None:
                add_trees(margin, dataset.blocks, dataset.schema, [tree], [output])
            yield tree, output
