"""The areas under the ROC and precision-recall curves, from one pass down the sorted predictions.

Weights are integers and tied predictions make one step, so the order of the rows does not matter. An area is NaN
unless both classes have weight.
"""

import math

import numpy as np

from gbcli.runtime.jit import Kernel, inlined, kernel, template

WEIGHTS_OF_LABEL = np.array([[0, 1], [1, 0]], np.int64)


@inlined
def roc_step(true: float, false: float, more_true: float, more_false: float) -> float:
    """The trapezoid that a step adds, with `true` and `false` positives before it. Unnormalised."""
    return more_false * (true + 0.5 * more_true)


@inlined
def precision_step(true: float, false: float, more_true: float, more_false: float) -> float:
    """The integral of precision over the true positives t of a step, along which the selected weight is a t + b."""
    if more_true == 0:
        return 0.0
    a = 1.0 + more_false / more_true
    b = false - (a - 1.0) * true
    return (more_true - (b / a * math.log1p((more_true + more_false) / (true + false)) if b != 0 else 0.0)) / a


@template
def _sweep(step: Kernel, keys: np.ndarray, shift: int, weights: np.ndarray) -> tuple[float, float, float]:
    """The area, and the positive and negative weight.

    `keys` are sorted, best prediction first. Their low `shift` bits index `weights`, int64 (positive, negative) pairs.
    """
    mask = (np.uint64(1) << shift) - np.uint64(1)
    area = 0.0
    true = false = more_true = more_false = 0
    last = np.uint64(keys[0]) >> shift
    for position in range(keys.size):
        key = np.uint64(keys[position])
        if key >> shift != last:
            area += step(float(true), float(false), float(more_true), float(more_false))
            true, false, more_true, more_false, last = true + more_true, false + more_false, 0, 0, key >> shift
        more_true += weights[key & mask, 0]
        more_false += weights[key & mask, 1]
    area += step(float(true), float(false), float(more_true), float(more_false))
    return area, float(true + more_true), float(false + more_false)


@kernel
def roc_area(keys: np.ndarray, shift: int, weights: np.ndarray) -> float:
    area, positive, negative = _sweep(roc_step, keys, np.uint64(shift), weights)
    return area / (positive * negative)


@kernel
def precision_area(keys: np.ndarray, shift: int, weights: np.ndarray) -> float:
    area, positive, negative = _sweep(precision_step, keys, np.uint64(shift), weights)
    return area / positive if negative > 0 else math.nan
