"""Metrics that are the weighted mean of a loss on each row's one prediction."""

import math

import numpy as np

from gbcli.metrics.metric import PROBABILITIES, Argument, Labels, Metric, Score, ScoredSet
from gbcli.objectives.elementary import EPSILON, ONE, TINY, TWO, ZERO, at_least, exp, log, log1p
from gbcli.objectives.objective import Objective
from gbcli.objectives.rowwise import Constants, write_terms
from gbcli.runtime.jit import Kernel, inlined

_NOT_NEGATIVE = Labels("of 0 or more", lambda label: label >= 0)


class MeanLoss(Metric):
    loss: Kernel  # a static method: (prediction, label, *constants) to a float32
    takes_root = False

    @property
    def constants(self) -> Constants:
        return ()

    def prepare(self, scored: ScoredSet) -> Score:
        loss, label, constants = self.loss, scored.targets.label, self.constants

        def score(prediction: np.ndarray) -> float:
            write_terms(loss, prediction[0], label, constants, scored.terms)
            return math.sqrt(scored.mean(scored.terms)) if self.takes_root else scored.mean(scored.terms)

        return score


@inlined
def squared_error(prediction: float, label: float) -> float:
    return (label - prediction) * (label - prediction)


class RootMeanSquaredError(MeanLoss):
    loss = staticmethod(squared_error)
    takes_root = True


@inlined
def squared_log_error(prediction: float, label: float) -> float:
    return squared_error(log1p(prediction), log1p(label))


class RootMeanSquaredLogError(MeanLoss):
    loss = staticmethod(squared_log_error)
    labels = Labels("above -1", lambda label: label > -1)
    takes_root = True


@inlined
def absolute_error(prediction: float, label: float) -> float:
    return abs(label - prediction)


class MeanAbsoluteError(MeanLoss):
    loss = staticmethod(absolute_error)


@inlined
def relative_error(prediction: float, label: float) -> float:
    return abs((label - prediction) / label)


class MeanAbsolutePercentageError(MeanLoss):
    row_bytes = 4
    loss = staticmethod(relative_error)


@inlined
def pseudo_huber_error(prediction: float, label: float, slope: float) -> float:
    """slope^2 (√(1 + (residual / slope)^2) - 1), rearranged so that small residuals do not cancel."""
    square = squared_error(prediction, label)
    return square / (ONE + math.sqrt(ONE + square / (slope * slope)))


class MeanPseudoHuberError(MeanLoss):
    loss = staticmethod(pseudo_huber_error)

    @property
    def constants(self) -> Constants:
        return (np.float32(self.config.huber_slope),)


@inlined
def log_loss(probability: float, label: float) -> float:
    return -label * log(at_least(probability, TINY)) - (ONE - label) * log(at_least(ONE - probability, TINY))


class LogLoss(MeanLoss):
    loss = staticmethod(log_loss)
    labels = PROBABILITIES
    needs_probabilities = True


@inlined
def poisson_loss(prediction: float, label: float) -> float:
    """Without ln(label!), which does not change."""
    prediction = at_least(prediction, TINY)
    return prediction - label * log(prediction)


class PoissonLikelihood(MeanLoss):
    row_bytes = 26
    loss = staticmethod(poisson_loss)
    labels = _NOT_NEGATIVE

    def prepare(self, scored: ScoredSet) -> Score:
        varying = super().prepare(scored)
        counts, which = np.unique(scored.targets.label, return_inverse=True)
        fixed = scored.mean(np.array([math.lgamma(count + 1) for count in counts.tolist()], np.float32)[which])
        return lambda prediction: varying(prediction) + fixed


@inlined
def gamma_loss(prediction: float, label: float) -> float:
    prediction = at_least(prediction, EPSILON)
    return label / prediction + log(prediction)


class GammaLikelihood(MeanLoss):
    loss = staticmethod(gamma_loss)
    labels = _NOT_NEGATIVE


@inlined
def gamma_deviance(prediction: float, label: float) -> float:
    ratio = (label + EPSILON) / (prediction + EPSILON)
    return TWO * (ratio - ONE - log(ratio))


class GammaDeviance(MeanLoss):
    loss = staticmethod(gamma_deviance)
    labels = _NOT_NEGATIVE


@inlined
def tweedie_loss(prediction: float, label: float, power: float) -> float:
    """At a power of 1 the first term has a pole, and what is left of it without the pole is Poisson's."""
    logarithm = log(prediction)
    observed = logarithm if power == ONE else exp((ONE - power) * logarithm) / (ONE - power)
    return exp((TWO - power) * logarithm) / (TWO - power) - (label * observed if label > ZERO else ZERO)


class TweedieLikelihood(MeanLoss):
    loss = staticmethod(tweedie_loss)
    labels = _NOT_NEGATIVE
    takes = Argument("a variance power of at least 1 and below 2", lambda power: 1 <= power < 2)

    @property
    def constants(self) -> Constants:
        return (np.float32(self.argument or self.config.tweedie_variance_power),)


@inlined
def pinball_loss(prediction: float, label: float, alpha: float) -> float:
    return (label - prediction) * (alpha if label > prediction else alpha - ONE)


class QuantileLoss(Metric):
    outputs = "any"

    def __init__(self, name: str, argument: float | None, objective: Objective) -> None:
        super().__init__(name, argument, objective)
        if len(self.config.quantile_alpha) != objective.outputs or objective.label_rule.kind == "classes":
            raise self.misfit("needs a regression objective, and one quantile_alpha for each of its outputs")

    def prepare(self, scored: ScoredSet) -> Score:
        def score_one(prediction: np.ndarray, alpha: float) -> float:
            write_terms(pinball_loss, prediction, scored.targets.label, (np.float32(alpha),), scored.terms)
            return scored.mean(scored.terms)

        return lambda prediction: sum(map(score_one, prediction, self.config.quantile_alpha)) / len(prediction)
