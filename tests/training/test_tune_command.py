import json
import sys
from pathlib import Path

import pytest
import tomli

from gbcli.boosters import tree_source
from gbcli.training import search

GRID = ["tune.max_depth=[1,3]", "tune.eta=[0.1,0.9]", "num_round=8", "nfold=3"]
RANGES = ["tune.eta.low=0.01", "tune.eta.high=1", "tune.eta.log=true", "tune.max_depth={low=1,high=4}"]
RANGES += ["tune.grow_policy=depthwise,lossguide", "trials=12", "num_round=3", "nfold=2"]


def board(outcome):
    heading, *rows = (line.split("\t") for line in outcome.out.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def saved(path="best.toml"):
    return tomli.loads(Path(path).read_text())


def count_calls(monkeypatch, module, name, interrupt_at=None):
    calls, function = [], getattr(module, name)

    def counted(*arguments):
        calls.append(None)
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(module, name, counted)
    return calls


@pytest.mark.parametrize(("metric", "best_of"), [("logloss", min), ("auc", max)])
def test_a_grid_ranks_what_cv_measures(gbcli, binary_tables, metric, best_of):
    words = [*binary_tables, *GRID, f"eval_metric={metric}"]
    rows, name = board(gbcli("tune", *words)), f"test-{metric}"
    assert sorted((row["max_depth"], row["eta"]) for row in rows) == [(d, e) for d in "13" for e in ("0.1", "0.9")]
    for row in rows:
        log = gbcli("cv", *words, f"max_depth={row['max_depth']}", f"eta={row['eta']}").out.splitlines()
        scores = [line.rpartition(":")[2] for line in log]
        assert row[name] == scores[int(row["rounds"]) - 1] == best_of(scores)
    assert rows[0][name] == best_of(row[name] for row in rows)
    assert [str(saved()[key]) for key in ("max_depth", "eta", "num_round")] == [
        rows[0][key] for key in ("max_depth", "eta", "rounds")
    ]
    assert not saved().keys() & {"tune", "nfold"}
    assert not list(Path().glob("*checkpoint*"))


def test_the_written_config_trains_the_best_trial_from_anywhere(gbcli, binary_tables, tmp_path, monkeypatch):
    for folder in ("configs", "deep/down"):
        Path(folder).mkdir(parents=True)
    Path("link").symlink_to("deep/down")
    Path("configs/own.py").write_text("def miss(p, data):\n    return float(abs(p - data.label).mean())\n")
    Path("configs/a.toml").write_text(
        'data = "../train.csv"\nlabel = "y"\nwatchlist."my set" = "../valid.csv"\neval_metric = "own.py:miss"\n'
        "early_stopping_rounds = 2\nnum_round = 9\nmonotone_constraints = {a = 1}\n[tune]\nlambda = [1, 50]\n"
    )
    best = board(gbcli("tune", "configs/a.toml", "-o", "link/best.toml"))[0]
    Path("deep/piped.toml").write_text(gbcli("tune", "configs/a.toml", "-o", "-").out)
    gbcli("tune", "configs/a.toml")
    monkeypatch.chdir("deep")
    for config in ("down/best.toml", "../link/best.toml", "piped.toml", tmp_path / "configs/a.best.toml"):
        last = gbcli("train", config).out.splitlines()[-1]
        assert last == f"[{int(best['rounds']) - 1}]\tmy set-miss:{best['my set-miss']}"


def test_a_holdout_scores_the_trials_unless_nfold_is_set(gbcli, binary_tables):
    words = [*binary_tables, "holdout=0.3", "tune.max_depth=[1,2]", "num_round=5"]
    best = board(gbcli("tune", *words))[0]
    assert gbcli("train", "best.toml").out.endswith(f"holdout-logloss:{best['holdout-logloss']}\n")
    assert "test-logloss" in board(gbcli("tune", *words, "nfold=2"))[0]
    assert "holdout" not in saved()


def test_trials_on_a_watchlist_may_add_to_a_model(gbcli, binary_tables):
    gbcli("train", *binary_tables, "num_round=2", "eta=0.1", "model_out=start.gbm")
    words = [*binary_tables, "model_in=start.gbm", "tune.eta=0.1,0.2", "num_round=3"]
    best = board(gbcli("tune", *words, "watchlist.v=valid.csv"))[0]
    assert gbcli("train", "best.toml").out.endswith(f"[{1 + int(best['rounds'])}]\tv-logloss:{best['v-logloss']}\n")
    assert "may have learnt" in gbcli("tune", *words, status=2).err


def test_trials_share_the_read_and_binned_rows(gbcli, binary_tables, monkeypatch):
    binnings = count_calls(monkeypatch, tree_source, "make_columns")
    assert len(board(gbcli("tune", *binary_tables, *GRID, "tune.max_bin=[16,64]"))) == 8
    assert len(binnings) == 2 * 3


def test_trials_draws_from_a_grid_without_optuna(gbcli, binary_tables, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert len({(row["eta"], row["max_depth"]) for row in board(gbcli("tune", *binary_tables, *GRID, "trials=3"))}) == 3
    assert 'pip install ".[tune]"' in gbcli("tune", *binary_tables, *RANGES, status=2).err


def test_ranges_stay_within_their_ends(gbcli, binary_tables):
    pytest.importorskip("optuna")
    rows = board(gbcli("tune", *binary_tables, *RANGES))
    assert len({row["eta"] for row in rows}) == 12
    assert all(0.01 <= float(row["eta"]) <= 1 and row["max_depth"] in "1234" for row in rows)
    assert (saved()["eta"], saved()["grow_policy"]) == (float(rows[0]["eta"]), json.loads(rows[0]["grow_policy"]))


@pytest.mark.parametrize("space", [GRID, RANGES], ids=["grid", "ranges"])
def test_an_interrupted_search_keeps_its_best_and_goes_on(gbcli, binary_tables, monkeypatch, space):
    pytest.importorskip("optuna")
    whole = gbcli("tune", *binary_tables, *space, "-o", "whole.toml")
    started = count_calls(monkeypatch, search, "Validation", interrupt_at=3)
    partial = board(gbcli("tune", *binary_tables, *space, status=130))
    assert len(partial) == 2
    assert saved()["eta"] == float(partial[0]["eta"])
    with Path("best.checkpoint.jsonl").open("a") as journal:
        journal.write('\n["cut sho')
    assert gbcli("tune", *binary_tables, *space).out == whole.out
    assert len(started) == len(board(whole)) + 1
    assert saved() == saved("whole.toml")


def test_trials_on_other_data_are_not_reused(gbcli, binary_tables):
    assert len(board(gbcli("tune", *binary_tables, *GRID, "time_limit=1e-9"))) == 1
    assert Path("best.checkpoint.jsonl").exists()
    Path("valid.csv").replace("train.csv")
    assert gbcli("tune", *binary_tables, *GRID).out == gbcli("tune", *binary_tables, *GRID, "-o", "fresh.toml").out


def test_a_trial_that_fails_does_not_end_the_search(gbcli, binary_tables):
    words = [*binary_tables, "booster=gblinear", "num_round=2"]
    outcome = gbcli("tune", *words, "tune.feature_selector=greedy,cyclic")
    assert "trial 1 failed" in outcome.err
    assert [row["trial"] for row in board(outcome)] == ["2"]
    assert "error: feature_selector=greedy" in gbcli("tune", *words, "tune.feature_selector=greedy", status=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune = {}", "nothing to tune"),
        ("tune.max_dept = [1]", "Did you mean 'max_depth'"),
        ("tune.subsample = [0.5, 2]", "at most 1, not 2"),
        ("tune.eta = []", "no values"),
        ("tune.seed = [1, 2]", "cannot be tuned"),
        ("tune.huber_slope = [1, 2]", "changes the metric"),
        ("tune.eta = {low = 0.1}", "low and high"),
        ("tune.eta = {low = 0.3, high = 0.1}", "low below high"),
        ("tune.eta = {low = 0, high = 1, log = true}", "above 0"),
        ("tune = {eta = [1], learning_rate = [1]}", "another name"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_before_any_reading(gbcli, line, message):
    Path("a.toml").write_text(f'data = "absent.csv"\n{line}\n')
    error = gbcli("tune", "a.toml", status=2).err
    assert "a.toml:2: " in error
    assert message in error


def test_the_config_is_not_overwritten(gbcli, binary_tables):
    Path("a.toml").write_text("tune.eta = [1]\n")
    assert "inputs" in gbcli("tune", "a.toml", *binary_tables, "-o", "a.toml", status=2).err
