"""XGBoost's node weight and split gain, with its roundings, so that near-ties fall the same way."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64

from gbcli.config.parameters import Config
from gbcli.runtime.jit import inlined, subroutine

LEAST_GAIN = float(np.nextafter(np.float32(1e-6), np.float32(1)))  # XGBoost wants more than 1e-6
NO_FEATURE = 2**31 - 1  # above every feature, so that any split wins a tie with none

SPLIT = np.dtype(
    [
        ("left_grad", "i8"),
        ("left_hess", "i8"),
        ("bin", "i8"),  # a numeric split sends the codes up to this one left
        ("neighbour", "i8"),  # exact: the nearest code on the side not yet scanned, or -1
        ("order", "i8"),  # the place in XGBoost's scan of this feature; the first of equal gains wins
        ("gain", "f4"),
        ("threshold", "f4"),
        ("feature", "i4"),
        ("default_left", "i4"),
    ]
)


class Rules(NamedTuple):
    """What scoring a split of one tree depends on. A unit turns a fixed-point sum back into its value."""

    reg_lambda: float
    reg_alpha: float
    max_delta_step: float  # infinite when off
    min_child_weight: float
    least_gain: float
    max_cat_to_onehot: int
    max_cat_threshold: int
    grad_unit: float = 1.0
    hess_unit: float = 1.0


def split_rules(config: Config) -> Rules:
    """The exact method grows without gamma and prunes afterwards."""
    gamma = 0.0 if config.tree_method == "exact" else config.gamma
    reals = (config.reg_lambda, config.reg_alpha, config.max_delta_step or np.inf, config.min_child_weight)
    reg_lambda, reg_alpha, max_delta_step, min_child_weight = np.array(reals, np.float32).tolist()
    least_gain = max(LEAST_GAIN, float(np.float32(gamma)))
    limits = (config.max_cat_to_onehot, config.max_cat_threshold)
    return Rules(reg_lambda, reg_alpha, max_delta_step, min_child_weight, least_gain, *limits)


@inlined
def weigh(rules: Rules, grad: int, hess: int, lower: float, upper: float) -> tuple[float, float]:
    """The best weight within [lower, upper] for these fixed-point sums, and twice the loss that it saves."""
    g, h = grad * rules.grad_unit, hess * rules.hess_unit
    step = 0.0
    if h > 0:
        shrunk = g - rules.reg_alpha if g > rules.reg_alpha else g + rules.reg_alpha if g < -rules.reg_alpha else 0.0
        step = (0.0 - shrunk) / (h + rules.reg_lambda)
        step = rules.max_delta_step if step > rules.max_delta_step else step
        step = -rules.max_delta_step if step < -rules.max_delta_step else step
    weight = float32(step)
    weight = lower if weight < lower else upper if weight > upper else weight
    w, square = float64(weight), float64(weight * weight)
    return weight, float32(-(2.0 * g * w + (h + rules.reg_lambda) * square + 2.0 * rules.reg_alpha * abs(w)))


@inlined
def beats(gain: float, feature: int, order: int, best: Any) -> bool:
    """A total order on splits, so that the winner does not depend on which thread met it."""
    if gain != best.gain:
        return gain > best.gain
    return feature < best.feature or (feature == best.feature and order < best.order)


@subroutine
def offer_split(
    rules: Rules, node: Any, best: Any, feature: int, direction: int, order: int, left_grad: int, left_hess: int
) -> bool:
    """Score a candidate exactly. If it is allowed and beats `best`, write its gain, feature, order and sums there.

    `direction` is the feature's monotone constraint.
    """
    right_hess = node.hess - left_hess
    lighter = left_hess if left_hess < right_hess else right_hess
    if lighter <= 0 or lighter * rules.hess_unit < rules.min_child_weight:
        return False
    left_weight, left_score = weigh(rules, left_grad, left_hess, node.lower, node.upper)
    right_weight, right_score = weigh(rules, node.grad - left_grad, right_hess, node.lower, node.upper)
    gain = left_score + right_score - node.score
    if direction * (right_weight - left_weight) < 0 or not gain < np.inf or not beats(gain, feature, order, best):
        return False
    best.gain, best.feature, best.order, best.left_grad, best.left_hess = gain, feature, order, left_grad, left_hess
    return True


@inlined
def numeric_order(last_left_bin: int, default_left: bool) -> int:
    """Bins ascending with missing values on the right, then descending with them on the left."""
    return (1 << 40) - last_left_bin if default_left else last_left_bin


@inlined
def score_bound(rules: Rules, grad: int, hess: int) -> float:
    """`weigh`'s score without its limits on the weight, which can only lower it. Float32, to vectorise."""
    size = abs(float32(grad)) * float32(rules.grad_unit * (1 + 2.0**-22)) - float32(rules.reg_alpha)
    size = size if size > float32(0) else float32(0)
    return size * (size / (float32(hess) * float32(rules.hess_unit) + float32(rules.reg_lambda)))


@inlined
def score_to_match(gain: float, node_score: float) -> float:
    """What two sides' `score_bound` must add up to for a chance at `gain`, with room for float32's rounding."""
    needed = gain + node_score - float32(2e-6) * (gain + abs(node_score))
    return needed if needed > float32(0) else float32(0)


@inlined
def least_hess(rules: Rules) -> int:
    """No side with a smaller fixed-point sum of hessians can be a child."""
    units = rules.min_child_weight / rules.hess_unit
    return 1 if units < 1 else int64(units) if units < 2.0**62 else 1 << 62


class Sieve(NamedTuple):
    """A test, without a division, that almost every split which cannot match a given gain fails.

    With K = H + 2 lambda, m = G / K and b = H_left + lambda, the two sides' unconstrained scores add up to
    G^2 / K + K (G_left - m b)^2 / (b (K - b)). The fields are in fixed-point units.
    """

    mean: float  # m
    total: float  # K
    penalty: float  # lambda
    bar: float  # what (G_left - m b)^2 / (b (K - b)) must reach
    lightest: float  # the least b that a child may have


@inlined
def make_sieve(rules: Rules, node: Any, gain: float) -> Sieve:
    penalty = rules.reg_lambda / rules.hess_unit
    total = node.hess + 2 * penalty
    needed = score_to_match(gain, node.score) * (rules.hess_unit / rules.grad_unit / rules.grad_unit)
    mean = node.grad / total
    lightest = least_hess(rules) + penalty - total * 2.0**-50  # float64 rounds the sums
    return Sieve(mean, total, penalty, (needed - mean * node.grad) / total, lightest)


@inlined
def passes(sieve: Sieve, grad: float, hess: float) -> bool:
    """For either side's sums, as float64."""
    this = hess + sieve.penalty
    other, deviation = sieve.total - this, grad - sieve.mean * this
    return (deviation * deviation >= sieve.bar * this * other) & (this >= sieve.lightest) & (other >= sieve.lightest)
