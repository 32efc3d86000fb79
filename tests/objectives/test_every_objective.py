"""Properties of every entry in the table of objectives."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from objective_cases import (
    build_objective,
    every_setting,
    gradients_of,
    make_problem,
    random_margin,
    xgboost_parameters,
    xgboost_predictions,
)

from gbcli.objectives.links import transform
from gbcli.runtime.threads import use_threads

pytestmark = pytest.mark.kernels

with_and_without_weights = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])


@every_setting
@with_and_without_weights
def test_gradients_grow_the_trees_that_xgboost_grows(settings, weighted):
    objective, problem = build_objective(**settings), make_problem(settings["objective"], weighted)
    objective.check(problem.targets)
    parameters = xgboost_parameters(settings) | {"max_depth": 3, "min_child_weight": 0.1}
    matrix = problem.matrix(random_margin(objective, problem.targets.rows))

    def ours(margin, _):
        pairs = gradients_of(objective, margin.reshape(len(margin), -1).T, problem.targets)
        return pairs[:, :, 0].T, pairs[:, :, 1].T

    expected = xgboost.train(parameters, matrix, 4)
    actual = xgboost.train(parameters | {"max_delta_step": objective.config.max_delta_step}, matrix, 4, obj=ours)
    margins = [xgboost_predictions(booster, matrix, output_margin=True) for booster in (actual, expected)]
    np.testing.assert_allclose(*margins, atol=2e-5)


@every_setting
@with_and_without_weights
def test_base_score_intercept_link_and_default_metric_are_xgboosts(settings, weighted):
    objective, problem = build_objective(**settings), make_problem(settings["objective"], weighted)
    matrix, log = problem.matrix(), {}
    booster = xgboost.train(
        xgboost_parameters(settings) | {"eta": 0},
        matrix,
        1,
        evals=[(matrix, "a")],
        evals_result=log,
        verbose_eval=False,
    )
    assert [objective.default_metric] == list(log["a"])

    base_score = objective.base_score(problem.targets)
    stored = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
    np.testing.assert_allclose(base_score, json.loads(stored), rtol=2e-6, atol=1e-6)
    intercept = xgboost_predictions(booster, matrix, output_margin=True)[:, 0]
    np.testing.assert_allclose(objective.intercept(base_score), intercept, rtol=2e-6, atol=1e-6)

    margin = random_margin(objective, problem.targets.rows)
    prediction = transform(objective.link, margin)
    if objective.name == "multi:softmax":
        prediction = prediction.argmax(axis=0, keepdims=True)
    np.testing.assert_allclose(prediction, xgboost_predictions(booster, problem.matrix(margin)), rtol=5e-7)


@every_setting
def test_threads_change_no_bit(settings):
    targets = make_problem(settings["objective"], weighted=True, rows=40_000).targets
    results = []
    for threads in (1, 3):
        use_threads(threads)
        objective = build_objective(**settings)
        pairs = gradients_of(objective, random_margin(objective, targets.rows), targets)
        assert np.isfinite(pairs).all()
        results.append((pairs.tobytes(), objective.base_score(targets).tobytes()))
    assert results[0] == results[1]


@every_setting
@with_and_without_weights
def test_row_order_changes_no_bit(settings, weighted):
    targets = make_problem(settings["objective"], weighted, rows=40_001).targets
    objective = build_objective(**settings)
    margin = random_margin(objective, targets.rows)
    if objective.name == "survival:cox":  # XGBoost takes tied times in file order
        targets = replace(targets, label=np.sign(targets.label) * np.arange(1, targets.rows + 1, dtype=np.float32))
    order = np.random.default_rng(2).permutation(targets.rows)
    shuffled = targets.take(order)
    expected = gradients_of(objective, margin, targets)[:, order]
    np.testing.assert_array_equal(gradients_of(objective, margin[:, order], shuffled), expected)
    np.testing.assert_array_equal(objective.base_score(shuffled), objective.base_score(targets))


@every_setting
def test_far_off_margins_give_finite_gradients_and_no_negative_hessian(settings):
    targets, objective = make_problem(settings["objective"]).targets, build_objective(**settings)
    pairs = gradients_of(
        objective, 25 * np.random.default_rng(3).uniform(-3, 3, (objective.outputs, targets.rows)), targets
    )
    assert np.isfinite(pairs).all()
    assert (pairs[:, :, 1] >= 0).all()
