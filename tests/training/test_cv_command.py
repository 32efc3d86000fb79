import json
from pathlib import Path

import numpy as np
import pytest

from gbcli.config.loading import load_config
from gbcli.training.inputs import read_inputs
from gbcli.training.splits import fold_rows


def rounds_of(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def folds_of(words, count):
    config = load_config(None, words)
    return list(fold_rows(config, read_inputs(config).dataset, count))


def write_rows(name, header, lines):
    Path(name).write_text("\n".join([header, *lines]) + "\n")


@pytest.mark.parametrize(
    "settings", [[], ["booster=dart", "rate_drop=0.3"], ["booster=gblinear"], ["tree_method=exact", "subsample=0.7"]]
)
def test_each_fold_is_a_training_on_a_file_of_its_rows(gbcli, tables, settings):
    common = ["label=y", "num_round=4", "--log-format=jsonl", *settings]
    found = rounds_of(gbcli("cv", "data=train.csv", "nfold=3", "oof_out=oof.csv", *common))
    header, *lines = Path("train.csv").read_text().splitlines()
    lines, logs = np.array(lines), []
    for trained, held in folds_of(tables, 3):
        write_rows("in.csv", header, lines[trained])
        write_rows("out.csv", header, lines[held])
        logs.append(
            rounds_of(gbcli("train", "data=in.csv", "watchlist.train=in.csv", "watchlist.test=out.csv", *common))
        )
        predicted = np.array(gbcli("predict", "model.gbm", "out.csv").out.split(), float)
        rounding = 1e-6 if "booster=dart" in settings else 0  # in training, DART sums its trees as integers
        assert np.loadtxt("oof.csv")[held] == pytest.approx(predicted, rel=0, abs=rounding)
    assert len(found) == 4
    for number, line in enumerate(found):
        for name in logs[0][0].keys() - {"round"}:
            values = [log[number][name] for log in logs]
            assert (line[name], line[f"{name}-std"]) == pytest.approx((np.mean(values), np.std(values)), rel=1e-12)


def test_no_held_out_label_reaches_its_own_prediction(gbcli):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(90, 3))
    words = ["data=a.csv", "objective=reg:squarederror"]

    def predictions():
        np.savetxt("a.csv", rows, "%.6f", ",")
        gbcli("cv", *words, "nfold=3", "num_round=3", "oof_out=oof.csv")
        return np.loadtxt("oof.csv")

    before = predictions()
    _, held = folds_of(words, 3)[0]
    rows[held, 0] += 100
    after = predictions()
    assert np.array_equal(before[held], after[held])
    assert (before[~held] != after[~held]).all()


def test_early_stopping_follows_the_mean_and_keeps_the_best_predictions(gbcli, tables):
    outcome = gbcli("cv", *tables, "eta=1", "early_stopping_rounds=3", "oof_out=stopped.csv", "--log-format=jsonl")
    means = [list(line.values())[-2] for line in rounds_of(outcome)]
    best = int(np.argmin(means))
    assert len(means) == best + 4
    assert f"num_round={best + 1}\n" in outcome.err
    last = gbcli("cv", *tables, "eta=1", f"num_round={best + 1}", "oof_out=best.csv").out.splitlines()[-1]
    assert last.split("\t")[2].partition(":")[2].startswith(f"{means[best]:.6f}+")
    assert Path("stopped.csv").read_text() == Path("best.csv").read_text()


def test_split_by_keeps_twins_from_giving_each_other_away(gbcli):
    label = np.random.default_rng(0).integers(0, 2, 100)
    write_rows("a.csv", "who,x,y", [f"p{at},{at},{label[at]}" for at in range(100) for _ in range(8)])
    words = ["cv", "data=a.csv", "label=y", "eval_metric=error", "num_round=30", "eta=1", "min_child_weight=0"]
    assert rounds_of(gbcli(*words, "ignore=who", "--log-format=jsonl"))[-1]["test-error"] < 0.05
    assert rounds_of(gbcli(*words, "split_by=who", "--log-format=jsonl"))[-1]["test-error"] > 0.3


def test_folds_are_stratified(gbcli):
    write_rows("a.csv", "x,y", [f"1,{int(at < 5)}" for at in range(200)])
    gbcli("cv", "data=a.csv", "label=y", "num_round=1", "oof_out=oof.csv")
    assert np.loadtxt("oof.csv") == pytest.approx(4 / 160, abs=1e-6)


def test_with_a_time_no_fold_sees_the_future(gbcli):
    days = np.random.default_rng(0).permutation(120)
    write_rows("a.csv", "day,x,y", [f"{day},{day},{day}" for day in days])
    outcome = gbcli("cv", "data=a.csv", "label=y", "time=day", "nfold=3", "num_round=20", "oof_out=oof.csv")
    predicted = np.loadtxt("oof.csv")
    assert np.array_equal(np.isnan(predicted), days < 30)
    assert (predicted < days)[days >= 30].all()
    assert "30 of the 120 rows" in outcome.err


@pytest.mark.parametrize("objective", ["multi:softmax", "multi:softprob"])
def test_predictions_stay_in_line_with_rows_that_were_dropped(gbcli, objective):
    labels = ["" if at in (0, 7, 8, 59) else "abc"[at % 3] for at in range(60)]
    write_rows("a.csv", "x,y", [f"{at % 3},{label}" for at, label in enumerate(labels)])
    words = ["data=a.csv", "label=y", "missing_label=drop", f"objective={objective}", "num_round=3", "print_every=0"]
    lines = gbcli("cv", *words, "oof_out=-").out.splitlines()
    if objective == "multi:softprob":
        lines = ["nan" if "nan" in line else "abc"[np.argmax(json.loads(f"[{line}]"))] for line in lines]
    assert lines == [label or "nan" for label in labels]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("nfold=1", "nfold must be"),
        ("nfold=601", "601 folds need"),
        ("oof_out=train.csv", "one of the command's inputs"),
        ("oof_out=nowhere/oof.csv", "does not exist"),
        ("oof_out=-", "cannot share"),
        ("pred_out=oof.csv", "oof_out"),
        ("model_in=model.gbm", "may have learnt"),
        ("num_round=0", "at least 1"),
        ("disable_default_eval_metric=1", "no metric"),
    ],
)
def test_refusals_come_before_any_round(gbcli, tables, word, message):
    outcome = gbcli("cv", *tables, word, status=2)
    assert message in outcome.err
    assert not outcome.out
