import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_page(program, page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    script = f'gbcli() {{ {shlex.join(program)} "$@"; }}\n' + "".join(blocks)
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_the_readme_runs_as_it_is_written(program):
    shutil.copytree(ROOT / "data", "data")
    assert "Torgersen,Adelie\n" * 3 in run_page(program, "README.md").stdout


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = {page: re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8")) for page in pages}
    assert [link for page in pages for link in links[page] if not (page.parent / link).exists()] == []
    assert {ROOT / link for link in links[pages[0]]} >= set(pages[1:])


def test_the_tutorial_runs_as_it_is_written(program):
    pytest.importorskip("optuna")
    pytest.importorskip("matplotlib")
    shutil.copy(ROOT / "data" / "penguins.csv", ".")
    done = run_page(program, "docs/tutorial.md")
    assert float(re.search(r"^error\t(.*)", done.stdout, re.MULTILINE)[1]) < 0.15
    assert "ROC curve" in Path("report.html").read_text()
    header, *predicted = Path("predictions.csv").read_text().splitlines()
    assert header == "species,sex"
    assert len(predicted) == len(Path("test.csv").read_text().splitlines()) - 1
    assert {line.partition(",")[2] for line in predicted} == {"female", "male"}
