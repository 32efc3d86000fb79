"""Starting, failing, resuming and predicting under a launcher."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TRAIN = "train data=train.csv label=won ignore=grade,amount,mass,query"

# A metric that signals its own process, or the launcher's other child, in the third round.
SIGNALS = """
import os
from mpi4py import MPI

pids = MPI.COMM_WORLD.allgather(os.getpid()) if os.environ.get("SEND") else []
rounds = 0

def watch(prediction, data):
    global rounds
    rounds += 1
    if rounds == 3 and pids:
        os.kill(pids[-1], int(os.environ["SEND"]))
    return float(prediction.max())
"""


@pytest.fixture(autouse=True)
def data(write_table):
    write_table("train.csv", 900)


def errors(done):
    return [line for line in done.stderr.splitlines() if not line.startswith("gbcli: ")]


@pytest.mark.parametrize(
    ("line", "column", "cell", "settings"),
    [(880, 6, "oops", ""), (880, 10, "a,b", ""), (500, 1, "maybe", "objective=binary:logistic")],
    ids=["typo", "ragged", "third class"],
)
def test_a_bad_row_gives_the_message_of_a_plain_run(gbcli, mpi, line, column, cell, settings):
    rows = [row.split(",") for row in Path("train.csv").read_text().splitlines()]
    rows[line - 1][column] = cell
    Path("train.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    expected = gbcli(*f"{TRAIN} {settings}".split(), status=1).err.splitlines()[-1]
    assert f"train.csv:{line}:" in expected
    assert errors(mpi(3, f"{TRAIN} {settings}", status=1)) == [expected]
    assert not Path("model.gbm").exists()


def test_a_group_must_be_adjacent(mpi):
    Path("torn").write_text("1 qid:1 1:1\n0 qid:2 1:2\n0 qid:1 1:3\n")
    (message,) = errors(mpi(2, "train data=torn objective=rank:ndcg", status=1))
    assert message.startswith("error: torn:3: this row's group is also at torn:1")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{TRAIN} booster=gblinear", "booster=gblinear"),
        (f"{TRAIN} tree_method=exact", "tree_method=exact"),
        (f"{TRAIN} objective=survival:cox", "objective=survival:cox"),
        ("train data=-", "pipe"),
        ("cv data=train.csv", "gbcli cv"),
    ],
)
def test_the_rest_is_refused_by_name(mpi, line, name):
    (message,) = errors(mpi(2, line, status=2))
    assert name in message
    assert "MPI" in message


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_ends_with_one_rank_and_resumes_on_any_number(gbcli_process, launcher, mpi, monkeypatch, sent):
    Path("signals.py").write_text(SIGNALS)
    line = f"{TRAIN} num_round=8 subsample=0.7 eval_metric=signals.py:watch"
    gbcli_process(*line.split(), "model_out=plain.gbm")
    period = ["save_period=2"] if sent == signal.SIGKILL else []
    words, environment = [*launcher(2), *line.split(), *period], os.environ | {"SEND": str(int(sent))}
    done = subprocess.run(words, env=environment, capture_output=True, timeout=120, check=False)
    assert done.returncode == 130 if sent == signal.SIGTERM else done.returncode
    assert not Path("model.gbm").exists()
    resumed = mpi(1 if sent == signal.SIGKILL else 3, f"{line} --resume")
    assert resumed.stderr.count("resuming after") == 1
    assert Path("model.gbm").read_bytes() == Path("plain.gbm").read_bytes()


def test_predict_keeps_the_order_of_the_rows(gbcli, mpi, write_table):
    gbcli(*TRAIN.split(), "num_round=3")
    write_table("new1.csv", 700, seed=1)
    Path("new2.csv").write_bytes(gzip.compress(Path("train.csv").read_bytes()))
    Path("new3.csv").write_text(Path("new1.csv").read_text().replace("town 3", "elsewhere"))
    line = "predict model.gbm new*.csv --keep id --names"
    plain, shared = gbcli(*line.split()), mpi(3, line)
    assert (shared.stdout, shared.stderr) == (plain.out, plain.err)
    assert "unseen categories" in plain.err
    piped = mpi(2, "predict model.gbm", stdin=Path("new1.csv").read_bytes()[:20_000].rpartition(b"\n")[0])
    assert piped.stdout and gbcli("predict", "model.gbm", "new1.csv").out.startswith(piped.stdout)

    Path("out").write_text("earlier")
    Path("new4.csv").write_text(Path("new1.csv").read_text() + "1,2\n")
    (message,) = errors(mpi(2, f"{line} -o out", status=1))
    assert "new4.csv:702:" in message
    assert Path("out").read_text() == "earlier"


def test_ranks_with_different_commands_are_refused(launcher):
    words = [*launcher(1), *TRAIN.split(), ":", *launcher(1)[1:], *TRAIN.split(), "eta=1"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 2
    assert done.stderr.count("the same command line") == 1


def without_mpi(line, **variables):
    code = "import sys; sys.modules['mpi4py'] = None; from gbcli.cli.main import run; run()"
    words = [sys.executable, "-c", code, *line.split()]
    return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(
    "variables", [{"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "1"}]
)
def test_a_batch_script_or_a_single_task_is_a_plain_run(variables):
    assert without_mpi(f"{TRAIN} num_round=1", **variables).returncode == 0
    assert Path("model.gbm").exists()


def test_a_launcher_without_the_extra_is_an_error():
    first, second = (without_mpi(TRAIN, SLURM_STEP_NUM_TASKS="2", SLURM_PROCID=rank) for rank in "01")
    assert (first.returncode, second.returncode, second.stderr) == (2, 2, "")
    assert 'pip install ".[mpi]"' in first.stderr
    assert not Path("model.gbm").exists()


def test_tasks_that_mpi_does_not_connect_are_an_error(gbcli_process, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert "2 processes were started, and MPI connects 1" in gbcli_process(*TRAIN.split(), status=2).err
