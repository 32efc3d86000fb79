"""A GPU gives the CPU's model and scores, bit for bit."""

import numpy as np
import pytest
from fitting import make_dataset, sample_rows

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.loading import make_config
from gbcli.objectives.objective import RowObjective
from gbcli.objectives.table import OBJECTIVES, make_objective
from gbcli.runtime.errors import DataError
from gbcli.training.boosting import Boosting
from gbcli.training.starting import new_model


def train(dataset, watchlist, rounds, **parameters):
    config = make_config(**{"objective": "reg:squarederror", "max_depth": 3} | parameters)
    objective = make_objective(config, dataset.schema)
    model = new_model(config, objective, dataset)
    boosting = Boosting(config, model, objective, TrainingRows(dataset), watchlist)
    scores = [boosting.step() for _ in range(rounds)]
    return model.ensemble.trees, scores, [rows.margin.tolist() for rows in boosting.watched.values()]


def same_trees(dataset, other=None, rounds=2, **parameters):
    """The trees' nodes end to end, once both devices have agreed on them and on all margins."""
    watchlist = {"train": dataset} | ({"other": other} if other else {})
    expected, *cpu = train(dataset, watchlist, rounds, **parameters)
    trees, *gpu = train(dataset, watchlist, rounds, device="cuda", **parameters)
    for tree, reference in zip(trees, expected, strict=True):
        assert tree.nodes.tolist() == reference.nodes.tolist()
        assert tree.categories.tolist() == reference.categories.tolist()
    assert gpu == cpu
    return np.concatenate([tree.nodes for tree in trees])


def splits_of(nodes):
    return nodes[nodes["left"] >= 0]


def table(rows, seed=0, levels=7):
    return sample_rows(rows, features=5, levels=levels, seed=seed)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 4},
        {"reg_alpha": 0.7, "reg_lambda": 0.1, "max_delta_step": 0.6, "gamma": 0.2, "min_child_weight": 6},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 7},
        {"max_leaves": 5, "max_depth": 5},
        {"subsample": 0.6, "colsample_bytree": 0.7, "num_parallel_tree": 2},
        {"subsample": 0.5, "sampling_method": "gradient_based"},
        {"colsample_bylevel": 0.8, "colsample_bynode": 0.6},
        {"monotone_constraints": [1, -1, 0, 1], "interaction_constraints": [[0, 1], [2, 3]]},
        {"booster": "dart", "one_drop": True},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8], "max_depth": 2},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_parameters(rows, parameters):
    nodes = same_trees(make_dataset(*table(rows)), make_dataset(*table(rows // 3, seed=1, levels=11)), **parameters)
    assert splits_of(nodes).size >= 5


@pytest.mark.parametrize("name", [name for name, kind in OBJECTIVES.items() if issubclass(kind, RowObjective)])
def test_row_objectives(rows, name):
    x, signal = table(rows)
    label = signal > 0 if name.startswith("binary") or name == "reg:logistic" else np.exp(signal / 2)
    weight = np.random.default_rng(0).uniform(0.5, 2, rows)
    extra = {"binary:logistic": {"scale_pos_weight": 3}, "binary:hinge": {"base_score": 0.5}}.get(name, {})
    nodes = same_trees(make_dataset(x[:, :2], label, weight), objective=name, max_depth=1, **extra)
    assert splits_of(nodes).size == 2


def test_several_classes(rows):
    (x, signal), (other_x, other_signal) = table(rows), table(rows // 3, seed=1)
    dataset = make_dataset(x, np.digitize(signal, (-0.5, 0.5)), 1 + np.abs(signal), classes=3)
    other = make_dataset(other_x, np.digitize(other_signal, (-0.5, 0.5)), classes=3)
    assert splits_of(same_trees(dataset, other, objective="multi:softprob", max_depth=2)).size >= 12


def test_categories(rows):
    def with_categories(seed, count):
        x, signal = table(rows, seed)
        codes = np.random.default_rng(seed).integers(0, (3, 9, count), (rows, 3))
        codes[0] = 2, 8, count - 1
        x[:, 2:] = np.where(np.isnan(x[:, 2:]) & (np.arange(rows) > 0)[:, None], np.nan, codes)
        label = signal + 6 * (codes[:, 0] == 1) + 3 * (codes[:, 1] % 2) + codes[:, 2] % 3
        return make_dataset(x, label, categorical=(2, 3, 4))

    splits = splits_of(same_trees(with_categories(0, 70), with_categories(1, 140), max_depth=4, max_cat_threshold=6))
    assert {2, 3, 4} < set(splits["feature"])


def test_sparse_rows(rows):
    def sparse(seed):
        x, signal = table(rows, seed)
        x[:, 3:][np.random.default_rng(seed).random((rows, 2)) < 0.85] = np.nan
        signal += 3 * np.nan_to_num(x[:, 3]) + 4 * np.isnan(x[:, 4])
        return make_dataset(x, signal, sparse=True, block_rows=rows // 3)

    splits = splits_of(same_trees(sparse(0), sparse(1)))
    assert {3, 4} <= set(splits["feature"])
    assert -np.inf in splits["threshold"] or set(splits["default_left"]) == {0, 1}


def test_codes_too_wide_for_a_byte_or_for_shared_memory(rows):
    x, signal = sample_rows(4 * rows, features=4, levels=10**6)
    dataset = make_dataset(x[:, :2], signal, block_rows=rows)
    assert splits_of(same_trees(dataset, dataset.select(signal > 1), rounds=1, max_bin=5000, max_depth=2)).size == 3


def test_a_full_word_of_narrow_lanes(rows, monkeypatch, device):
    from gbcli.gpu import rows as packed

    monkeypatch.setattr(packed, "SHARED_CELLS", 128)
    x = np.random.default_rng(0).integers(0, 2, (rows, 65)).astype(np.float32)
    nodes = same_trees(make_dataset(x, 2 * x[:, 63] + x[:, 64]), rounds=1, max_depth=2)
    assert splits_of(nodes)["feature"].tolist() == [63, 64, 64]


@pytest.mark.parametrize("slots", [2, 5])
def test_a_small_pool_of_histograms(rows, monkeypatch, slots):
    from gbcli.gpu import store

    monkeypatch.setattr(store, "POOL_BYTES", slots * 16 * 30)  # four features of 7 bins, and one of 2 or 3
    assert splits_of(same_trees(make_dataset(*table(rows)), rounds=1, max_depth=4)).size > 8


def test_nothing_to_split(rows):
    x, signal = table(rows)
    assert same_trees(make_dataset(np.ones_like(x), signal)).size == 2
    assert same_trees(make_dataset(x, signal), subsample=1e-9).size == 2
    assert same_trees(make_dataset(x[:1], signal[:1])).size == 2


def test_a_gradient_that_is_not_finite(rows):
    dataset = make_dataset(*table(rows))
    with pytest.raises(DataError, match="not finite"), np.errstate(all="ignore"):
        train(dataset, {}, 3, device="cuda", eta=1e38, max_depth=1)
