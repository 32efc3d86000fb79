"""Metrics that depend only on the order of a whole set's predictions."""

import math
from collections.abc import Callable

import numpy as np

from gbcli.data.targets import Groups, Targets
from gbcli.metrics import grouped_curves, sweep
from gbcli.metrics.metric import PROBABILITIES, ZERO_OR_ONE, Argument, Metric, Score, ScoredSet
from gbcli.objectives.classification import is_zero_or_one
from gbcli.objectives.ordering import descending_keys, positions_of
from gbcli.runtime.jit import Kernel
from gbcli.runtime.notices import notice
from gbcli.runtime.sums import fixed_point_scale, totals_by_key
from gbcli.runtime.threads import map_in_order


def _class_weights(label: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, float]:
    """How much each row counts as a positive and as a negative, int64 (rows, 2), and the units in a weight of 1."""
    scale = np.float64(fixed_point_scale(1.0 if weight is None else float(weight.max()), label.size))
    whole = scale if weight is None else weight * scale
    return np.rint(np.stack((whole * label, whole * (1.0 - label)), axis=1)).astype(np.int64), scale


class _Area(Metric):
    row_bytes = 32
    maximize = True
    outputs = "one or classes"
    area: Kernel
    weighs_classes: bool  # otherwise all classes count alike

    def needs_whole_set(self, targets: Targets) -> bool:
        return True

    def prepare(self, scored: ScoredSet) -> Score:
        targets = scored.targets
        if self.objective.outputs > 1:
            return self._one_against_rest(scored)
        if targets.groups:
            return self._by_group(scored, targets.groups)
        self.refuse_lost_groups(scored)
        scored.require(self.name, PROBABILITIES)
        if scored.mean(targets.label) in (0, 1):
            notice(f"{self.name} is not defined on the set '{scored.name}', which has only one class")
        score = self._two_classes(targets.label, targets.weight)
        return lambda prediction: score(prediction[0])

    def _by_group(self, scored: ScoredSet, groups: Groups) -> Score:
        raise NotImplementedError

    def _two_classes(self, label: np.ndarray, weight: np.ndarray | None) -> Callable[[np.ndarray], float]:
        if weight is None and is_zero_or_one(label).all():
            bit = label.astype(np.uint32)
            return lambda prediction: self.area(*_sorted_with_labels(prediction, bit), sweep.WEIGHTS_OF_LABEL)
        weights, _ = _class_weights(label, weight)
        return lambda prediction: self.area(np.sort(descending_keys(prediction)), 32, weights)

    def _one_against_rest(self, scored: ScoredSet) -> Score:
        """A class that the set lacks is left out."""
        label, weight = scored.targets.label, scored.targets.weight
        shares = totals_by_key(label.astype(np.intp), weight, self.objective.outputs)
        shares = shares if self.weighs_classes else np.sign(shares)
        shares /= shares.sum()

        def score(prediction: np.ndarray) -> float:
            present = np.flatnonzero(shares).tolist()
            areas = map_in_order(lambda k: self._two_classes(label == k, weight)(prediction[k]), present)
            return math.fsum(shares[present] * list(areas))

        return score


def _sorted_with_labels(prediction: np.ndarray, bit: np.ndarray) -> tuple[np.ndarray, int]:
    """Keys for `sweep`, and their shift. Without signs the label fits in 32 bits too, which sort twice as fast."""
    if prediction.view(np.int32).min() >= 0:
        keys, shift = np.invert(prediction.view(np.uint32)), 1
        keys <<= 1
        keys |= bit
    else:
        keys, shift = descending_keys(prediction, bit), 32
    keys.sort()
    return keys, shift


class RocArea(_Area):
    area = staticmethod(sweep.roc_area)
    weighs_classes = True

    def _by_group(self, scored: ScoredSet, groups: Groups) -> Score:
        return grouped_curves.roc_by_group(groups, scored.targets.label)


class PrecisionArea(_Area):
    area = staticmethod(sweep.precision_area)
    weighs_classes = False

    def _by_group(self, scored: ScoredSet, groups: Groups) -> Score:
        scored.require(self.name, ZERO_OR_ONE)
        return grouped_curves.precision_by_group(groups, scored.targets.label)


class MedianSignificance(Metric):
    """The approximate median significance of selecting the top share of rows, or the best share if that is 0 or 1."""

    row_bytes = 34
    maximize = True
    labels = PROBABILITIES
    takes = Argument("the share of rows to select, from 0 to 1", lambda share: 0 <= share <= 1, required=True)

    def needs_whole_set(self, targets: Targets) -> bool:
        return True

    def prepare(self, scored: ScoredSet) -> Score:
        rows = scored.targets.rows
        weights, scale = _class_weights(scored.targets.label > 0.5, scored.targets.weight)
        selected = int(np.float32(self.argument or 0) * np.float32(rows))

        def score(prediction: np.ndarray) -> float:
            order = positions_of(np.sort(descending_keys(prediction[0])))
            if 0 < selected < rows:
                sums = weights[order[:selected]].sum(axis=0, keepdims=True)
            else:
                sums = weights[order].cumsum(axis=0)[np.flatnonzero(np.diff(prediction[0][order]))]
            signal, background = sums[:, 0] / scale, sums[:, 1] / scale + 10
            return math.sqrt(2 * np.max((signal + background) * np.log1p(signal / background) - signal, initial=0))

        return score
