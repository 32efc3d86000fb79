"""`memory_limit`, measured on real processes."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from benchmarks.environment import run
from gbcli.runtime import budget

resource = pytest.importorskip("resource")
SETTINGS = ["num_round=2", "max_depth=4", "subsample=0.8", "nthread=2", "verbosity=2"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """50 MB of bins, which training in memory holds twice."""
    x = np.random.default_rng(0).integers(0, 250, (200, 250_000), np.uint8)
    path = tmp_path_factory.mktemp("large") / "table.parquet"
    columns = {f"x{number}": column for number, column in enumerate(x)} | {"y": x[3] > x[150] // 2 + x[77] // 2}
    parquet.write_table(pa.table(columns), path, row_group_size=20_000, compression=None, use_dictionary=False)
    return [f"data={path}", "label=y"]


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Four million entries, each of which training in memory holds in 16 bytes."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("large") / "rows.svm"
    indices, values = np.arange(40) * 50 + rng.integers(0, 50, (5000, 40)), rng.integers(1, 9, (5000, 40))
    rows = (" ".join(map("{}:{}".format, *row)) for row in zip(indices, values, strict=True))
    path.write_text("".join(f"{int(first < 9)} {row}\n" for first, row in zip(indices[:, 0], rows, strict=True)) * 20)
    return [f"data={path}"]


@pytest.mark.parametrize("data", ["table", "sparse"])
def test_the_size_that_a_refusal_names_is_enough_and_is_kept_to(gbcli_process, program, request, tmp_path, data):
    words = ["train", *request.getfixturevalue(data), *SETTINGS]
    gbcli_process(*words, "model_out=plain.gbm")
    refusal = gbcli_process(*words, "memory_limit=50MB", status=2).err
    limit = int(re.search(r"training needs about (\d+)MB of memory, and memory_limit is 50MB", refusal)[1])
    assert not Path("model.gbm").exists()

    words += [f"memory_limit={limit}MB"]
    assert "the bins stream from disk" in gbcli_process(*words).err
    assert Path("model.gbm").read_bytes() == Path("plain.gbm").read_bytes()
    assert run([*program, *words, f"model_out={tmp_path / 'again.gbm'}"], 2).megabytes <= limit


def test_methods_that_cannot_stream_say_so(gbcli_process, table):
    for setting in ("tree_method=exact", "booster=gblinear"):
        message = gbcli_process("train", *table, setting, "memory_limit=300MB", status=2).err
        assert f"{setting} needs about" in message
        assert "cannot stream from disk" in message


@pytest.mark.skipif(sys.platform != "linux", reason="nameless files are seen through /proc")
def test_scratch_files_vanish_with_a_killed_process(program, table):
    Path("scratch").mkdir()
    with subprocess.Popen([*program, "train", *table, "scratch_dir=scratch", "num_round=9999"]) as job:
        while not any("/scratch/" in file for file in _open_files(job)):
            assert job.poll() is None
            time.sleep(0.01)
        job.kill()
    assert not list(Path("scratch").iterdir())


def _open_files(process):
    return [str(link.resolve()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]


def test_a_full_scratch_disk_is_a_clear_error(program, table):
    done = subprocess.run(
        [*program, "train", *table, "scratch_dir=."],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30 << 20, 30 << 20)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "cannot write scratch data: File too large. Set scratch_dir" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("setting", ["memory_limit=2", "memory_limit=lots", "scratch_dir=absent"])
def test_bad_settings(gbcli, table, setting):
    assert setting.partition("=")[0] in gbcli("train", *table, setting, status=2).err


@pytest.mark.parametrize(
    ("membership", "limit_file", "stat"),
    [("0::/job/step", "memory.max", "anon"), ("4:memory:/job/step", "memory.limit_in_bytes", "total_rss")],
)
def test_the_default_follows_the_tightest_control_group(monkeypatch, tmp_path, membership, limit_file, stat):
    for folder, limit in (("job", 70 << 20), ("job/step", "max")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / limit_file).write_text(f"{limit}\n")
        (tmp_path / folder / "memory.stat").write_text(f"{stat} {20 << 20}\nfile {40 << 20}\n")
    (tmp_path / "cgroup").write_text(f"7:cpu:/other\n{membership}\n")
    monkeypatch.setattr(budget, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(budget, "_CGROUPS", {key: (tmp_path, *rest) for key, (_, *rest) in budget._CGROUPS.items()})
    assert budget.available() == 50 << 20
