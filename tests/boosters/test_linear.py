import json

import numpy as np
import pytest
import xgboost
from objective_cases import build_objective, make_problem, xgboost_parameters, xgboost_predictions

from gbcli.boosters.booster import ScoredRows, Task
from gbcli.boosters.linear import LinearBooster
from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.data.dataset import BlockList, Dataset
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets
from gbcli.model.model import Linear
from gbcli.runtime.errors import DataError
from gbcli.runtime.threads import use_threads

pytestmark = pytest.mark.kernels

dense_and_sparse = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
SELECTORS = ["cyclic", "shuffle", "random", "greedy", "thrifty"]


def make_dataset(features, targets, sparse=False, blocks=3, **schema):
    def block(values):
        if not sparse:
            return DenseBlock(np.ascontiguousarray(values.T))
        present = ~np.isnan(values)
        starts = np.concatenate(([0], present.sum(axis=1).cumsum()))
        return SparseBlock(starts, np.nonzero(present)[1].astype(np.uint32), values[present])

    return Dataset(
        Schema(features.shape[1], **schema), BlockList(map(block, np.array_split(features, blocks))), targets
    )


class Run:
    """A booster that watches its first 50 rows, with margins that start at 0."""

    def __init__(self, dataset, linear=None, **settings):
        objective = build_objective(**{"booster": "gblinear", "objective": "reg:squarederror"} | settings)
        zeros = np.zeros(objective.outputs, np.float32)
        self.linear = linear or Linear(np.zeros((zeros.size, dataset.schema.feature_count), np.float32), zeros.copy())
        self.margin, self.watched = (np.zeros((zeros.size, rows), np.float32) for rows in (dataset.rows, 50))
        watched = ScoredRows(dataset.select(np.arange(dataset.rows) < 50), self.watched)
        task = Task(objective.config, objective, ScoredRows(dataset, self.margin), [watched])
        self.booster = LinearBooster(task, self.linear)

    def boost(self, rounds):
        for _ in range(rounds):
            self.booster.boost(self.linear.rounds)
        return self

    @property
    def weights(self):
        return np.column_stack((self.linear.weights, self.linear.bias))


def xgboost_run(problem, outputs, rounds, **settings):
    matrix = problem.matrix(np.zeros((outputs, problem.targets.rows)))
    booster = xgboost.train(xgboost_parameters({"booster": "gblinear"} | settings), matrix, rounds)
    weights = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["weights"]
    return np.reshape(weights, (-1, outputs)).T, xgboost_predictions(booster, matrix, output_margin=True)


@dense_and_sparse
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob", "rank:ndcg"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lambda": 0.1, "alpha": 0.02, "eta": 0.8},
        {"updater": "coord_descent", "alpha": 0.01},
        {"updater": "coord_descent", "feature_selector": "greedy"},
        {"updater": "coord_descent", "feature_selector": "greedy", "top_k": 2, "lambda": 0.05},
        {"updater": "coord_descent", "feature_selector": "thrifty"},
        {"updater": "coord_descent", "feature_selector": "thrifty", "top_k": 3},
        {"tolerance": 0.06},
    ],
    ids=str,
)
def test_weights_and_margins_are_xgboosts(objective, settings, sparse):
    problem = make_problem(objective, weighted=objective != "rank:ndcg")  # group weights give XGBoost's gblinear NaN
    run = Run(make_dataset(*problem, sparse), objective=objective, **settings).boost(6)
    weights, margin = xgboost_run(problem, len(run.margin), 6, objective=objective, **settings)
    np.testing.assert_allclose(run.weights, weights, atol=1e-5)
    np.testing.assert_allclose(run.margin, margin, atol=3e-5)
    np.testing.assert_array_equal(run.watched, run.margin[:, :50])


@pytest.mark.parametrize("selector", SELECTORS)
def test_every_selector_reaches_ridge_regression(selector):
    features, targets = make_problem("reg:squarederror")
    settings = {"updater": "coord_descent", "feature_selector": selector, "lambda": 0.1, "lambda_bias": 200}
    run = Run(make_dataset(features, targets), **settings).boost(80)
    design = np.column_stack((np.nan_to_num(features), np.ones(targets.rows)))
    penalty = np.diag([0.1 * targets.rows] * 5 + [200])
    np.testing.assert_allclose(
        run.weights[0], np.linalg.solve(design.T @ design + penalty, design.T @ targets.label), atol=1e-5
    )


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
def test_threads_blocks_layout_row_order_and_a_restart_change_no_bit(objective, selector):
    features, targets = make_problem(objective, weighted=True, rows=20_001)
    features[:, 2] = np.nan_to_num(features[:, 2])
    features[100:, 3], features[:, 4] = np.nan, np.nan
    settings = {"objective": objective, "updater": "coord_descent", "feature_selector": selector, "alpha": 1e-4}
    use_threads(1)
    expected = Run(make_dataset(features, targets, sparse=True, blocks=1), **settings).boost(4)
    use_threads(3)
    order = np.random.default_rng(0).permutation(targets.rows)
    shuffled = make_dataset(features[order], targets.take(order), sparse=True, blocks=7)
    continued = Run(shuffled, Run(shuffled, **settings).boost(2).linear, **settings).boost(2)
    assert continued.weights.tobytes() == expected.weights.tobytes()
    np.testing.assert_array_equal(continued.margin, expected.margin[:, order])

    dense = Run(make_dataset(features, targets), **settings).boost(4)
    np.testing.assert_allclose(dense.weights, expected.weights, atol=1e-6)
    use_threads(1)
    assert (
        Run(make_dataset(features, targets, blocks=1), **settings).boost(4).weights.tobytes() == dense.weights.tobytes()
    )


@dense_and_sparse
def test_an_outlier_of_no_weight_costs_the_other_rows_no_precision(sparse):
    problem = make_problem("binary:logistic", weighted=True)
    problem.features[0, 0], problem.targets.weight[0] = 1e12, 0
    run = Run(make_dataset(*problem, sparse), objective="binary:logistic").boost(5)
    np.testing.assert_allclose(run.weights, xgboost_run(problem, 1, 5, objective="binary:logistic")[0], atol=1e-5)


def test_tolerance_finishes_the_booster():
    run = Run(make_dataset(*make_problem("reg:squarederror")), tolerance=1e-3)
    assert not run.boost(2).booster.finished
    assert run.boost(30).booster.finished


def test_mistakes_are_refused():
    problem = make_problem("reg:squarederror")
    with pytest.raises(DataError, match="hold categories: f2"):
        Run(make_dataset(*problem, categories={2: ("a", "b")}))
    with pytest.raises(DataError, match="lower eta"):
        Run(make_dataset(*problem), eta=50).boost(100)
    with pytest.raises(DataError, match="rescale the data"):
        Run(make_dataset(problem.features * np.float32(1e30), Targets(problem.targets.label))).boost(1)
