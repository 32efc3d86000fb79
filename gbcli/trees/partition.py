"""Which rows each node has.

All rows are in one array, the tree's sample first. A node has one ascending span of the sample and one of the rest,
and splitting it divides each span in place. Threads take a long span in pieces, in two passes:

    rows     | a B c D | E f g H |      capitals go right
    scratch  | a c D B | f g H E |      1. each piece is divided on its own, filling the right side from its end
    rows     | a c f g   B D E H |      2. each piece copies its sides to where the counts before it say
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from gbcli.model.tree import NO_CHILD
from gbcli.runtime.intrinsics import two_bytes, use_widest_vectors
from gbcli.runtime.jit import inlined, kernel, subroutine
from gbcli.runtime.parallel import parallel_kernel, share_of
from gbcli.runtime.threads import thread_count
from gbcli.trees import paging
from gbcli.trees.columns import LISTED, WIDE, Columns, code_widths, has_listed
from gbcli.trees.nodes import NodeTable, enlarged

SAMPLED, UNSAMPLED = range(2)
UNMARKED, MARKED_LEFT, MARKED_RIGHT = range(3)
NO_ROWS = -1  # the span of a node whose parent's rows were not divided

_PIECE_ROWS = 32768
_PIECE = np.dtype([(name, "i4") for name in ("node", "part", "start", "stop", "first", "last", "lefts")])


class RowLists(NamedTuple):
    rows: np.ndarray  # uint32
    scratch: np.ndarray  # uint32, as long as `rows`
    spans: np.ndarray  # int32 (nodes, SAMPLED or UNSAMPLED, start and stop)
    slots: np.ndarray  # int32 by node: where its histogram is kept
    marks: np.ndarray  # uint8 by row: its side in a split on a listed feature. Empty without such features.
    sides: np.ndarray  # uint8 (threads, codes): scratch for the side that each code goes to

    @staticmethod
    def of(columns: Columns) -> "RowLists":
        marks = np.zeros(columns.rows + 1 if has_listed(columns) else 0, np.uint8)
        sides = np.empty((thread_count(), int(columns.features["bins"].max(initial=0)) + 128), np.uint8)
        rows, scratch = (np.empty(columns.rows, np.uint32) for _ in range(2))
        return RowLists(rows, scratch, np.zeros((1, 2, 2), np.int32), np.zeros(1, np.int32), marks, sides)

    def with_room(self, nodes: int) -> "RowLists":
        if nodes <= self.slots.size:
            return self
        return self._replace(spans=enlarged(self.spans, nodes), slots=enlarged(self.slots, nodes))


@subroutine
def _write_sides(table: NodeTable, node: int, feature: Any, goes_left: np.ndarray) -> None:
    """For each code of the split's feature, or each mark, write 1 if it goes left and 0 if not."""
    split = table.splits[node]
    if feature.kind == LISTED:
        goes_left[UNMARKED], goes_left[MARKED_LEFT], goes_left[MARKED_RIGHT] = split.default_left, 1, 0
        return
    last_left = split.bin
    if feature.categorical:
        for code in range(feature.bins):
            goes_left[code] = ~table.right_sets[node, code >> 6] >> uint64(code & 63) & uint64(1)
    else:
        for code in range(feature.bins):
            goes_left[code] = code <= last_left
    goes_left[feature.bins] = split.default_left


@inlined
def _goes_left(codes: np.ndarray, is_wide: int, sides: np.ndarray, row: int) -> int:
    """Reading two bytes and masking serves both widths with one loop, which memory and not arithmetic limits."""
    return uint64(sides[uint64(two_bytes(codes, row << is_wide) & 255 + 65280 * is_wide)])


def partition(table: NodeTable, parents: np.ndarray, columns: Columns, lists: RowLists) -> None:
    """Give the children of `parents` their rows. Where both are leaves, `add_leaves` tells them apart instead.

    That would read the columns of all such parents at once, so with columns on disk every parent is divided here.
    """
    pieces = np.empty(2 * parents.size + columns.rows // _PIECE_ROWS, _PIECE)
    for run in paging.in_turn(_by_column(table, parents, columns) if columns.window else (parents,)):
        count, shared = _plan(table, run, columns.features, columns.window > 0, lists.spans, pieces)
        _partition_pieces(count, pieces, False, table, columns.features, columns.narrow, lists)
        _partition_pieces(shared, pieces, True, table, columns.features, columns.narrow, lists)


def _by_column(table: NodeTable, parents: np.ndarray, columns: Columns) -> list[np.ndarray]:
    """`parents` in runs whose split features' columns fit the window."""
    features = columns.features[table.splits["feature"][parents]]
    starts = features["start"]
    stops = starts + columns.rows * code_widths(features) * (features["kind"] != LISTED)
    order = np.lexsort((stops, starts))
    return [parents[order[run]] for run in paging.divide(columns.window, starts[order], stops[order])]


@kernel
def _plan(
    table: NodeTable,
    parents: np.ndarray,
    features: np.ndarray,
    divides_all: bool,
    spans: np.ndarray,
    pieces: np.ndarray,
) -> tuple[int, int]:
    """Write the pieces, those that share a span first. Return how many there are, and how many of them share."""
    count = shared = 0
    for wants_shared in (True, False):
        shared = count
        for node in parents:
            left = table.nodes[node].left
            is_needed = table.nodes[left].searchable or table.nodes[left + 1].searchable
            is_needed = is_needed != 0 or divides_all or features[table.splits[node].feature].kind == LISTED
            for part in range(2):
                start, rows = spans[node, part, 0], spans[node, part, 1] - spans[node, part, 0]
                shares = (rows + _PIECE_ROWS - 1) // _PIECE_ROWS if is_needed else 0
                if not shares:
                    for position in range(4):
                        spans[left + (position >> 1), part, position & 1] = start if is_needed else NO_ROWS
                elif (shares > 1) == wants_shared:
                    for share in range(shares):
                        piece, span = pieces[count + share], share_of(rows, share, shares)
                        piece.node, piece.part, piece.start, piece.stop = node, part, start + span[0], start + span[1]
                        piece.first, piece.last = count, count + shares
                    count += shares
    return count, shared


@parallel_kernel
def _partition_pieces(
    task: int,
    thread: int,
    pieces: np.ndarray,
    copying: bool,
    table: NodeTable,
    features: np.ndarray,
    codes: np.ndarray,
    lists: RowLists,
) -> None:
    """One pass for one piece, or both if it has its span to itself. The first piece writes the children's spans."""
    use_widest_vectors()
    piece = pieces[task]
    divided = lists.scratch[piece.start : piece.stop]
    if not copying:
        feature, goes_left = features[table.splits[piece.node].feature], lists.sides[thread]
        _write_sides(table, piece.node, feature, goes_left)
        rows, is_wide = lists.rows[piece.start : piece.stop], int64(feature.kind == WIDE)
        column = lists.marks if feature.kind == LISTED else codes[feature.start :]
        # Each row is written at both ends and only one of them advances, so no branch is mispredicted.
        front, back = uint64(0), uint64(rows.size - 1)
        for position in range(rows.size):
            row = rows[position]
            is_left = _goes_left(column, is_wide, goes_left, row)
            divided[front] = divided[back] = row
            front, back = front + is_left, back + is_left - uint64(1)
        piece.lefts = front
        if piece.last - piece.first > 1:
            return
    start, lefts_before, lefts = pieces[piece.first].start, 0, 0
    for other in range(piece.first, piece.last):
        lefts_before = lefts if other == task else lefts_before
        lefts += pieces[other].lefts
    left_rows, right_rows = lists.rows[start + lefts_before :], lists.rows[piece.start + lefts - lefts_before :]
    for position in range(piece.lefts):
        left_rows[position] = divided[position]
    for position in range(divided.size - piece.lefts):
        right_rows[position] = divided[uint64(divided.size - 1 - position)]
    if task == piece.first:
        left, part = table.nodes[piece.node].left, piece.part
        lists.spans[left, part, 0], lists.spans[left + 1, part, 1] = start, pieces[piece.last - 1].stop
        lists.spans[left, part, 1] = lists.spans[left + 1, part, 0] = start + lefts


def add_leaves(table: NodeTable, values: np.ndarray, columns: Columns, lists: RowLists, margin: np.ndarray) -> None:
    """Add to each row's margin the float32 `values` entry of the grown node that it ends in."""
    tasks = max(1, min(columns.rows // (values.size * 128), columns.rows // _PIECE_ROWS))
    tasks = max(tasks, min(thread_count(), columns.rows // 4096))
    _add_leaves(tasks, tasks, table, values, columns.features, columns.narrow, lists, margin)


@inlined
def _first_at_least(rows: np.ndarray, row: int) -> int:
    low, high = 0, rows.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[uint64(middle)] < row else (low, middle)
    return low


@parallel_kernel
def _add_leaves(
    task: int,
    thread: int,
    tasks: int,
    table: NodeTable,
    values: np.ndarray,
    features: np.ndarray,
    codes: np.ndarray,
    lists: RowLists,
    margin: np.ndarray,
) -> None:
    """A task takes a range of rows through all the leaves, so that its margins stay in its own cache."""
    first_row, last_row = share_of(margin.size, task, tasks)
    for node in range(values.size):
        left = table.nodes[node].left
        if lists.spans[node, 0, 0] == NO_ROWS or (left != NO_CHILD and lists.spans[left, 0, 0] != NO_ROWS):
            continue
        for part in range(2):
            rows = lists.rows[lists.spans[node, part, 0] : lists.spans[node, part, 1]]
            rows = rows[_first_at_least(rows, first_row) : _first_at_least(rows, last_row)]
            if left == NO_CHILD:
                value = values[node]
                for position in range(rows.size):
                    margin[rows[position]] += value
            elif rows.size:
                feature, sides = features[table.splits[node].feature], lists.sides[thread]
                _write_sides(table, node, feature, sides)
                column, is_wide, children = codes[feature.start :], int64(feature.kind == WIDE), values[left:]
                for position in range(rows.size):
                    row = rows[position]
                    margin[row] += children[uint64(1) - _goes_left(column, is_wide, sides, row)]
