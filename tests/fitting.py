"""Training in memory, with gbcli and with XGBoost, on the same arrays."""

import json

import numpy as np
import scipy.sparse
import xgboost

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.loading import make_config
from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.data.dataset import BlockList, Dataset
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets
from gbcli.model.prediction import add_trees, starting_margin
from gbcli.objectives.table import make_objective
from gbcli.runtime.threads import use_threads
from gbcli.training.boosting import Boosting
from gbcli.training.starting import new_model

XGBOOST_VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
SAMPLING = {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}


def sample_rows(rows=1500, features=8, missing=0.15, levels=40, seed=0):
    """Features with at most `levels` values each, and a signal in them."""
    rng = np.random.default_rng(seed)
    x = (rng.integers(0, levels, (rows, features)) / levels * 4 - 2).astype(np.float32)
    x[:, 2] = np.sign(x[:, 2])
    signal = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * x[:, 3] + rng.normal(0, 0.5, rows)
    x[rng.random(x.shape) < missing * (np.arange(features) % 3 > 0)] = np.nan
    return x, signal.astype(np.float32)


def as_bytes(model):
    return [(tree.nodes.tobytes(), tree.categories.tobytes()) for tree in model.ensemble.trees]


def mixed_rows(rows):
    """Continuous, few-valued, categorical and rare features."""
    x, signal = sample_rows(rows, features=12, levels=10**6)
    rng = np.random.default_rng(1)
    x[:, 4], x[:, 5], x[:, 6] = rng.integers(0, 400, rows), np.round(x[:, 5]), x[:, 6] > 0
    x[:, 7] = np.round(x[:, 7])
    x[:, 7:][rng.random((rows, 5)) < 0.9] = np.nan
    return x, signal + np.sin(x[:, 4]) + np.nansum(x[:, 5:9], axis=1)


def to_csr(x):
    rows, columns = np.nonzero(~np.isnan(x))
    return scipy.sparse.csr_matrix((x[rows, columns], (rows, columns)), shape=x.shape)


def make_dataset(x, label, weight=None, sparse=False, categorical=(), classes=0, block_rows=700):
    def block(part):
        if not sparse:
            return DenseBlock(np.ascontiguousarray(part.T))
        csr = to_csr(part)
        return SparseBlock(csr.indptr.astype(np.int64), csr.indices.astype(np.uint32), csr.data)

    categories = {f: tuple(f"c{code:05}" for code in range(int(np.nanmax(x[:, f])) + 1)) for f in categorical}
    schema = Schema(
        x.shape[1],
        indices=np.arange(x.shape[1], dtype=np.uint32) if sparse else None,
        categories=categories,
        classes=tuple(map(str, range(classes))),
    )
    blocks = BlockList(block(x[start : start + block_rows]) for start in range(0, len(x), block_rows))
    return Dataset(schema, blocks, Targets(np.float32(label), None if weight is None else np.float32(weight)))


def fit(dataset, rounds, **parameters):
    """The model, and the training margins as the trainer kept them."""
    config = make_config(**{"objective": "reg:squarederror"} | parameters)
    use_threads(config.nthread)
    objective = make_objective(config, dataset.schema)
    model = new_model(config, objective, dataset)
    boosting = Boosting(config, model, objective, TrainingRows(dataset), {"train": dataset})
    for _ in range(rounds):
        boosting.step()
    return model, boosting.watched["train"].margin


def margins(model, dataset):
    margin, forest = starting_margin(model.intercept, dataset.rows), model.ensemble
    add_trees(margin, dataset.blocks, dataset.schema, forest.trees, forest.outputs, forest.weights)
    return margin


def make_matrix(x, label=None, weight=None, sparse=False, categorical=()):
    kinds = ["c" if feature in categorical else "q" for feature in range(x.shape[1])]
    return xgboost.DMatrix(
        to_csr(x) if sparse else x, label, weight=weight, feature_types=kinds, enable_categorical=True
    )


def fit_xgboost(matrix, rounds, **parameters):
    return xgboost.train(parameters | {"nthread": 1, "verbosity": 0}, matrix, rounds)


def assert_same_trees(model, booster):
    """Node by node, ids included."""
    theirs = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert len(model.ensemble.trees) == len(theirs)
    for number, (tree, expected) in enumerate(zip(model.ensemble.trees, theirs, strict=True)):
        nodes, expected = tree.nodes, {name: np.array(values) for name, values in expected.items()}
        assert nodes["left"].tolist() == expected["left_children"].tolist(), number
        splits = nodes["left"] >= 0
        leaves = ~splits & (expected["split_indices"] != 2**31 - 1)
        numeric = splits & (nodes["category_words"] == 0)
        assert nodes["feature"][splits].tolist() == expected["split_indices"][splits].tolist(), number
        assert nodes["default_left"][splits].tolist() == expected["default_left"][splits].tolist(), number
        codes = [code for node in nodes[splits] for code in tree.categories_of(node)]
        assert codes == expected["categories"].tolist(), number
        np.testing.assert_allclose(nodes["threshold"][numeric], expected["split_conditions"][numeric], rtol=2e-7)
        np.testing.assert_allclose(nodes["gain"][splits], expected["loss_changes"][splits], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(nodes["cover"][splits | leaves], expected["sum_hessian"][splits | leaves], rtol=1e-4)
        np.testing.assert_allclose(nodes["value"][leaves], expected["split_conditions"][leaves], rtol=1e-4, atol=1e-6)
