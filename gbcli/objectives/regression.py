"""Smooth losses for numbers, counts and positive amounts."""

import math

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives.elementary import EPSILON, ONE, TWO, at_least, exp, log1p
from gbcli.objectives.objective import MeanObjective, RowObjective
from gbcli.runtime.jit import inlined
from gbcli.runtime.sums import total


@inlined
def squared_error(margin: float, label: float) -> tuple[float, float]:
    return margin - label, ONE


@inlined
def squared_log_error(margin: float, label: float) -> tuple[float, float]:
    """The loss (ln(1 + margin) - ln(1 + label))^2 / 2 is not convex, so its hessian has a floor."""
    margin = at_least(margin, EPSILON - ONE)
    difference = log1p(margin) - log1p(label)
    return difference / (margin + ONE), at_least((ONE - difference) / ((margin + ONE) * (margin + ONE)), EPSILON)


@inlined
def pseudo_huber(margin: float, label: float, slope: float) -> tuple[float, float]:
    """The loss is slope^2 (√q - 1), where q = 1 + (residual / slope)^2."""
    residual = margin - label
    q = ONE + (residual / slope) * (residual / slope)
    root = math.sqrt(q)
    return residual / root, ONE / (q * root)


@inlined
def poisson(margin: float, label: float, max_delta_step: float) -> tuple[float, float]:
    """The loss is e^margin - label * margin. The hessian is taken a full step ahead, which bounds it over the step."""
    return exp(margin) - label, exp(margin + max_delta_step)


@inlined
def gamma(margin: float, label: float) -> tuple[float, float]:
    """The loss is margin + label / e^margin."""
    ratio = label / exp(margin)
    return ONE - ratio, ratio


@inlined
def tweedie(margin: float, label: float, power: float) -> tuple[float, float]:
    """The loss is fitted / (2 - power) - observed / (1 - power)."""
    observed, fitted = label * exp((ONE - power) * margin), exp((TWO - power) * margin)
    return fitted - observed, (power - ONE) * observed + (TWO - power) * fitted


class SquaredError(MeanObjective):
    name = "reg:squarederror"
    default_metric = "rmse"
    derivatives = staticmethod(squared_error)
    constant_hessian = True
    scales_positives = True


class SquaredLogError(RowObjective):
    name = "reg:squaredlogerror"
    default_metric = "rmsle"
    label_rule = LabelRule("number", lambda label: label > -1, "reg:squaredlogerror needs labels above -1")
    derivatives = staticmethod(squared_log_error)


class PseudoHuber(RowObjective):
    name = "reg:pseudohubererror"
    default_metric = "mphe"
    derivatives = staticmethod(pseudo_huber)

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        self.constants = (np.float32(config.huber_slope),)


class _LogLinear(MeanObjective):
    """The Tweedie family, whose variance is the mean raised to `power`."""

    link = "exp"
    power: float

    def _mean_label(self, targets: Targets) -> float:
        """With exposure e, the gradients sum to 0 at a rate of Σ label e^(1 - power) / Σ e^(2 - power)."""
        if targets.exposure is None:
            rate = super()._mean_label(targets)
        else:
            exposure = targets.exposure.astype(np.float64)
            factor = exposure ** (1 - self.power)
            rate = total(targets.label * factor, targets.weight) / total(exposure * factor, targets.weight)
        return float(np.float32(rate) or EPSILON)  # a rate of 0 has no logarithm


class Poisson(_LogLinear):
    name = "count:poisson"
    default_metric = "poisson-nloglik"
    label_rule = LabelRule("number", lambda label: label >= 0, "count:poisson needs labels of 0 or more")
    derivatives = staticmethod(poisson)
    power = 1.0

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        self.constants = (np.float32(config.max_delta_step),)


class Gamma(_LogLinear):
    name = "reg:gamma"
    default_metric = "gamma-deviance"
    label_rule = LabelRule("number", lambda label: label > 0, "reg:gamma needs labels above 0")
    derivatives = staticmethod(gamma)
    scales_positives = True
    power = 2.0


class Tweedie(_LogLinear):
    name = "reg:tweedie"
    label_rule = LabelRule("number", lambda label: label >= 0, "reg:tweedie needs labels of 0 or more")
    derivatives = staticmethod(tweedie)

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        self.power = config.tweedie_variance_power
        self.constants = (np.float32(self.power),)
        self.default_metric = f"tweedie-nloglik@{self.power:g}"
