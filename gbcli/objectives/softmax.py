"""Softmax over margins of shape (classes, rows). A task takes a tile of rows, so that loops run along the rows."""

import numpy as np
from numba import float32, float64, uint64

from gbcli.objectives.elementary import ONE, TINY, TWO, ZERO, at_least, exp
from gbcli.runtime.intrinsics import stack_array, use_widest_vectors
from gbcli.runtime.jit import inlined
from gbcli.runtime.parallel import parallel_kernel

_TILE = 1024


def tile_tasks(rows: int) -> int:
    return -(-rows // _TILE)


@inlined
def tile_rows(task: int, rows: int) -> tuple[int, int]:
    """The first row of a tile and its number of rows, unsigned."""
    left = rows - task * _TILE
    return uint64(task * _TILE), uint64(left if left < _TILE else _TILE)


@inlined
def class_derivatives(probability: float, is_label: bool, weight: float) -> tuple[float, float]:
    """The hessian is twice the true diagonal, which bounds the whole matrix, since all classes step at once."""
    gradient = probability - (ONE if is_label else ZERO)
    return gradient * weight, at_least(TWO * probability * (ONE - probability) * weight, TINY)


@inlined
def _write_powers(margin: np.ndarray, start: int, count: int, powers: np.ndarray, at: int, total: np.ndarray) -> None:
    """Write e^(margin - the row's largest) for a tile to `powers[:, at : at + count]`, and each row's sum to `total`.

    The float64 sums have loops of their own, because they would halve the vectors of any loop they shared.
    """
    use_widest_vectors()
    largest, sums = stack_array(_TILE, float32), stack_array(_TILE, float64)
    for row in range(count):
        largest[row] = margin[0, start + row]
        sums[row] = 0.0
    for output in range(1, margin.shape[0]):
        for row in range(count):
            largest[row] = at_least(margin[output, start + row], largest[row])
    for output in range(margin.shape[0]):
        for row in range(count):
            powers[output, at + row] = exp(margin[output, start + row] - largest[row])
        for row in range(count):
            sums[row] += powers[output, at + row]
    for row in range(count):
        total[row] = sums[row]


@parallel_kernel
def _probabilities(task: int, _: int, margin: np.ndarray, out: np.ndarray) -> None:
    use_widest_vectors()
    start, count = tile_rows(task, margin.shape[1])
    total = stack_array(_TILE, float32)
    _write_powers(margin, start, count, out, start, total)
    for output in range(margin.shape[0]):
        for row in range(count):
            out[output, start + row] /= total[row]


def write_probabilities(margin: np.ndarray, out: np.ndarray) -> None:
    _probabilities(tile_tasks(margin.shape[1]), margin, out)


@parallel_kernel
def _derivatives(task: int, _: int, margin: np.ndarray, label: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """`out` is (classes, 2 * rows), and holds the tile's powers until their pairs replace them. No weights means 1."""
    use_widest_vectors()
    start, count = tile_rows(task, label.size)
    total, weights, probability = stack_array(_TILE, float32), stack_array(_TILE, float32), stack_array(_TILE, float32)
    _write_powers(margin, start, count, out, start + start, total)
    for row in range(count):
        weights[row] = weight[start + row] if weight.size else ONE
    for output in range(margin.shape[0]):
        for row in range(count):
            probability[row] = out[output, start + start + row] / total[row]
        for row in range(count):
            at = start + row
            gradient, hessian = class_derivatives(probability[row], label[at] == float32(output), weights[row])
            out[output, at + at] = gradient
            out[output, at + at + uint64(1)] = hessian


def write_derivatives(margin: np.ndarray, label: np.ndarray, weight: np.ndarray | None, out: np.ndarray) -> None:
    """`out` is (classes, rows, 2)."""
    weight = np.empty(0, np.float32) if weight is None else weight
    _derivatives(tile_tasks(label.size), margin, label, weight, out.reshape(len(out), 2 * label.size))
