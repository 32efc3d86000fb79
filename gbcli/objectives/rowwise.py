"""The threaded loops over rows. Each takes an `inlined` function of one row, and is compiled once for each function.

Arrays are contiguous float32 vectors of equal length, and `constants` are further float32 arguments of the function.
"""

import functools
from collections.abc import Callable

import numpy as np

from gbcli.runtime.intrinsics import use_widest_vectors
from gbcli.runtime.jit import Kernel
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows
from gbcli.runtime.sums import UNIT_WEIGHTS, weight_offset

Constants = tuple[np.float32, ...]


def _kernel_for_each_function(make_body: Callable[[Kernel], Kernel]) -> Callable[[Kernel], Kernel]:
    @functools.cache
    def specialised(function: Kernel) -> Kernel:
        body = make_body(function)
        body.__qualname__ = f"{make_body.__name__}.{function.__module__}.{function.__name__}"  # names it in the cache
        return parallel_kernel(body)

    return specialised


@_kernel_for_each_function
def _values(function: Kernel) -> Kernel:
    def body(task: int, _: int, values: np.ndarray, out: np.ndarray) -> None:
        use_widest_vectors()
        start, stop = task_rows(task, values.size)
        for row in range(start, stop):
            out[row] = function(values[row])

    return body


def write_values(function: Kernel, values: np.ndarray, out: np.ndarray) -> None:
    """`out[row] = function(values[row])`."""
    _values(function)(row_tasks(values.size), values, out)


@_kernel_for_each_function
def _terms(function: Kernel) -> Kernel:
    def body(task: int, _: int, values: np.ndarray, label: np.ndarray, constants: Constants, out: np.ndarray) -> None:
        use_widest_vectors()
        start, stop = task_rows(task, label.size)
        for row in range(start, stop):
            out[row] = function(values[row], label[row], *constants)

    return body


def write_terms(function: Kernel, values: np.ndarray, label: np.ndarray, constants: Constants, out: np.ndarray) -> None:
    """`out[row] = function(values[row], label[row], *constants)`."""
    _terms(function)(row_tasks(label.size), values, label, constants, out)


@_kernel_for_each_function
def _derivatives(function: Kernel) -> Kernel:
    def body(
        task: int,
        _: int,
        margin: np.ndarray,
        label: np.ndarray,
        weight: np.ndarray,
        constants: Constants,
        out: np.ndarray,
    ) -> None:
        use_widest_vectors()
        start, stop = task_rows(task, label.size)
        offset = weight_offset(weight, start)
        for row in range(start, stop):
            gradient, hessian = function(margin[row], label[row], *constants)
            row_weight = weight[row - offset]
            out[row + row] = gradient * row_weight
            out[row + row + np.uint64(1)] = hessian * row_weight

    return body


def write_derivatives(
    function: Kernel,
    margin: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray | None,
    constants: Constants,
    out: np.ndarray,
) -> None:
    """`out` is (rows, 2), and takes the pair `function(margin[row], label[row], *constants)` times the row's weight."""
    weight = UNIT_WEIGHTS if weight is None else weight
    _derivatives(function)(row_tasks(label.size), margin, label, weight, constants, out.reshape(-1))
