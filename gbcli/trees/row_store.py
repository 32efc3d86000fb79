"""The training rows, as the grower sees them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gbcli.runtime import ranks
from gbcli.runtime.threads import thread_count
from gbcli.trees import partition
from gbcli.trees.candidates import Search, choose_splits
from gbcli.trees.columns import LISTED, Columns, has_listed
from gbcli.trees.gain import NO_FEATURE, SPLIT, Rules
from gbcli.trees.histogram_search import HistogramSearch
from gbcli.trees.list_search import ListSearch
from gbcli.trees.nodes import NodeTable
from gbcli.trees.panels import fits_sparse_panel
from gbcli.trees.row_sampling import RowDraw, Sample, start_sample

MAX_BATCH = 16384  # nodes searched at once. It bounds what each thread keeps, and a place in a batch fits 16 bits.


class RowStore(Protocol):
    """All that the grower asks of the rows. Nodes are positions in the grower's table."""

    def start_tree(self, gradients: np.ndarray, draw: RowDraw, features: np.ndarray) -> Sample:
        """Put the rows in the root. `gradients` is float32 (rows, 2), and `features` masks the tree's features."""

    def best_splits(self, table: NodeTable, rules: Rules, first: int, last: int, allowed: np.ndarray) -> None:
        """Write `table.splits[first:last]`, for the root or for pairs of siblings."""

    def partition(self, table: NodeTable, parents: np.ndarray) -> None:
        """Pass the rows of `parents` to their children, which the table already has."""

    def add_leaves(self, table: NodeTable, values: np.ndarray, margin: np.ndarray) -> None:
        """Add to each row's margin, sampled or not, the entry of `values` for the node that it ends in."""


StoreKind = Callable[[Columns, Rules, np.ndarray, int, int], RowStore]  # takes what `MemoryStore` does


def set_words(columns: Columns) -> np.ndarray:
    """By feature, the uint64 words that a set of its categories needs; 0 for a number."""
    return -(-columns.features["bins"] // 64) * columns.features["categorical"]


def _earns_histogram(columns: Columns, max_depth: int, max_leaves: int) -> np.ndarray:
    """A mask of the listed features that are cheaper to search by histogram. The splits are the same either way.

    A histogram costs its bins, and about six more, at every node. A list, mostly screened out, costs half that for
    each entry at every level. Only histograms can be summed across the ranks of an MPI job. Entries on disk stay
    lists, since turning them into rows would touch them all at once.
    """
    if ranks.count() > 1:
        return fits_sparse_panel(columns.features)
    if columns.window:
        return np.zeros(columns.features.size, np.bool_)
    levels = min(max_depth, 12)
    nodes = min(2**levels, 2 * max_leaves)
    lengths = columns.listed.stops - columns.listed.starts
    return fits_sparse_panel(columns.features) & (levels * lengths > 2 * nodes * (columns.features["bins"] + 6.0))


class MemoryStore:
    """Rows in this process's memory, searched by histogram or by sorted list, whichever suits each feature."""

    def __init__(self, columns: Columns, rules: Rules, monotone: np.ndarray, max_depth: int, max_leaves: int) -> None:
        self._columns, self._rules, self._monotone = columns, rules, monotone
        self._lists = partition.RowLists.of(columns)
        by_rows = _earns_histogram(columns, max_depth, max_leaves)
        self._histograms = HistogramSearch(columns, by_rows, max_depth)
        is_listed = columns.features["kind"] == LISTED
        self._listed = ListSearch(columns, is_listed & ~by_rows) if has_listed(columns) else None
        self._make_candidates(1)

    def _make_candidates(self, places: int) -> None:
        self._best = np.zeros((thread_count(), places + 2), SPLIT)  # the padding keeps threads off each other's lines
        self._best["gain"], self._best["feature"] = self._rules.least_gain, NO_FEATURE
        self._right_sets = np.zeros((*self._best.shape, set_words(self._columns).max(initial=0)), np.uint64)

    def start_tree(self, gradients: np.ndarray, draw: RowDraw, features: np.ndarray) -> Sample:
        sample = start_sample(gradients, draw, self._lists.rows)
        self._gradients = sample.gradients
        self._lists.spans[0] = (0, sample.size), (sample.size, self._columns.rows)
        self._histograms.start_tree(features)
        if self._listed:
            fewest_entries = 0.999 * self._rules.min_child_weight / (sample.largest_hess or 1)
            self._listed.start_tree(features, sample.gradients, fewest_entries)
        return sample

    def best_splits(self, table: NodeTable, rules: Rules, first: int, last: int, allowed: np.ndarray) -> None:
        if last - first > self._best.shape[1]:
            self._make_candidates(min(MAX_BATCH, 2 * (last - first)))
        search = Search(table, rules, first, last, self._monotone, allowed, self._best, self._right_sets)
        self._histograms.search(search, self._lists, self._gradients)
        if self._listed:
            self._listed.search(search, self._lists)
        choose_splits(search, self._columns)

    def partition(self, table: NodeTable, parents: np.ndarray) -> None:
        self._lists = self._lists.with_room(table.nodes.size)
        if self._listed:
            self._listed.mark_rows(table, parents, self._lists)
        partition.partition(table, parents, self._columns, self._lists)

    def add_leaves(self, table: NodeTable, values: np.ndarray, margin: np.ndarray) -> None:
        partition.add_leaves(table, values, self._columns, self._lists, margin)
