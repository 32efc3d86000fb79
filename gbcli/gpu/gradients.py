"""Gradients on the device, for the objectives that need only a row's own margins."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda, float32, float64

from gbcli.data.targets import Targets
from gbcli.gpu.device import DeviceArray, device_function, from_cpu, gpu_kernel, launch_over, upload
from gbcli.objectives import elementary, softmax
from gbcli.objectives.classification import SoftProb
from gbcli.objectives.objective import Objective, RowObjective
from gbcli.objectives.rowwise import Constants
from gbcli.runtime.jit import Kernel

at_least, exp, class_derivatives = map(from_cpu, (elementary.at_least, elementary.exp, softmax.class_derivatives))
derivatives: Any = None  # each objective's copy of `_row_gradients` has its own


def gradient_writer(objective: Objective, targets: Targets) -> Callable[[DeviceArray, DeviceArray], None] | None:
    """`Objective.write_gradients` as a function of device margins and gradients, or None if only the CPU has it."""
    if isinstance(objective, RowObjective):
        kernel, weight = _kernel_for(objective.derivatives), objective.row_weight(targets)
        constants: tuple[Constants, ...] = (objective.constants,)
    elif isinstance(objective, SoftProb):
        kernel, weight, constants = _softmax_gradients, targets.weight, ()
    else:
        return None
    labels = upload(targets.label), upload(np.ones(1, np.float32) if weight is None else weight)
    return lambda margin, out: launch_over(kernel, targets.rows, margin, *labels, *constants, out)


@device_function
def _weight_of(weight: DeviceArray, row: int) -> float:
    """There is one for each row, or one for all."""
    return weight[min(row, weight.size - 1)]


def _row_gradients(
    margin: DeviceArray, label: DeviceArray, weight: DeviceArray, constants: Constants, out: DeviceArray
) -> None:
    """Write `out` (1, rows, 2) from `margin` (1, rows) and `label` (rows), all float32."""
    for row in range(cuda.grid(1), label.size, cuda.gridsize(1)):
        gradient, hessian = derivatives(margin[0, row], label[row], *constants)
        out[0, row, 0], out[0, row, 1] = gradient * _weight_of(weight, row), hessian * _weight_of(weight, row)


@functools.cache
def _kernel_for(function: Kernel) -> Kernel:
    """The function is passed as a global. In a closure it would miss the cache in every process."""
    named = types.FunctionType(_row_gradients.__code__, globals() | {"derivatives": from_cpu(function)})
    named.__qualname__ = f"_row_gradients.{function.__name__}"
    return gpu_kernel(named)


@gpu_kernel
def _softmax_gradients(margin: DeviceArray, label: DeviceArray, weight: DeviceArray, out: DeviceArray) -> None:
    """Write `out` (classes, rows, 2) from `margin` (classes, rows) and `label` (rows), all float32."""
    for row in range(cuda.grid(1), label.size, cuda.gridsize(1)):
        largest, total = margin[0, row], float64(0)
        for output in range(1, margin.shape[0]):
            largest = at_least(margin[output, row], largest)
        for output in range(margin.shape[0]):
            total += exp(margin[output, row] - largest)
        for output in range(margin.shape[0]):
            probability = exp(margin[output, row] - largest) / float32(total)
            gradient, hessian = class_derivatives(probability, label[row] == float32(output), _weight_of(weight, row))
            out[output, row, 0], out[output, row, 1] = gradient, hessian
