"""Each thread's best split so far for a batch of nodes, and choosing among the threads."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32

from gbcli.runtime.jit import inlined
from gbcli.runtime.parallel import parallel_kernel
from gbcli.trees.columns import LISTED, Columns
from gbcli.trees.gain import NO_FEATURE, Rules, beats
from gbcli.trees.nodes import NodeTable
from gbcli.trees.sorted_columns import key_of, value_of

_NODES_PER_TASK = 256


class Search(NamedTuple):
    """The search of nodes `first` to `last`, exclusive. Node `first + k` has place k in the arrays."""

    table: NodeTable
    rules: Rules
    first: int
    last: int
    monotone: np.ndarray  # int8 by feature
    allowed: np.ndarray  # bool (places, features), or no rows when every feature of the tree is allowed
    best: np.ndarray  # SPLIT (threads, places); between searches, none of them has a feature
    right_sets: np.ndarray  # uint64 (threads, places, words)


@inlined
def may_split(search: Search, node: int, feature: int) -> bool:
    return search.allowed.shape[0] == 0 or search.allowed[node - search.first, feature]


def choose_splits(search: Search, columns: Columns) -> None:
    """Write each node's best split into the table, with NO_FEATURE if there is none, and clear the candidates."""
    _choose_splits(
        -(-(search.last - search.first) // _NODES_PER_TASK), search, columns.features, columns.cuts, columns.exact
    )


@parallel_kernel
def _choose_splits(task: int, _: int, search: Search, features: np.ndarray, cuts: np.ndarray, exact: bool) -> None:
    for place in range(task * _NODES_PER_TASK, min((task + 1) * _NODES_PER_TASK, search.last - search.first)):
        node, winner = search.first + place, 0
        for thread in range(1, search.best.shape[0]):
            rival = search.best[thread, place]
            if beats(rival.gain, rival.feature, rival.order, search.best[winner, place]):
                winner = thread
        search.table.splits[node] = search.best[winner, place]
        for word in range(search.right_sets.shape[2]):
            search.table.right_sets[node, word] = search.right_sets[winner, place, word]
        for thread in range(search.best.shape[0]):
            search.best[thread, place].gain = search.rules.least_gain
            search.best[thread, place].feature = NO_FEATURE
        split = search.table.splits[node]
        if split.feature == NO_FEATURE:
            continue
        feature = features[split.feature]
        if feature.categorical:
            split.threshold = 0
        elif exact and feature.kind == LISTED:
            _place_between_values(split)
        else:
            split.threshold = cuts[feature.cut_start + split.bin] if split.bin >= 0 else -np.inf


@inlined
def _place_between_values(split: Any) -> None:
    """Set the exact method's threshold, and move `bin` to it, since rows outside the sample may lie in the gap."""
    scanned = value_of(split.bin + split.default_left)
    if split.neighbour < 0:
        gap = abs(scanned) + float32(1e-6)
        split.threshold = scanned - gap if split.default_left else scanned + gap
    else:
        other = value_of(split.neighbour)
        lower, upper = (other, scanned) if split.default_left else (scanned, other)
        middle = lower * float32(0.5) + upper * float32(0.5)
        split.threshold = middle if middle > lower else upper
    split.bin = key_of(split.threshold) - 1
