"""Coordinate descent on the quadratic model of the loss that a round's gradients and hessians give.

Weights move strictly one after another, so the result is that of a single thread. The threads share out the rows of
each long column instead, or the outputs, which do not affect each other within a round. One pass over the rows both
applies the last step to the gradients and takes the sums for the next. The sums are fixed point.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int32, int64, uint64

from gbcli.boosters.linear_columns import LOOKAHEAD, Columns
from gbcli.runtime.intrinsics import bits_of_float, float_from_bits, prefetch, stack_array, use_widest_vectors
from gbcli.runtime.jit import inlined, subroutine
from gbcli.runtime.parallel import forked, parallel_kernel, task_rows

PARTIAL_WORDS = 8  # a cache line for each thread's sums

_VECTOR = 8  # gathered terms are padded to a multiple of this, which spares short columns a scalar loop
_GATHERED = 32 * _VECTOR
_ENTRIES_PER_THREAD = 2048  # fewer do not repay waking it
_TILE = 2048  # rows whose gradients stay in the first-level cache between the two halves of a pass
_LEAST_CURVATURE = 1e-5
_LEAST_UNITS = 2.0**32  # in the largest term of a sum that is precise enough

Two = tuple[float, float]  # one for gradients and one for hessians
Pairs = tuple[np.ndarray, np.ndarray]  # one output's gradients and hessians
Sums = tuple[int, int, int, int]  # of gradient * value and hessian * value^2, then the bits of the largest of each


class Descent(NamedTuple):
    columns: Columns
    gradient: np.ndarray  # float32 (outputs, rows), kept up to date as weights move
    hessian: np.ndarray
    weights: np.ndarray  # float32 (outputs, columns)
    eta: float  # float32
    l2: float
    l1: float
    bias_l2: float


@inlined
def _larger_size(bits: int, value: float) -> int:
    size = int32(bits_of_float(value) & 0x7FFFFFFF)
    return size if size > bits else bits


@parallel_kernel
def load_pairs(task: int, _: int, pairs: np.ndarray, descent: Descent, peaks: np.ndarray) -> None:
    """Copy `pairs` to the descent, without rows of negative hessian. `peaks[task]` takes each half's largest size."""
    start, stop = task_rows(task, pairs.shape[1])
    largest_gradient = largest_hessian = int32(0)
    for output in range(pairs.shape[0]):
        for row in range(start, stop):
            gradient, hessian = pairs[output, row, 0], pairs[output, row, 1]
            largest_gradient = _larger_size(largest_gradient, gradient)
            largest_hessian = _larger_size(largest_hessian, hessian)
            descent.gradient[output, row] = float32(0) if hessian < 0 else gradient
            descent.hessian[output, row] = float32(0) if hessian < 0 else hessian
    peaks[task, 0], peaks[task, 1] = float_from_bits(largest_gradient), float_from_bits(largest_hessian)


@inlined
def _is_full(columns: Columns, column: int, rows: int) -> bool:
    return columns.starts[column + 1] - columns.starts[column] == rows


@inlined
def _first_entry(columns: Columns, column: int, row: int, rows: int) -> int:
    """The first entry of a column that is at or after `row`."""
    low, high = columns.starts[column], columns.starts[column + 1]
    if _is_full(columns, column, rows) or row == 0:
        return uint64(low + row)
    while low < high and row < rows:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if columns.rows[middle] < row else (low, middle)
    return uint64(high)


@inlined
def _apply_step(columns: Columns, column: int, step: float, pairs: Pairs, start: int, stop: int) -> None:
    """Move the gradients of the rows from `start` to `stop` as the quadratic model says that a step moves them."""
    use_widest_vectors()
    (gradient, hessian), values = pairs, columns.values
    first, last = (
        _first_entry(columns, column, start, gradient.size),
        _first_entry(columns, column, stop, gradient.size),
    )
    if _is_full(columns, column, gradient.size):
        for offset in range(last - first):
            gradient[uint64(start) + offset] += hessian[uint64(start) + offset] * values[first + offset] * step
    else:
        for entry in range(first, last):
            row = columns.rows[entry]
            gradient[row] += hessian[row] * values[entry] * step


@inlined
def _add_terms(sums: Sums, pairs: Pairs, row: int, values: np.ndarray, entry: int, count: int, scales: Two) -> Sums:
    """Add `count` terms, which begin at `row` of the pairs and at `entry` of the values."""
    use_widest_vectors()
    slopes, curvatures, largest_slope, largest_curvature = sums
    for offset in range(count):
        value = values[entry + offset]
        slope, curvature = pairs[0][row + offset] * value, pairs[1][row + offset] * value * value
        slopes += int64(float64(slope) * scales[0])
        curvatures += int64(float64(curvature) * scales[1])
        largest_slope, largest_curvature = (
            _larger_size(largest_slope, slope),
            _larger_size(largest_curvature, curvature),
        )
    return slopes, curvatures, largest_slope, largest_curvature


@inlined
def _add_column(sums: Sums, columns: Columns, column: int, pairs: Pairs, start: int, stop: int, scales: Two) -> Sums:
    """Add the terms of the rows from `start` to `stop`. Scattered rows are gathered, so that the rest vectorises."""
    rows = pairs[0].size
    first, last = _first_entry(columns, column, start, rows), _first_entry(columns, column, stop, rows)
    if _is_full(columns, column, rows):
        return _add_terms(sums, pairs, uint64(start), columns.values, first, last - first, scales)
    gathered = stack_array(_GATHERED, float32), stack_array(_GATHERED, float32)
    while first < last:
        count = last - first if last - first < _GATHERED else uint64(_GATHERED)
        padded = count + uint64(_VECTOR - 1) & ~uint64(_VECTOR - 1)
        for offset in range(uint64(1), uint64(_VECTOR + 1)):
            gathered[0][padded - offset] = gathered[1][padded - offset] = 0
        for offset in range(count):
            # Going by the strides of interleaved pairs. Past a column's end lies the next, which is usually due.
            prefetch(pairs[0], uint64(2) * columns.rows[first + offset + uint64(LOOKAHEAD)])
            row = columns.rows[first + offset]
            gathered[0][offset], gathered[1][offset] = pairs[0][row], pairs[1][row]
        sums = _add_terms(sums, gathered, uint64(0), columns.values, first, padded, scales)
        first += count
    return sums


@forked
def _pass(
    task: int,
    _: int,
    tasks: int,
    descent: Descent,
    output: int,
    moved: int,
    step: float,
    column: int,
    scales: Two,
    partials: np.ndarray,
) -> None:
    """Over a share of the rows, apply a `step` of the weight `moved`, and write `column`'s sums to `partials[task]`."""
    use_widest_vectors()
    columns, pairs = descent.columns, (descent.gradient[output], descent.hessian[output])
    rows = pairs[0].size
    start, stop = (rows * task // tasks, rows * (task + 1) // tasks) if tasks > 1 else (0, rows)
    is_tiled = _is_full(columns, moved, rows) and _is_full(columns, column, rows)
    sums = int64(0), int64(0), int32(0), int32(0)
    while start < stop:
        end = start + _TILE if is_tiled and start + _TILE < stop else stop
        if step != 0:
            _apply_step(columns, moved, step, pairs, start, end)
        sums = _add_column(sums, columns, column, pairs, start, end, scales)
        start = end
    partials[task, 0], partials[task, 1], partials[task, 2], partials[task, 3] = sums


@inlined
def coordinate_step(slope: float, curvature: float, weight: float, l2: float, l1: float) -> float:
    """Newton's step under an elastic-net penalty. It stops at 0 rather than cross it."""
    slope, curvature = slope + l2 * weight, curvature + l2
    if weight - slope / curvature >= 0:
        return max(-(slope + l1) / curvature, -weight)
    return min(-(slope - l1) / curvature, -weight)


@inlined
def _is_precise(peak: float, bound: float, scale: float) -> bool:
    return peak <= bound and (peak * scale >= _LEAST_UNITS or peak == 0)


@subroutine
def _next_step(
    descent: Descent,
    output: int,
    moved: int,
    step: float,
    column: int,
    peaks: Two,
    partials: np.ndarray,
) -> float:
    """Apply the last step, and return the whole step for `column`. A thread works for each row of `partials`.

    The scale of a sum needs a bound on its terms. `peaks`, the round's largest gradient and hessian, give a guess. When
    the terms prove to be far from it, the sums are taken again with the true bound.
    """
    starts, size = descent.columns.starts, float64(descent.columns.largest[column])
    count = starts[column + 1] - starts[column]
    tasks = (count + (starts[moved + 1] - starts[moved] if step != 0 else 0)) // _ENTRIES_PER_THREAD
    tasks = max(1, min(tasks, partials.shape[0]))
    bounds = 2 * peaks[0] * size, 2 * peaks[1] * size * size
    slope = curvature = 0.0
    for _ in range(2):
        scales = 2.0**62 / (count * bounds[0] + 1e-100), 2.0**62 / (count * bounds[1] + 1e-100)
        _pass(tasks, tasks, (tasks, descent, output, moved, step, column, scales, partials))
        for task in range(1, tasks):
            for half in range(2):
                partials[0, half] += partials[task, half]
                partials[0, 2 + half] = max(partials[0, 2 + half], partials[task, 2 + half])
        slope, curvature = partials[0, 0] / scales[0], partials[0, 1] / scales[1]
        found = float64(float_from_bits(int32(partials[0, 2]))), float64(float_from_bits(int32(partials[0, 3])))
        if _is_precise(found[0], bounds[0], scales[0]) and _is_precise(found[1], bounds[1], scales[1]):
            break
        if not found[0] + found[1] < np.inf:
            return np.nan
        bounds, step = found, float32(0)
    weight = float64(descent.weights[output, column])
    if column == starts.size - 2:
        return -(slope + descent.bias_l2 * weight) / (curvature + descent.bias_l2) if curvature > 0 else 0.0
    return coordinate_step(slope, curvature, weight, descent.l2, descent.l1) if curvature >= _LEAST_CURVATURE else 0.0


@parallel_kernel
def move_weights(
    task: int,
    worker: int,
    descent: Descent,
    first_output: int,
    order: np.ndarray,
    peaks: Two,
    partials: np.ndarray,
) -> None:
    """Step the weights of the columns in `order`, for the output `first_output + task`.

    `partials` is int64 (workers, threads of each, PARTIAL_WORDS). One of the first two must be 1: pools do not nest.
    The last step is left unapplied to the gradients, unless `order` ends in -1.
    """
    output, moved, step = first_output + task, int64(0), float32(0)
    for position in range(order.size):
        column = order[position] if order[position] >= 0 else moved
        whole = _next_step(descent, output, moved, step, column, peaks, partials[worker])
        if order[position] >= 0:
            moved, step = column, float32(descent.eta * whole)
            descent.weights[output, column] += step


@parallel_kernel
def write_steps(
    task: int,
    worker: int,
    descent: Descent,
    output: int,
    peaks: Two,
    partials: np.ndarray,
    out: np.ndarray,
) -> None:
    """The step that each feature would take if it were next. `partials` is int64 (workers, 1, PARTIAL_WORDS)."""
    out[task] = _next_step(descent, output, task, float32(0), task, peaks, partials[worker])
