"""Rows laid out for building histograms.

A panel is a group of features whose histogram one thread builds in one pass over some rows. A packed panel stores
each row's codes side by side within one cache line, in lanes of 8 or 16 bits. Features with few codes share a lane,
as the digits of one number, so that one addition serves them all. A sparse panel lists the cells of each row.

Packed panels are a copy of the columns, made again whenever a tree draws other features.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint16, uint64

from gbcli.runtime import ranks
from gbcli.runtime.intrinsics import stack_array, use_widest_vectors
from gbcli.runtime.memory import CACHE_LINE
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows
from gbcli.trees import paging
from gbcli.trees.columns import LISTED, NARROW, WIDE, Columns, make_stripe, stripe_spans
from gbcli.trees.sorted_columns import SortedColumns, entry_key, entry_row

PANEL = np.dtype(
    [
        ("start", "i8"),  # packed: the first word in `words`. Sparse: its row in `row_starts`.
        ("kind", "i4"),  # the kind of its features
        ("first_member", "i4"),
        ("last_member", "i4"),
        ("lanes", "i4"),
        ("words", "i4"),  # uint64 words used in each row
        ("stride", "i4"),  # words from one row to the next
        ("pitch", "i4"),  # cells from one lane to the next in the thread's scratch histogram
    ]
)

MEMBER = np.dtype(
    [
        ("offset", "i8"),  # of the feature's bins in a stored histogram
        ("feature", "i4"),
        ("lane", "i4"),
        ("source", "i4"),  # the lane's first cell in the scratch histogram
        ("lane_codes", "i4"),  # the product of the code counts of all the lane's features
        ("step", "i4"),  # what this feature's code is multiplied by in the lane
        ("panel", "i4"),
    ]
)

NARROW_PITCH = 256 + 4  # at a power of two, the lanes would compete for the same sets of the cache
WORDS_IN_LINE = CACHE_LINE // 8
_WIDE_PANEL_CELLS = 1 << 15
_SPARSE_PANEL_CELLS = 1 << 15
MOST_SPARSE_BINS = 65536 - _SPARSE_PANEL_CELLS
_RUN = 512  # rows packed at a time


class Panels(NamedTuple):
    panels: np.ndarray
    members: np.ndarray
    words: np.ndarray  # uint64: the packed panels


class SparseRows(NamedTuple):
    row_starts: np.ndarray  # uint32 (sparse panels, rows + 1), into the panel's part of `cells`
    panel_starts: np.ndarray  # int64 (sparse panels,): where that part begins
    cells: np.ndarray  # uint16


class PanelMaker:
    """Lays out the coded features that a tree drew, and the listed features in the mask `by_rows`."""

    def __init__(self, columns: Columns, by_rows: np.ndarray) -> None:
        self._columns = columns
        self.all_rows = ranks.total(columns.rows)  # the order of the members must be the same on every rank
        self._words = np.empty(0, np.uint64)
        self._sparse_members = _sparse_members(columns, np.flatnonzero(by_rows))
        self.sparse_rows = _list_rows(columns, self._sparse_members) if by_rows.any() else None

    def lay_out(self, drawn: np.ndarray) -> Panels:
        """`drawn` is a mask of features. The result replaces the previous one, whose memory it reuses."""
        features, rows = self._columns.features, self._columns.rows
        panels: list[tuple[int, ...]] = []
        members: list[tuple[int, ...]] = []
        start, line_words = 0, _words_that_fit(rows, self._columns.window)
        for kind in (NARROW, WIDE):
            chosen = np.flatnonzero(drawn & (features["kind"] == kind) & (features["codes"] > 1))
            for lanes, pitch in _panel_lanes(kind, chosen, features["codes"][chosen], self.all_rows, line_words):
                words = -(-len(lanes) // (8 if kind == NARROW else 4))
                stride, first_member = 1 << (words - 1).bit_length(), len(members)
                for number, (lane_codes, *sharers) in enumerate(lanes):
                    members += [(0, f, number, number * pitch, lane_codes, step, len(panels)) for f, step in sharers]
                panels.append((start, kind, first_member, len(members), len(lanes), words, stride, pitch))
                start += -(-rows * stride // CACHE_LINE) * CACHE_LINE
        if start > self._words.size:
            self._words = paging.empty(start, np.uint64, self._columns.window)
        packed = len(panels)
        sparse = self._sparse_members[drawn[self._sparse_members["feature"]]]
        numbers, firsts, counts = np.unique(sparse["panel"], return_index=True, return_counts=True)
        for number, first, count in zip(numbers, firsts + len(members), counts, strict=True):
            panels.append((number, LISTED, first, first + count, 0, 0, 0, 0))
        all_members = np.concatenate((np.array(members, MEMBER), sparse))
        bins = features["bins"][all_members["feature"]]
        all_members["offset"] = np.cumsum(bins) - bins
        layout = Panels(np.array(panels, PANEL), all_members, self._words)
        if self._columns.window:
            _pack_by_stripes(self._columns, layout._replace(panels=layout.panels[:packed]))
        else:
            _pack(row_tasks(rows) if packed else 0, self._columns, layout, packed)
        return layout

    def runs(self, layout: Panels) -> list[Panels]:
        """The layout, in parts whose panels fit the window. Sparse panels, which are in memory, take none of it."""
        sizes = 8 * self._columns.rows * layout.panels["stride"].astype(np.int64)
        stops = np.maximum.accumulate((8 * layout.panels["start"] + sizes) * (layout.panels["kind"] != LISTED))
        starts = stops - sizes
        return [
            layout._replace(panels=layout.panels[run]) for run in paging.divide(self._columns.window, starts, stops)
        ]

    @property
    def scratch_cells(self) -> int:
        """The size of a scratch histogram that any panel fits in, its padding lanes included."""
        features, sparse = self._columns.features, self._sparse_members
        widest = features["codes"][features["kind"] == WIDE].max(initial=0)
        sparse_cells = (sparse["source"] + sparse["lane_codes"]).max(initial=0)
        return int(max(CACHE_LINE * NARROW_PITCH, _WIDE_PANEL_CELLS + 4 * (widest + 4) if widest else 0, sparse_cells))


def _words_that_fit(rows: int, window: int) -> int:
    """The most words in a row of a panel, a power of two."""
    words = (window - 2 * paging.GRANULE) // (8 * max(rows, 1)) if window else WORDS_IN_LINE
    return 1 << (max(1, min(words, WORDS_IN_LINE)).bit_length() - 1)


def _panel_lanes(
    kind: int, features: np.ndarray, codes: np.ndarray, rows: int, words: int
) -> list[tuple[list[list], int]]:
    """Each panel's lanes and their pitch. A lane is its number of codes, then (feature, step) for each feature."""
    # Unfolding a shared lane costs a pass over its cells at every node, which only pays with enough rows.
    most_shared = min(256, rows // 64)
    lanes: list[list] = []
    order = np.argsort(codes, kind="stable")
    waiting = list(zip(features[order].tolist(), codes[order].tolist(), strict=True))
    smallest = 0
    while smallest < len(waiting):
        feature, count = waiting.pop()
        lane: list = [count, (feature, 1)]
        while smallest < len(waiting) and lane[0] * waiting[smallest][1] <= most_shared:
            lane.append((waiting[smallest][0], lane[0]))
            lane[0] *= waiting[smallest][1]
            smallest += 1
        lanes.append(lane)
    panels, first = [], 0
    while first < len(lanes):
        pitch = NARROW_PITCH if kind == NARROW else lanes[first][0] + 4
        width = 8 * words if kind == NARROW else min(4 * words, max(4, _WIDE_PANEL_CELLS // pitch))
        panels.append((lanes[first : first + width], pitch))
        first += width
    return panels


def _pack_by_stripes(columns: Columns, layout: Panels) -> None:
    """Pack from columns on disk. The layout has only packed panels."""
    for number, panel in enumerate(layout.panels):
        coded = np.sort(layout.members["feature"][panel["first_member"] : panel["last_member"]])
        stripe = make_stripe(columns, coded)
        for first_row in paging.in_turn(range(0, columns.rows, stripe.rows)):
            rows = min(stripe.rows, columns.rows - first_row)
            for stored, copy in stripe_spans(columns, stripe, coded, first_row, rows):
                copy[:] = stored
            part = Panels(layout.panels[number:], layout.members, layout.words[first_row * int(panel["stride"]) :])
            _pack(row_tasks(rows), stripe._replace(rows=rows), part, 1)


@parallel_kernel
def _pack(task: int, _: int, columns: Columns, layout: Panels, packed_panels: int) -> None:
    """Write the task's rows of `layout.words`."""
    use_widest_vectors()
    run = stack_array(_RUN, np.uint64)
    first_row, last_row = task_rows(task, columns.rows)
    for panel in layout.panels[:packed_panels]:
        lanes_in_word, lane_bits = (8, 8) if panel.kind == NARROW else (4, 16)
        for start in range(int64(first_row), int64(last_row), _RUN):
            count, position = min(_RUN, int64(last_row) - start), panel.first_member
            for word in range(panel.words):
                for row in range(count):
                    run[row] = 0
                while position < panel.last_member and layout.members[position].lane // lanes_in_word == word:
                    member = layout.members[position]
                    step, shift = uint16(member.step), uint64(member.lane % lanes_in_word * lane_bits)
                    column = columns.features[member.feature].start
                    if panel.kind == NARROW:
                        narrow = columns.narrow[column + start :]
                        for row in range(count):
                            run[row] += uint64(uint16(narrow[row] * step)) << shift
                    else:
                        wide = columns.wide[column // 2 + start :]
                        for row in range(count):
                            run[row] += uint64(wide[row]) << shift
                    position += 1
                for row in range(count):
                    layout.words[uint64(panel.start + (start + row) * panel.stride + word)] = run[row]


def _sparse_members(columns: Columns, features: np.ndarray) -> np.ndarray:
    """Fill panels in turn, each with about `_SPARSE_PANEL_CELLS` cells and fewer than 2**32 entries.

    Features come in order of their bin counts, so that the short loops over their bins end predictably.
    """
    features = features[np.argsort(columns.features["bins"][features], kind="stable")]
    members = np.zeros(features.size, MEMBER)
    bins = columns.features["bins"][features].astype(np.int64)
    lengths = (columns.listed.stops - columns.listed.starts)[features]
    starts = np.cumsum(bins) - bins
    _, firsts, panel = np.unique(
        starts // _SPARSE_PANEL_CELLS + (np.cumsum(lengths) >> 31), return_index=True, return_inverse=True
    )
    members["feature"], members["panel"], members["source"] = features, panel, starts - starts[firsts][panel]
    members["lane_codes"], members["step"] = bins, 1
    return members


def fits_sparse_panel(features: np.ndarray) -> np.ndarray:
    """A mask of the features whose cells, wherever in a panel they begin, can be numbered in 16 bits."""
    return (features["kind"] == LISTED) & (features["bins"] > 0) & (features["bins"] <= MOST_SPARSE_BINS)


def _list_rows(columns: Columns, members: np.ndarray) -> SparseRows:
    count = int(members["panel"].max()) + 1
    firsts = np.searchsorted(members["panel"], np.arange(count + 1))
    lengths = (columns.listed.stops - columns.listed.starts)[members["feature"]]
    starts = np.concatenate(([0], np.cumsum(lengths)))[firsts]
    lists = SparseRows(np.zeros((count, columns.rows + 1), np.uint32), starts, np.empty(starts[-1], np.uint16))
    _write_row_lists(count, columns.listed, members, firsts, lists)
    return lists


@parallel_kernel
def _write_row_lists(
    panel: int, _: int, listed: SortedColumns, members: np.ndarray, firsts: np.ndarray, lists: SparseRows
) -> None:
    """Transpose a panel's entries by counting. Filling each row from its end leaves its cursor at its start."""
    cursors, cells = lists.row_starts[panel], lists.cells[lists.panel_starts[panel] :]
    for member in members[firsts[panel] : firsts[panel + 1]]:
        for entry in listed.entries[listed.starts[member.feature] : listed.stops[member.feature]]:
            cursors[entry_row(entry)] += 1
    for row in range(1, cursors.size):
        cursors[row] += cursors[row - 1]
    for member in members[firsts[panel] : firsts[panel + 1]]:
        for entry in listed.entries[listed.starts[member.feature] : listed.stops[member.feature]]:
            cursors[entry_row(entry)] -= 1
            cells[cursors[entry_row(entry)]] = member.source + entry_key(entry)
