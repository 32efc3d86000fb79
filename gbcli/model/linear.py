"""Margins of a linear model."""

from collections.abc import Iterable

import numpy as np
from numba import float32, uint64

from gbcli.data.blocks import Block, DenseBlock
from gbcli.model.model import Linear
from gbcli.runtime.parallel import parallel_kernel

_TASK_ROWS = 1024


def add_linear(margin: np.ndarray, blocks: Iterable[Block], linear: Linear) -> None:
    """Add the bias and then each feature's term, in float32 and in feature order, to `margin` (outputs, rows)."""
    margin += linear.bias[:, None]
    offset = 0
    for block in blocks:
        if offset + block.rows > margin.shape[1]:
            raise ValueError("the blocks have more rows than the margin")
        add_terms = _add_dense if isinstance(block, DenseBlock) else _add_sparse
        add_terms(-(-block.rows // _TASK_ROWS), *block, linear.weights, offset, margin)
        offset += block.rows


@parallel_kernel
def _add_dense(task: int, _: int, values: np.ndarray, weights: np.ndarray, offset: int, margin: np.ndarray) -> None:
    first, end = uint64(task * _TASK_ROWS), uint64(min((task + 1) * _TASK_ROWS, values.shape[1]))
    for feature in range(values.shape[0]):
        for output in range(weights.shape[0]):
            weight = weights[output, feature]
            for row in range(first, end):
                value = values[feature, row]
                margin[output, uint64(offset) + row] += value * weight if value == value else float32(0)


@parallel_kernel
def _add_sparse(
    task: int,
    _: int,
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    offset: int,
    margin: np.ndarray,
) -> None:
    for row in range(task * _TASK_ROWS, min((task + 1) * _TASK_ROWS, starts.size - 1)):
        for output in range(weights.shape[0]):
            total = margin[output, offset + row]
            for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
                total += values[entry] * weights[output, features[entry]]
            margin[output, offset + row] = total
