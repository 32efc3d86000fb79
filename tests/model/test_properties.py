"""Random data and parameters, through every command. GBCLI_TEST_CASES=N runs more of them."""

import csv
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import xgboost
from naive_trees import write_table

from gbcli.model.file import load_model, save_model

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:.*is deprecated")]

CASES = int(os.environ.get("GBCLI_TEST_CASES", 16))
OBJECTIVES = ("reg:squarederror", "binary:logistic", "multi:softprob", "count:poisson", "reg:absoluteerror")
BOOSTERS = ("gbtree", "dart", "gblinear", "gbtree")


def draw_columns(rng, rows, with_categories):
    """Each column is a list of float32 numbers or of words, with None where a value is missing."""
    makers = [
        lambda: np.float32(rng.normal(size=rows) * 10.0 ** rng.integers(-6, 7)),
        lambda: np.float32(rng.integers(-2, 3, rows)),
        lambda: np.float32(1) + np.float32(rng.integers(0, 4, rows) * 2.0**-23),  # neighbouring float32 values
        lambda: np.ones(rows, np.float32),
        lambda: [f"k{code}" for code in rng.integers(0, rng.choice([2, 5, 90]), rows)],
    ]
    kinds = [0, *rng.choice([0, 1, 2, 3, 4, 4] if with_categories else 4, rng.integers(1, 7))]
    gaps = rng.choice([0, 0, 0.1, 0.7], len(kinds))
    return [
        [None if rng.random() < gap else cell for cell in makers[kind]()] for kind, gap in zip(kinds, gaps, strict=True)
    ]


def draw_labels(rng, columns, objective):
    signal = rng.normal(size=len(columns[0]))
    for column in columns:
        effects = {cell: rng.normal() for cell in dict.fromkeys(column)}
        signal += [effects[cell] for cell in column]
    ranks = signal.argsort().argsort()
    levels = {"binary:logistic": 2, "multi:softprob": rng.integers(3, 6), "count:poisson": 6}.get(objective)
    return ranks * levels // ranks.size if levels else np.float32(signal)


def draw_settings(rng, booster, has_categories):
    settings = {
        "booster": booster,
        "num_round": rng.integers(1, 7),
        "seed": rng.integers(100),
        "eta": rng.uniform(0.1, 0.6),
    }
    if booster == "gblinear":
        return settings | {"alpha": rng.choice([0, 0.02]), "updater": rng.choice(["shotgun", "coord_descent"])}
    settings |= {
        "tree_method": rng.choice(["hist", "approx"] if has_categories else ["hist", "approx", "exact"]),
        "max_depth": rng.choice([1, 3, 6, 14]),
        "max_bin": rng.choice([2, 16, 256, 700]),
        "grow_policy": rng.choice(["depthwise", "lossguide"]),
        "gamma": rng.choice([0, 0, 1]),
        "min_child_weight": rng.choice([0, 1, 4]),
        "subsample": rng.choice([1, 0.6]),
        "colsample_bytree": rng.choice([1, 0.7]),
        "num_parallel_tree": rng.choice([1, 1, 3]),
        "max_cat_to_onehot": rng.choice([1, 4, 100]),
    }
    return settings | (
        {"rate_drop": 0.4, "normalize_type": rng.choice(["tree", "forest"])} if booster == "dart" else {}
    )


def write_rows(rng, columns, labels, is_sparse):
    """Returns the words that say how to read them, and each row as a mapping from the features' names."""
    indices = np.sort(rng.choice(30, len(columns), replace=False)) if is_sparse else range(len(columns))
    names = [f"f{index}" if is_sparse else f"x{index}" for index in indices]
    cells = list(zip(*columns, strict=True))
    rows = [{name: cell for name, cell in zip(names, row, strict=True) if cell is not None} for row in cells]
    if not is_sparse:
        write_table("rows", [(*row, label) for row, label in zip(cells, labels, strict=True)], [*names, "y"])
        return ["label=y"], rows
    entries = (" ".join(f"{name[1:]}:{cell!s}" for name, cell in row.items()) for row in rows)
    Path("rows").write_text("".join(f"{label!s} {line}\n" for label, line in zip(labels, entries, strict=True)))
    return [], rows


def score_text_dump(dump, rows, intercept, parallel_trees):
    """A round's trees come output by output, and leaves are added in float32 and in order."""
    margin = np.tile(intercept, (len(rows), 1))
    for number, text in enumerate(re.split(r"booster\[\d+\]:\n", dump)[1:]):
        leaves = dict(re.findall(r"(\d+):leaf=([^,\n]+)", text))
        found = re.findall(r"(\d+):\[(\w+)(?:<(.+)|:\{(.+)\})\] yes=(\d+),no=(\d+),missing=(\d+)", text)
        splits = {at: rest for at, *rest in found}
        for row, sums in zip(rows, margin, strict=True):
            at = "0"
            while at in splits:
                name, threshold, listed, yes, no, missing = splits[at]
                if name not in row:
                    at = missing
                else:
                    at = (
                        yes if (row[name] in listed.split(",") if listed else row[name] < np.float32(threshold)) else no
                    )
            sums[number // parallel_trees % intercept.size] += np.float32(leaves[at])
    return margin


def score_linear_dump(dump, rows, intercept):
    margin = np.tile(intercept, (len(rows), 1))
    for name, output, weight in list(csv.reader(io.StringIO(dump)))[1:]:
        margin[:, int(output)] += np.float32(weight) * np.float32([row.get(name, 0) if name else 1 for row in rows])
    return margin


def xgboost_matrix(rows, schema, booster):
    """Categories go by their position in the model's list."""
    names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
    words = {schema.names[feature]: listed for feature, listed in schema.categories.items()}
    entries = [
        (words[name].index(cell) if name in words else cell, at, names.index(name))
        for at, row in enumerate(rows)
        for name, cell in row.items()
    ]
    values, *places = zip(*entries, strict=True)
    table = scipy.sparse.csr_matrix((np.float32(values), places), (len(rows), len(names)))
    return xgboost.DMatrix(
        table, feature_names=booster.feature_names, feature_types=booster.feature_types, enable_categorical=True
    )


@pytest.mark.parametrize("seed", range(CASES))
def test_training_the_file_predictions_dumps_and_exports_agree(gbcli, seed):
    def predict(path, kind):
        return np.loadtxt(
            io.StringIO(gbcli("predict", path, "rows", "--output", kind).out), np.float32, delimiter=",", ndmin=2
        )

    rng = np.random.default_rng(seed)
    booster, objective, is_sparse = BOOSTERS[seed % 4], OBJECTIVES[seed % 5], seed % 3 == 1
    columns = draw_columns(rng, rng.choice([20, 65, 300]), with_categories=not is_sparse and booster != "gblinear")
    reading, rows = write_rows(rng, columns, draw_labels(rng, columns, objective), is_sparse)
    settings = draw_settings(rng, booster, any(isinstance(cell, str) for column in columns for cell in column))
    words = [f"{key}={value}" for key, value in settings.items()]
    log = gbcli("train", "data=rows", f"objective={objective}", *reading, *words, "--log-format=jsonl").out

    model = load_model("model.gbm")
    save_model(model, "again.gbm")
    assert Path("again.gbm").read_bytes() == Path("model.gbm").read_bytes()

    metric, value = gbcli("eval", "model.gbm", "rows").out.split()
    assert float(value) == pytest.approx(json.loads(log.splitlines()[-1])[f"train-{metric}"], rel=1e-5, abs=1e-6)

    margin = predict("model.gbm", "margin")
    if booster == "gblinear":
        from_dump = score_linear_dump(gbcli("dump", "model.gbm", "--format=csv").out, rows, model.intercept)
    else:
        from_dump = score_text_dump(
            gbcli("dump", "model.gbm").out, rows, model.intercept, settings["num_parallel_tree"]
        )
    np.testing.assert_array_equal(from_dump, margin)
    shap = predict("model.gbm", "shap").reshape(*margin.shape, -1)
    np.testing.assert_allclose(shap.sum(axis=2), margin, rtol=1e-5, atol=2e-5)

    gbcli("export", "model.gbm", "-o", "model.json")
    peer = xgboost.Booster({"nthread": 1}, model_file="model.json")
    theirs = peer.predict(xgboost_matrix(rows, model.schema, peer)).reshape(margin.shape)
    np.testing.assert_allclose(predict("model.gbm", "value"), theirs, rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(predict("model.json", "margin"), margin, rtol=1e-6, atol=1e-6 * (booster == "gblinear"))
