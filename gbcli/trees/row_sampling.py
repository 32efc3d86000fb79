"""The start of a tree: drawing its rows, and turning their gradients into fixed point."""

from typing import NamedTuple

import numpy as np
from numba import float32, int32, int64, uint64

from gbcli.runtime import ranks, sums
from gbcli.runtime.draws import advanced, draw_uniform
from gbcli.runtime.errors import DataError
from gbcli.runtime.intrinsics import bits_of_float, flat, use_widest_vectors
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows
from gbcli.trees.histograms import Gradients
from gbcli.trees.pairs import to_fixed

_LARGEST_SCALE = 2.0**100  # within float32, as its inverse is


class RowDraw(NamedTuple):
    """A row is in the sample when its draw from `key` is below `chances[row]` or, if that is None, `rate`."""

    key: np.uint64
    rate: float
    chances: np.ndarray | None = None


class Sample(NamedTuple):
    gradients: Gradients
    size: int  # on this rank
    grad: int  # fixed-point sums, over all ranks
    hess: int
    largest_hess: float


def draw_by_gradient(gradients: np.ndarray, key: np.uint64, rate: float) -> tuple[np.ndarray, RowDraw]:
    """Chances in proportion to the gradients' sizes, capped at 1, and the gradients divided by them."""
    sizes = np.hypot(gradients[:, 0], np.float32(0.1**0.5) * gradients[:, 1])
    rows = ranks.total(sizes.size)
    wanted = max(1, int(rows * rate))
    # Rows at or above the threshold are certain, and the rest share what remains. Repeating that only lowers it.
    rest, threshold = sizes, np.inf
    while (uncertain := ranks.total(rest.size)) and (remaining := wanted - (rows - uncertain)) > 0:
        threshold = sums.total(rest) / remaining
        if not ranks.total(rest.max(initial=0) > threshold):
            break
        rest = rest[rest < threshold]
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = np.fmin(sizes / np.float32(threshold), np.float32(1))
    return gradients / np.maximum(chances, np.float32(2.0**-24))[:, None], RowDraw(key, rate, chances)


def start_sample(gradients: np.ndarray, draw: RowDraw, rows: np.ndarray) -> Sample:
    """Write the sampled rows and then the others into `rows`, both ascending. `gradients` is float32 (rows, 2)."""
    tasks = row_tasks(rows.size)
    found = np.empty((tasks, 3), np.int64)
    drawn = _draw_rows(draw, rows.size) if draw.rate < 1 else None
    _measure(tasks, gradients, drawn, found)
    counts, *sizes = zip(*ranks.gather((rows.size, *found[:, :2].max(axis=0, initial=0).tolist())), strict=True)
    largest = np.array(list(map(max, sizes)), np.int32).view(np.float32).tolist()
    scaled = scale_gradients(gradients, largest, sum(counts))
    _list_and_sum(tasks, scaled, drawn, np.cumsum(found[:, 2]), rows, found)
    totals = found.sum(axis=0)
    ranks.add_up(totals[:2])
    grad, hess, size = totals.tolist()
    return Sample(scaled, size, grad, hess, largest[1])


def scale_gradients(gradients: np.ndarray, largest: list[float], rows: int) -> Gradients:
    """`largest` has the sizes of the largest gradient and hessian."""
    if not np.isfinite(largest).all():
        raise DataError("a gradient is not finite: training has diverged, or the labels or weights are too large")
    return Gradients(gradients, *(min(sums.fixed_point_scale(size, rows), _LARGEST_SCALE) for size in largest))


def _draw_rows(draw: RowDraw, rows: int) -> np.ndarray:
    drawn = np.empty(rows, np.uint8)
    _write_draws(row_tasks(rows), advanced(draw.key, ranks.preceding(rows)), draw.rate, draw.chances, drawn)
    return drawn


@parallel_kernel
def _write_draws(task: int, _: int, key: int, rate: float, chances: np.ndarray | None, drawn: np.ndarray) -> None:
    use_widest_vectors()
    first, last = task_rows(task, drawn.size)
    for row in range(first, last):
        drawn[row] = draw_uniform(key, row) < (float32(rate) if chances is None else chances[row])


@parallel_kernel
def _measure(task: int, _: int, gradients: np.ndarray, drawn: np.ndarray | None, found: np.ndarray) -> None:
    """Write `found[task]`: the bits of the largest gradient and hessian in size, and the number of sampled rows."""
    use_widest_vectors()
    first, last = task_rows(task, gradients.shape[0])
    largest_grad = largest_hess = int32(0)
    values = flat(gradients)
    for row in range(first, last):
        grad, hess = bits_of_float(abs(values[row + row])), bits_of_float(abs(values[row + row + uint64(1)]))
        largest_grad = grad if grad > largest_grad else largest_grad
        largest_hess = hess if hess > largest_hess else largest_hess
    count = int64(last - first)
    if drawn is not None:
        for row in range(first, last):
            count += drawn[row] - 1
    found[task, 0], found[task, 1], found[task, 2] = largest_grad, largest_hess, count


@parallel_kernel
def _list_and_sum(
    task: int,
    _: int,
    gradients: Gradients,
    drawn: np.ndarray | None,
    drawn_so_far: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
) -> None:
    """Write the task's part of `rows`, and the fixed-point sums of its sampled rows into `found[task, :2]`."""
    use_widest_vectors()
    first, last = task_rows(task, rows.size)
    grad_scale, hess_scale = float32(gradients.grad_scale), float32(gradients.hess_scale)
    grad, hess, values = 0, 0, flat(gradients.values)
    for row in range(first, last):
        is_drawn = 1 if drawn is None else int64(drawn[row])
        grad += -is_drawn & to_fixed(values[row + row], grad_scale)
        hess += -is_drawn & to_fixed(values[row + row + uint64(1)], hess_scale)
    if drawn is None:
        for row in range(first, last):
            rows[row] = row
    else:
        inside = drawn_so_far[task] - found[task, 2]
        outside = drawn_so_far[drawn_so_far.size - 1] + int64(first) - inside
        for row in range(first, last):
            is_drawn = int64(drawn[row])
            rows[uint64(outside + is_drawn * (inside - outside))] = row
            inside, outside = inside + is_drawn, outside + 1 - is_drawn
    found[task, 0], found[task, 1] = grad, hess
