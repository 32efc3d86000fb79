"""What must hold of the grower whatever XGBoost does: the same trees however the work is divided."""

import numpy as np
import pytest
from fitting import SAMPLING, as_bytes, fit, fit_xgboost, make_dataset, make_matrix, margins, mixed_rows, sample_rows

from gbcli.model.tree import NO_CHILD
from gbcli.runtime.errors import DataError
from gbcli.trees import grower, histogram_search, row_store
from gbcli.trees.binning import make_columns

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        SAMPLING,
        {"subsample": 0.4, "sampling_method": "gradient_based"},
        {"grow_policy": "lossguide", "max_leaves": 50, "max_depth": 0, **SAMPLING},
        {"tree_method": "exact", "gamma": 20, **SAMPLING},
        {"booster": "dart", "rate_drop": 0.5},
    ],
    ids=["sampled", "gradient_based", "lossguide", "exact", "dart"],
)
def test_threads_and_blocks_do_not_change_the_trees(parameters, sparse):
    x, label = mixed_rows(140_000)
    results = []
    for threads, block_rows in ((1, 140_000), (2, 9_999), (7, 33_000)):
        dataset = make_dataset(x, label, sparse=sparse, categorical=(4,), block_rows=block_rows)
        model, margin = fit(dataset, 3, nthread=threads, **parameters)
        results.append(as_bytes(model))
        np.testing.assert_allclose(
            margin, margins(model, dataset), atol=1e-5 if "rate_drop" in parameters else 0, rtol=0
        )
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (histogram_search, "POOL_BYTES", 0),
        (histogram_search, "POOL_BYTES", 100_000),
        (grower, "MAX_BATCH", 16),
        (row_store, "_earns_histogram", lambda columns, *_: np.zeros(columns.features.size, bool)),
        (row_store, "_earns_histogram", lambda columns, *_: row_store.fits_sparse_panel(columns.features)),
    ],
    ids=["no-kept-histograms", "few-kept-histograms", "small-batches", "lists-only", "histograms-only"],
)
def test_limits_on_memory_do_not_change_the_trees(monkeypatch, module, name, value):
    dataset = make_dataset(*mixed_rows(20_000), sparse=True, categorical=(4,))
    expected = as_bytes(fit(dataset, 2, max_depth=9)[0])
    monkeypatch.setattr(module, name, value)
    assert as_bytes(fit(dataset, 2, max_depth=9)[0]) == expected


def test_many_features_span_several_panels():
    rng = np.random.default_rng(2)
    x = np.float32(rng.integers(0, rng.integers(2, 200, 300), (3000, 300)))
    label = x[:, ::37].sum(axis=1) / 50 + rng.normal(size=3000)
    matrix = make_matrix(x, label)
    expected = fit_xgboost(matrix, 3, max_depth=4).predict(matrix)
    np.testing.assert_allclose(fit(make_dataset(x, label), 3, max_depth=4)[1][0], expected, rtol=1e-5)


@pytest.mark.parametrize("parameters", [SAMPLING, {"subsample": 0.3, "sampling_method": "gradient_based"}], ids=str)
def test_sampling_reaches_xgboosts_held_out_loss(parameters):
    x, noise = sample_rows(rows=12_000)
    label = np.nansum(np.sin(2 * x), axis=1) + noise / 3
    training, held_out = make_dataset(x[:8000], label[:8000]), make_dataset(x[8000:], label[8000:])
    ours, theirs = [], []
    for seed in range(4):
        settings = parameters | {"eta": 0.1, "max_depth": 4, "seed": seed}
        ours.append(margins(fit(training, 80, **settings)[0], held_out)[0])
        theirs.append(fit_xgboost(make_matrix(x[:8000], label[:8000]), 80, **settings).predict(make_matrix(x[8000:])))
    assert np.std(ours - label[8000:]) == pytest.approx(np.std(theirs - label[8000:]), rel=0.02)


def test_samples_have_the_size_asked_for_and_follow_the_seed():
    dataset = make_dataset(*sample_rows(rows=20_000, features=10))
    first, second = (fit(dataset, 8, subsample=0.25, colsample_bytree=0.29, seed=seed)[0] for seed in (1, 2))
    for tree in first.ensemble.trees:
        assert tree.nodes["cover"][0] == pytest.approx(5000, rel=0.05)
        assert len(set(tree.nodes["feature"][tree.nodes["left"] != NO_CHILD])) <= 2
    assert as_bytes(first) != as_bytes(second)


def test_a_rare_value_gets_its_cut_though_the_sample_misses_it():
    x = np.zeros((400_000, 2), np.float32)
    x[:, 1] = np.random.default_rng(3).normal(size=len(x))
    x[[11, 222, 3333, 44_444, 399_999], 0] = 1, 2, 3, 4, 5
    x[7, 1] = np.nan
    columns = make_columns(make_dataset(x, x[:, 0], block_rows=50_000), 256, False, None, False, 1 << 30)
    assert columns.cuts[:5].tolist() == [1, 2, 3, 4, 5]
    assert columns.features["codes"].tolist() == [6, 256]
    expected = np.searchsorted(columns.cuts[6:], x[:, 1], side="right")
    np.testing.assert_array_equal(columns.narrow[len(x) : 2 * len(x)], expected)
    assert np.bincount(expected)[:255] == pytest.approx(400_000 / 255, rel=0.2)


@pytest.mark.parametrize("method", ["hist", "exact", "approx"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "x", [[[1.0]], [[np.nan], [np.nan]], [[2.0, np.nan], [2.0, np.nan]], [[], []]], ids=["one", "empty", "flat", "none"]
)
def test_data_with_nothing_to_split_gives_the_mean(x, sparse, method):
    label = np.arange(len(x)) + 1.0
    _, margin = fit(make_dataset(np.float32(x), label, sparse=sparse), 2, tree_method=method, colsample_bytree=0.5)
    assert margin == pytest.approx(label.mean())


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_extreme_values_are_told_apart(method):
    x = np.float32([[-3.4e38], [-1e-45], [0], [1], [np.nextafter(np.float32(1), 2)], [3.4e38], [np.nan]])
    dataset = make_dataset(x, np.arange(7.0) ** 2)
    model, margin = fit(dataset, 1, tree_method=method, eta=1, reg_lambda=0)
    np.testing.assert_array_equal(margin, margins(model, dataset))
    np.testing.assert_allclose(margin[0], dataset.targets.label, atol=1e-5)


def test_divergence_is_an_error():
    with pytest.raises(DataError, match="not finite"):
        fit(make_dataset(*sample_rows()), 200, eta=1e6)
