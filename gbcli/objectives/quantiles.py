"""Absolute error and quantile loss. Neither has curvature, so both are smoothed over the size of the residuals."""

import math

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import Targets
from gbcli.objectives.elementary import HALF, ONE, TWO, ZERO, at_least, single, tanh_ratio
from gbcli.objectives.objective import Objective
from gbcli.objectives.rowwise import write_derivatives, write_terms
from gbcli.runtime.jit import inlined
from gbcli.runtime.sums import mean

_WIDTH = single(0.04)  # of the quantile loss's rounded corner, as a share of the scale
_LEAST_CURVATURE = single(3e-4)


@inlined
def root_residual(margin: float, label: float) -> float:
    return math.sqrt(abs(margin - label))


@inlined
def smooth_absolute(margin: float, label: float, scale: float) -> tuple[float, float]:
    """The loss is scale √(scale^2 + residual^2). The hessian is gradient / residual, that of a parabola above it."""
    residual = np.float64(margin - label)  # its square may be beyond float32
    length = math.sqrt(np.float64(scale) * scale + residual * residual)
    hessian = single(scale / length) if length > 0 else ONE
    return (margin - label) * hessian, hessian


@inlined
def smooth_quantile(margin: float, label: float, scale: float, alpha: float) -> tuple[float, float]:
    """The pinball loss times the scale, with tanh in place of the sign of the residual."""
    x = (margin - label) / (_WIDTH * scale)
    ratio = tanh_ratio(x)
    gradient = HALF * scale * (x * ratio + (ONE - TWO * alpha))
    return (gradient, HALF / _WIDTH * at_least(ratio, _LEAST_CURVATURE)) if scale > ZERO else (ZERO, ZERO)


def _residual_scale(margin: np.ndarray, targets: Targets, scratch: np.ndarray) -> np.float32:
    """(mean √|residual|)^2, which outliers hardly move. `scratch` is the output's gradients, not yet written."""
    roots = scratch.reshape(-1)[: targets.rows]
    write_terms(root_residual, margin, targets.label, (), roots)
    return np.float32(mean(roots, targets.weight) ** 2)


class AbsoluteError(Objective):
    row_bytes = 8
    name = "reg:absoluteerror"
    default_metric = "mae"

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        scale = _residual_scale(margin[0], targets, out)
        write_derivatives(smooth_absolute, margin[0], targets.label, targets.weight, (scale,), out)

    def _estimate_base_score(self, targets: Targets) -> float:
        start = mean(targets.label, targets.weight)
        return start + self._newton_step(targets, start)


class QuantileError(Objective):
    row_bytes = 8
    name = "reg:quantileerror"
    default_metric = "quantile"
    link = "sorted"

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        alphas = config.quantile_alpha
        if not alphas:
            raise config.error("objective", "reg:quantileerror needs quantile_alpha, such as 0.5 or [0.1, 0.5, 0.9]")
        if list(alphas) != sorted(alphas):
            raise config.error("quantile_alpha", "quantile_alpha must be in ascending order")
        self.outputs = len(alphas)

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        for values, pairs, alpha in zip(margin, out, self.config.quantile_alpha, strict=True):
            constants = _residual_scale(values, targets, pairs), np.float32(alpha)
            write_derivatives(smooth_quantile, values, targets.label, targets.weight, constants, pairs)

    def _estimate_base_score(self, targets: Targets) -> np.ndarray:
        alphas = np.array(self.config.quantile_alpha, np.float32)
        if targets.weight is None:
            return np.quantile(targets.label, alphas.astype(np.float64), method="weibull")
        order = np.lexsort((targets.weight, targets.label))  # so that the running sum does not depend on row order
        reached = np.cumsum(targets.weight[order], dtype=np.float64)
        return targets.label[order[np.searchsorted(reached, (alphas * reached[-1]))]]
