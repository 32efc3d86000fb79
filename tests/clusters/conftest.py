"""Real MPI jobs on this machine, and data for them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

# Starting Python and Numba costs more than a small job, so one launch runs several commands, one to a line.
_SEVERAL = """
import shlex, sys
from gbcli.cli.main import main
for line in sys.argv[1].splitlines():
    if status := main(shlex.split(line)):
        sys.exit(f"status {status}: {line}")
"""


@pytest.fixture
def launcher(program):
    assert MPIEXEC, "the dev extra installs mpiexec"
    return lambda ranks: [MPIEXEC, "-n", str(ranks), *program]


def _finished(words, status, stdin=b""):
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        try:
            out, err = job.communicate(stdin, timeout=300)
        finally:
            job.terminate()
    done = subprocess.CompletedProcess(words, job.returncode, out.decode(), err.decode())
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def mpi(launcher):
    """Run one command line on so many ranks, and check its exit status."""
    return lambda ranks, line, status=0, stdin=b"": _finished([*launcher(ranks), *line.split()], status, stdin)


@pytest.fixture
def mpi_several(program):
    return lambda ranks, lines, preamble="": _finished(
        [MPIEXEC, "-n", str(ranks), sys.executable, "-c", preamble + _SEVERAL, "\n".join(lines)], 0
    )


@pytest.fixture
def write_table(program):
    """Rows sorted by class, so that a rank can have only one. Some categories and values turn up only near the end."""

    def write(name, rows, seed=0):
        rng = np.random.default_rng(seed)
        x, few, town = rng.normal(size=(3, rows)), rng.integers(0, 5, rows), rng.integers(0, 9, rows)
        signal = x[0] * x[1] + np.sin(town) + 0.3 * few + rng.normal(size=rows)
        order = np.argsort(signal > 0.5, kind="stable")
        x, few, town, signal = x[:, order], few[order], town[order], signal[order]
        town[-rows // 20 :] += 9
        few[-1] = 77
        query = np.arange(rows) // 23
        columns = {
            "id": np.arange(rows),
            "won": np.where(signal > 0.5, "yes", "no"),
            "grade": np.digitize(x[0] + x[1], (-1, 0, 1)),
            "amount": np.exp(signal / 3).round(3),
            "mass": (query % 4 * 0.7).round(1),
            "query": [f"q{number * 7919 % 100003}" for number in query],
            "x0": x[0].round(4),
            "x1": x[1].round(4),
            "gappy": np.where((x[2] > 1) & (np.arange(rows) > 0.8 * rows), "", x[2].round(4).astype(str)),
            "few": few,
            "town": [f"town {number}" for number in town],
        }
        lines = map(",".join, zip(*(map(str, column) for column in columns.values()), strict=True))
        Path(name).write_text("\n".join([",".join(columns), *lines]) + "\n")

    return write


@pytest.fixture
def write_sparse(program):
    """LibSVM with common and rare indices, the highest of them only in the last rows."""

    def write(name, rows, seed=0):
        rng, lines = np.random.default_rng(seed), []
        for row in range(rows):
            indices = np.unique(rng.zipf(1.3, 8) % 150 * 2 + 400 * (row > 0.9 * rows))
            values = rng.normal(size=indices.size).round(2)
            label = int(values @ np.cos(indices) + rng.normal() > 0)
            pairs = " ".join(f"{index}:{value}" for index, value in zip(indices, values, strict=True))
            lines.append(f"{label}:{row % 3 * 0.6:g} {pairs}\n")
        Path(name).write_text("".join(lines))

    return write
