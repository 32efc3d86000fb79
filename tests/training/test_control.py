"""Holdouts, early stopping, continuing and resuming."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xgboost

from gbcli.config.loading import make_config
from gbcli.data.dataset import BlockList, Dataset
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets
from gbcli.model.file import load_model
from gbcli.training import boosting
from gbcli.training.splits import fold_rows, holdout_rows

BOOSTERS = pytest.mark.parametrize(
    "booster",
    [
        ["subsample=0.7", "colsample_bynode=0.5"],
        ["booster=dart", "rate_drop=0.3"],
        ["booster=gblinear", "feature_selector=shuffle"],
        ["tree_method=approx", "objective=reg:pseudohubererror", "max_bin=16"],
    ],
    ids=["sampled", "dart", "linear", "approx"],
)


def saved(path="model.gbm"):
    return Path(path).read_bytes()


def predictions(gbcli, *words):
    return np.array(gbcli("predict", *words).out.split(), np.float32)


def interrupt_in_round(monkeypatch, count):
    """As Ctrl-C would, once the model has taken the round but before it is scored."""
    step, calls = boosting.Boosting.step, iter(range(10**6))

    def interrupted(self):
        scores = step(self)
        if next(calls) == count:
            raise KeyboardInterrupt
        return scores

    monkeypatch.setattr(boosting.Boosting, "step", interrupted)


@BOOSTERS
def test_five_rounds_and_five_more_equal_ten(gbcli, tables, booster):
    gbcli("train", *tables, *booster, "num_round=10", "model_out=ten.gbm")
    gbcli("train", *tables, *booster, "num_round=5")
    assert gbcli("train", *tables, *booster, "num_round=5", "model_in=model.gbm").out.startswith("[5]")
    assert saved() == saved("ten.gbm")


@BOOSTERS
@pytest.mark.parametrize(
    "control", [[], ["holdout=0.3", "early_stopping_rounds=4", "eta=0.9"]], ids=["plain", "stopping"]
)
def test_an_interrupted_run_resumes_to_the_same_bytes(gbcli, tables, monkeypatch, booster, control):
    words = ["train", *tables, *booster, *control, "num_round=30"]
    rounds = len(gbcli(*words).out.splitlines())
    whole = saved()
    Path("model.gbm").write_text("earlier")
    interrupt_in_round(monkeypatch, rounds - 2)
    assert "model.checkpoint.gbm" in gbcli(*words, status=130).err
    assert saved() == b"earlier"
    assert load_model("model.checkpoint.gbm").ensemble.rounds == rounds - 2
    assert len(gbcli(*words, "--resume").out.splitlines()) == 2
    assert saved() == whole
    assert not Path("model.checkpoint.gbm").exists()


@pytest.mark.parametrize(("sent", "status"), [("SIGKILL", -9), ("SIGTERM", 130), ("SIGINT", 130)])
def test_a_killed_process_resumes_to_the_same_bytes(gbcli, program, tables, sent, status):
    words = ["train", *tables, "subsample=0.5", "max_depth=2", "eta=0.01"]
    period = ["save_period=10"] if sent == "SIGKILL" else []
    with subprocess.Popen([*program, *words, *period, "num_round=1000000"], stdout=-1, stderr=-1) as process:
        while not process.stdout.readline().startswith(b"[25]"):
            assert process.poll() is None
        process.send_signal(getattr(signal, sent))
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    rounds = f"num_round={load_model('model.checkpoint.gbm').ensemble.rounds + 5}"
    gbcli(*words, rounds, "model_out=whole.gbm")
    assert len(gbcli(*words, rounds, "--resume").out.splitlines()) == 5
    assert saved() == saved("whole.gbm")


def test_resume_refuses_changed_parameters_or_data(gbcli, tables):
    gbcli("train", *tables, "num_round=4", "save_period=2")
    assert "inputs" in gbcli("train", *tables, "model_in=model.checkpoint.gbm", status=2).err
    assert "eta changed" in gbcli("train", *tables, "eta=0.1", "--resume", status=2).err
    lines = Path("train.csv").read_text().splitlines()
    lines[300] = "0.123" + lines[300][lines[300].index(",") :]
    Path("train.csv").write_text("\n".join(lines))
    assert "the data changed" in gbcli("train", *tables, "--resume", status=2).err


@pytest.mark.parametrize("booster", [[], ["booster=dart", "rate_drop=0.2"]], ids=["trees", "dart"])
@pytest.mark.parametrize("ending", ["num_round=200", "num_round=8"])
def test_the_model_ends_at_the_best_round_however_training_ends(gbcli, tables, booster, ending):
    watched = ["watchlist.valid=valid.csv", "watchlist.train=train.csv", "eval_metric=mae,rmse", "eta=0.9", *booster]
    outcome = gbcli("train", *tables, *watched, "early_stopping_rounds=9", ending)
    assert "valid-rmse has not fallen for 9 rounds" in outcome.err
    best = int(np.argmin([float(value) for value in re.findall(r"valid-rmse:(\S+)", outcome.out)]))
    assert len(outcome.out.splitlines()) == min(best + 10, int(ending.split("=")[1]))
    gbcli("train", *tables, *watched, f"num_round={best + 1}", "model_out=short.gbm")
    assert saved() == saved("short.gbm")


def test_maximize_turns_early_stopping_around(gbcli, tables):
    gbcli("train", *tables, "watchlist.valid=valid.csv", "early_stopping_rounds=3", "maximize=true")
    assert load_model("model.gbm").ensemble.rounds == 1


def test_refit_trains_on_all_rows_for_the_best_number_of_rounds(gbcli, tables, monkeypatch):
    words = ["train", *tables, "holdout=0.25", "early_stopping_rounds=3"]
    first_phase = len(gbcli(*words).out.splitlines())
    gbcli("train", *tables, f"num_round={load_model('model.gbm').ensemble.rounds}", "model_out=all.gbm")
    gbcli(*words, "refit=true")
    assert saved() == saved("all.gbm")
    interrupt_in_round(monkeypatch, first_phase + 1)
    gbcli(*words, "refit=true", status=130)
    gbcli(*words, "refit=true", "model_out=model.gbm", "--resume")
    assert saved() == saved("all.gbm")


def test_time_limit_ends_the_run_with_a_model(gbcli, tables):
    assert "time_limit reached" in gbcli("train", *tables, "num_round=1000000", "time_limit=1e-9").err
    assert load_model("model.gbm").ensemble.rounds == 1


def test_base_margin_continues_from_another_models_margins(gbcli, tables):
    gbcli("train", *tables, "num_round=6", "model_out=six.gbm")
    gbcli("train", *tables, "num_round=3")
    column = ["start", *gbcli("predict", "model.gbm", "train.csv", "--output", "margin").out.split()]
    Path("more.csv").write_text(
        "\n".join(map(",".join, zip(Path("train.csv").read_text().split(), column, strict=True)))
    )
    gbcli("train", "data=more.csv", "label=y", "base_margin=start", "num_round=3")
    assert predictions(gbcli, "model.gbm", "more.csv").tolist() == predictions(gbcli, "six.gbm", "train.csv").tolist()


def test_model_in_keeps_its_objective_and_category_codes(gbcli):
    Path("old.csv").write_text("y,city\n" + "1,Oslo\n0,Rome\n" * 20)
    Path("new.csv").write_text("y,city\n" + "1,Oslo\n0,Rome\n1,Bern\n" * 20)
    gbcli("train", "data=old.csv", "label=y", "objective=count:poisson", "num_round=3", "model_out=old.gbm")
    gbcli("train", "data=new.csv", "label=y", "model_in=old.gbm", "num_round=3")
    model = load_model("model.gbm")
    assert (model.objective, model.schema.categories) == ("count:poisson", {0: ("Oslo", "Rome", "Bern")})
    assert gbcli("predict", "model.gbm", "old.csv", "--rounds", "0:3").out == gbcli("predict", "old.gbm", "old.csv").out
    assert (
        "cannot continue"
        in gbcli("train", "data=new.csv", "label=y", "model_in=old.gbm", "objective=reg:linear", status=2).err
    )


def test_model_in_takes_new_libsvm_indices(gbcli):
    Path("old.svm").write_text("3 7:1\n5 7:2 9:1\n" * 9)
    Path("new.svm").write_text("3 7:1\n5 7:2 9:1\n9 2:1 7:1\n" * 9)
    gbcli("train", "data=old.svm", "objective=reg:linear", "num_round=3", "model_out=old.gbm")
    gbcli("train", "data=new.svm", "model_in=old.gbm", "num_round=40")
    assert gbcli("predict", "model.gbm", "old.svm", "--rounds", "0:3").out == gbcli("predict", "old.gbm", "old.svm").out
    assert predictions(gbcli, "model.gbm", "new.svm")[:3] == pytest.approx([3, 5, 9], abs=0.01)


@pytest.mark.parametrize(
    "update",
    [
        {"updater": "refresh"},
        {"updater": "refresh,prune", "refresh_leaf": 0, "gamma": 3},
        {"updater": "prune", "max_depth": 2},
    ],
)
def test_updating_trees_matches_xgboost(gbcli, tables, update):
    gbcli("train", *tables, "num_round=4", "max_depth=4", "model_out=old.gbm")
    words = ["train", "data=valid.csv", "label=y", "model_in=old.gbm", "process_type=update"]
    words += [f"{key}={value}" for key, value in update.items()]
    gbcli(*words, "num_round=3")
    rows = (np.genfromtxt(name, delimiter=",", skip_header=1) for name in ("train.csv", "valid.csv"))
    old, new = (xgboost.DMatrix(part[:, :-1], part[:, -1]) for part in rows)
    updated = xgboost.train(
        update | {"process_type": "update"}, new, 3, xgb_model=xgboost.train({"max_depth": 4}, old, 4)
    )
    np.testing.assert_allclose(predictions(gbcli, "model.gbm", "train.csv"), updated.predict(old), atol=1e-5)
    assert "has 4 to update" in gbcli(*words, "num_round=5", status=2).err


def rows_with(kind="number", **columns):
    label = columns.pop("label", np.zeros(1000, np.float32))
    return Dataset(Schema(0, label_kind=kind), BlockList(), Targets(label, **columns))


def test_a_holdout_keeps_the_shares_of_the_classes():
    label = np.float32(np.repeat([0, 1, 2], [940, 50, 10]))
    first, second = (
        holdout_rows(make_config(holdout=0.2, seed=seed), rows_with("classes", label=label)) for seed in (0, 1)
    )
    assert np.bincount(label[first].astype(int)).tolist() == [188, 10, 2]
    assert (first != second).any()


@pytest.mark.parametrize("role", ["group", "split_by"])
def test_groups_stay_whole_and_folds_share_a_rare_class(role):
    ids = np.random.default_rng(0).integers(0, 100, 1000)
    dataset = rows_with("binary", label=np.float32(ids < 10), **{role: ids})
    held = holdout_rows(make_config(holdout=0.3), dataset)
    assert len(set(ids[held])) == 30
    assert not set(ids[held]) & set(ids[~held])
    folds = list(fold_rows(make_config(), dataset, 5))
    assert (sum(test.astype(int) for _, test in folds) == 1).all()
    for training, test in folds:
        assert not set(ids[training]) & set(ids[test])
        assert len(set(ids[test & (ids < 10)])) == 2


def test_with_a_time_the_test_rows_come_later():
    time = np.random.default_rng(0).integers(0, 200, 1000).astype(float)
    held = holdout_rows(make_config(holdout=0.2), rows_with(time=time))
    assert time[held].min() > time[~held].max()
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    for lopsided in (time, np.maximum(time, 195)):
        for training, test in fold_rows(make_config(), rows_with(time=lopsided), 4):
            assert lopsided[test].min() > lopsided[training].max()
