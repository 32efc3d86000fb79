"""Ruling out a rare feature for a whole batch of nodes, in one light pass over its entries.

Take the terms of `gain.Sieve`, and c = g - m h for each row. A split on a listed feature sets some of its entries S
against the rest of the node, and to pass it needs (sum_S c - m lambda)^2 >= bar * b * (K - b), with b = H_S + lambda.

While b <= K / 2, leaving out the rows of S whose c has the other sign only helps. By Cauchy-Schwarz the rest then
have sum (c^2 / h + bar * h) >= bar * (K - lambda) - m^2 lambda. If b > K / 2, the rows of one sign or the other have
sum h >= (K / 2 - lambda) / 2. So each row gets a potential, its larger share of these two needs, and a feature can
win only where its potentials of one sign add up to 1 in some node, and its hessians there to min_child_weight.
"""

import numpy as np
from numba import float32, int32, int64, uint64

from gbcli.runtime.intrinsics import flat, stack_array, use_widest_vectors
from gbcli.runtime.jit import inlined, subroutine
from gbcli.trees.gain import Sieve
from gbcli.trees.histograms import Gradients
from gbcli.trees.sorted_columns import entry_row

LONGEST_SCREENED = 4096  # more entries than this would almost always pass
_NODE_BUCKETS = 32  # nodes that share a bucket add up their potentials, which only lets more features through
_BUCKETS = 2 * _NODE_BUCKETS
_ONE = 4096
_RUN = 256  # rows gathered at a time, so that the arithmetic vectorises
_RUN_HALVES = 2 * _RUN


@inlined
def _share(part: float) -> int:
    """In units of 1 / _ONE, rounded up with room to spare. A NaN counts in full."""
    return int32((part if part < float32(1) else float32(1)) * float32(1.001 * _ONE)) + 1


@subroutine
def write_potentials(sieve: Sieve, place: int, rows: np.ndarray, gradients: Gradients, potentials: np.ndarray) -> None:
    """For a node's `rows`, write a uint32: 13 bits of potential, 13 of hessian, and 6 for the node and the sign."""
    use_widest_vectors()
    need = sieve.bar * (sieve.total - sieve.penalty) - sieve.mean * sieve.mean * sieve.penalty
    half = (sieve.total / 2 - sieve.penalty) / 2
    per_need, per_half = (1 / need, 1 / half) if need > 0 and half > 0 else (np.nan, np.nan)
    per_child, bucket = 1 / max(sieve.lightest - sieve.penalty, 0.5), place % _NODE_BUCKETS * 2
    values, run = flat(gradients.values), stack_array(_RUN_HALVES, np.float32)
    packed = stack_array(_RUN, np.uint32)
    for start in range(0, rows.size, _RUN):
        some = rows[start : start + _RUN]
        for at in range(some.size):
            run[at], run[_RUN + at] = values[uint64(2 * some[at])], values[uint64(2 * some[at] + 1)]
        for at in range(some.size):
            grad, hess = np.ceil(run[at] * gradients.grad_scale), np.ceil(run[_RUN + at] * gradients.hess_scale)
            centred = grad - sieve.mean * hess
            hess = hess if hess > 0 else np.nan  # the argument needs positive hessians
            of_need, of_half = (centred * centred / hess + sieve.bar * hess) * per_need, hess * per_half
            potential = _share(float32(of_half if of_half > of_need else of_need))
            is_empty = (run[at] == 0) & (run[_RUN + at] == 0)
            packed[at] = (
                0 if is_empty else potential << 19 | _share(float32(hess * per_child)) << 6 | bucket | (centred < 0)
            )
        for at in range(some.size):
            potentials[some[at]] = packed[at]


@subroutine
def could_win(entries: np.ndarray, potentials: np.ndarray) -> bool:
    use_widest_vectors()
    sums = stack_array(_BUCKETS, np.int64)  # potential in the high half and hessian in the low, by node and sign
    for bucket in range(_BUCKETS):
        sums[bucket] = 0
    for position in range(entries.size):
        packed = int64(potentials[entry_row(entries[position])])
        sums[uint64(packed & 63)] += packed >> 19 << 32 | packed >> 6 & 8191
    found = False
    for node in range(_NODE_BUCKETS):
        rising, falling = sums[uint64(2 * node)], sums[uint64(2 * node + 1)]
        found |= ((rising >= _ONE << 32) | (falling >= _ONE << 32)) & ((rising + falling) & 0xFFFFFFFF >= _ONE)
    return found
