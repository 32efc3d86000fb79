"""The accelerated failure time model: ln(time) = margin + scale * noise, with each time known to lie between bounds."""

import math

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives.elementary import at_least
from gbcli.objectives.objective import Objective
from gbcli.runtime.errors import DataError
from gbcli.runtime.jit import subroutine
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows
from gbcli.runtime.sums import UNIT_WEIGHTS, weight_offset

_DISTRIBUTIONS = ("normal", "logistic", "extreme")
_NORMAL, _LOGISTIC, _EXTREME = range(3)
_LIMIT = 15.0  # of a gradient's size, and of a hessian
_LEAST_HESSIAN, _LEAST_LIKELIHOOD = 1e-16, 1e-12


@subroutine
def noise(distribution: int, z: float) -> tuple[float, float, float, float]:
    """The distribution function at z, and its first three derivatives."""
    if math.isinf(z):
        return (1.0 if z > 0 else 0.0), 0.0, 0.0, 0.0
    if distribution == _NORMAL:
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return (1 + math.erf(z / math.sqrt(2.0))) / 2, density, -z * density, (z * z - 1) * density
    w = math.exp(z)
    if math.isinf(w * w):
        return 1.0, 0.0, 0.0, 0.0
    if distribution == _LOGISTIC:
        density = w / ((1 + w) * (1 + w))
        return w / (1 + w), density, density * (1 - w) / (1 + w), density * (1 - 6 * density)
    survival = math.exp(-w)
    return 1 - survival, w * survival, (1 - w) * w * survival, (w * w - 3 * w + 1) * (w * survival)


@subroutine
def likelihood(margin: float, lower: float, upper: float, distribution: int, scale: float) -> tuple[float, ...]:
    """The density of z at an exact time, or else the chance of the interval; then its two derivatives in z."""
    low = noise(distribution, (math.log(np.float64(lower)) - margin) / scale if lower > 0 else -math.inf)
    if lower == upper:
        return low[1], low[2], low[3]
    high = noise(distribution, (math.log(np.float64(upper)) - margin) / scale)
    return high[0] - low[0], high[1] - low[1], high[2] - low[2]


@subroutine
def loss(margin: float, lower: float, upper: float, distribution: int, scale: float) -> float:
    chance = likelihood(margin, lower, upper, distribution, scale)[0]
    return -math.log(at_least(chance / (scale * lower) if lower == upper else chance, _LEAST_LIKELIHOOD))


@subroutine
def derivatives(margin: float, lower: float, upper: float, distribution: int, scale: float) -> tuple[float, float]:
    """Where the likelihood has rounded to 0, they take their limits for a margin that is infinitely far off."""
    chance, slope, curvature = likelihood(margin, lower, upper, distribution, scale)
    gradient = slope / (scale * chance)
    hessian = (slope * slope - chance * curvature) / ((scale * chance) * (scale * chance))
    if not (math.isfinite(gradient) and math.isfinite(hessian)):
        is_early = math.log(np.float64(upper)) > margin
        if distribution == _LOGISTIC or (distribution == _EXTREME and not is_early):
            size, limit = 1 / scale, 0.0  # the logarithm of this tail is a straight line
        else:
            size, limit = _LIMIT, 1 / (scale * scale) if distribution == _NORMAL else _LIMIT
        gradient = gradient if math.isfinite(gradient) else -size if is_early else size
        hessian = hessian if math.isfinite(hessian) else limit
    return min(max(gradient, -_LIMIT), _LIMIT), min(max(hessian, _LEAST_HESSIAN), _LIMIT)


Bounded = tuple[np.ndarray, np.ndarray, int, float]  # lower and upper bounds, the distribution and its scale


def bounded(config: Config, targets: Targets) -> Bounded:
    if targets.label_upper_bound is None:
        raise DataError("survival:aft needs the columns label_lower_bound and label_upper_bound")
    if (targets.label_upper_bound <= 0).any():
        raise DataError("survival:aft needs upper bounds above 0, since it models the logarithm of time")
    distribution = _DISTRIBUTIONS.index(config.aft_loss_distribution)
    return targets.label, targets.label_upper_bound, distribution, config.aft_loss_distribution_scale


@parallel_kernel
def write_losses(task: int, _: int, margin: np.ndarray, labels: Bounded, out: np.ndarray) -> None:
    lower, upper, distribution, scale = labels
    start, stop = task_rows(task, margin.size)
    for row in range(start, stop):
        out[row] = loss(margin[row], lower[row], upper[row], distribution, scale)


@parallel_kernel
def _write_derivatives(
    task: int, _: int, margin: np.ndarray, labels: Bounded, weight: np.ndarray, out: np.ndarray
) -> None:
    lower, upper, distribution, scale = labels
    start, stop = task_rows(task, margin.size)
    offset = weight_offset(weight, start)
    for row in range(start, stop):
        gradient, hessian = derivatives(margin[row], lower[row], upper[row], distribution, scale)
        out[row, 0] = np.float32(gradient) * weight[row - offset]
        out[row, 1] = np.float32(hessian) * weight[row - offset]


class AcceleratedFailureTime(Objective):
    name = "survival:aft"
    link = "exp"
    default_metric = "aft-nloglik"
    label_rule = LabelRule("bounds")

    def check(self, targets: Targets) -> None:
        super().check(targets)
        bounded(self.config, targets)

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        labels = self._once_for(targets, lambda _: bounded(self.config, targets))
        weight = UNIT_WEIGHTS if targets.weight is None else targets.weight
        _write_derivatives(row_tasks(targets.rows), margin[0], labels, weight, out[0])

    def _estimate_base_score(self, targets: Targets) -> float:
        return 0.5
