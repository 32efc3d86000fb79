"""`gbcli train`, from its arguments to its log and its model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost
from sklearn.datasets import load_iris

from gbcli.cli.main import COMMANDS
from gbcli.cli.round_log import format_score
from gbcli.model.file import load_model

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("config", sorted(path.name for path in (ROOT / "configs").glob("*.toml")))
def test_every_example_config_trains_predicts_and_dumps(gbcli, config):
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, folder)
    log = gbcli("train", f"configs/{config}").out.splitlines()
    assert all(re.fullmatch(r"\[\d+\](\t\S+-\S+:-?\d+\.\d{6})+", line) for line in log)
    assert log[0].startswith("[0]")
    data = Path("configs", re.search(r'^data = "(.*)"', Path("configs", config).read_text(), re.M)[1])
    rows = len(data.read_text().splitlines()) - (data.suffix == ".csv")
    assert len(gbcli("predict", f"configs/{config}", data).out.splitlines()) == rows
    assert re.match(r"booster\[0\]:|bias:", gbcli("dump", f"configs/{config}").out)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_the_mushroom_tutorials_log(gbcli, shared_data, method):
    settings = ["objective=binary:logistic", "base_score=0.5", "eval_metric=error", "num_round=2", "verbosity=2"]
    outcome = gbcli("train", f"data={shared_data}/agaricus.txt.train", f"tree_method={method}", *settings)
    assert outcome.out == "[0]\ttrain-error:0.000614\n[1]\ttrain-error:0.001228\n"
    assert re.findall(r"(\d+) extra nodes\), 0 pruned nodes, depth 5", outcome.err) == ["20", "18"]
    assert "boosting took" in outcome.err


def test_the_mushroom_tutorials_dump(gbcli, shared_data):
    settings = (
        "objective=binary:logistic base_score=0.5 tree_method=exact eta=1 max_depth=2 num_round=2 indexing_mode=1"
    )
    gbcli("train", f"data={shared_data}/agaricus.txt.train", *settings.split())
    root = re.match(
        r"booster\[0\]:\n0:\[f28<(\S+)\] yes=1,no=2,missing=1,gain=(\S+),cover=1628.25\n",
        gbcli("dump", "model.gbm").out,
    )
    assert [f"{float(number):.6g}" for number in root.groups()] == ["-9.53674e-07", "4000.53"]
    assert "-6.23624" in gbcli("dump", "model.gbm").out


def test_the_iris_tutorials_dump(gbcli):
    x, species = load_iris(return_X_y=True)
    np.savetxt("iris.csv", np.column_stack((species + 1, x)), "%g", ",")
    gbcli("train", "data=iris.csv", "objective=reg:linear", "base_score=0.5", "tree_method=exact", "num_round=2")
    dump = gbcli("dump", "model.gbm").out
    leaves = [f"{float(leaf):.6f}" for leaf in re.findall(r"leaf=([^,]+)", dump)]
    assert leaves == ["0.147059", "0.464151", "0.722449", "0.103806", "0.316341", "0.510365"]
    assert dump.splitlines()[1].startswith("0:[f2<2.45] yes=1,no=2,missing=1,gain=73.0295")


def test_sets_and_metrics_are_logged_in_order_and_agree_with_xgboost(gbcli, tables):
    watched = ["watchlist.valid=valid.csv", "watchlist.train=train.csv", "eval_metric=mae,rmse"]
    log = gbcli("train", *tables, *watched, "num_round=3", "max_depth=3").out
    train, valid = (np.genfromtxt(name, delimiter=",", skip_header=1) for name in ("train.csv", "valid.csv"))
    sets = [(xgboost.DMatrix(rows[:, :-1], rows[:, -1]), name) for rows, name in ((valid, "valid"), (train, "train"))]
    expected = {}
    xgboost.train({"max_depth": 3, "eval_metric": ["mae", "rmse"]}, sets[1][0], 3, evals=sets, evals_result=expected)
    last = dict(cell.split(":") for cell in log.splitlines()[-1].split("\t")[1:])
    assert list(last) == ["valid-mae", "valid-rmse", "train-mae", "train-rmse"]
    for name, value in last.items():
        assert float(value) == pytest.approx(expected[name.split("-")[0]][name.split("-")[1]][-1], abs=2e-6)


def test_model_bytes_do_not_depend_on_threads(gbcli, tables):
    for threads in (1, 2, 5):
        gbcli(
            "train", *tables, "subsample=0.6", "colsample_bynode=0.5", f"nthread={threads}", f"model_out={threads}.gbm"
        )
    assert Path("1.gbm").read_bytes() == Path("2.gbm").read_bytes() == Path("5.gbm").read_bytes()


def test_what_is_printed(gbcli, tables):
    rounds = re.findall(r"\[(\d+)\]", gbcli("train", *tables, "num_round=12", "print_every=5").out)
    assert rounds == ["0", "5", "10", "11"]
    assert gbcli("train", *tables, "verbosity=0")[1:] == gbcli("train", *tables, "silent=1")[1:] == ("", "")
    assert gbcli("train", *tables, "watchlist={}").out == ""
    lines = [
        json.loads(line) for line in gbcli("train", *tables, "num_round=2", "--log-format", "jsonl").out.splitlines()
    ]
    assert [line["round"] for line in lines] == [0, 1]
    assert [line["train-rmse"] for line in lines] == load_model("model.gbm").history["train-rmse"]
    assert [format_score(value) for value in (0, 3e-7, 6e-7, 1.5)] == [
        "0.000000",
        "3.000000e-07",
        "0.000001",
        "1.500000",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("early_stopping_rounds=5", "needs rows that are not trained on"),
        ("early_stopping_rounds=5 watchlist.again=./train.csv", "needs rows that are not trained on"),
        ("refit=true", "needs a holdout"),
        ("holdout=0.0001", "leaves none to hold out"),
        ("booster=gblinear monotone_constraints=[1]", "cannot honour"),
        ("monotone_constraints.aa=1", "Did you mean 'a'?"),
        ("interaction_constraints=[[0,8]]", "not a feature"),
        ("process_type=update", "needs model_in"),
        ("updater=refresh", "process_type=update"),
        ("model_out=train.csv", "one of the command's inputs"),
        ("model_out=absent/model.gbm", "does not exist"),
        ("max_dept=3", "Did you mean 'max_depth'?"),
        ("eta = 1", "unexpected argument"),
    ],
)
def test_bad_settings_are_refused(gbcli, tables, words, message):
    assert message in gbcli("train", *tables, *words.split(), status=2).err
    assert not Path("model.gbm").exists()


def test_keys_of_another_booster_get_a_notice(gbcli, tables):
    assert "gblinear has no use for max_depth" in gbcli("train", *tables, "booster=gblinear", "max_depth=3").err
    assert "gbtree has no use for top_k" in gbcli("train", *tables, "top_k=3", "num_round=1").err


def test_constraints_by_name_hold(gbcli, tables):
    gbcli("train", *tables, "monotone_constraints.a=-1", "interaction_constraints=[[a,b],[c,d]]", "num_round=20")
    grid = np.zeros((50, 8))
    grid[:, 0] = np.linspace(-2, 2, 50)
    np.savetxt("grid.csv", grid, "%g", ",", header="a,b,c,d,e,f,g,h", comments="")
    steps = np.diff(np.array(gbcli("predict", "model.gbm", "grid.csv").out.split(), float))
    assert steps.max() <= 0 > steps.min()
    for tree in gbcli("dump", "model.gbm").out.split("booster")[1:]:
        used = set(re.findall(r"\[(\w)<", tree))
        assert len(used) <= 1 or used in ({"a", "b"}, {"c", "d"})


def test_training_from_a_pipe_into_a_closed_pipe_still_saves_the_model(program, tables):
    words = [*program, "train", "data=-", "label=y", "num_round=3000", "max_depth=1"]
    with Path("train.csv").open() as data, subprocess.Popen(words, stdin=data, stdout=-1, stderr=-1) as process:
        assert process.stdout.readline().startswith(b"[0]")
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, load_model("model.gbm").ensemble.rounds) == (0, 3000)


def test_a_second_run_compiles_nothing(gbcli_process, tables):
    for _ in range(2):
        outcomes = gbcli_process("train", *tables, "num_round=2"), gbcli_process("predict", "model.gbm", "valid.csv")
    assert not any("compiling" in outcome.err for outcome in outcomes)


@pytest.mark.parametrize("words", [["--help"], ["params"], ["train", "--help"], ["dump", "model.gbm"]], ids=" ".join)
def test_light_commands_do_not_import_numba(gbcli, program, tables, words):
    gbcli("train", *tables, "num_round=1")
    done = subprocess.run([sys.executable, "-X", "importtime", *program[1:], *words], capture_output=True, check=True)
    assert b"click" in done.stderr
    assert not re.search(rb"\| +numba\b", done.stderr)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(gbcli, command):
    assert re.search(rf"Examples?:\n.*gbcli {command}", gbcli(command, "--help").out, re.DOTALL)
