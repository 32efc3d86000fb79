import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from gbcli.cli.main import main


@pytest.fixture
def complete(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("my data").mkdir()
    for name in "model.gbm", "my data/a.csv", "old.conf":
        Path(name).touch()

    def run(shell, line):
        monkeypatch.setenv("_GBCLI_COMPLETE", f"{shell}_complete")
        monkeypatch.setenv("COMP_LINE", f"gbcli {line}")
        with pytest.raises(SystemExit, match="0"):
            main([])
        return list(filter(None, capfd.readouterr().out.splitlines()))

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t", ["train", "tune"]),
        ("o", ["old.conf"]),
        ("train --r", ["--resume"]),
        ("train mode", ["model.gbm", "model_in=", "model_out="]),
        ("train eta=0.1 booster=gb", ["booster=gbtree", "booster=gblinear"]),
        ("train objective=multi:softp", ["objective=multi:softprob"]),
        ("train header=", ["header=true", "header=false"]),
        ("train watchlist.test=my", ["watchlist.test=my data/"]),
        (r"train data=my\ data/", ["data=my data/a.csv"]),
        ("train eta=", []),
        ("predict mode", ["model.gbm"]),
        ("predict model.gbm e", ["exposure=", "encoding="]),
        ("predict model.gbm --output m", ["margin"]),
        ("predict model.gbm --output=m", ["--output=margin"]),
        ("predict model.gbm --rounds ", []),
        ("eval model.gbm --metric aucp", ["aucpr"]),
        ("dump model.gbm -o mo", ["model.gbm"]),
        ("params max_d", ["max_delta_step", "max_depth"]),
        ("old.conf mo", ["model.gbm"]),
    ],
)
def test_what_is_offered(complete, line, expected):
    assert complete("fish", line) == expected


def test_each_shell_gets_words_as_it_inserts_them(complete):
    assert complete("zsh", "train data=my") == [r"data=my\ data/"]
    assert complete("bash", "train data=my") == [r"my\ data/"]
    assert complete("bash", "train objective=binary:h") == ["hinge "]
    assert complete("bash", "train early") == ["early_stopping_rounds="]


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(_GBCLI_COMPLETE=bash_source gbcli)"; eval "set -- $(complete -p gbcli)"; '
            'COMP_LINE="gbcli train early x" COMP_POINT=17 eval "${@: -2:1}"',
        ),
        (
            "zsh",
            'compdef() { f=$1 }; compadd() { print -l -- $@ }; eval "$(_GBCLI_COMPLETE=zsh_source gbcli)"; '
            "words=(gbcli train early x) CURRENT=3; $f",
        ),
        ("fish", 'eval (_GBCLI_COMPLETE=fish_source gbcli); complete -C "gbcli train early"'),
    ],
)
def test_the_scripts_run_in_their_shells(program, tmp_path, monkeypatch, shell, script):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    Path("gbcli").write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@"\n')
    Path("gbcli").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    done = subprocess.run([shell, "-c", script], capture_output=True, text=True, timeout=60, check=True)
    assert "early_stopping_rounds=" in done.stdout.split(), done.stderr
