"""Metrics of the yes or no that a threshold makes of a prediction."""

import numpy as np

from gbcli.metrics.losses import MeanLoss
from gbcli.metrics.metric import PROBABILITIES, Argument, Score, ScoredSet
from gbcli.objectives.elementary import ONE, ZERO
from gbcli.objectives.rowwise import Constants, write_terms
from gbcli.runtime.jit import inlined


@inlined
def mistake(prediction: float, label: float, threshold: float) -> float:
    return ONE - label if prediction > threshold else label


@inlined
def true_positive(prediction: float, label: float, threshold: float) -> float:
    return label if prediction > threshold else ZERO


@inlined
def predicted_positive(prediction: float, label: float, threshold: float) -> float:
    return ONE if prediction > threshold else ZERO


class _Decision(MeanLoss):
    labels = PROBABILITIES
    takes = Argument("a threshold", lambda _: True)

    @property
    def constants(self) -> Constants:
        """Where the prediction is a raw margin, even odds are at 0."""
        is_raw = self.objective.name == "binary:logitraw" or (self.objective.name == "custom" and not self.config.link)
        return (np.float32((0.0 if is_raw else 0.5) if self.argument is None else self.argument),)


class Error(_Decision):
    loss = staticmethod(mistake)


class _Retrieval(_Decision):
    """True positives over a blend of the predicted and the actual positives. With none of those, it is 0."""

    maximize = True
    loss = staticmethod(true_positive)
    predicted_share: float

    def prepare(self, scored: ScoredSet) -> Score:
        found, label, constants = super().prepare(scored), scored.targets.label, self.constants
        actual = scored.mean(label)

        def score(prediction: np.ndarray) -> float:
            write_terms(predicted_positive, prediction[0], label, constants, scored.terms)
            blend = self.predicted_share * scored.mean(scored.terms) + (1 - self.predicted_share) * actual
            return found(prediction) / blend if blend else 0.0

        return score


class Precision(_Retrieval):
    predicted_share = 1.0


class Recall(_Retrieval):
    predicted_share = 0.0


class F1(_Retrieval):
    predicted_share = 0.5
