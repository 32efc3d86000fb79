"""With at most max_bin values for each feature, the trees are XGBoost's."""

import numpy as np
import pytest
from fitting import (
    XGBOOST_VERSION,
    assert_same_trees,
    fit,
    fit_xgboost,
    make_dataset,
    make_matrix,
    margins,
    sample_rows,
)

pytestmark = pytest.mark.kernels

LAYOUTS = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
REGULARISED = {"lambda": 3, "alpha": 0.7, "gamma": 0.4, "min_child_weight": 4, "eta": 0.2}


def compare(x, label, weight=None, rounds=4, sparse=False, categorical=(), **parameters):
    dataset = make_dataset(x, label, weight, sparse, categorical, parameters.get("num_class", 0))
    matrix = make_matrix(x, label, weight, sparse, categorical)
    parameters = {"max_depth": 4} | parameters
    model, training_margin = fit(dataset, rounds, **parameters)
    booster = fit_xgboost(matrix, rounds, **parameters)
    assert_same_trees(model, booster)
    np.testing.assert_array_equal(training_margin, margins(model, dataset))
    expected = booster.predict(matrix, output_margin=True).reshape(len(x), -1).T
    np.testing.assert_allclose(training_margin, expected, rtol=1e-5, atol=1e-5)


def weights(rows):
    return np.random.default_rng(5).uniform(0.2, 3, rows)


@LAYOUTS
@pytest.mark.parametrize(
    "objective",
    ["reg:squarederror", "reg:logistic", "binary:logistic", "binary:logitraw", "multi:softmax", "multi:softprob"],
)
def test_objectives_with_weights_missing_values_and_regularisation(objective, sparse):
    x, signal = sample_rows()
    label = {"reg": 1 / (1 + np.exp(-signal)), "binary": signal > 0, "multi": np.digitize(signal, [-0.7, 0.7])}
    classes = {"num_class": 3} if objective.startswith("multi") else {}
    label = label[objective.partition(":")[0]]
    compare(x, label, weights(len(x)), sparse=sparse, objective=objective, **REGULARISED, **classes)


@LAYOUTS
@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        REGULARISED,
        {"gamma": 12},
        {"max_delta_step": 0.6},
        {"num_parallel_tree": 3},
        {"monotone_constraints": "(1,-1,0,1)"},
        {"interaction_constraints": "[[0,1],[1,2,3]]"},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_methods(method, parameters, sparse):
    if "monotone_constraints" in parameters and XGBOOST_VERSION < (3, 4):
        pytest.skip("earlier versions place a split of missing values alone at a finite threshold")
    x, signal = sample_rows(seed=1)
    compare(x, signal, sparse=sparse, tree_method=method, **parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {"grow_policy": "lossguide", "max_leaves": 23, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 4},
        {"grow_policy": "lossguide", "max_depth": 3},
        {"grow_policy": "lossguide", "max_leaves": 1},
        {"max_leaves": 11},
        {"max_leaves": 200, "max_depth": 0, "min_child_weight": 30},
    ],
    ids=str,
)
def test_growth_orders(parameters):
    compare(*sample_rows(seed=2), **parameters)


def test_scale_pos_weight_and_base_score():
    x, signal = sample_rows(seed=3)
    compare(x, signal > 1, objective="binary:logistic", scale_pos_weight=4)
    compare(x, signal > 1, objective="binary:logistic", base_score=0.3)


@LAYOUTS
@pytest.mark.parametrize(("levels", "max_bin"), [(256, 256), (700, 1000), (3000, 65535)])
def test_more_codes_than_a_byte_holds(levels, max_bin, sparse):
    compare(*sample_rows(rows=9000, levels=levels, seed=4), sparse=sparse, max_bin=max_bin)


@pytest.mark.skipif(XGBOOST_VERSION < (3, 4), reason="earlier versions choose quantiles by another rule")
def test_quantile_cuts_where_xgboosts_summary_is_exact():
    x, signal = sample_rows(levels=60, missing=0, seed=6)
    compare(x, signal, weights(len(x)), max_bin=32)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("levels", [1, 3, 50])
def test_rare_sparse_features(method, levels):
    rng = np.random.default_rng(7)
    x = np.float32(rng.integers(1, levels + 1, (6000, 120)) - levels // 2)
    x[rng.random(x.shape) > 0.6 / np.arange(1, 121)] = np.nan
    label = np.nan_to_num(x / levels + 1) @ rng.normal(0, 1, 120) + rng.normal(0, 0.1, 6000)
    compare(x, label, sparse=True, tree_method=method, max_depth=5, min_child_weight=3)


@pytest.mark.parametrize("parameters", [{}, {"max_cat_to_onehot": 20}, {"max_cat_threshold": 5}], ids=str)
def test_categories(parameters):
    rng = np.random.default_rng(8)
    x, signal = sample_rows(rows=8000, seed=8)
    for feature, count in ((4, 3), (5, 12), (6, 300)):
        codes = rng.integers(0, count, len(x))
        x[:, feature] = np.where(np.isnan(x[:, feature]), np.nan, codes)
        signal += rng.normal(0, 0.8, count)[codes]
    compare(x, signal, weights(len(x)), categorical=(4, 5, 6), min_child_weight=0, **parameters)


def test_rows_of_no_weight_make_no_cuts():
    x, signal = sample_rows(seed=9)
    weight = np.float32(~np.isin(x[:, 0], np.unique(x[:, 0])[3:30:2]))
    compare(x, signal, weight)


@pytest.mark.parametrize("outlier", ["label", "weight"])
def test_a_millionfold_outlier_costs_no_accuracy(outlier):
    x, label = sample_rows(rows=20000, seed=10)
    weight = 10 ** np.random.default_rng(0).uniform(0, 6, len(x)) if outlier == "weight" else None
    training_label = label.copy()
    training_label[0] = 1e6 if outlier == "label" else label[0]
    ours = fit(make_dataset(x, training_label, weight), 60)[1][0]
    matrix = make_matrix(x, training_label, weight)
    theirs = fit_xgboost(matrix, 60).predict(matrix)
    assert np.median(np.abs(ours - label)) <= 1.02 * np.median(np.abs(theirs - label))


@pytest.mark.skipif(XGBOOST_VERSION < (3, 4), reason="earlier versions score clipped weights by another formula")
@pytest.mark.parametrize("seed", range(60))
def test_random_data_and_parameters(seed):
    """This reaches the corners of the filters that spare most splits an exact score."""
    rng = np.random.default_rng(seed)
    rows, features, sparse = rng.choice([30, 300, 3000]), rng.choice([3, 12, 70]), rng.random() < 0.5
    levels = rng.choice([2, 5, 40, 250], features)
    x = np.float32(rng.integers(0, levels, (rows, features)) - 1)
    x[rng.random(x.shape) > rng.choice([1, 0.9, 0.3, 0.05, 0.01], features)] = np.nan
    label = np.nan_to_num(x / levels, nan=-0.5) @ rng.normal(size=features) + rng.normal(rng.choice([0, 50]), 0.5, rows)
    choices = {
        "objective": ["reg:squarederror", "binary:logistic"],
        "tree_method": ["hist", "exact"],
        "max_depth": [1, 3, 7],
        "reg_lambda": [0, 0.1, 1, 30],
        "reg_alpha": [0, 0, 0.5, 20],
        "min_child_weight": [0, 1, 10],
        "max_delta_step": [0, 0, 0.3],
        "gamma": [0, 0, 2],
        "monotone_constraints": ["(0)", "(0)", "(1,-1,1)"],
    }
    parameters = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    label = label > np.median(label) if parameters["objective"] == "binary:logistic" else label
    weight = weights(rows) if rng.random() < 0.5 else None
    matrix = make_matrix(x, label, weight, sparse)
    expected = fit_xgboost(matrix, 3, **parameters).predict(matrix, output_margin=True)
    np.testing.assert_allclose(fit(make_dataset(x, label, weight, sparse), 3, **parameters)[1][0], expected, atol=1e-4)
