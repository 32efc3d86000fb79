"""From a batch's histograms to each node's best split.

Histograms become running totals in place, as the CPU keeps them. A node's features fall into shares, the best split
of each share is written to `candidates` (places, shares), and the last kernel picks among those.

`pool` is int64 (slots, cells, 2), and `allowed` is bool (places, features). `candidates` is flat, with `width`
CANDIDATE records for each place. `sets` is uint64 (places * shares of categorical features, set words).
"""

from typing import Any

import numpy as np
from numba import cuda, int32, int64

from gbcli.gpu.batch import NO_SLOT, Batch, is_built
from gbcli.gpu.device import (
    MOST_BLOCKS,
    WARP,
    DeviceArray,
    Mailbox,
    aligned,
    allocate,
    device_function,
    from_cpu,
    gpu_kernel,
    launch,
)
from gbcli.gpu.rows import MEMBER
from gbcli.trees import category_scan, gain
from gbcli.trees.gain import NO_FEATURE, SPLIT, Rules

beats, numeric_order, offer_split = map(from_cpu, (gain.beats, gain.numeric_order, gain.offer_split))
scan_categorical = from_cpu(category_scan.scan_categorical)

CANDIDATE = aligned([("rows", "i8")], SPLIT.descr)  # `rows` is the node's number of them, once the split is chosen
_KEY_BYTES = 1 << 27  # for sorting categories


class SplitSearch:
    def __init__(self, members: np.ndarray, feature_count: int, set_words: int) -> None:
        keys = category_scan.KEYS_PER_CATEGORY * int((members["bins"] * members["categorical"]).max(initial=0))
        self._keys = allocate((min(MOST_BLOCKS, _KEY_BYTES // (8 * keys + 1)), keys), np.uint64)
        self._members, self._allowed = Mailbox(MEMBER), Mailbox(np.bool_, feature_count)
        self._candidates, self._candidate_sets = Mailbox(CANDIDATE), Mailbox(np.uint64, set_words)
        self._chosen, self._chosen_sets = Mailbox(CANDIDATE), Mailbox(np.uint64, set_words)

    def use(self, members: np.ndarray) -> None:
        """Search these features from now on."""
        self._drawn = self._members.send(members[np.argsort(-members["categorical"], kind="stable")]), members.size
        self._categorical = int(members["categorical"].sum())

    def run(self, batch: Batch, rules: Rules, allowed: np.ndarray, pool: DeviceArray) -> tuple[np.ndarray, Any]:
        """A CANDIDATE for each place, and their sets of categories or None. `allowed` is a mask by place, or empty."""
        families, members = (batch.size + 1) // 2, self._drawn[0]
        shares = min(self._drawn[1], -(-2 * MOST_BLOCKS // families))
        category_shares = min(self._categorical, shares)
        width = shares + category_shares
        candidates = self._candidates.expect(batch.size * width)
        sets = self._candidate_sets.expect(batch.size * category_shares)
        shared = rules, self._allowed.send(allowed), len(allowed), pool, candidates, width
        launch(_search_numbers, families * shares, WARP, *batch, *self._drawn, shares, *shared)
        blocks = min(batch.size * category_shares, self._keys.shape[0])
        arguments = members, self._categorical, category_shares, self._keys, sets
        launch(_search_categories, blocks, 1, batch.places, batch.size, *arguments, *shared)
        chosen = self._chosen.expect(batch.size), self._chosen_sets.expect(batch.size)
        launch(_choose, batch.size, WARP, batch.counts, candidates, width, category_shares, sets, *chosen)
        return self._chosen.receive(batch.size), self._chosen_sets.receive(batch.size) if category_shares else None


@device_function
def _forget(best: Any, rules: Rules) -> None:
    best.gain, best.feature, best.order = rules.least_gain, NO_FEATURE, 0
    best.left_grad, best.left_hess, best.bin, best.default_left = 0, 0, 0, 0


@device_function
def _copy(source: Any, target: Any) -> None:
    target.gain, target.feature, target.order = source.gain, source.feature, source.order
    target.left_grad, target.left_hess = source.left_grad, source.left_hess
    target.bin, target.default_left = source.bin, source.default_left


@device_function
def _better(splits: DeviceArray, first: int, second: int) -> int:
    rival = splits[second]
    return second if beats(rival.gain, rival.feature, rival.order, splits[first]) else first


@device_function
def _winner(splits: DeviceArray) -> int:
    """The position of the best split. A whole block calls this, and all its threads get the answer."""
    leaders = cuda.shared.array(WARP, int32)
    thread, leader, stride = cuda.threadIdx.x, int64(0), WARP >> 1
    cuda.syncthreads()
    for position in range(thread, splits.size, WARP):
        leader = _better(splits, leader, int64(position))
    leaders[thread] = leader
    cuda.syncthreads()
    while stride:
        if thread < stride:
            leaders[thread] = _better(splits, int64(leaders[thread]), int64(leaders[thread + stride]))
        cuda.syncthreads()
        stride >>= 1
    return leaders[0]


@device_function
def _accumulate(cells: DeviceArray) -> None:
    """A block turns int64 (bins, 2) into running totals, each thread a run of bins. A barrier must follow."""
    runs = cuda.shared.array((2, WARP), int64)
    thread, length = cuda.threadIdx.x, (cells.shape[0] + WARP - 1) // WARP
    first, last = thread * length, min((thread + 1) * length, cells.shape[0])
    grad = hess = int64(0)
    for cell in range(first, last):
        grad, hess = grad + cells[cell, 0], hess + cells[cell, 1]
    runs[0, thread], runs[1, thread] = grad, hess
    cuda.syncthreads()
    grad = hess = int64(0)
    for earlier in range(thread):
        grad, hess = grad + runs[0, earlier], hess + runs[1, earlier]
    for cell in range(first, last):
        grad, hess = grad + cells[cell, 0], hess + cells[cell, 1]
        cells[cell, 0], cells[cell, 1] = grad, hess


@device_function
def _scan_numeric(rules: Rules, node: Any, best: Any, member: Any, totals: DeviceArray) -> None:
    """Improve the thread's `best` from its share of the cuts, with missing values right and then, if any, left."""
    bins, feature, direction = totals.shape[0], int64(member.feature), int64(member.direction)
    missing_grad, missing_hess = node.grad - totals[bins - 1, 0], node.hess - totals[bins - 1, 1]
    for number in range(cuda.threadIdx.x, 2 * bins + 1 if missing_grad or missing_hess else bins, WARP):
        default_left = 1 if number >= bins else 0
        cut = number - default_left * (bins + 1)
        grad, hess = default_left * missing_grad, default_left * missing_hess
        if cut >= 0:
            grad, hess = grad + totals[cut, 0], hess + totals[cut, 1]
        if offer_split(rules, node, best, feature, direction, numeric_order(cut, default_left), grad, hess):
            best.bin, best.default_left = cut, default_left


@device_function
def _may_split(node: Any, place: int, member: Any, allowed: DeviceArray, allowed_rows: int) -> bool:
    return node.searchable != 0 and (allowed_rows == 0 or allowed[place, member.feature])


@gpu_kernel
def _search_numbers(
    places: DeviceArray,
    size: int,
    counts: DeviceArray,
    members: DeviceArray,
    member_count: int,
    shares: int,
    rules: Rules,
    allowed: DeviceArray,
    allowed_rows: int,
    pool: DeviceArray,
    candidates: DeviceArray,
    width: int,
) -> None:
    """A warp for each pair of siblings and share. Writes every member's totals, and the first `shares` candidates."""
    best = cuda.shared.array((2, WARP), CANDIDATE)
    left, share, thread = cuda.blockIdx.x // shares * 2, cuda.blockIdx.x % shares, cuda.threadIdx.x
    sides = min(size, 2)
    leading = left if is_built(places[left], left, counts) else left + 1  # a subtraction has to come second
    for side in range(sides):
        _forget(best[side, thread], rules)
    for number in range(share, member_count, shares):
        member = members[number]
        first, last = member.offset, member.offset + member.bins
        for turn in range(sides):
            place = leading ^ turn
            node = places[place]
            totals = pool[node.slot, first:last]
            if is_built(node, place, counts):
                _accumulate(totals)
            elif node.parent_slot != NO_SLOT:
                whole, sibling = pool[node.parent_slot, first:last], pool[places[leading].slot, first:last]
                half = thread & 1
                for cell in range(thread >> 1, last - first, WARP >> 1):
                    totals[cell, half] = whole[cell, half] - sibling[cell, half]
            cuda.syncthreads()
            if not member.categorical and _may_split(node, place, member, allowed, allowed_rows):
                _scan_numeric(rules, node, best[place & 1, thread], member, totals)
    for side in range(sides):
        winner = _winner(best[side])
        if thread == 0:
            _copy(best[side, winner], candidates[(left + side) * width + share])


@gpu_kernel
def _search_categories(
    places: DeviceArray,
    size: int,
    members: DeviceArray,
    member_count: int,
    shares: int,
    keys: DeviceArray,
    sets: DeviceArray,
    rules: Rules,
    allowed: DeviceArray,
    allowed_rows: int,
    pool: DeviceArray,
    candidates: DeviceArray,
    width: int,
) -> None:
    """Write each place's last `shares` candidates and their `sets`, by the CPU's scan.

    A block is a single thread, since no two scans would stay in step. `keys` has a row of uint64 scratch for each.
    """
    for item in range(cuda.blockIdx.x, size * shares, cuda.gridDim.x):
        place, share = item // shares, item % shares
        node, best = places[place], candidates[(place + 1) * width - shares + share]
        _forget(best, rules)
        for number in range(share, member_count, shares):
            member = members[number]
            if _may_split(node, place, member, allowed, allowed_rows):
                totals = pool[node.slot, member.offset : member.offset + member.bins]
                scan_categorical(rules, node, best, int64(member.feature), totals, keys[cuda.blockIdx.x], sets[item])


@gpu_kernel
def _choose(
    counts: DeviceArray,
    candidates: DeviceArray,
    width: int,
    category_shares: int,
    sets: DeviceArray,
    chosen: DeviceArray,
    chosen_sets: DeviceArray,
) -> None:
    """A warp for each place. Writes its `chosen` and `chosen_sets`, and zeroes `counts` for the next batch."""
    place = int64(cuda.blockIdx.x)
    winner = _winner(candidates[place * width : (place + 1) * width])
    if cuda.threadIdx.x == 0:
        _copy(candidates[place * width + winner], chosen[place])
        chosen[place].rows, counts[place] = counts[place], 0
    share = winner - (width - category_shares)
    if share >= 0:
        for word in range(cuda.threadIdx.x, sets.shape[1], WARP):
            chosen_sets[place, word] = sets[place * category_shares + share, word]
