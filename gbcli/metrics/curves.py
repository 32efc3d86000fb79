"""Metrics that sweep a threshold down the sorted predictions: the areas under the ROC and precision-recall curves.

Weights are fixed point and tied predictions make one step, so the order of the rows does not matter.
"""

import math
from collections.abc import Callable

import numpy as np

from gbcli.metrics.losses import PROBABILITIES
from gbcli.metrics.metric import Metric, Score, ScoredSet
from gbcli.objectives.classification import is_zero_or_one
from gbcli.objectives.ordering import descending_keys
from gbcli.runtime.jit import Kernel, inlined, kernel, template
from gbcli.runtime.notices import notice
from gbcli.runtime.sums import fixed_point_scale, totals_by_key

_WEIGHTS_OF_LABEL = np.array([[0, 1], [1, 0]], np.int64)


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
def sweep(step: Kernel, keys: np.ndarray, shift: int, weights: np.ndarray) -> tuple[float, float, float]:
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
def _roc_area(keys: np.ndarray, shift: int, weights: np.ndarray) -> float:
    area, positive, negative = sweep(roc_step, keys, np.uint64(shift), weights)
    return area / (positive * negative)


@kernel
def _precision_area(keys: np.ndarray, shift: int, weights: np.ndarray) -> float:
    area, positive, negative = sweep(precision_step, keys, np.uint64(shift), weights)
    return area / positive if negative > 0 else math.nan


def _class_weights(label: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """How much each row counts as a positive and as a negative: int64 (rows, 2)."""
    scale = np.float64(fixed_point_scale(1.0 if weight is None else float(weight.max()), label.size))
    whole = scale if weight is None else weight * scale
    return np.rint(np.stack((whole * label, whole * (1 - label.astype(np.float64))), axis=1)).astype(np.int64)


class _Area(Metric):
    maximize = True
    outputs = "one or classes"
    area: Kernel

    def prepare(self, scored: ScoredSet) -> Score:
        targets = scored.targets
        if self.objective.outputs > 1:
            return self._one_against_rest(scored)
        scored.require(self.name, PROBABILITIES)
        if scored.mean(targets.label) in (0, 1):
            notice(f"{self.name} is not defined on the set '{scored.name}', which has only one class")
        score = self._two_classes(targets.label, targets.weight)
        return lambda prediction: score(prediction[0])

    def _two_classes(self, label: np.ndarray, weight: np.ndarray | None) -> Callable[[np.ndarray], float]:
        if weight is not None or not is_zero_or_one(label).all():
            weights = _class_weights(label, weight)
            return lambda prediction: self.area(np.sort(descending_keys(prediction)), 32, weights)
        bit = label.astype(np.uint8)

        def score(prediction: np.ndarray) -> float:
            # Where no prediction needs its sign bit, the label fits in its place, and 32 bits sort twice as fast.
            bits = prediction.view(np.int32)
            shift = 1 if bits.min() >= 0 else 32
            keys = (
                np.multiply(bits, -2).view(np.uint32) - np.uint32(2) if shift == 1 else descending_keys(prediction, 0)
            )
            keys |= bit
            keys.sort()
            return self.area(keys, shift, _WEIGHTS_OF_LABEL)

        return score

    def _one_against_rest(self, scored: ScoredSet) -> Score:
        """Classes count by their weight, so one that the set lacks counts for nothing."""
        label, weight = scored.targets.label, scored.targets.weight
        shares = totals_by_key(label.astype(np.intp), weight, self.objective.outputs)
        shares /= shares.sum()

        def score(prediction: np.ndarray) -> float:
            present = np.flatnonzero(shares).tolist()
            return float(sum(shares[k] * self._two_classes(label == k, weight)(prediction[k]) for k in present))

        return score


class RocArea(_Area):
    area = staticmethod(_roc_area)


class PrecisionArea(_Area):
    area = staticmethod(_precision_area)
