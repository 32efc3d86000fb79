"""Odd data, kills at random moments, and unfriendly machines."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from gbcli.model.file import load_model

ROOT = Path(__file__).parents[2]
METHODS = ["tree_method=hist", "tree_method=exact", "tree_method=approx", "booster=dart", "booster=gblinear"]


def predictions(gbcli, data):
    return np.array([line.split(",") for line in gbcli("predict", "model.gbm", data).out.splitlines()], float)


@pytest.mark.kernels
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        (["3,2.5,1"], [], 3),
        ([f"1,{row},1" for row in range(50)], ["objective=binary:logistic", "eval_metric=auc"], 1),
        ([f"{row % 2},7,1" for row in range(60)], [], 0.5),
        ([f"{row % 2},,NA" for row in range(60)], [], 0.5),
        ([f"{row + 2},{row % 7},{int(row == 3)}" for row in range(80)], ["weight=b"], 5),
    ],
    ids=["one row", "one class", "constant columns", "empty columns", "one weight"],
)
def test_data_with_nothing_to_learn(gbcli, method, rows, settings, expected):
    Path("rows.csv").write_text("\n".join(["y,a,b", *rows]))
    gbcli("train", "data=rows.csv", "label=y", "num_round=3", method, *settings)
    assert predictions(gbcli, "rows.csv") == pytest.approx(np.full((len(rows), 1), expected), abs=1e-5)


def test_a_hundred_thousand_columns(gbcli):
    x = np.random.default_rng(0).integers(0, 2, (48, 100_000))
    Path("wide.csv").write_text("".join(f"{row[77_777]},{','.join(map(str, row))}\n" for row in x.tolist()))
    gbcli("train", "data=wide.csv", "num_round=1")
    assert gbcli("dump", "model.gbm").out.splitlines()[1].startswith("0:[f77777<1]")
    assert (predictions(gbcli, "wide.csv")[:, 0] > 0.5).tolist() == (x[:, 77_777] == 1).tolist()


def test_a_thousand_classes(gbcli):
    Path("rows.csv").write_text("".join(f"{row % 1000},{row % 1000}\n" for row in range(3000)))
    settings = "objective=multi:softmax num_round=1 max_depth=2 max_bin=1024 min_child_weight=0 lambda=0"
    gbcli("train", "data=rows.csv", *settings.split())
    assert predictions(gbcli, "rows.csv")[:, 0].tolist() == [*range(1000)] * 3


def test_ten_thousand_rounds(gbcli, tables):
    last = gbcli("train", *tables, "num_round=10000", "max_depth=1", "eta=0.01", "print_every=10000").out.split()[-2:]
    assert last[0] == "[9999]"
    assert gbcli("eval", "model.gbm", "train.csv").out.split() == ["rmse", last[1].partition(":")[2]]


def test_kills_at_random_moments_lose_nothing(gbcli, program, tables):
    words = ["train", *tables, "num_round=400", "subsample=0.7", "booster=dart", "rate_drop=0.02", "holdout=0.2"]
    gbcli(*words, "model_out=unbroken.gbm")
    words += ["save_period=1", "--resume"]  # so that many kills land in the middle of a write
    saved = 0
    for delay in np.random.default_rng(0).uniform(0, 0.04, 5):
        with subprocess.Popen([*program, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            job.stdout.readline()
            time.sleep(delay)
            job.kill()
        assert saved <= (saved := load_model("model.checkpoint.gbm").ensemble.rounds)
    gbcli(*words, "save_period=100")
    assert Path("model.gbm").read_bytes() == Path("unbroken.gbm").read_bytes()


def test_the_workqueue_threading_layer(gbcli, gbcli_process, monkeypatch):
    """It aborts if two threads launch at once, which reading and scoring on a pool of threads could cause."""
    rows = np.random.default_rng(0).normal(size=(5000, 9)).round(3)
    Path("rows.csv").write_text("".join(f"{int(row[0] > 0)},{','.join(map(str, row))}\n" for row in rows.tolist()) * 30)
    words = ["train", "data=rows.csv", "num_round=3", "holdout=0.2", "eval_metric=auc", "nthread=2"]
    gbcli(*words, "model_out=usual.gbm")
    expected = gbcli("predict", "usual.gbm", "rows.csv").out
    monkeypatch.setenv("NUMBA_THREADING_LAYER", "workqueue")
    gbcli_process(*words)
    assert Path("model.gbm").read_bytes() == Path("usual.gbm").read_bytes()
    assert gbcli_process("predict", "model.gbm", "rows.csv", "nthread=2").out == expected


def test_first_runs_at_once_share_a_cold_cache(gbcli, program, tables, monkeypatch):
    gbcli("train", *tables, "num_round=3")
    expected = gbcli("predict", "model.gbm", "valid.csv").out.encode()
    monkeypatch.setenv("GBCLI_CACHE_DIR", "cache")
    words = [*program, "predict", "model.gbm", "valid.csv"]
    jobs = [subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(8)]
    assert [job.communicate()[0] for job in jobs] == [expected] * 8
    later = subprocess.run(words, capture_output=True, check=True)
    assert (later.stdout, later.stderr) == (expected, b"")


def test_an_install_with_nowhere_to_write(gbcli, gbcli_process, tables, monkeypatch):
    """Root may write anywhere, so a file stands where the folders would have to be."""
    gbcli("train", *tables, "num_round=3")
    expected = gbcli("predict", "model.gbm", "valid.csv").out
    shutil.copytree(ROOT / "gbcli", "install/gbcli", ignore=shutil.ignore_patterns("__pycache__"))
    for package in Path("install").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    monkeypatch.setenv("PYTHONPATH", "install")
    monkeypatch.setenv("HOME", os.devnull)
    for name in ("GBCLI_CACHE_DIR", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    outcome = gbcli_process("predict", "model.gbm", "valid.csv")
    assert outcome.out == expected
    assert "set GBCLI_CACHE_DIR" in outcome.err
