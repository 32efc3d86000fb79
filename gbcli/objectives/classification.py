"""Losses for two classes and for many."""

import numpy as np

from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives import softmax
from gbcli.objectives.elementary import ONE, TINY, TWO, ZERO, at_least, sigmoid, single
from gbcli.objectives.objective import MeanObjective, Objective, RowObjective
from gbcli.runtime.errors import DataError
from gbcli.runtime.jit import inlined
from gbcli.runtime.sums import totals_by_key

_SMALLEST_NORMAL = single(2.0**-126)


def is_probability(label: np.ndarray) -> np.ndarray:
    return (label >= 0) & (label <= 1)


def is_zero_or_one(label: np.ndarray) -> np.ndarray:
    return (label == 0) | (label == 1)


@inlined
def logistic(margin: float, label: float) -> tuple[float, float]:
    probability = sigmoid(margin)
    return probability - label, at_least(probability * (ONE - probability), TINY)


@inlined
def hinge(margin: float, label: float) -> tuple[float, float]:
    """The loss max(0, 1 - sign * margin) has no curvature, so rows inside the margin count as 1."""
    sign = TWO * label - ONE
    return (-sign, ONE) if sign * margin < ONE else (ZERO, _SMALLEST_NORMAL)


class LogisticRegression(MeanObjective):
    name = "reg:logistic"
    link = "logistic"
    default_metric = "rmse"
    label_rule = LabelRule("number", is_probability, "reg:logistic needs labels from 0 to 1")
    derivatives = staticmethod(logistic)
    scales_positives = True


class BinaryLogistic(LogisticRegression):
    name = "binary:logistic"
    default_metric = "logloss"
    label_rule = LabelRule("binary", is_probability, "binary:logistic needs two classes, or labels from 0 to 1")


class LogitRaw(BinaryLogistic):
    name = "binary:logitraw"
    link = "identity"
    label_rule = LabelRule("binary", is_probability, "binary:logitraw needs two classes, or labels from 0 to 1")


class Hinge(RowObjective):
    name = "binary:hinge"
    link = "step"
    default_metric = "error"
    label_rule = LabelRule("binary", is_zero_or_one, "binary:hinge needs two classes")
    derivatives = staticmethod(hinge)


class SoftProb(Objective):
    name = "multi:softprob"
    link = "softmax"
    default_metric = "mlogloss"
    label_rule = LabelRule("classes")

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if self.outputs < 2:
            raise DataError(f"{self.name} needs at least two classes, and every row has the same label")

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        softmax.write_derivatives(margin, targets.label, targets.weight, out)

    def _estimate_base_score(self, targets: Targets) -> np.ndarray:
        weights = totals_by_key(targets.label.astype(np.intp), targets.weight, self.outputs)
        logarithms = np.log(weights / weights.sum() + 1e-6)
        return logarithms - logarithms.mean()


class SoftMax(SoftProb):
    name = "multi:softmax"
