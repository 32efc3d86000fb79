"""From a data set to `Columns`: each feature's form and cuts, within the memory that there is."""

from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.data.dataset import Dataset
from gbcli.runtime import ranks
from gbcli.runtime.budget import show_size
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import detail
from gbcli.runtime.parallel import share_tasks
from gbcli.trees import paging
from gbcli.trees.coding import dense_blocks, fill_codes, keys_to_bins
from gbcli.trees.columns import FEATURE, LISTED, NARROW, WIDE, Columns, place_codes
from gbcli.trees.cuts import NO_WEIGHTS, bytes_per_feature, cuts_of_dense, sample_size
from gbcli.trees.rank_cuts import cuts_of_listed
from gbcli.trees.room import Sizes, binning_window, entries_may_page, window_and_pool, with_cuts
from gbcli.trees.sorted_columns import (
    SortedColumns,
    count_sparse,
    sort_dense,
    sort_sparse,
)

MAX_ROWS = 2**31 - 1
MAX_CATEGORIES = 65535
_DENSE_SHARE = 5  # a sparse feature present in one row of so many is cheaper as a column of bytes than as entries


def make_columns(
    dataset: Dataset, max_bin: int, exact: bool, weights: np.ndarray | None, release: bool, room: int
) -> Columns:
    """Bin or sort the features. `weights` weigh the quantiles, and `release` gives up the data set's blocks.

    They and the growing of trees take at most `room` bytes of memory.
    """
    rows, blocks = dataset.rows, dataset.blocks
    if rows > MAX_ROWS:
        raise DataError(f"{rows} rows are more than the {MAX_ROWS} that one process can train on")
    weights = NO_WEIGHTS if weights is None else weights
    features = np.zeros(dataset.schema.feature_count, FEATURE)
    features["kind"], features["categorical"][list(dataset.schema.categories)] = LISTED, 1
    counts = count_sparse(cast(Iterable[SparseBlock], blocks), features.size) if ranks.total(blocks.is_sparse) else None
    is_coded, entries = _choose_coded(features, counts, rows, exact)
    coded = np.flatnonzero(is_coded)

    sizes = Sizes.of(dataset.schema, rows, max_bin, coded.size, entries)
    window = binning_window(sizes, exact, room)
    listed_window = window if entries_may_page() else 0
    listed = _sort_listed(dataset, counts, ~is_coded, listed_window)

    cuts = [np.empty(0, np.float32)]
    for run in paging.in_turn(listed.runs(listed_window) if ranks.total(entries) and not exact else ()):
        cuts.append(_bin_listed(listed.part(run), features[run], weights, max_bin))
        features["cut_start"][run] += sum(map(len, cuts[:-1]))
        sizes = with_cuts(sizes, cuts[-1].size, room)
    sample_room = window or max(room - sizes.tables - 8 * entries, sizes.least_window)
    for group, size in _cut_groups(coded, rows, max_bin, sample_room):
        cuts.append(_describe_coded(dataset, features, group, weights, max_bin, size))
        features["cut_start"][group] += sum(map(len, cuts[:-1]))

    codes = place_codes(features, coded, rows, window)
    columns = Columns(features, np.concatenate(cuts), codes, codes.view(np.uint16), listed, exact, rows, window, 0)
    del cuts
    fill_codes(columns, coded, dense_blocks(blocks.drain() if release else blocks, coded, features.size))
    window, pool = window_and_pool(sizes, window > 0, room)
    if window:
        detail(f"the bins stream from disk, {show_size(window)} at a time")
    return columns._replace(window=window, pool=pool)


def _choose_coded(features: np.ndarray, counts: np.ndarray | None, rows: int, exact: bool) -> tuple[np.ndarray, int]:
    """A mask of the features that get a code for every row, and the most entries that the others can have here.

    `counts` is from `count_sparse`, or None for a table.
    """
    is_categorical = features["categorical"] == 1
    if counts is None:
        return is_categorical | (not exact), rows * features.size * exact
    present = counts.sum(axis=0)
    on_all_ranks = present.copy()
    ranks.add_up(on_all_ranks)
    is_coded = is_categorical | (on_all_ranks * _DENSE_SHARE >= ranks.total(rows)) & (not exact)
    return is_coded, int(present[~is_coded].sum())


def _sort_listed(dataset: Dataset, counts: np.ndarray | None, is_listed: np.ndarray, window: int) -> SortedColumns:
    if counts is not None:
        return sort_sparse(cast(Iterable[SparseBlock], dataset.blocks), counts, is_listed, window)
    if is_listed.any():
        return sort_dense(cast(Iterable[DenseBlock], dataset.blocks), is_listed.size, dataset.rows)
    nothing = np.zeros(is_listed.size, np.int64)
    return SortedColumns(nothing, nothing, np.empty(0, np.uint64))


def _bin_listed(listed: SortedColumns, features: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
    """Turn the keys of `listed` into bins, fill in their `features`, and return the cuts."""
    cuts = cuts_of_listed(listed, weights, max_bin)
    features["cut_start"] = np.cumsum(cuts.counts) - cuts.counts
    features["bins"] = features["codes"] = cuts.counts
    listed.stops[cuts.counts == 0] = listed.starts[cuts.counts == 0]  # present only in rows of no weight
    tasks = share_tasks(features.size)
    keys_to_bins(tasks, tasks, listed, features, cuts.values)
    return cuts.values


def _cut_groups(coded: np.ndarray, rows: int, max_bin: int, room: int) -> Iterator[tuple[np.ndarray, int]]:
    """As many features at a time as there is memory to sample, and the sample's rows."""
    if coded.size:
        size = sample_size(coded.size, max_bin)
        step = min(ranks.gather(max(1, room * 3 // 4 // bytes_per_feature(ranks.total(rows), size, max_bin))))
        yield from ((coded[first : first + step], size) for first in range(0, coded.size, step))


def _describe_coded(
    dataset: Dataset, features: np.ndarray, coded: np.ndarray, weights: np.ndarray, max_bin: int, size: int
) -> np.ndarray:
    """Fill in the `coded` rows of `features`, and return their cuts from a sample of `size` rows."""
    blocks = dense_blocks(dataset.blocks, coded, features.size)
    cuts, survey = cuts_of_dense(blocks, coded.size, dataset.rows, weights, max_bin, size)
    features["cut_start"][coded] = np.cumsum(cuts.counts) - cuts.counts
    features["bins"][coded] = cuts.counts
    for feature, names in dataset.schema.categories.items():
        if len(names) > MAX_CATEGORIES:
            name = dataset.schema.feature_name(feature)
            raise DataError(
                f"column '{name}' has {len(names):,} categories, and trees take at most {MAX_CATEGORIES:,}. "
                "Leave it out with ignore, or merge its rare categories."
            )
        features["bins"][feature] = len(names)
    features["codes"][coded] = np.maximum(features["bins"][coded] + survey.has_missing, 1)
    features["kind"][coded] = np.where(features["codes"][coded] <= 256, NARROW, WIDE)
    return cuts.values
