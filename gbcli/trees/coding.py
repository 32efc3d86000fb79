"""Replacing values by the codes of their bins."""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import uint32, uint64

from gbcli.data.blocks import Block, DenseBlock, SparseBlock
from gbcli.runtime.intrinsics import stack_array
from gbcli.runtime.lanes import count_at_most, load
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.parallel import parallel_kernel, share_of, share_tasks
from gbcli.runtime.threads import thread_count
from gbcli.trees.columns import NARROW, Columns, make_stripe, stripe_spans
from gbcli.trees.sorted_columns import (
    SortedColumns,
    entry_key,
    entry_row,
    make_entry,
    value_of,
)

_RUN = 256  # values searched in step
_SEARCH_TREE_CUTS = 16 + 16**2 + 16**3 + 16**4


def dense_blocks(blocks: Iterable[Block], coded: np.ndarray, feature_count: int) -> Iterator[DenseBlock]:
    """Blocks of only the `coded` features."""
    places = np.full(feature_count, -1, np.int32)
    places[coded] = np.arange(coded.size)
    for block in blocks:
        if isinstance(block, DenseBlock):
            yield block if coded.size == feature_count else DenseBlock(block.values[coded])
        else:
            values, tasks = np.empty((coded.size, block.rows), np.float32), share_tasks(block.rows)
            _spread(tasks if coded.size else 0, tasks, block, places, values)
            yield DenseBlock(values)


@parallel_kernel
def _spread(task: int, _: int, tasks: int, block: SparseBlock, places: np.ndarray, values: np.ndarray) -> None:
    """Write a share of the rows of `values` (places, rows), from the features whose place is not negative."""
    first, last = share_of(values.shape[1], task, tasks)
    for place in range(values.shape[0]):
        for row in range(uint64(first), uint64(last)):
            values[place, row] = np.nan
    for row in range(uint64(first), uint64(last)):
        for entry in range(uint64(block.starts[row]), uint64(block.starts[row + 1])):
            place = places[block.features[entry]]
            if place >= 0:
                values[uint32(place), row] = block.values[entry]


def fill_codes(columns: Columns, coded: np.ndarray, blocks: Iterable[DenseBlock]) -> None:
    """A block adds a little to every column, so columns on disk are written through a stripe of many blocks."""
    target = make_stripe(columns, coded) if columns.window else columns
    first_row, filled, tasks = 0, 0, share_tasks(coded.size)
    search_trees = aligned_empty((thread_count(), _SEARCH_TREE_CUTS), np.float32)
    for (values,) in blocks:
        while values.shape[1]:
            head, values = np.split(values, [target.rows - filled], axis=1)
            _write_codes(tasks, tasks, np.ascontiguousarray(head), filled, coded, target, search_trees)
            filled += head.shape[1]
            if columns.window and filled == min(target.rows, columns.rows - first_row):
                for stored, fresh in stripe_spans(columns, target, coded, first_row, filled):
                    stored[:] = fresh
                first_row, filled = first_row + filled, 0


@parallel_kernel
def _write_codes(
    task: int,
    thread: int,
    tasks: int,
    values: np.ndarray,
    first_row: int,
    coded: np.ndarray,
    columns: Columns,
    search_trees: np.ndarray,
) -> None:
    """Write the codes of a share of the features of `values` (coded features, block rows), from `first_row` on.

    The search compares a value with 16 cuts at a time, so that 256 bins take two steps. `search_trees[thread]` is
    float32 scratch for the cuts of each step.
    """
    found, tree = stack_array(_RUN, np.uint32), search_trees[thread]
    first, last = share_of(coded.size, task, tasks)
    for place in range(first, last):
        feature = columns.features[coded[place]]
        levels, size = 0, 0
        while not feature.categorical and 1 << 4 * levels < feature.bins:
            levels += 1
        for level in range(levels):
            for node in range(16 << 4 * level):
                cut = (node + 1 << 4 * (levels - 1 - level)) - 1
                tree[size + node] = columns.cuts[feature.cut_start + cut] if cut < feature.bins - 1 else np.nan
            size += 16 << 4 * level
        bins, is_code = uint32(feature.bins), feature.categorical
        for start in range(0, values.shape[1], _RUN):
            run, size = values[place, start : start + _RUN], 0
            for row in range(run.size):
                found[row] = uint32(run[row]) if is_code and run[row] == run[row] else uint32(0)
            for level in range(levels):
                for row in range(run.size):
                    cuts = load(search_trees, thread, size + 16 * found[row])
                    found[row] = 16 * found[row] + count_at_most(cuts, run[row])
                size += 16 << 4 * level
            if feature.kind == NARROW:
                narrow = columns.narrow[feature.start + first_row + start :]
                for row in range(run.size):
                    narrow[row] = found[row] if run[row] == run[row] else bins
            else:
                wide = columns.wide[feature.start // 2 + first_row + start :]
                for row in range(run.size):
                    wide[row] = found[row] if run[row] == run[row] else bins


@parallel_kernel
def keys_to_bins(task: int, _: int, tasks: int, listed: SortedColumns, features: np.ndarray, cuts: np.ndarray) -> None:
    """Replace the key of each entry by its bin, for every `tasks`-th feature."""
    for number in range(task, features.size, tasks):
        feature, code = features[number], 0
        for position in range(listed.starts[number], listed.stops[number]):
            entry = listed.entries[position]
            while code < feature.bins - 1 and cuts[feature.cut_start + code] <= value_of(entry_key(entry)):
                code += 1
            listed.entries[position] = make_entry(code, entry_row(entry))
