"""Summing gradients by bin.

A thread adds rows into a scratch histogram with the panel's lanes. Each feature is then read out of it as running
totals over its bins: the left side of every split. Totals subtract as histograms do, so they are what is stored.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64, uint64

from gbcli.runtime.intrinsics import flat, prefetch
from gbcli.runtime.jit import inlined, subroutine
from gbcli.trees.columns import LISTED, NARROW
from gbcli.trees.pairs import add_pairs, add_to_lanes, load_fixed, load_pair, make_pair, store_pair
from gbcli.trees.panels import Panels

_AHEAD = 16  # rows between a prefetch and its use


class Gradients(NamedTuple):
    """`values` is float32 (rows, 2). The scales are the powers of two that turn its columns into fixed point."""

    values: np.ndarray
    grad_scale: float
    hess_scale: float


@inlined
def fixed_pair(gradients: Gradients, row: int) -> Any:
    return load_fixed(gradients.values, row, float32(gradients.grad_scale), float32(gradients.hess_scale))


@inlined
def _prefetch_row(layout: Panels, start: int, stride: int, gradients: Gradients, row: int) -> None:
    prefetch(layout.words, start + row * stride)
    prefetch(gradients.values, 2 * row)


@subroutine
def add_rows(layout: Panels, panel: Any, rows: np.ndarray, gradients: Gradients, scratch: np.ndarray) -> None:
    """Write the histogram of `rows` over one panel into `scratch`, int64 (cells, 2). Other cells hold rubbish."""
    count, start, stride, pitch = rows.size, panel.start, int64(panel.stride), int64(panel.pitch)
    kind, words, numbers = panel.kind, int64(panel.words), flat(scratch)
    for position in range(min(count, _AHEAD)):
        _prefetch_row(layout, start, stride, gradients, rows[position])
    # A sparse panel is cleared as one lane, since most of its features have a handful of cells.
    for member in layout.members[panel.last_member - 1 if kind == LISTED else panel.first_member : panel.last_member]:
        if member.step == 1:
            for number in range(
                uint64(0 if kind == LISTED else 2 * member.source), uint64(2 * (member.source + member.lane_codes))
            ):
                numbers[number] = 0
    if kind != LISTED:
        for position in range(count):
            _prefetch_row(layout, start, stride, gradients, rows[uint64(min(position + _AHEAD, count - 1))])
            pair, first = fixed_pair(gradients, rows[position]), start + rows[position] * stride
            if kind == NARROW:
                add_to_lanes(scratch, layout.words, first, words, pair)
                continue
            for word in range(words):
                codes = int64(layout.words[uint64(first + word)])
                cell0, cell1 = 2 * word * pitch + (codes & 65535), (2 * word + 1) * pitch + (codes >> 16)
                sum0, sum1 = load_pair(scratch, cell0), load_pair(scratch, cell1)
                store_pair(scratch, cell0, add_pairs(sum0, pair))
                store_pair(scratch, cell1, add_pairs(sum1, pair))
    else:
        starts, cells = layout.row_starts[start], layout.row_cells[layout.cell_starts[start] :]
        for position in range(count):
            if position + _AHEAD < count:
                prefetch(starts, rows[position + _AHEAD])
                prefetch(gradients.values, 2 * rows[position + _AHEAD])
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
