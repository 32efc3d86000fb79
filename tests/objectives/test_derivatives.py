"""Gradients and hessians against finite differences of losses that are written here from their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from objective_cases import build_objective, every_setting, gradients_of, make_problem, random_margin
from scipy import special, stats

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def cox(margin, targets):
    time = np.abs(targets.label)
    risk = (time >= time[:, None]) @ np.exp(margin[0])
    return (np.log(risk) - margin[0]) * (targets.label > 0)


def failure_time(margin, targets, config):
    noise = NOISES[config.aft_loss_distribution](margin[0], config.aft_loss_distribution_scale)
    with np.errstate(divide="ignore"):
        lower, upper = np.log([targets.label, targets.label_upper_bound], dtype=np.float64)
    return -np.log(np.where(lower == upper, noise.pdf(lower), noise.cdf(upper) - noise.cdf(lower)))


def losses(name, config, targets, margin, start):
    """Each row's loss. Scales that an objective takes from the round's margins are held at those of `start`."""
    label, power = targets.label.astype(np.float64), config.tweedie_variance_power
    residual = margin - label
    scale = np.average(np.sqrt(np.abs(start - label)), axis=1, weights=targets.weight)[:, None] ** 2
    match name:
        case "reg:squarederror":
            return residual**2 / 2
        case "reg:squaredlogerror":
            return (np.log1p(margin) - np.log1p(label)) ** 2 / 2
        case "reg:pseudohubererror":
            return config.huber_slope * np.hypot(config.huber_slope, residual)
        case "reg:absoluteerror":
            return scale * np.hypot(scale, residual)
        case "reg:quantileerror":
            width, alpha = 0.04 * scale, np.array(config.quantile_alpha)[:, None]
            return scale / 2 * (width * np.logaddexp(residual / width, -residual / width) + (1 - 2 * alpha) * residual)
        case "count:poisson":
            return np.exp(margin) - label * margin
        case "reg:gamma":
            return margin + label * np.exp(-margin)
        case "reg:tweedie":
            return np.exp((2 - power) * margin) / (2 - power) - label * np.exp((1 - power) * margin) / (1 - power)
        case "reg:logistic" | "binary:logistic" | "binary:logitraw":
            return np.logaddexp(0, margin) - label * margin
        case "binary:hinge":
            return np.maximum(0, 1 - (2 * label - 1) * margin)
        case "multi:softmax" | "multi:softprob":
            return -special.log_softmax(margin, axis=0)[label.astype(int), np.arange(label.size)]
        case "survival:cox":
            return cox(margin, targets)
        case "survival:aft":
            return failure_time(margin, targets, config)
        case "rank:pairwise":
            is_pair = (targets.group[:, None] == targets.group) & (label[:, None] > label)
            return (np.logaddexp(0, margin[0] - margin[0][:, None]) * is_pair).sum(axis=1)
    pytest.fail(f"{name} has no loss here")


@every_setting
def test_derivatives_match_finite_differences(settings):
    name = settings["objective"]
    if name in ("rank:ndcg", "rank:map"):
        pytest.skip("these descend no fixed loss; test_ranking.py checks them against real swaps")
    plain_pairs = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}
    objective = build_objective(**settings, **plain_pairs, lambdarank_num_pair_per_sample=100)
    config = objective.config
    targets = make_problem(name, weighted=name not in ("survival:cox", "rank:pairwise"), rows=24).targets
    if name == "survival:cox":
        targets = replace(targets, label=targets.label * np.linspace(1, 1.01, targets.rows, dtype=np.float32))
    start = random_margin(objective, targets.rows).astype(np.float64)
    weight = (1 if targets.weight is None else targets.weight) * np.where(
        targets.label == 1, config.scale_pos_weight, 1
    )

    def loss(nudge):
        return (losses(name, config, targets, start + nudge, start) * weight).sum()

    step = 1e-4
    nudges = step * np.eye(start.size).reshape(-1, *start.shape)
    above, below = (np.reshape([loss(sign * nudge) for nudge in nudges], start.shape) for sign in (1, -1))
    slope, curvature = (above - below) / (2 * step), (above + below - 2 * loss(0)) / step**2
    gradient, hessian = np.moveaxis(gradients_of(objective, start, targets), -1, 0)

    np.testing.assert_allclose(gradient, slope, rtol=1e-4, atol=1e-5)
    if name in ("reg:absoluteerror", "reg:quantileerror", "binary:hinge"):
        assert (hessian >= curvature - 1e-4).all()  # theirs belongs to a parabola above the loss
    else:
        factor = 2 if name.startswith(("multi:", "rank:")) else np.exp(config.max_delta_step)
        np.testing.assert_allclose(hessian, factor * np.maximum(curvature, 0), rtol=1e-3, atol=1e-4)
