"""Models from XGBoost through the commands, and models from gbcli back into XGBoost."""

import dataclasses
import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xgboost as xgb
from naive_trees import leaves_of, model_of, random_rows, random_tree, write_table

from gbcli.config.loading import make_config
from gbcli.data.schema import Schema
from gbcli.model.file import load_model, save_model
from gbcli.model.model import Linear
from gbcli.model.xgboost_objectives import STORED_OBJECTIVES
from gbcli.objectives.table import OBJECTIVES, make_objective
from gbcli.runtime.errors import ModelError

NAMES = ["a", "b", "c", "d"]
CLASSES = {"objective": "multi:softprob", "num_class": 3}


@pytest.fixture
def table(gbcli):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 4)).astype(np.float32)
    table[:, 3] = rng.integers(9, size=300)
    table[rng.random(table.shape) < 0.1] = np.nan
    write_table("rows.csv", table, NAMES)
    return table


def train(table, parameters, path="xgb.json", categorical=False, names=NAMES):
    filled = np.nan_to_num(table)
    label = (filled[:, 0] * filled[:, 1] > 0) * 1.0 + (filled[:, 3] % 3 == 1)
    if parameters.get("objective", "").startswith(("binary", "reg:logistic", "rank:map")):
        label = np.minimum(label, 1)
    elif parameters.get("objective", "").startswith(("reg:gamma", "survival")):
        label += 1
    types = ["q", "q", "q", "c"] if categorical else None
    rows = xgb.DMatrix(table, label, feature_names=names, feature_types=types, enable_categorical=True, nthread=1)
    rows.set_info(label_lower_bound=label, label_upper_bound=label + 1)
    booster = xgb.train({"verbosity": 0, "nthread": 1, "max_depth": 4} | parameters, rows, 4)
    booster.save_model(path)
    return booster, rows


def predict(gbcli, *words):
    return np.loadtxt(io.StringIO(gbcli("predict", *words).out), np.float32, delimiter=",")


def exported(gbcli, path):
    gbcli("export", path, "-o", "exported.json")
    return xgb.Booster({"nthread": 1, "verbosity": 0}, model_file="exported.json")


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_scores_the_same_in_both_directions(gbcli, table, objective):
    extra = {"multi": {"num_class": 3}, "reg:q": {"quantile_alpha": [0.2, 0.8]}}.get(objective[:5], {})
    booster, rows = train(table, {"objective": objective} | extra, "xgb.ubj")
    expected = booster.predict(rows)
    ours = predict(gbcli, "xgb.ubj", "rows.csv")
    np.testing.assert_allclose(ours, np.sort(expected) if "quantile" in objective else expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(exported(gbcli, "xgb.ubj").predict(rows), expected)

    model = load_model("xgb.ubj")
    own = make_objective(make_config(**model.parameters), model.schema)
    assert (own.link, own.label_rule.kind) == STORED_OBJECTIVES[objective][:2]
    np.testing.assert_array_equal(own.intercept(model.base_score), model.intercept)


@pytest.mark.parametrize(
    ("parameters", "categorical"),
    [
        ({"objective": "binary:logistic", "max_depth": 8}, False),
        ({"max_cat_to_onehot": 1}, True),
        ({"tree_method": "exact", "gamma": 2}, False),
        (CLASSES | {"num_parallel_tree": 2, "subsample": 0.7}, True),
        ({"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, False),
        (CLASSES | {"booster": "gblinear"}, False),
    ],
    ids=["deep", "categories", "pruned", "forest", "dart", "linear"],
)
@pytest.mark.parametrize("path", ["xgb.json", "xgb.ubj"])
def test_every_output_of_every_kind_of_model(gbcli, table, parameters, categorical, path):
    booster, rows = train(table, parameters, path, categorical)
    again = exported(gbcli, path)
    kinds = {"margin": "output_margin", "shap": "pred_contribs", "interactions": "pred_interactions"}
    if parameters.get("booster") == "gblinear":
        del kinds["interactions"]  # XGBoost gives zeros, which do not sum to the margin
    else:
        kinds["leaf"] = "pred_leaf"
        np.testing.assert_allclose(
            predict(gbcli, path, "rows.csv", "--rounds", "1:3"), booster[1:3].predict(rows), atol=1e-6
        )
    for kind, flag in kinds.items():
        expected = booster.predict(rows, **{flag: True})
        ours = predict(gbcli, path, "rows.csv", "--output", kind)
        np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=5e-6, err_msg=kind)
        np.testing.assert_allclose(again.predict(rows, **{flag: True}), expected, atol=1e-6, err_msg=kind)
    pairs = predict(gbcli, path, "rows.csv", "--output", "interactions")
    margin = booster.predict(rows, output_margin=True).reshape(300, -1)
    np.testing.assert_allclose(pairs.reshape(*margin.shape, -1).sum(axis=2), margin, atol=1e-5)


def write_libsvm(path, table, indices):
    pairs = (zip(indices, row, strict=True) for row in table.tolist())
    Path(path).write_text("".join(f"0 {' '.join(f'{i}:{x}' for i, x in row if x == x)}\n" for row in pairs))


def test_a_model_without_names_reads_absent_as_missing_and_zero_as_zero(gbcli, table):
    booster, rows = train(table, {}, names=None, categorical=True)
    write_libsvm("rows.svm", table, range(4))
    write_table("bare.csv", np.column_stack((np.zeros(300), table)))
    for data in "rows.svm", "bare.csv":
        np.testing.assert_allclose(predict(gbcli, "xgb.json", data), booster.predict(rows), atol=1e-6)


@pytest.mark.parametrize("linear", [False, True])
def test_libsvm_indices_survive_export_and_number_the_shap_columns(gbcli, linear):
    rng = np.random.default_rng(1)
    indices, table = np.uint32([1, 4, 9]), np.clip(random_rows(rng, 50, 3), -9, 9)
    trees = [random_tree(rng, 6, 3) for _ in range(4)]
    model = model_of(trees, Schema(3, indices=indices, written_zeros=True), "custom", "softmax", outputs=2)
    model.base_score = model.intercept = np.float32([0.5, -1])
    if linear:
        model.ensemble = Linear(rng.random((2, 3), np.float32), np.float32([1, 2]))
    save_model(model, "model.gbm")
    write_libsvm("rows.svm", table, indices)
    wide = np.full((50, 10), np.nan)
    wide[:, indices] = table
    booster, rows = exported(gbcli, "model.gbm"), xgb.DMatrix(wide)
    np.testing.assert_allclose(predict(gbcli, "model.gbm", "rows.svm"), booster.predict(rows), atol=1e-5)
    values = predict(gbcli, "model.gbm", "rows.svm", "--output", "shap").reshape(50, 2, 11)
    np.testing.assert_allclose(values, booster.predict(rows, pred_contribs=True), atol=1e-5)


def test_category_names_travel_both_ways(gbcli):
    rng = np.random.default_rng(2)
    words = ("ash", "Zoë", 'say "hi"', "b\\c", "7", "oak")
    trees, table = [random_tree(rng, 9, 2, {1: 6}) for _ in range(3)], random_rows(rng, 60, 2, {1: 6}, missing=0)
    save_model(model_of(trees, Schema(2, ("größe", "wood"), categories={1: words})), "model.gbm")
    woods = [words[int(code)] for code in table[:, 1]]
    frame = pa.table({"größe": table[:, 0], "wood": pa.array(woods).dictionary_encode()})  # in another order
    booster, expected = exported(gbcli, "model.gbm"), leaves_of(trees, table).T
    np.testing.assert_array_equal(
        booster.predict(xgb.DMatrix(frame, enable_categorical=True), pred_leaf=True), expected
    )
    booster.save_model("xgb.ubj")
    write_table("rows.csv", zip(woods, table[:, 0], strict=True), ["wood", "größe"])
    np.testing.assert_array_equal(predict(gbcli, "xgb.ubj", "rows.csv", "--output", "leaf"), expected)


def test_export_says_what_xgboost_cannot_hold(gbcli):
    model = model_of(
        [], Schema(1, label_kind="binary", classes=("no", "yes"), missing=("-999",)), "binary:hinge", "step"
    )
    save_model(model, "model.gbm")
    notices = gbcli("export", "model.gbm", "-o", "out.json").err
    assert "no, yes" in notices
    assert "-999" in notices
    save_model(dataclasses.replace(model, schema=Schema(1, indices=np.uint32([4_000_000_000]))), "model.gbm")
    assert "4000000000 is too large" in gbcli("export", "model.gbm", "-o", "big.json", status=1).err
    assert not Path("big.json").exists()


@pytest.mark.skipif(not shutil.which("xgboost"), reason="needs the command that XGBoost shipped up to version 1.7")
@pytest.mark.parametrize(
    "words", ["objective=multi:softprob num_class=2", "booster=dart rate_drop=0.5", "booster=gblinear"]
)
def test_the_old_command_writes_and_reads_models(gbcli, table, words):
    path = "old.json"
    write_libsvm("rows.svm", table, range(4))
    lines = Path("rows.svm").read_text().splitlines()
    Path("rows.svm").write_text(
        "".join(f"{int(x > 0)}{line[1:]}\n" for x, line in zip(table[:, 0], lines, strict=True))
    )
    Path("old.conf").write_text('data = "rows.svm"\ntest:data = "rows.svm"\nnum_round = 3\nbase_score = 0.3\n')
    subprocess.run(["xgboost", "old.conf", f"model_out={path}", *words.split()], check=True, capture_output=True)
    gbcli("export", path, "-o", "new.json")
    for model in path, "new.json":
        subprocess.run(["xgboost", "old.conf", "task=pred", f"model_in={model}"], check=True, capture_output=True)
        np.testing.assert_allclose(predict(gbcli, path, "rows.svm").ravel(), np.loadtxt("pred.txt"), atol=1e-6)
    subprocess.run(["xgboost", "old.conf", *words.split()], check=True, capture_output=True)
    assert "old binary format" in gbcli("dump", "0003.model", status=1).err


def test_unsupported_models_are_refused_by_name(gbcli, table):
    rows = xgb.DMatrix(table, np.nan_to_num(table[:, :2]))
    xgb.train({"multi_strategy": "multi_output_tree"}, rows, 1).save_model("vector.json")
    assert "vector leaves" in gbcli("dump", "vector.json", status=1).err
    train(table, {})
    Path("other.json").write_text(Path("xgb.json").read_text().replace("reg:squarederror", "reg:novel"))
    assert "the objective reg:novel" in gbcli("dump", "other.json", status=1).err
    for content, message in (
        (b"binf" + bytes(200), "old binary"),
        (b"a,b\n1,2\n", "not a gbcli"),
        (b"{}", "no 'learner'"),
    ):
        Path("bad").write_bytes(content)
        assert message in gbcli("dump", "bad", status=1).err


def test_a_hashed_model_loads_only_the_indices_in_use(gbcli, table):
    booster, rows = train(table, {}, names=None)
    document = json.loads(Path("xgb.json").read_text())
    document["learner"]["learner_model_param"]["num_feature"] = "2000000000"
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["split_indices"] = [index * 500_000_000 for index in tree["split_indices"]]
    Path("hashed.json").write_text(json.dumps(document))
    write_libsvm("rows.svm", table, range(0, 2_000_000_000, 500_000_000))
    np.testing.assert_allclose(predict(gbcli, "hashed.json", "rows.svm"), booster.predict(rows), atol=1e-6)
    assert "--used-features" in gbcli("predict", "hashed.json", "rows.svm", "--output", "shap", status=1).err
    lines = gbcli("predict", "hashed.json", "rows.svm", "--output", "shap", "--used-features", "--names").out.split()
    assert lines[0] == "f0,f500000000,f1000000000,f1500000000,bias"
    np.testing.assert_allclose(
        np.loadtxt(lines[1:], delimiter=","), booster.predict(rows, pred_contribs=True), atol=1e-5
    )


@pytest.mark.parametrize("path", ["xgb.json", "xgb.ubj"])
def test_a_damaged_file_loads_or_is_refused(table, path):
    train(table, {"max_depth": 2, "max_cat_to_onehot": 1}, path, categorical=True)
    whole, rng, refused = Path(path).read_bytes(), np.random.default_rng(3), 0
    for position in rng.integers(len(whole), size=400):
        replacement = bytes([rng.choice(list(b'-9[{"L\xff\x7f\0'))])
        Path("damaged").write_bytes(whole[:position] + (replacement + whole[position + 1 :]) * bool(position % 9))
        try:
            load_model("damaged")
        except ModelError:
            refused += 1
    assert refused > 100


@pytest.mark.skipif(not shutil.which("xgboost"), reason="needs XGBoost's former command")
def test_a_scripts_objective_replaces_the_models_when_predicting(gbcli):
    Path("rows").write_text("".join(f"{at % 2} 0:{at % 2 + at % 3}\n" for at in range(40)))
    Path("job.conf").write_text("objective = binary:logistic\ndata = rows\ntest:data = rows\nmodel_out = m.json\n")
    gbcli("job.conf")
    words = ["job.conf", "task=pred", "model_in=m.json", "objective=binary:logitraw"]
    subprocess.run(["xgboost", *words, "name_pred=theirs.txt"], check=True, capture_output=True, timeout=60)
    gbcli(*words)
    assert np.loadtxt("pred.txt").min() < 0
    np.testing.assert_allclose(np.loadtxt("pred.txt"), np.loadtxt("theirs.txt"), atol=1e-6)
