"""Finding a categorical feature's best split of a node from its running totals, int64 (categories, 2)."""

from typing import Any

import numpy as np
from numba import float32, float64, int64, uint64

from gbcli.runtime.intrinsics import flat, use_widest_vectors
from gbcli.runtime.jit import inlined, subroutine
from gbcli.trees.gain import Rules, make_sieve, offer_split, passes, weigh
from gbcli.trees.sorted_columns import entry_row, key_of, make_entry

KEYS_PER_CATEGORY = 3


@inlined
def _category_sums(sums: np.ndarray, code: int) -> tuple[int, int]:
    if code == 0:
        return sums[0], sums[1]
    return sums[uint64(2 * code)] - sums[uint64(2 * code - 2)], sums[uint64(2 * code + 1)] - sums[uint64(2 * code - 1)]


@inlined
def _weight_key(rules: Rules, grad: int, hess: int, code: int) -> int:
    return make_entry(key_of(weigh(rules, grad, hess, float32(-np.inf), float32(np.inf))[0]), code)


@subroutine
def scan_categorical(
    rules: Rules, node: Any, best: Any, feature: int, totals: np.ndarray, keys: np.ndarray, right_set: np.ndarray
) -> None:
    """Improve `best`, and its `right_set` with it. `keys` is uint64 scratch, KEYS_PER_CATEGORY for each category."""
    use_widest_vectors()
    count, sums = totals.shape[0], flat(totals)
    if count < rules.max_cat_to_onehot:
        missing_grad, missing_hess = node.grad - totals[count - 1, 0], node.hess - totals[count - 1, 1]
        for order in range(2 * count):
            code, missing_right = order >> 1, order & 1
            grad, hess = _category_sums(sums, code)
            grad, hess = grad + missing_right * missing_grad, hess + missing_right * missing_hess
            if offer_split(rules, node, best, feature, 0, order, node.grad - grad, node.hess - hess):
                best.default_left = 1 - missing_right
                right_set[:] = 0
                right_set[code >> 6] = uint64(1) << uint64(code & 63)
        return

    by_weight, wanted = keys[:count], min(count, rules.max_cat_threshold) - 1
    by_weight[0] = _weight_key(rules, sums[0], sums[1], 0)
    for code in range(count - 1):
        grad = sums[uint64(2 * code + 2)] - sums[uint64(2 * code)]
        hess = sums[uint64(2 * code + 3)] - sums[uint64(2 * code + 1)]
        by_weight[uint64(code + 1)] = _weight_key(rules, grad, hess, code + 1)
    ends = by_weight
    for from_top in range(2 if wanted else 0):
        # The lightest categories go right with missing values left; then the heaviest go left with missing right.
        if from_top and ends.size == count:
            ends = ends[count - wanted :]
            for position in range(wanted // 2):
                ends[position], ends[wanted - 1 - position] = ends[wanted - 1 - position], ends[position]
            flip = uint64(0)
        else:
            flip = uint64(0) - uint64(from_top)
            start, stop = _sort_smallest(by_weight, flip, wanted, keys[count:])
            ends = keys[count + start : count + stop]
        grad, hess, taken = 0, 0, 0
        sieve = make_sieve(rules, node, best.gain)
        for position in range(wanted):
            category = _category_sums(sums, int64(entry_row(ends[position] ^ flip)))
            grad, hess = grad + category[0], hess + category[1]
            left_grad, left_hess = (grad, hess) if from_top else (node.grad - grad, node.hess - hess)
            if passes(sieve, float64(grad), float64(hess)) and offer_split(
                rules, node, best, feature, 0, from_top * count + position, left_grad, left_hess
            ):
                taken = position + 1
        if taken:
            best.default_left = 1 - from_top
            for word in range(right_set.size):
                bits = min(64, count - 64 * word) * from_top
                right_set[word] = ~uint64(0) >> uint64(64 - bits) if bits > 0 else uint64(0)
            for key in ends[:taken]:
                right_set[entry_row(key ^ flip) >> uint64(6)] ^= uint64(1) << ((key ^ flip) & uint64(63))


@subroutine
def _sort_smallest(keys: np.ndarray, flip: int, wanted: int, room: np.ndarray) -> tuple[int, int]:
    """Sort at least the `wanted` least of `keys ^ flip` into `room`, which holds twice the keys, and say where.

    Among many keys, the least of each of 2 * `wanted` groups are sorted first. The median of those has `wanted` keys
    at or below it, and usually few more.
    """
    use_widest_vectors()
    limit, groups, count = ~uint64(0), 2 * wanted, 0
    if keys.size > 2 * groups:
        room[:groups] = limit
        for start in range(0, keys.size, groups):
            stripe = keys[start : start + groups]
            for group in range(stripe.size):
                key = stripe[group] ^ flip
                room[group] = key if key < room[group] else room[group]
        limit = room[_merge_sort(room, groups)[0] + wanted - 1]
    for position in range(keys.size):
        room[uint64(count)] = keys[position] ^ flip
        count += keys[position] ^ flip <= limit
    return _merge_sort(room, count)


@subroutine
def _merge_sort(room: np.ndarray, count: int) -> tuple[int, int]:
    """Sort the first `count` keys, choosing without branches. Returns the half of `room[:2 * count]` they end in."""
    source, target, width = 0, count, 1
    while width < count:
        for start in range(0, count, 2 * width):
            left, middle, stop = (
                source + start,
                source + min(start + width, count),
                source + min(start + 2 * width, count),
            )
            right = middle
            for position in range(target + start, target + stop - source):
                first = room[uint64(min(left, middle - 1))] | uint64(0) - uint64(left >= middle)
                second = room[uint64(min(right, stop - 1))] | uint64(0) - uint64(right >= stop)
                takes_first = first <= second
                room[uint64(position)] = min(first, second)
                left, right = left + takes_first, right + 1 - takes_first
        source, target, width = target, source, 2 * width
    return source, source + count
