"""LambdaMART's kernels: the gradients that pairs of rows in one list give each other.

A pair has a logistic loss on the difference of its margins, weighted by what swapping the two would change:

    change = |gain[upper] - gain[lower]| * |leaving[upper] - arriving[lower]|

For NDCG, `leaving` and `arriving` are both the position's discount. For the plain pairwise loss they are 1 and 0, and
the difference in gain is capped at 1. For average precision see `_write_precision_terms`.

Each list is copied, in rank order, to a worker's table of float32 (FIELDS, width), where the width is a multiple of
LANES and at least LANES beyond the longest list.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from gbcli.objectives.elementary import ONE, TINY, TWO, ZERO, at_least, exp, single
from gbcli.runtime.draws import draw_bits
from gbcli.runtime.intrinsics import use_widest_vectors
from gbcli.runtime.jit import inlined
from gbcli.runtime.lanes import LANES, if_less, lane_numbers, lane_sum, load, spread, store
from gbcli.runtime.parallel import parallel_kernel

FIELDS = 7
_MARGIN, _ODDS, _GAIN, _LEAVING, _ARRIVING, _GRADIENT, _HESSIAN = range(FIELDS)

_LEAST_DISTANCE = single(0.01)
# Odds are e^(margin - base). Moving the base down with the upper row keeps their products clear of subnormals.
_FURTHEST_FROM_BASE, _LOWEST_EXPONENT = single(15), single(-50)


class Pairing(NamedTuple):
    """What stays the same from round to round."""

    tasks: np.ndarray  # as in `Lists`
    starts: np.ndarray
    gain: np.ndarray  # float32 by row, already divided by the list's ideal
    position_terms: np.ndarray  # float32 (2, a table's width): leaving and arriving
    weight: np.ndarray  # float32 by list
    pairs: int  # the top rows, or the partners of each row
    gain_cap: float  # float32
    is_precision: bool  # in which case the position terms depend on the ranking
    divides_by_distance: bool
    normalises: bool


@inlined
def pair_derivatives(
    difference: float, gain_cap: float, reach: float, upper_odds: float, lower_odds: float, distance: float
) -> tuple[float, float]:
    """The upper row's gradient, which is minus the lower's, and half the hessian of both. Scalars or lanes.

    `difference` is in gain. One division yields both the chances and `change / distance`.
    """
    odds = upper_odds + lower_odds
    inverse = ONE / (odds * distance)
    upper_chance, lower_chance = upper_odds * (inverse * distance), lower_odds * (inverse * distance)
    change = if_less(gain_cap, abs(difference), gain_cap, abs(difference)) * abs(reach) * (inverse * odds)
    curvature = upper_chance * lower_chance
    gradient = if_less(ZERO, difference, ZERO - lower_chance, upper_chance) * change
    return gradient, if_less(curvature, TINY, TINY, curvature) * change


@inlined
def _write_precision_terms(table: np.ndarray, size: int) -> None:
    """With hits(p) relevant rows down to position p, let phi(p) = hits(p) / p - Σ 1 / q over the relevant q <= p.

    Moving a relevant row down from i to j costs phi(i) - phi(j) in summed precision. Moving one up from j to i gains
    phi(i) + 1 / i - phi(j) - 1 / j.
    """
    hits = reciprocals = 0.0
    for position in range(size):
        reciprocal = 1.0 / (position + 1.0)
        is_relevant = table[_GAIN, position] > 0
        hits += is_relevant
        reciprocals += is_relevant * reciprocal
        phi = hits * reciprocal - reciprocals
        table[_LEAVING, position] = phi if is_relevant else phi + reciprocal
        table[_ARRIVING, position] = phi + reciprocal if is_relevant else phi


@inlined
def _gather(
    pairing: Pairing, ranking: np.ndarray, start: int, size: int, margin: np.ndarray, table: np.ndarray
) -> tuple[float, float]:
    """Fill the table. A pair's distance is the first result times the gap in margin, plus the second."""
    for block in range(0, size + LANES, LANES):
        for field in range(FIELDS):  # what is left in memory may be subnormal, which is slow even in unused lanes
            store(table, field, block, spread(ZERO))
        store(table, _LEAVING, block, load(pairing.position_terms, 0, block))
        store(table, _ARRIVING, block, load(pairing.position_terms, 1, block))
    for position in range(uint64(size)):
        row = uint64(ranking[uint64(start) + position])
        table[_MARGIN, position] = margin[row]
        table[_GAIN, position] = pairing.gain[row]
    if pairing.is_precision:
        _write_precision_terms(table, size)
    divides = pairing.divides_by_distance and table[_MARGIN, 0] != table[_MARGIN, size - 1]
    return (ONE, _LEAST_DISTANCE) if divides else (ZERO, ONE)


@inlined
def _scatter(table: np.ndarray, ranking: np.ndarray, start: int, size: int, factor: float, out: np.ndarray) -> None:
    for position in range(uint64(size)):
        row = uint64(ranking[uint64(start) + position])
        out[row, 0] = table[_GRADIENT, position] * factor
        out[row, 1] = table[_HESSIAN, position] * (TWO * factor)


@parallel_kernel
def write_top_pairs(
    task: int,
    worker: int,
    pairing: Pairing,
    ranking: np.ndarray,
    margin: np.ndarray,
    tables: np.ndarray,
    out: np.ndarray,
) -> None:
    """Pair each of the top rows with every row below it. `out` is (rows, 2)."""
    use_widest_vectors()
    table, cap = tables[worker], pairing.gain_cap
    for group in range(pairing.tasks[task, 0], pairing.tasks[task, 1]):
        start = pairing.starts[group]
        size = pairing.starts[group + 1] - start
        slope, floor = _gather(pairing, ranking, start, size, margin, table)
        base, pulls = ZERO, spread(ZERO)
        for upper in range(pairing.pairs if pairing.pairs < size else size):
            upper_margin, gain, leaving = table[_MARGIN, upper], table[_GAIN, upper], table[_LEAVING, upper]
            if upper == 0 or base - upper_margin > _FURTHEST_FROM_BASE:
                base = upper_margin
                for position in range(uint64(upper), uint64(upper + (size - upper + LANES - 1 & -LANES))):
                    table[_ODDS, position] = exp(at_least(table[_MARGIN, position] - base, _LOWEST_EXPONENT))
            odds = table[_ODDS, upper]
            gradients = hessians = spread(ZERO)
            for block in range(upper + 1 & -LANES, size, LANES):
                distance = (upper_margin - load(table, _MARGIN, block)) * slope + floor
                difference, reach = gain - load(table, _GAIN, block), leaving - load(table, _ARRIVING, block)
                gradient, hessian = pair_derivatives(difference, cap, reach, odds, load(table, _ODDS, block), distance)
                inside = (lane_numbers() - float32(upper - block)) * (float32(size - block) - lane_numbers())
                gradient, hessian = if_less(ZERO, inside, gradient, ZERO), if_less(ZERO, inside, hessian, ZERO)
                gradients, hessians, pulls = gradients + gradient, hessians + hessian, pulls + abs(gradient)
                store(table, _GRADIENT, block, load(table, _GRADIENT, block) - gradient)
                store(table, _HESSIAN, block, load(table, _HESSIAN, block) + hessian)
            # No later pair reads the upper row's margin or odds. Writing to its sums now would stall the next load.
            table[_MARGIN, upper], table[_ODDS, upper] = lane_sum(gradients), lane_sum(hessians)
        for upper in range(pairing.pairs if pairing.pairs < size else size):
            table[_GRADIENT, upper] += table[_MARGIN, upper]
            table[_HESSIAN, upper] += table[_ODDS, upper]
        pull = 2.0 * lane_sum(pulls)
        damping = math.log1p(pull) / (math.log(2.0) * pull) if pairing.normalises and pull > 0 else 1.0
        _scatter(table, ranking, start, size, float32(damping * pairing.weight[group]), out)


@parallel_kernel
def write_sampled_pairs(
    task: int,
    worker: int,
    pairing: Pairing,
    ranking: np.ndarray,
    margin: np.ndarray,
    tables: np.ndarray,
    by_gain: np.ndarray,
    positions: np.ndarray,
    key: int,
    out: np.ndarray,
) -> None:
    """Pair each row with random rows of another gain. `by_gain` is the ideal ranking; `positions` is scratch."""
    table, cap = tables[worker], pairing.gain_cap
    for group in range(pairing.tasks[task, 0], pairing.tasks[task, 1]):
        start, stop = pairing.starts[group], pairing.starts[group + 1]
        slope, floor = _gather(pairing, ranking, start, stop - start, margin, table)
        for place in range(start, stop):
            positions[ranking[place]] = place - start
        first_equal = after_equal = start
        for place in range(start, stop):
            row = by_gain[place]
            if place == after_equal:
                first_equal = place
                while after_equal < stop and pairing.gain[by_gain[after_equal]] == pairing.gain[row]:
                    after_equal += 1
            others = stop - start - (after_equal - first_equal)
            for draw in range(pairing.pairs if others else 0):
                other = start + np.int64(draw_bits(draw_bits(key, row), draw) % uint64(others))
                one = positions[row]
                two = positions[by_gain[other if other < first_equal else other + after_equal - first_equal]]
                upper, lower = (one, two) if one < two else (two, one)
                gap = table[_MARGIN, upper] - table[_MARGIN, lower]
                difference = table[_GAIN, upper] - table[_GAIN, lower]
                reach = table[_LEAVING, upper] - table[_ARRIVING, lower]
                gradient, hessian = pair_derivatives(difference, cap, reach, ONE, exp(-gap), gap * slope + floor)
                table[_GRADIENT, upper] += gradient
                table[_GRADIENT, lower] -= gradient
                table[_HESSIAN, upper] += hessian
                table[_HESSIAN, lower] += hessian
        damping = 1.0 / pairing.pairs if pairing.normalises else 1.0
        _scatter(table, ranking, start, stop - start, float32(damping * pairing.weight[group]), out)
