"""Fixtures for running commands as users do."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from gbcli.cli.main import main
from gbcli.runtime.budget import use_memory_limit
from gbcli.runtime.folders import use_scratch_folder
from gbcli.runtime.threads import use_threads

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def default_resources():
    use_threads(0)
    use_memory_limit(None)
    use_scratch_folder(None)


@pytest.fixture
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not beside this checkout")
    return folder


@pytest.fixture
def gbcli(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in an empty working folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        capfd.readouterr()
        outcome = Outcome(main([str(word) for word in words]), *capfd.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The words that start gbcli as a process of its own, for tests of pipes and signals."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return [sys.executable, "-m", "gbcli"]


@pytest.fixture
def gbcli_process(program):
    def run(*words, stdin=b"", status=0):
        done = subprocess.run([*program, *map(str, words)], input=stdin, capture_output=True, timeout=300, check=False)
        outcome = Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err
        return outcome

    return run
