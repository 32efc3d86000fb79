import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_tutorial_runs_as_it_is_written(program):
    pytest.importorskip("optuna")
    pytest.importorskip("matplotlib")
    shutil.copy(ROOT / "data" / "penguins.csv", ".")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    script = f'gbcli() {{ {shlex.join(program)} "$@"; }}\n' + "".join(blocks)
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"^error\t(.*)", done.stdout, re.MULTILINE)[1]) < 0.15
    assert "ROC curve" in Path("report.html").read_text()
    header, *predicted = Path("predictions.csv").read_text().splitlines()
    assert header == "species,sex"
    assert len(predicted) == len(Path("test.csv").read_text().splitlines()) - 1
    assert {line.partition(",")[2] for line in predicted} == {"female", "male"}
