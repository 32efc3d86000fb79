"""Commands with a GPU write what they write without one, or say what stands in the way."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fitting import sample_rows

TABLE = ("data=rows.csv", "label=y", "max_depth=2", "num_round=2")


@pytest.fixture
def files(gbcli):
    x, signal = sample_rows(48, features=4, levels=5, missing=0)
    grade = np.digitize(signal, (-0.5, 0.5))
    table = np.column_stack((np.exp(signal / 2), x[:, :3]))
    np.savetxt("rows.csv", table, "%.3f", ",", header="y,a,b,c", comments="")
    lines = (f"{grade[row]} qid:{row // 8} 0:{a} 1:{b} 2:{c}\n" for row, (a, b, c, _) in enumerate(x))
    Path("queries.svm").write_text("".join(lines))
    Path("own.py").write_text("def squared(margin, data):\n    return margin - data.label, data.weight\n")


def on_both(gbcli, *words, written="model.gbm"):
    """The outcome with a GPU, once it has printed and written the same as the CPU."""
    expected, contents = gbcli(*words), Path(written).read_bytes()
    Path(written).unlink()
    outcome = gbcli(*words, "device=cuda")
    assert (outcome.out, Path(written).read_bytes()) == (expected.out, contents)
    return outcome


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((*TABLE, "holdout=0.3", "early_stopping_rounds=1", "eta=2.5", "num_round=9", "refit=true"), "best round"),
        ((*TABLE, "base_margin=c", "watchlist={}"), ""),
        ((*TABLE, "objective=survival:cox"), "survival:cox are computed on the CPU"),
        ((*TABLE, "objective=own.py:squared"), "are computed on the CPU"),
        (("data=queries.svm", *TABLE[2:], "objective=rank:ndcg"), "rank:ndcg are computed on the CPU"),
    ],
    ids=["early-stopping", "base-margin", "cox", "own-objective", "ranking"],
)
def test_train(gbcli, device, files, words, said):
    assert said in on_both(gbcli, "train", *words).err


def test_going_on_from_the_work_of_a_cpu(gbcli, device, files):
    gbcli("train", *TABLE, "model_out=whole.gbm")
    on_both(gbcli, "train", *TABLE, "num_round=1", "model_in=whole.gbm")
    gbcli("train", *TABLE, "num_round=1", "save_period=1")
    assert "resuming after 1 rounds" in gbcli("train", *TABLE, "--resume", "device=cuda").err
    assert Path("model.gbm").read_bytes() == Path("whole.gbm").read_bytes()


def test_cv(gbcli, device, files):
    assert "test-rmse" in on_both(gbcli, "cv", *TABLE, "max_depth=1", "nfold=2", "oof_out=a.csv", written="a.csv").out


def test_tune(gbcli, device, files):
    words = "tune", "tune.max_depth=[1,2]", *TABLE[:2], "num_round=1", "holdout=0.3"
    assert gbcli(*words, "device=cuda").out == gbcli(*words).out != ""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.toml", 'tree_method = "gpu_hist"'),
        ("old.conf", "tree_method = gpu_hist"),
        ("old.conf", "device = cuda"),
    ],
)
def test_ways_to_ask_in_a_config(gbcli, device, files, monkeypatch, name, text):
    from gbcli.gpu.store import CudaStore

    trees, start_tree = [], CudaStore.start_tree
    monkeypatch.setattr(CudaStore, "start_tree", lambda *arguments: trees.append(1) or start_tree(*arguments))
    words = *["train"] * name.endswith(".toml"), name, "data=queries.svm", "max_depth=1", "num_round=1"
    Path(name).write_text(text)
    gbcli(*words, "model_out=gpu.gbm")
    Path(name).write_text('tree_method = "hist"')
    gbcli(*words, "model_out=cpu.gbm")
    assert (len(trees), Path("gpu.gbm").read_bytes()) == (1, Path("cpu.gbm").read_bytes())


# The data file of the tests below does not exist, so each message comes before any reading.


@pytest.mark.parametrize(
    "setting",
    ["booster=gblinear", "tree_method=exact", "tree_method=approx", "process_type=update model_in=a updater=prune"],
)
def test_refused_settings(gbcli, files, setting):
    gbcli("train", *TABLE, "model_out=a")
    Path("rows.csv").unlink()
    message = f"{setting.split()[0]} does not run on a GPU: change it, or set device=cpu"
    assert message in gbcli("train", *TABLE, "device=cuda", *setting.split(), status=2).err


@pytest.mark.parametrize("command", ["train", "cv", "old.conf"])
def test_without_the_extra(gbcli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    Path("old.conf").touch()
    outcome = gbcli(command, "data=rows.csv", "tree_method=gpu_hist", status=1 if command == "old.conf" else 2)
    assert 'pip install ".[cuda]"' in outcome.err


def test_without_a_gpu(extra, program):
    hidden = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*program, "train", *TABLE, "device=cuda"], env=hidden, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "no NVIDIA GPU can be used" in done.stderr


def test_a_gpu_that_is_not_there(gbcli, device):
    assert "there is no GPU cuda:99" in gbcli("train", *TABLE, "device=cuda:99", status=1).err
