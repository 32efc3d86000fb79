"""Sums in fixed point, which do not depend on the order of their terms.

`total` writes every term in base 2^48, with digits at the same powers of two whatever the data. A task adds up the two
highest digits that its terms use, and the two highest of any task make the result. A term's digits depend on nothing
but the term, so it does not matter which task, thread or machine had it. In an MPI job, `total` and `mean`
are over the terms of all ranks.
"""

import math

import numpy as np
from numba import uint64

from gbcli.runtime import ranks
from gbcli.runtime.intrinsics import bits_of_double, use_widest_vectors
from gbcli.runtime.jit import inlined
from gbcli.runtime.parallel import ROWS_PER_TASK, parallel_kernel, row_tasks, task_rows

# Stands in for weights where there are none, so that one loop serves both cases. See `weight_offset`.
UNIT_WEIGHTS = np.ones(ROWS_PER_TASK, np.float32)

_DIGIT_BITS = 48  # leaves room for ROWS_PER_TASK of them in an int64
_BASE = 2.0**_DIGIT_BITS
_LOWEST_PLACE = -20
_PLACE_SCALES = 2.0 ** (-_DIGIT_BITS * np.arange(_LOWEST_PLACE, 22.0))
_NOT_FINITE = 1000
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is then the low bits of the float


def fixed_point_scale(largest: float, count: int) -> float:
    """The power of two that keeps a sum of `count` terms, none above `largest` in size, within 62 bits."""
    return math.ldexp(1.0, min(62 - count.bit_length() - math.frexp(largest)[1], 1000))


@inlined
def weight_offset(weight: np.ndarray, start: int) -> int:
    """In a task that begins at `start`, row r weighs `weight[r - offset]`, whether or not that is UNIT_WEIGHTS."""
    return uint64(0) if weight.size > ROWS_PER_TASK else start


@parallel_kernel
def _add_digits(task: int, _: int, terms: np.ndarray, weight: np.ndarray, sums: np.ndarray) -> None:
    """Writes the place of the task's highest digit, the sum of those digits and the sum of the next to `sums[task]`."""
    use_widest_vectors()
    start, stop = task_rows(task, terms.size)
    offset = weight_offset(weight, start)
    largest = 0
    for row in range(start, stop):
        size = bits_of_double(np.float64(terms[row]) * weight[row - offset]) & 0x7FFFFFFFFFFFFFFF
        largest = size if size > largest else largest
    # Every term is below 2^(exponent - 1022), at most half a unit of the place above, so its digit there is 0.
    exponent = largest >> 52
    place = (exponent - 1022) // _DIGIT_BITS
    place = place if place > _LOWEST_PLACE else _LOWEST_PLACE
    scale = _PLACE_SCALES[place - _LOWEST_PLACE]
    high = low = 0
    for row in range(start, stop):
        scaled = np.float64(terms[row]) * weight[row - offset] * scale
        rounded = scaled + _ROUNDER
        high += bits_of_double(rounded) - bits_of_double(_ROUNDER)
        low += bits_of_double((scaled - (rounded - _ROUNDER)) * _BASE + _ROUNDER) - bits_of_double(_ROUNDER)
    sums[task, 0] = _NOT_FINITE if exponent == 0x7FF else place
    sums[task, 1] = high
    sums[task, 2] = low


def total(terms: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The sum of a vector, times float32 weights if given, the same in any order.

    Each term is rounded to at most 2^-48 of the largest. An infinity or a NaN carries through, unless its weight is 0.
    """
    sums = np.empty((row_tasks(terms.size), 3), np.int64)
    _add_digits(len(sums), terms, UNIT_WEIGHTS if weight is None else weight, sums)
    top, high, low = _merged(ranks.gather(_merged(sums.tolist())))
    if top == _NOT_FINITE:
        if weight is not None and ranks.total(not weight.all()):
            return total(terms[weight != 0], weight[weight != 0])
        return sum(ranks.gather(sum(np.unique(terms[~np.isfinite(terms)]).tolist()))) or math.inf
    return ((high << _DIGIT_BITS) + low) * 2.0 ** (_DIGIT_BITS * (top - 1))


def _merged(sums: list[list[int]]) -> list[int]:
    """One (place, sum of the digits there, sum of the next) from several."""
    top, highs, lows = max(sums)[0] if sums else _LOWEST_PLACE, 0, 0
    for place, high, low in sums:
        highs += high if place == top else 0
        lows += low if place == top else high if place == top - 1 else 0
    return [top, highs, lows]


def total_weight(weight: np.ndarray | None, rows: int) -> float:
    return float(ranks.total(rows)) if weight is None else total(weight)


def mean(terms: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The weights must not all be 0."""
    return total(terms, weight) / total_weight(weight, terms.size)


def totals_by_key(keys: np.ndarray, weight: np.ndarray | None, count: int) -> np.ndarray:
    """The float64 weight of the rows with each key from 0 to `count - 1`."""
    if weight is None:
        return np.bincount(keys, minlength=count).astype(np.float64)
    scale = fixed_point_scale(float(weight.max()), weight.size)
    sums = np.zeros(count, np.int64)
    np.add.at(sums, keys, np.rint(weight * np.float64(scale)).astype(np.int64))
    return sums / scale
