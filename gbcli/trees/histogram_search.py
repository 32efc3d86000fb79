"""Searching a batch of nodes through histograms: which to build, which to subtract, which to keep."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gbcli.runtime import ranks
from gbcli.runtime.intrinsics import flat, use_widest_vectors
from gbcli.runtime.jit import inlined, kernel
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.parallel import parallel_kernel, share_of, share_tasks
from gbcli.runtime.threads import thread_count
from gbcli.trees import paging
from gbcli.trees.candidates import Search, may_split
from gbcli.trees.category_scan import KEYS_PER_CATEGORY, scan_categorical
from gbcli.trees.columns import LISTED, Columns
from gbcli.trees.gain import NO_FEATURE, make_sieve
from gbcli.trees.histograms import STAGING_CELLS, Gradients, add_packed_rows, add_sparse_rows, write_totals
from gbcli.trees.nodes import NodeTable
from gbcli.trees.pairs import cell_range
from gbcli.trees.panels import PanelMaker, Panels, SparseRows
from gbcli.trees.partition import SAMPLED, RowLists
from gbcli.trees.rank_sums import exchange_slots, run_across_ranks, with_total_sizes
from gbcli.trees.room import POOL_BYTES
from gbcli.trees.scan import any_passes, scan_numeric

_MOST_SLOTS = 4096
_NONE = -1
_TASKS_PER_THREAD = 4
_LEAST_PIECE_ROWS = 2048

# A job builds the histogram of some of a node's rows. If those are all of them it goes on to search the node, and its
# sibling by subtraction. Otherwise it leaves a partial histogram, and a merging job adds those up and searches.
_JOB = np.dtype(
    [
        ("node", "i4"),
        ("sibling", "i4"),  # or _NONE
        ("start", "i4"),  # in the row lists or, for a merging job, among the slots of partial histograms
        ("stop", "i4"),
        ("slot", "i4"),  # where the histogram is stored, or _NONE
        ("parent_slot", "i4"),  # the sibling's histogram takes the parent's place
        ("partial", "i4"),
    ]
)


class _Space(NamedTuple):
    pool: np.ndarray  # int64 (slots, cells, 2): first the partial histograms, then the kept ones
    scratch: np.ndarray  # int64 (threads, cells, 2)
    staging: np.ndarray  # int64 (threads, STAGING_CELLS, 2)
    totals: np.ndarray  # int64 (threads, bins, 2): one feature of a histogram that is not kept
    bounds: np.ndarray  # int32 (threads, bins)


class _Limits(NamedTuple):
    partial_slots: int
    pieces: int  # how many the batch's rows should fall into
    keep_rows: int  # a histogram of fewer rows is quicker to build again than to store
    keep_depth: int  # the children of a node this deep are not searched


class HistogramSearch:
    def __init__(self, columns: Columns, by_rows: np.ndarray, max_depth: int) -> None:
        """Covers the coded features, and the listed ones in the mask `by_rows`."""
        self._columns, self._max_depth = columns, max_depth
        self._maker = PanelMaker(columns, by_rows)
        self._drawn: np.ndarray | None = None
        self._cells = np.empty(0, np.int64)
        threads, bins = thread_count(), -(-int(columns.features["bins"].max(initial=1)) // 16) * 16
        self._buffers = (
            aligned_empty((threads, -(-self._maker.scratch_cells // 4) * 4, 2), np.int64),
            aligned_empty((threads, STAGING_CELLS, 2), np.int64),
            aligned_empty((threads, bins, 2), np.int64),
            aligned_empty((threads, bins), np.int32),
        )
        keys = (
            np.empty((threads, KEYS_PER_CATEGORY * bins), np.uint64) if columns.features["categorical"].any() else None
        )
        self._extras = keys, self._maker.sparse_rows

    def start_tree(self, drawn: np.ndarray) -> None:
        """`drawn` masks the tree's features. Passing the same array again keeps the layout."""
        if drawn is not self._drawn:
            self._drawn, self._layout = drawn, self._maker.lay_out(drawn)
            self._runs = self._maker.runs(self._layout)
            self._size_pool()
        self._owners[:] = _NONE

    def _size_pool(self) -> None:
        panels, members = self._layout.panels, self._layout.members
        cells = max(4, -(-int(self._columns.features["bins"][members["feature"]].sum()) // 4) * 4)
        panels_at_once, affordable = max(1, panels.size // max(1, len(self._runs))), self._columns.pool // (16 * cells)
        pieces = 1 if thread_count() == 1 else -(-_TASKS_PER_THREAD * thread_count() // panels_at_once)
        pieces = min(pieces, max(1, affordable // 4))
        partial_slots = 2 * pieces if pieces > 1 else 0
        most_kept = min(_MOST_SLOTS, POOL_BYTES // (16 * cells), 1 << min(self._max_depth, 12))
        kept_slots = min(ranks.gather(max(0, min(most_kept, affordable - partial_slots))))  # all ranks keep the same
        partial_slots += exchange_slots(cells) if ranks.count() > 1 else 0
        slots = partial_slots + kept_slots
        size = (slots + 1) * cells * 2  # the last slot is what _NONE indexes; its pages are never touched
        if self._cells.size < size:
            self._cells = aligned_empty((size,), np.int64)
        self._space = _Space(self._cells[:size].reshape(-1, cells, 2), *self._buffers)
        self._owners = np.empty(slots, np.int32)
        sparse_entries = self._maker.sparse_rows.cells.size if self._maker.sparse_rows else 0
        additions_per_row = int(panels["lanes"].sum()) + sparse_entries / self._maker.all_rows + 8
        self._limits = _Limits(partial_slots, pieces, int(2 * cells / additions_per_row), self._max_depth - 1)

    def search(self, search: Search, lists: RowLists, gradients: Gradients) -> None:
        """Improve the threads' candidates. The batch is the root, or pairs of siblings."""
        panels, members = self._layout.panels.size, self._layout.members.size
        if not panels:
            return
        jobs = np.empty((2, search.last - search.first + self._limits.partial_slots), _JOB)
        shared = (search, self._columns.features, lists.rows, gradients, self._space, *self._extras)

        def run(batch: np.ndarray, merging: bool) -> None:
            for layout in (self._layout,) if merging else paging.in_turn(self._runs):
                shares = share_tasks(members) if merging else layout.panels.size
                _run_jobs(batch.size * shares, batch, shares, merging, layout, *shared)

        if ranks.count() == 1:
            builds, merges = _plan(search.table, search.first, search.last, lists, self._limits, self._owners, jobs)
            run(jobs[0, :builds], False)
            run(jobs[1, :merges], True)
            return
        # A kept histogram spares the ranks an exchange, however few its rows.
        limits = self._limits._replace(pieces=1, keep_rows=0)
        is_searched = search.table.nodes["searchable"][search.first : search.last].any()
        sized = with_total_sizes(lists, search.first, search.last, self._maker.all_rows) if is_searched else lists
        nodes, _ = _plan(search.table, search.first, search.last, sized, limits, self._owners, jobs)
        run_across_ranks(jobs[0, :nodes], lists, self._space.pool, self._limits.pieces, run)


@inlined
def _sampled_rows(lists: RowLists, node: int) -> int:
    return int64(lists.spans[node, SAMPLED, 1] - lists.spans[node, SAMPLED, 0])


@kernel
def _plan(
    table: NodeTable, first: int, last: int, lists: RowLists, limits: _Limits, owners: np.ndarray, jobs: np.ndarray
) -> tuple[int, int]:
    """Write the building jobs into `jobs[0]` and the merging jobs into `jobs[1]`, and return their numbers.

    `owners` has the node whose histogram each slot holds, and `lists.slots` is the reverse.
    """
    for slot in range(limits.partial_slots, owners.size):
        owner = owners[slot]
        if owner != _NONE and (lists.slots[owner] != slot or table.splits[owner].feature == NO_FEATURE):
            owners[slot] = _NONE
    whole, count, total_rows, free = jobs[1], 0, 0, limits.partial_slots
    for node in range(first, last):
        lists.slots[node] = _NONE
    for node in range(first, last):
        sibling = first + (node - first ^ 1) if node else node
        parent_slot = lists.slots[table.nodes[node].parent] if node else _NONE
        excess = 2 * (_sampled_rows(lists, node) - _sampled_rows(lists, sibling)) + node - sibling
        subtracts = parent_slot != _NONE and table.nodes[node if excess > 0 else sibling].searchable != 0
        if (subtracts and excess > 0) or not (subtracts or table.nodes[node].searchable):
            continue
        job = whole[count]
        job.node, job.sibling, job.parent_slot = node, sibling if subtracts else _NONE, parent_slot
        job.start, job.stop = lists.spans[node, SAMPLED, 0], lists.spans[node, SAMPLED, 1]
        job.slot, job.partial = _NONE, 0
        count, total_rows = count + 1, total_rows + _sampled_rows(lists, node)
        if table.nodes[node].depth >= limits.keep_depth:
            continue
        if subtracts and _sampled_rows(lists, sibling) >= limits.keep_rows:
            lists.slots[sibling], owners[parent_slot] = parent_slot, sibling
        if table.nodes[node].searchable and _sampled_rows(lists, node) >= limits.keep_rows:
            while free < owners.size and owners[free] != _NONE:
                free += 1
            if free < owners.size:
                job.slot, lists.slots[node], owners[free] = free, free, node
    for node in range(max(first, 1), last):
        lists.slots[table.nodes[node].parent] = _NONE

    piece_rows = max(_LEAST_PIECE_ROWS, -(-total_rows // limits.pieces))
    builds = merges = partials = 0
    for position in range(count):
        job = whole[position]
        start, rows = job.start, job.stop - job.start
        pieces = max(1, -(-rows // piece_rows))
        for piece in range(pieces):
            jobs[0, builds] = job
            if pieces > 1:
                build, span = jobs[0, builds], share_of(rows, piece, pieces)
                build.start, build.stop, build.slot, build.partial = (
                    start + span[0],
                    start + span[1],
                    partials + piece,
                    1,
                )
            builds += 1
        if pieces > 1:
            job.start, job.stop = partials, partials + pieces
            whole[merges] = job
            merges, partials = merges + 1, partials + pieces
    return builds, merges


@parallel_kernel
def _run_jobs(
    task: int,
    thread: int,
    jobs: np.ndarray,
    shares: int,
    merging: bool,
    layout: Panels,
    search: Search,
    features: np.ndarray,
    rows: np.ndarray,
    gradients: Gradients,
    space: _Space,
    keys: np.ndarray | None,
    row_lists: SparseRows | None,
) -> None:
    """Do one job for one panel or, when merging, for one share of the features.

    `keys` is None without categories and `row_lists` without sparse panels, so that a first run compiles less.
    """
    use_widest_vectors()
    job, share = jobs[task // shares], task % shares
    if merging:
        first, last = share_of(layout.members.size, share, shares)
    else:
        panel = layout.panels[share]
        first, last = int64(panel.first_member), int64(panel.last_member)
        if row_lists is not None and panel.kind == LISTED:
            add_sparse_rows(
                row_lists, layout.members, panel, rows[job.start : job.stop], gradients, space.scratch[thread]
            )
        else:
            scratch, staging = space.scratch[thread], space.staging[thread]
            add_packed_rows(layout, panel, rows[job.start : job.stop], gradients, scratch, staging)
    node, sibling = int64(job.node), int64(job.node if job.sibling == _NONE else job.sibling)
    turns, nodes, best = 0 if job.partial else 1 if job.sibling == _NONE else 2, search.table.nodes, search.best[thread]
    sieve = make_sieve(search.rules, nodes[node], best[node - search.first].gain)
    sibling_sieve = make_sieve(search.rules, nodes[sibling], best[sibling - search.first].gain)
    kept, parents, passing = space.pool[job.slot], space.pool[job.parent_slot], space.totals[thread]
    for member in layout.members[first:last]:
        feature, number = features[member.feature], int64(member.feature)
        totals = (
            cell_range(passing, 0, feature.bins) if job.slot == _NONE else cell_range(kept, member.offset, feature.bins)
        )
        sums = flat(totals)
        if merging:
            sums[:] = 0
            for slot in range(job.start, job.stop):
                partial = flat(cell_range(space.pool[slot], member.offset, feature.bins))
                for position in range(sums.size):
                    sums[position] += partial[position]
        else:
            write_totals(space.scratch[thread], member, feature.codes, totals)
        for turn in range(turns):
            searched = sibling if turn else node
            grown, place = nodes[uint64(searched)], uint64(searched - search.first)
            if turn:
                totals = cell_range(parents, member.offset, feature.bins)
                remainder = flat(totals)
                for position in range(sums.size):
                    remainder[position] -= sums[position]
            if not grown.searchable or not may_split(search, searched, number):
                continue
            if keys is not None and feature.categorical:
                right_set = search.right_sets[thread, place]
                scan_categorical(search.rules, grown, best[place], number, totals, keys[thread], right_set)
            elif any_passes(sibling_sieve if turn else sieve, grown, totals):
                direction = int64(search.monotone[number])
                scan_numeric(search.rules, grown, best[place], number, direction, totals, space.bounds[thread])
            else:
                continue
            finer = make_sieve(search.rules, grown, best[place].gain)
            sieve, sibling_sieve = (sieve, finer) if turn else (finer, sibling_sieve)
