"""Searching and splitting on sorted entries, for the exact method and for features too rare to earn a histogram.

One pass over a feature's entries serves a whole batch: each entry adds to the running sums of the node that its row
is in. The cost follows the values present, however many bins and nodes there are.
"""

from typing import Any

import numpy as np
from numba import float64, int64, uint64

from gbcli.runtime.intrinsics import prefetch
from gbcli.runtime.jit import Kernel, inlined, subroutine
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.parallel import parallel_kernel, share_of, share_tasks
from gbcli.runtime.threads import thread_count
from gbcli.trees import paging
from gbcli.trees.candidates import Search, may_split
from gbcli.trees.columns import LISTED, Columns
from gbcli.trees.gain import Sieve, make_sieve, numeric_order, offer_split, passes
from gbcli.trees.histograms import Gradients, fixed_pair
from gbcli.trees.nodes import NodeTable
from gbcli.trees.pairs import add_pairs, load_pair, store_pair, subtract_pairs
from gbcli.trees.partition import MARKED_LEFT, MARKED_RIGHT, SAMPLED, UNMARKED, RowLists
from gbcli.trees.screening import LONGEST_SCREENED, could_win, write_potentials
from gbcli.trees.sorted_columns import SortedColumns, entry_key, entry_row

_OUTSIDE = 0  # in `places`, a row that is in no node of the batch. The others have their node's place plus one.
_AHEAD = 24
_NO_KEY = -1
# A node's sums, the key of its latest entry (inverted in the second pass), and its sieve: one cache line.
_RUNNING = np.dtype([("grad", "i8"), ("hess", "i8"), ("key", "i8"), *((name, "f8") for name in Sieve._fields)])
_CELLS = _RUNNING.itemsize // 16


class ListSearch:
    def __init__(self, columns: Columns, searched: np.ndarray) -> None:
        """Searches the features in the mask `searched`, and marks rows for splits on any listed feature."""
        self._columns, self._searched = columns, searched
        self._lengths = columns.listed.stops - columns.listed.starts
        self._places = np.empty(columns.rows, np.uint16)
        is_screened = (self._lengths[searched] <= LONGEST_SCREENED).any()
        self._potentials = np.empty(columns.rows if is_screened else 0, np.uint32)
        self._entry_gradients = paging.empty(
            2 * int(self._lengths[searched].sum()), np.float32, columns.window
        ).reshape(-1, 2)

    def start_tree(self, drawn: np.ndarray, gradients: Gradients, fewest_entries: float) -> None:
        """Copy the gradients into the entries' order. With under `fewest_entries` a feature cannot fill a child."""
        self._features = np.flatnonzero(self._searched & drawn & (self._lengths >= max(fewest_entries, 1)))
        self._offsets = np.concatenate(([0], np.cumsum(self._lengths[self._features])))
        # The entries' gradients take the other half of the window.
        self._runs = list(map(self._shares, self._columns.listed.runs(self._columns.window // 2, self._features)))
        self._gradients = gradients
        self._launch(_gather_gradients, gradients.values, self._entry_gradients)

    def _shares(self, run: slice) -> np.ndarray:
        """The positions in `_features` that divide a run into tasks with about as many entries."""
        tasks = 4 * share_tasks(run.stop - run.start)
        even = np.linspace(self._offsets[run.start], self._offsets[run.stop], tasks + 1)
        return np.unique(self._offsets.searchsorted(even))

    def _launch(self, kernel: Kernel, *arguments: Any) -> None:
        for shares in paging.in_turn(self._runs):
            kernel(shares.size - 1, self._columns.listed, self._features, self._offsets, shares, *arguments)

    def search(self, search: Search, lists: RowLists) -> None:
        """Improve the threads' candidates."""
        nodes = np.arange(search.first, search.last)
        if self._features.size and search.table.nodes["searchable"][nodes].any():
            self._place_rows(nodes, search.table.nodes["searchable"][nodes] != 0, lists, parts=1)
            gains = search.best["gain"][:, : nodes.size].max(axis=0)
            if self._potentials.size:
                self._potentials[:] = 0
                shares = thread_count()
                _write_potentials(shares, shares, search, gains, lists, self._gradients, self._potentials)
            sums = aligned_empty((thread_count(), (nodes.size + 2) * _CELLS, 2), np.int64)
            sums[:] = 0
            running = sums.reshape(len(sums), -1).view(_RUNNING)
            by_entry = self._gradients._replace(values=self._entry_gradients)
            arguments = (self._columns.exact, by_entry, self._places, self._potentials, search, gains, running, sums)
            self._launch(_scan_lists, *arguments)

    def mark_rows(self, table: NodeTable, parents: np.ndarray, lists: RowLists) -> None:
        """Write `lists.marks` for those of `parents` that split on a listed feature."""
        features = table.splits["feature"][parents]
        is_listed = self._columns.features["kind"][features] == LISTED
        if is_listed.any():
            self._place_rows(parents, is_listed, lists, parts=2)
            lists.marks[:] = UNMARKED
            distinct = np.unique(features[is_listed])
            arguments = (self._columns.listed, self._places, parents, table.splits, lists.marks)
            for run in paging.in_turn(self._columns.listed.runs(self._columns.window, distinct)):
                shares = -(-share_tasks(1 << 30) // distinct[run].size)
                _mark_rows(distinct[run].size * shares, distinct[run], shares, *arguments)

    def _place_rows(self, nodes: np.ndarray, wanted: np.ndarray, lists: RowLists, parts: int) -> None:
        self._places[:] = _OUTSIDE
        shares = thread_count()
        _place_rows(shares, shares, nodes, wanted, parts, lists, self._places)


@parallel_kernel
def _place_rows(
    share: int,
    _: int,
    shares: int,
    nodes: np.ndarray,
    wanted: np.ndarray,
    parts: int,
    lists: RowLists,
    places: np.ndarray,
) -> None:
    """For the rows of each wanted node, write its position in `nodes`, plus one."""
    for place in range(nodes.size):
        for part in range(SAMPLED, parts if wanted[place] else SAMPLED):
            start, stop = lists.spans[nodes[place], part, 0], lists.spans[nodes[place], part, 1]
            first, last = share_of(int64(stop - start), share, shares)
            for position in range(uint64(start + first), uint64(start + last)):
                places[lists.rows[position]] = place + 1


@parallel_kernel
def _write_potentials(
    share: int,
    _: int,
    shares: int,
    search: Search,
    gains: np.ndarray,
    lists: RowLists,
    gradients: Gradients,
    potentials: np.ndarray,
) -> None:
    for place in range(gains.size):
        node, span = search.table.nodes[search.first + place], lists.spans[search.first + place, SAMPLED]
        if node.searchable:
            first, last = share_of(int64(span[1] - span[0]), share, shares)
            rows = lists.rows[span[0] + first : span[0] + last]
            write_potentials(make_sieve(search.rules, node, gains[place]), place, rows, gradients, potentials)


@parallel_kernel
def _mark_rows(
    task: int,
    _: int,
    features: np.ndarray,
    shares: int,
    listed: SortedColumns,
    places: np.ndarray,
    parents: np.ndarray,
    splits: np.ndarray,
    marks: np.ndarray,
) -> None:
    feature = features[task // shares]
    entries = listed.entries[listed.starts[feature] : listed.stops[feature]]
    first, last = share_of(entries.size, task % shares, shares)
    for entry in entries[first:last]:
        place = places[entry_row(entry)]
        if place != _OUTSIDE and splits[parents[place - 1]].feature == feature:
            marks[entry_row(entry)] = (
                MARKED_LEFT if entry_key(entry) <= splits[parents[place - 1]].bin else MARKED_RIGHT
            )


@parallel_kernel
def _gather_gradients(
    task: int,
    _: int,
    listed: SortedColumns,
    features: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    by_row: np.ndarray,
    by_entry: np.ndarray,
) -> None:
    for number in range(shares[task], shares[task + 1]):
        start, offset = listed.starts[features[number]], offsets[number]
        for position in range(offsets[number + 1] - offset):
            if start + position + _AHEAD < listed.entries.size:
                prefetch(by_row, 2 * entry_row(listed.entries[uint64(start + position + _AHEAD)]))
            row, target = entry_row(listed.entries[uint64(start + position)]), uint64(offset + position)
            by_entry[target, 0], by_entry[target, 1] = by_row[row, 0], by_row[row, 1]


@inlined
def _run_passes(run: Any) -> bool:
    sieve = Sieve(run.mean, run.total, run.penalty, run.bar, run.lightest)
    return passes(sieve, float64(run.grad), float64(run.hess))


@subroutine
def _offer(
    search: Search,
    thread: int,
    place: int,
    run: Any,
    feature: int,
    is_left: bool,
    default_left: bool,
    last_left: int,
    neighbour: int,
) -> None:
    """Offer the run's sums as the left side of a split or else the right, and tighten its sieve."""
    node, best = search.table.nodes[search.first + place], search.best[thread, place]
    grad, hess = (run.grad, run.hess) if is_left else (node.grad - run.grad, node.hess - run.hess)
    order, direction = numeric_order(last_left, default_left), int64(search.monotone[feature])
    if may_split(search, search.first + place, feature) and offer_split(
        search.rules, node, best, feature, direction, order, grad, hess
    ):
        best.bin, best.neighbour, best.default_left = last_left, neighbour, default_left
        run.bar = max(run.bar, make_sieve(search.rules, node, best.gain).bar)


@parallel_kernel
def _scan_lists(
    task: int,
    thread: int,
    listed: SortedColumns,
    features: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    exact: bool,
    gradients: Gradients,
    places: np.ndarray,
    potentials: np.ndarray,
    search: Search,
    gains: np.ndarray,
    running: np.ndarray,
    running_sums: np.ndarray,
) -> None:
    """Scan a share of `features`, each in two ascending passes with no branch that is often taken.

    The first adds, so a node's sums are those below the entry: splits with missing values on the right. The second
    subtracts, so they are those from the entry on: splits with missing values on the left. It ends at zero again.
    """
    runs, sums, count = running[thread], running_sums[thread], search.last - search.first
    runs[_OUTSIDE].lightest = np.inf
    for place in range(count):
        run, node = runs[place + 1], search.table.nodes[search.first + place]
        sieve = make_sieve(search.rules, node, max(gains[place], search.best[thread, place].gain))
        run.mean, run.total, run.penalty, run.bar, run.lightest = sieve
    for number in range(shares[task], shares[task + 1]):
        feature, offset = features[number], offsets[number]
        entries = listed.entries[listed.starts[feature] : listed.stops[feature]]
        if entries.size <= LONGEST_SCREENED and not could_win(entries, potentials):
            continue
        # With none missing, or one value, both passes find the same splits. The exact method names them by the second.
        is_complete = exact and entries.size == places.size
        is_constant = exact and entry_key(entries[0]) == entry_key(entries[entries.size - 1])
        for position in range(entries.size):
            place, key = places[entry_row(entries[position])], entry_key(entries[position])
            run = runs[place]
            if _run_passes(run) and key != run.key:
                last_left, neighbour = (key - 1, run.key) if is_complete else (run.key, key)
                _offer(search, thread, place - 1, run, feature, True, is_complete, last_left, neighbour)
            store_pair(
                sums,
                _CELLS * place,
                add_pairs(load_pair(sums, _CELLS * place), fixed_pair(gradients, offset + position)),
            )
            run.key = key
        if is_complete:
            for place in range(count + 1):
                runs[place].grad = runs[place].hess = 0
            continue
        for position in range(entries.size):
            place, key = places[entry_row(entries[position])], entry_key(entries[position])
            run = runs[place]
            if _run_passes(run) and ~key != run.key:
                if run.key >= 0 and not is_constant:
                    _offer(search, thread, place - 1, run, feature, True, False, run.key, _NO_KEY)
                neighbour = _NO_KEY if run.key >= 0 else ~run.key
                _offer(search, thread, place - 1, run, feature, False, True, key - 1, neighbour)
            store_pair(
                sums,
                _CELLS * place,
                subtract_pairs(load_pair(sums, _CELLS * place), fixed_pair(gradients, offset + position)),
            )
            run.key = ~key
