"""Summing gradients by bin.

A thread adds rows into a scratch histogram with the panel's lanes. Each feature is then read out of it as running
totals over its bins: the left side of every split. Totals subtract as histograms do, so they are what is stored.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64, uint64

from gbcli.runtime.intrinsics import flat, prefetch
from gbcli.runtime.jit import inlined, subroutine
from gbcli.trees.columns import NARROW
from gbcli.trees.pairs import add_pairs, cell_range, load_fixed, load_pair, make_pair, store_pair
from gbcli.trees.panels import NARROW_PITCH, WORDS_IN_LINE, Panels, SparseRows

_AHEAD = 80  # rows between a prefetch and its use. At 12, a node's scattered rows took half as long again.
_BLOCK_ROWS = 2048
_FIRST_BLOCK_ROWS = 32
_STEP_ROWS = 32
_WORD_PITCH = _BLOCK_ROWS + 8
# A staged block is its rows' fixed-point pairs, then their first words, their second words and so on.
_BLOCK_SIZE = 2 * _BLOCK_ROWS + WORDS_IN_LINE * _WORD_PITCH
STAGING_CELLS = _BLOCK_SIZE  # two blocks


class Gradients(NamedTuple):
    """`values` is float32 (rows, 2). The scales are the powers of two that turn its columns into fixed point."""

    values: np.ndarray
    grad_scale: float
    hess_scale: float


@inlined
def fixed_pair(gradients: Gradients, row: int) -> Any:
    return load_fixed(gradients.values, row, float32(gradients.grad_scale), float32(gradients.hess_scale))


@inlined
def _clear(scratch: np.ndarray, first: int, last: int) -> None:
    numbers = flat(scratch)
    for number in range(uint64(2 * first), uint64(2 * last)):
        numbers[number] = 0


@inlined
def _add_to_four_lanes(scratch: np.ndarray, first: int, pitch: int, codes: int, bits: int, pair: Any) -> None:
    """All loads come before the stores, so that none waits to learn a store's address."""
    mask = (1 << bits) - 1
    cell0, cell1 = first + (codes & mask), first + pitch + (codes >> bits & mask)
    cell2, cell3 = first + 2 * pitch + (codes >> 2 * bits & mask), first + 3 * pitch + (codes >> 3 * bits & mask)
    sum0, sum1 = load_pair(scratch, cell0), load_pair(scratch, cell1)
    sum2, sum3 = load_pair(scratch, cell2), load_pair(scratch, cell3)
    store_pair(scratch, cell0, add_pairs(sum0, pair))
    store_pair(scratch, cell1, add_pairs(sum1, pair))
    store_pair(scratch, cell2, add_pairs(sum2, pair))
    store_pair(scratch, cell3, add_pairs(sum3, pair))


@subroutine
def add_packed_rows(
    layout: Panels, panel: Any, rows: np.ndarray, gradients: Gradients, scratch: np.ndarray, staging: np.ndarray
) -> None:
    """Write the histogram of `rows` into the panel's lanes of `scratch`. It and `staging` are int64 (cells, 2).

    A block of rows is added one word at a time, because the cells of one word's lanes fit the first cache. Meanwhile
    the next block is copied into `staging`, a few rows at each step, so that waiting for memory overlaps the adding.
    Blocks start small and double, since nothing hides the copying of the first.
    """
    count, origin, stride, pitch = rows.size, panel.start, int64(panel.stride), int64(panel.pitch)
    is_narrow, lanes, words, staged = panel.kind == NARROW, int64(panel.lanes), int64(panel.words), flat(staging)
    for position in range(min(count, _AHEAD)):
        prefetch(layout.words, origin + rows[position] * stride)
        prefetch(gradients.values, 2 * rows[position])
    for member in layout.members[panel.first_member : panel.last_member]:
        if member.step == 1:
            _clear(scratch, member.source, member.source + member.lane_codes)
    size = copied = block = 0
    while size or copied < count:
        next_start, next_size = copied, min(max(2 * size, _FIRST_BLOCK_ROWS), _BLOCK_ROWS, count - copied)
        next_block, steps = _BLOCK_SIZE - block, max(1, (size + _STEP_ROWS - 1) // _STEP_ROWS)
        quota = (next_size + words * steps - 1) // (words * steps)
        for word in range(words):
            codes_at = block + 2 * _BLOCK_ROWS + word * _WORD_PITCH
            cells = cell_range(scratch, word * (8 if is_narrow else 4) * pitch, (8 if is_narrow else 4) * pitch)
            for step in range(steps):
                stop = min(copied + quota, next_start + next_size)
                while copied < stop:
                    ahead, row = rows[uint64(min(copied + _AHEAD, count - 1))], rows[uint64(copied)]
                    prefetch(layout.words, origin + ahead * stride)
                    prefetch(gradients.values, 2 * ahead)
                    store_pair(staging, (next_block >> 1) + copied - next_start, fixed_pair(gradients, row))
                    target = next_block + 2 * _BLOCK_ROWS + copied - next_start
                    for part in range(WORDS_IN_LINE):
                        staged[uint64(target + part * _WORD_PITCH)] = layout.words[uint64(origin + row * stride + part)]
                        if part + 1 == words:
                            break
                    copied += 1
                first, last = step * _STEP_ROWS, min(size, (step + 1) * _STEP_ROWS)
                if not is_narrow:
                    for at in range(first, last):
                        codes, pair = staged[uint64(codes_at + at)], load_pair(staging, (block >> 1) + at)
                        _add_to_four_lanes(cells, 0, pitch, codes, 16, pair)
                elif lanes - 8 * word <= 4:
                    for at in range(first, last):
                        codes, pair = staged[uint64(codes_at + at)], load_pair(staging, (block >> 1) + at)
                        _add_to_four_lanes(cells, 0, NARROW_PITCH, codes, 8, pair)
                else:
                    for at in range(first, last):
                        codes, pair = staged[uint64(codes_at + at)], load_pair(staging, (block >> 1) + at)
                        _add_to_four_lanes(cells, 0, NARROW_PITCH, codes, 8, pair)
                        _add_to_four_lanes(cells, 4 * NARROW_PITCH, NARROW_PITCH, codes >> 32, 8, pair)
        size, block = next_size, next_block


@subroutine
def add_sparse_rows(
    lists: SparseRows, members: np.ndarray, panel: Any, rows: np.ndarray, gradients: Gradients, scratch: np.ndarray
) -> None:
    """Write the histogram of `rows` into the panel's cells of `scratch`, int64 (cells, 2)."""
    last = members[panel.last_member - 1]
    _clear(scratch, 0, last.source + last.lane_codes)
    starts, cells = lists.row_starts[panel.start], lists.cells[lists.panel_starts[panel.start] :]
    for position in range(rows.size):
        if position + _AHEAD < rows.size:
            prefetch(starts, rows[position + _AHEAD])
            prefetch(gradients.values, 2 * rows[position + _AHEAD // 2])
            prefetch(cells, starts[rows[position + _AHEAD // 2]])
        row = rows[position]
        pair = fixed_pair(gradients, row)
        for entry in range(uint64(starts[row]), uint64(starts[row + uint64(1)])):
            store_pair(scratch, cells[entry], add_pairs(load_pair(scratch, cells[entry]), pair))


@inlined
def write_totals(scratch: np.ndarray, member: Any, codes: int, totals: np.ndarray) -> None:
    """Write one feature's running totals, int64 (bins, 2), summing over the features that share its lane."""
    running, source, step, lane_codes = make_pair(0, 0), int64(member.source), int64(member.step), member.lane_codes
    if lane_codes == codes:
        for code in range(totals.shape[0]):
            running = add_pairs(running, load_pair(scratch, source + code))
            store_pair(totals, code, running)
        return
    for code in range(totals.shape[0]):
        first = code * step
        while first < lane_codes:
            for cell in range(source + first, source + first + step):
                running = add_pairs(running, load_pair(scratch, cell))
            first += step * codes
        store_pair(totals, code, running)
