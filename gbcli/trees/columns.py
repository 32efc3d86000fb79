"""The training rows as columns of codes, in the form that suits each feature."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np
from numba import uint32, uint64

from gbcli.data.blocks import Block, DenseBlock, SparseBlock
from gbcli.data.dataset import Dataset
from gbcli.runtime import ranks
from gbcli.runtime.budget import show_size
from gbcli.runtime.errors import DataError
from gbcli.runtime.intrinsics import count_at_most, stack_array
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.notices import detail
from gbcli.runtime.parallel import parallel_kernel, share_of, share_tasks
from gbcli.runtime.threads import thread_count
from gbcli.trees import paging
from gbcli.trees.cuts import NO_WEIGHTS, bytes_per_feature, cuts_of_dense, sample_size
from gbcli.trees.rank_cuts import cuts_of_listed
from gbcli.trees.room import Sizes, binning_window, entries_may_page, window_and_pool, with_cuts
from gbcli.trees.sorted_columns import (
    SortedColumns,
    count_sparse,
    entry_key,
    entry_row,
    make_entry,
    sort_dense,
    sort_sparse,
    value_of,
)

# A NARROW or WIDE feature has a uint8 or uint16 code for every row. A LISTED one has entries for its present values.
NARROW, WIDE, LISTED = range(3)
MAX_ROWS = 2**31 - 1
MAX_CATEGORIES = 65535

FEATURE = np.dtype(
    [
        ("cut_start", "i8"),
        ("start", "i8"),  # the byte at which a coded feature's column begins
        ("kind", "i4"),
        ("bins", "i4"),  # codes of present values. The next code means missing.
        ("codes", "i4"),  # bins, and one more if any value is missing
        ("categorical", "i4"),
    ]
)

_DENSE_SHARE = 5  # a sparse feature present in one row of so many is cheaper as a column of bytes than as entries
_RUN = 256  # values searched in step
_SEARCH_TREE_CUTS = 16 + 16**2 + 16**3 + 16**4


class Columns(NamedTuple):
    """`features` is a FEATURE array. The keys of `listed` are bins or, for the exact method, the values' own keys."""

    features: np.ndarray
    cuts: np.ndarray
    narrow: np.ndarray  # uint8: the coded columns, one after another
    wide: np.ndarray  # the same memory as uint16
    listed: SortedColumns
    exact: bool
    rows: int
    window: int  # 0, or the columns are on disk and so many bytes of them may be resident. See `paging`.
    pool: int  # bytes of memory that are left for histograms


def has_listed(columns: Columns) -> bool:
    """Whether any listed feature has a value, on this rank or another."""
    return bool(columns.listed.entries.size or columns.features["bins"][columns.features["kind"] == LISTED].any())


def make_columns(
    dataset: Dataset, max_bin: int, exact: bool, weights: np.ndarray | None, release: bool, room: int
) -> Columns:
    """Bin or sort the features. `weights` weigh the quantiles, and `release` gives up the data set's blocks.

    They and the growing of trees take at most `room` bytes of memory.
    """
    rows, blocks = dataset.rows, dataset.blocks
    if rows > MAX_ROWS:
        raise DataError(f"{rows} rows are more than the {MAX_ROWS} that one process can train on")
    row_weights = NO_WEIGHTS if weights is None else weights
    features = np.zeros(dataset.schema.feature_count, FEATURE)
    features["categorical"][list(dataset.schema.categories)] = 1
    is_coded = features["categorical"] == 1
    if is_sparse := ranks.total(blocks.is_sparse):
        counts = count_sparse(cast(Iterable[SparseBlock], blocks), features.size)
        present = counts.sum(axis=0)
        ranks.add_up(present)
        is_coded |= (present * _DENSE_SHARE >= ranks.total(rows)) & (not exact)
        entries = int(counts.sum(axis=0)[~is_coded].sum())
    else:
        is_coded |= not exact
        entries = rows * features.size * exact
    coded = np.flatnonzero(is_coded)
    sizes = Sizes.of(dataset.schema, rows, max_bin, coded.size, entries)
    window = binning_window(sizes, exact, room)
    listed_window = window if entries_may_page() else 0
    if is_sparse:
        listed = sort_sparse(cast(Iterable[SparseBlock], blocks), counts, ~is_coded, listed_window)
    elif exact:
        listed = sort_dense(cast(Iterable[DenseBlock], blocks), features.size, rows)
    else:
        listed = SortedColumns(
            np.zeros(features.size, np.int64), np.zeros(features.size, np.int64), np.empty(0, np.uint64)
        )

    features["kind"] = LISTED
    cuts = [np.empty(0, np.float32)]
    for run in paging.in_turn(listed.runs(listed_window) if ranks.total(entries) and not exact else ()):
        cuts.append(_bin_listed(listed.part(run), features[run], row_weights, max_bin))
        features["cut_start"][run] += sum(map(len, cuts[:-1]))
        sizes = with_cuts(sizes, cuts[-1].size, room)
    for group, size in _cut_groups(
        coded, rows, max_bin, window or max(room - sizes.tables - 8 * entries, sizes.least_window)
    ):
        cuts.append(_describe_coded(dataset, features, group, row_weights, max_bin, size))
        features["cut_start"][group] += sum(map(len, cuts[:-1]))
    codes = _place_codes(features, coded, rows, window)
    columns = Columns(features, np.concatenate(cuts), codes, codes.view(np.uint16), listed, exact, rows, window, 0)
    del cuts
    _fill_codes(columns, coded, _dense_view(coded, features.size)(blocks.drain() if release else blocks))
    window, pool = window_and_pool(sizes, window > 0, room)
    if window:
        detail(f"the bins stream from disk, {show_size(window)} at a time")
    return columns._replace(window=window, pool=pool)


def _cut_groups(coded: np.ndarray, rows: int, max_bin: int, room: int) -> Iterator[tuple[np.ndarray, int]]:
    """As many features at a time as there is memory to sample, and the sample's rows."""
    if coded.size:
        size = sample_size(coded.size, max_bin)
        step = min(ranks.gather(max(1, room * 3 // 4 // bytes_per_feature(ranks.total(rows), size, max_bin))))
        yield from ((coded[first : first + step], size) for first in range(0, coded.size, step))


def code_widths(features: np.ndarray) -> np.ndarray:
    return np.where(features["kind"] == WIDE, 2, 1)


def _place_codes(features: np.ndarray, coded: np.ndarray, rows: int, window: int) -> np.ndarray:
    """Room for columns of so many rows, whose starts are written to `features`."""
    sizes = code_widths(features[coded]) * rows
    sizes += sizes % 2
    features["start"][coded] = np.cumsum(sizes) - sizes
    return paging.empty(int(sizes.sum()) + 2, np.uint8, window)  # a narrow code may be read as half of a wide one


def make_stripe(columns: Columns, coded: np.ndarray) -> Columns:
    """Columns in memory for some rows of the `coded` features, in a quarter of the window."""
    features = columns.features.copy()
    rows = min(columns.rows, max(1, columns.window // 4 // max(8, int(code_widths(features[coded]).sum()))))
    codes = _place_codes(features, coded, rows, 0)
    return columns._replace(features=features, narrow=codes, wide=codes.view(np.uint16), rows=rows, window=0)


def stripe_spans(
    columns: Columns, stripe: Columns, coded: np.ndarray, first_row: int, rows: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the ascending `coded` features, the bytes of so many rows in `columns`, and in the stripe."""
    widths = code_widths(columns.features[coded])
    starts, sizes = columns.features["start"][coded] + first_row * widths, rows * widths
    spans = np.column_stack((starts, stripe.features["start"][coded], sizes))
    for run in paging.in_turn(paging.divide(columns.window // 2, starts, starts + sizes)):
        for start, stripe_start, size in spans[run].tolist():
            yield columns.narrow[start : start + size], stripe.narrow[stripe_start : stripe_start + size]


def _fill_codes(columns: Columns, coded: np.ndarray, blocks: Iterable[DenseBlock]) -> None:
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


def _dense_view(coded: np.ndarray, feature_count: int) -> Callable[[Iterable[Block]], Iterator[DenseBlock]]:
    """A function that gives blocks of only the `coded` features."""
    places = np.full(feature_count, -1, np.int32)
    places[coded] = np.arange(coded.size)

    def as_dense(blocks: Iterable[Block]) -> Iterator[DenseBlock]:
        for block in blocks:
            if isinstance(block, DenseBlock):
                yield block if coded.size == feature_count else DenseBlock(block.values[coded])
            else:
                values, tasks = np.empty((coded.size, block.rows), np.float32), share_tasks(block.rows)
                _spread(tasks if coded.size else 0, tasks, block, places, values)
                yield DenseBlock(values)

    return as_dense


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


def _describe_coded(
    dataset: Dataset, features: np.ndarray, coded: np.ndarray, weights: np.ndarray, max_bin: int, size: int
) -> np.ndarray:
    """Fill in the `coded` rows of `features`, and return their cuts from a sample of `size` rows."""
    blocks = _dense_view(coded, features.size)(dataset.blocks)
    cuts, survey = cuts_of_dense(blocks, coded.size, dataset.rows, weights, max_bin, size)
    features["cut_start"][coded] = np.cumsum(cuts.counts) - cuts.counts
    features["bins"][coded] = cuts.counts
    for feature, names in dataset.schema.categories.items():
        if len(names) > MAX_CATEGORIES:
            name = dataset.schema.feature_name(feature)
            raise DataError(f"column '{name}' has {len(names)} categories; trees take at most {MAX_CATEGORIES}")
        features["bins"][feature] = len(names)
    features["codes"][coded] = np.maximum(features["bins"][coded] + survey.has_missing, 1)
    features["kind"][coded] = np.where(features["codes"][coded] <= 256, NARROW, WIDE)
    return cuts.values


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
                    found[row] = 16 * found[row] + count_at_most(tree, size + 16 * found[row], run[row])
                size += 16 << 4 * level
            if feature.kind == NARROW:
                narrow = columns.narrow[feature.start + first_row + start :]
                for row in range(run.size):
                    narrow[row] = found[row] if run[row] == run[row] else bins
            else:
                wide = columns.wide[feature.start // 2 + first_row + start :]
                for row in range(run.size):
                    wide[row] = found[row] if run[row] == run[row] else bins


def _bin_listed(listed: SortedColumns, features: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
    """Turn the keys of `listed` into bins, fill in their `features`, and return the cuts."""
    cuts = cuts_of_listed(listed, weights, max_bin)
    features["cut_start"] = np.cumsum(cuts.counts) - cuts.counts
    features["bins"] = features["codes"] = cuts.counts
    listed.stops[cuts.counts == 0] = listed.starts[cuts.counts == 0]  # present only in rows of no weight
    tasks = share_tasks(features.size)
    _keys_to_bins(tasks, tasks, listed, features, cuts.values)
    return cuts.values


@parallel_kernel
def _keys_to_bins(task: int, _: int, tasks: int, listed: SortedColumns, features: np.ndarray, cuts: np.ndarray) -> None:
    for number in range(task, features.size, tasks):
        feature, code = features[number], 0
        for position in range(listed.starts[number], listed.stops[number]):
            entry = listed.entries[position]
            while code < feature.bins - 1 and cuts[feature.cut_start + code] <= value_of(entry_key(entry)):
                code += 1
            listed.entries[position] = make_entry(code, entry_row(entry))
