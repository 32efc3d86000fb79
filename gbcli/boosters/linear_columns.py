"""The training rows by column, which is how coordinate descent reads them."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.data.dataset import Dataset
from gbcli.runtime.jit import kernel
from gbcli.runtime.threads import map_in_order, thread_count

LOOKAHEAD = 48  # spare entries after sparse columns, for prefetches and whole vectors to run into

_MOST_RUNS = 8  # each needs a count for every feature


class Columns(NamedTuple):
    """Column c is `values[starts[c]:starts[c + 1]]`. The features come first, and then ones for the bias.

    A column with a value for every row is in row order. The others have their ascending row numbers in `rows`.
    """

    starts: np.ndarray  # int64
    rows: np.ndarray  # uint32
    values: np.ndarray  # float32; a missing value is 0 or absent
    largest: np.ndarray  # float32: the largest size of a value in each column


def by_column(dataset: Dataset) -> Columns:
    starts, rows, values = (_transposed if dataset.blocks.is_sparse else _joined)(dataset)
    values[starts[-2] :] = 1
    largest = np.maximum(np.maximum.reduceat(values, starts[:-1]), -np.minimum.reduceat(values, starts[:-1]))
    return Columns(starts, rows, values, largest)


def _with_first_rows(dataset: Dataset) -> list[tuple[Any, int]]:
    blocks = list(dataset.blocks)
    return list(zip(blocks, np.cumsum([0] + [block.rows for block in blocks]).tolist(), strict=False))


def _joined(dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = np.empty((dataset.schema.feature_count + 1, dataset.rows), np.float32)

    def copy(placed: tuple[DenseBlock, int]) -> None:
        _copy_without_missing(placed[0].values, placed[1], values)

    list(map_in_order(copy, _with_first_rows(dataset)))
    return np.arange(len(values) + 1) * dataset.rows, np.empty(0, np.uint32), values.reshape(-1)


@kernel
def _copy_without_missing(block: np.ndarray, first_row: int, values: np.ndarray) -> None:
    for feature in range(block.shape[0]):
        for row in range(uint64(block.shape[1])):
            value = block[feature, row]
            values[feature, uint64(first_row) + row] = value if value == value else np.float32(0)


def _transposed(dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort, in which each thread takes a run of blocks and fills its own part of every column."""
    blocks: list[tuple[SparseBlock, int]] = _with_first_rows(dataset)
    runs = np.array_split(np.arange(len(blocks)), min(thread_count(), _MOST_RUNS))
    counts = np.zeros((len(runs), dataset.schema.feature_count), np.int64)

    def count(run: int) -> None:
        for number in runs[run]:
            _count(blocks[number][0].features, counts[run])

    list(map_in_order(count, range(len(runs))))
    starts = np.cumsum(np.concatenate(([0], counts.sum(axis=0), [dataset.rows])))
    cursors = starts[:-2] + counts.cumsum(axis=0) - counts
    rows, values = np.zeros(starts[-2] + LOOKAHEAD, np.uint32), np.empty(starts[-1] + LOOKAHEAD, np.float32)

    def place(run: int) -> None:
        for number in runs[run]:
            _place(*blocks[number], cursors[run], rows, values)

    list(map_in_order(place, range(len(runs))))
    return starts, rows, values


@kernel
def _count(features: np.ndarray, counts: np.ndarray) -> None:
    for entry in range(features.size):
        counts[features[entry]] += 1


@kernel
def _place(block: SparseBlock, first_row: int, cursors: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for row in range(block.starts.size - 1):
        for entry in range(uint64(block.starts[row]), uint64(block.starts[row + 1])):
            place = uint64(cursors[block.features[entry]])
            cursors[block.features[entry]] += 1
            rows[place], values[place] = first_row + row, block.values[entry]
