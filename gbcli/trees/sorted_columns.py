"""Each feature's present values in ascending order, for cuts, for rare sparse features and for the exact method.

An entry is one uint64: the value's key above the row's number. Keys order as their floats do, so sorting entries as
integers sorts by value and then by row.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import float32, int32, int64, uint32, uint64

from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.runtime.intrinsics import bits_of_float, float_from_bits
from gbcli.runtime.jit import inlined, kernel
from gbcli.runtime.parallel import parallel_kernel, share_of
from gbcli.runtime.threads import map_in_order, thread_count
from gbcli.trees import paging

MISSING_KEY = 0xFFFFFFFF


class SortedColumns(NamedTuple):
    """Feature f has `entries[starts[f]:stops[f]]`."""

    starts: np.ndarray
    stops: np.ndarray
    entries: np.ndarray

    def runs(self, window: int, features: np.ndarray | slice = slice(None)) -> list[slice]:
        """Runs of the ascending `features` whose entries fit the window."""
        return paging.divide(window, 8 * self.starts[features], 8 * self.stops[features])

    def part(self, run: slice) -> "SortedColumns":
        return SortedColumns(self.starts[run], self.stops[run], self.entries)


@inlined
def key_of(value: float) -> int:
    bits = int64(bits_of_float(value + float32(0)))  # adding zero turns -0 into 0
    return MISSING_KEY if value != value else (bits ^ (bits >> 31 | 0x80000000)) & 0xFFFFFFFF


@inlined
def value_of(key: int) -> float:
    return float_from_bits(int32(key ^ 0x80000000 if key >> 31 else ~key))


@inlined
def make_entry(key: int, row: int) -> int:
    return uint64(key) << uint64(32) | uint64(row)


@inlined
def entry_key(entry: int) -> int:
    return int64(entry >> uint64(32))


@inlined
def entry_row(entry: int) -> int:
    return uint64(uint32(entry))


@kernel
def _write_dense_entries(values: np.ndarray, first_row: int, entries: np.ndarray, counts: np.ndarray) -> None:
    """From `values` (features, block rows), write `entries[:, first_row:]` and add the present values to `counts`."""
    for feature in range(values.shape[0]):
        present = 0
        for row in range(values.shape[1]):
            key = key_of(values[feature, row])
            entries[feature, uint64(first_row + row)] = make_entry(key, first_row + row)
            present += key != MISSING_KEY
        counts[feature] += present


def dense_entries(blocks: Iterable[DenseBlock], features: int, rows: int) -> SortedColumns:
    """Columns that still need sorting, over their whole length: missing values then come last, past `stops`."""
    entries, counts, first_row = np.empty((features, rows), np.uint64), np.zeros(features, np.int64), 0
    for block in blocks:
        _write_dense_entries(block.values, first_row, entries, counts)
        first_row += block.rows
    starts = np.arange(features) * rows
    return SortedColumns(starts, starts + counts, entries.reshape(-1))


def sort_dense(blocks: Iterable[DenseBlock], features: int, rows: int) -> SortedColumns:
    columns = dense_entries(blocks, features, rows)
    sort_spans(columns.entries, columns.starts, columns.starts + rows)
    return columns


@parallel_kernel
def _count_entries(share: int, _: int, block: SparseBlock, counts: np.ndarray) -> None:
    first, last = share_of(block.starts.size - 1, share, counts.shape[0])
    for entry in range(uint64(block.starts[first]), uint64(block.starts[last])):
        counts[share, block.features[entry]] += 1


def count_sparse(blocks: Iterable[SparseBlock], features: int) -> np.ndarray:
    """Values by feature, int64 (shares, features). Each block's rows are divided into the same number of shares."""
    counts = np.zeros((max(1, min(thread_count(), (1 << 24) // max(features, 1))), features), np.int64)
    for block in blocks:
        _count_entries(len(counts), block, counts)
    return counts


@parallel_kernel
def _scatter_entries(
    share: int, _: int, block: SparseBlock, first_row: int, cursors: np.ndarray, entries: np.ndarray
) -> None:
    """Append the share's values at `cursors[share]`, except for features whose cursor is negative."""
    first, last = share_of(block.starts.size - 1, share, cursors.shape[0])
    for row in range(first, last):
        for entry in range(uint64(block.starts[row]), uint64(block.starts[row + 1])):
            cursor = cursors[share, block.features[entry]]
            if cursor >= 0:
                entries[uint64(cursor)] = make_entry(key_of(block.values[entry]), first_row + row)
                cursors[share, block.features[entry]] = cursor + 1


def sort_sparse(blocks: Iterable[SparseBlock], counts: np.ndarray, wanted: np.ndarray, window: int) -> SortedColumns:
    """The columns of the features in the mask `wanted`; the others are empty. `counts` is from `count_sparse`.

    Each run of features that fits the window takes a pass over the blocks.
    """
    lengths = counts.sum(axis=0) * wanted
    stops = np.cumsum(lengths)
    columns = SortedColumns(stops - lengths, stops, paging.empty(int(lengths.sum()), np.uint64, window))
    for run in paging.in_turn(columns.runs(window) if columns.entries.size else ()):
        cursors, first_row, shares = np.full_like(counts, -1), 0, counts[:, run]
        cursors[:, run] = np.where(wanted[run], columns.starts[run] + np.cumsum(shares, axis=0) - shares, -1)
        for block in blocks:
            _scatter_entries(len(cursors), block, first_row, cursors, columns.entries)
            first_row += block.rows
        sort_spans(columns.entries, columns.starts[run], columns.stops[run])
    return columns


def sort_spans(entries: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Long spans are sorted on threads. Short ones would only queue for the GIL."""

    def sort(span: tuple[int, int]) -> None:
        entries[span[0] : span[1]].sort()

    lengths = stops - starts
    for chosen, mapper in ((lengths > 4096, map_in_order), ((lengths > 1) & (lengths <= 4096), map)):
        for _ in mapper(sort, zip(starts[chosen].tolist(), stops[chosen].tolist(), strict=True)):
            pass
