import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gbcli.cli.main import main
from gbcli.model.file import load_model, save_model

ROOT = Path(__file__).parents[2]


def scores_of(outcome):
    return dict(line.split("\t") for line in outcome.out.splitlines())


@pytest.mark.parametrize(
    "settings",
    [
        ["eval_metric=auc,error@0.7"],
        ["objective=multi:softmax"],
        ["objective=reg:quantileerror", "quantile_alpha=0.2,0.9"],
        ["objective=reg:tweedie", "tweedie_variance_power=1.2"],
        ["booster=dart", "rate_drop=0.5"],
        ["booster=gblinear"],
        [f"objective={ROOT}/configs/losses.py:logistic", "link=logistic"],
    ],
)
def test_eval_repeats_the_last_line_of_training(gbcli, binary_tables, settings):
    last = gbcli("train", *binary_tables, "watchlist.v=valid.csv", "num_round=3", *settings).out.splitlines()[-1]
    expected = dict(cell.removeprefix("v-").split(":") for cell in last.split("\t")[1:])
    assert scores_of(gbcli("eval", "model.gbm", "valid.csv")) == expected


def test_metrics_are_chosen_and_a_config_supplies_the_data(gbcli, binary_tables, gbcli_process):
    metrics = pytest.importorskip("sklearn.metrics")
    Path("a.toml").write_text('data = "train.csv"\nlabel = "y"\nnum_round = 3\ntest_data = "valid.csv"\n')
    gbcli("train", "a.toml")
    label = np.genfromtxt("valid.csv", delimiter=",", skip_header=1)[:, -1]
    predicted = np.array(gbcli("predict", "a.toml").out.split(), float)
    outcome = gbcli("eval", "a.toml", "--metric", "auc", "--metric", "f1")
    expected = {"auc": metrics.roc_auc_score(label, predicted), "f1": metrics.f1_score(label, predicted > 0.5)}
    assert scores_of(outcome) == {name: f"{value:.6f}" for name, value in expected.items()}
    piped = gbcli_process("eval", "model.gbm", "eval_metric=auc,f1", stdin=Path("valid.csv").read_bytes())
    assert piped.out == outcome.out


def test_bad_requests(gbcli, binary_tables):
    gbcli("train", *binary_tables, "num_round=1")
    assert "Did you mean 'auc'" in gbcli("eval", "model.gbm", "valid.csv", "--metric", "aucc", status=2).err
    assert "does not fit" in gbcli("eval", "model.gbm", "valid.csv", "--metric", "merror", status=2).err
    Path("bad.csv").write_text("a,b,c,d,e,f,g,h,y\n1,1,1,1,1,1,1,1,0\n1,1,1,1,1,1,1,1,7\n")
    assert "bad.csv:3" in gbcli("eval", "model.gbm", "bad.csv", status=1).err


@pytest.mark.parametrize("command", [["eval", "model.gbm", "valid.csv"], ["train", "model_in=model.gbm"]])
@pytest.mark.parametrize("key", ["objective", "eval_metric"])
def test_a_model_cannot_name_code_to_run(gbcli, binary_tables, command, key):
    gbcli("train", *binary_tables, "num_round=1")
    Path("own.py").write_text("open('ran', 'w').close()\ndef f(*_):\n    return 0.0\n")
    model = load_model("model.gbm")
    changes = {"objective": "own.py:f"} if key == "objective" else {"parameters": {key: ["own.py:f"]}}
    save_model(replace(model, **changes), "model.gbm")
    main([*command, *(binary_tables if command[0] == "train" else ())])
    assert not Path("ran").exists()


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("name", "named"), [("theirs.json", True), ("theirs.ubj", False)])
@pytest.mark.parametrize(
    "task", [{"objective": "binary:logistic"}, {"objective": "multi:softprob", "num_class": 2}, {"booster": "gblinear"}]
)
def test_every_command_takes_a_model_of_xgboost_and_training_goes_on_from_it(gbcli, binary_tables, name, named, task):
    xgboost = pytest.importorskip("xgboost")
    rows = np.genfromtxt("train.csv", delimiter=",", skip_header=1)
    matrix = xgboost.DMatrix(rows[:, :-1], rows[:, -1], feature_names=list("abcdefgh") if named else None)
    method = {"updater": "coord_descent"} if "booster" in task else {"tree_method": "exact", "max_depth": 3}
    booster = xgboost.train(task | method, matrix, 3)
    booster.save_model(name)
    if not named:
        np.savetxt("train.csv", np.roll(rows, 1, axis=1), "%.9g", ",")
    reading = ["label=y"] if named else []

    (value,) = scores_of(gbcli("eval", name, "train.csv", *reading)).values()
    assert float(value) == pytest.approx(float(booster.eval(matrix).rpartition(":")[2]), abs=2e-6)
    assert gbcli("dump", name).out.startswith("booster[0]:")
    assert json.loads(gbcli("importance", name, "--data", "train.csv", "--format", "json", *reading).out)
    assert "3" in gbcli("info", name).out
    assert "learner" in json.loads(gbcli("export", name, "-o", "-").out)
    assert value in gbcli("report", name, "train.csv", "-o", "-", *reading).out

    words = [f"{key}={value}" for key, value in method.items()]
    gbcli("train", "data=train.csv", f"model_in={name}", "num_round=2", *reading, *words)
    ours = np.loadtxt(gbcli("predict", "model.gbm", "train.csv").out.splitlines(), delimiter=",")
    assert ours == pytest.approx(xgboost.train(task | method, matrix, 2, xgb_model=name).predict(matrix), abs=1e-5)
