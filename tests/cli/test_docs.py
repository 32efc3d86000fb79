"""The pages about commands. `python -m tests.cli.test_docs` rewrites the reference in docs/commands.md from --help."""

import inspect
import re
import shlex
import textwrap
from itertools import takewhile
from pathlib import Path

import click
import numpy as np
import pytest
import xgboost

from gbcli.cli.main import COMMANDS
from gbcli.cli.main import gbcli as program

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("commands", "using-a-model", "evaluating", "old-command", "data-formats", "scaling")
MARK = "<!-- The rest is written from --help by: python -m tests.cli.test_docs -->\n"


def section(name):
    parent = click.Context(program, info_name="gbcli")
    command = program.get_command(parent, name)
    context = click.Context(command, parent, name)
    about, _, examples = inspect.cleandoc(command.help).partition("\b\nExample:\n")
    usage = " ".join(["    gbcli", name, *command.collect_usage_pieces(context)])
    records = [option.get_help_record(context) for option in command.params if isinstance(option, click.Option)]
    table = "\n".join(
        ["| Option | Meaning |", "|---|---|"]
        + ["| `{}` | {} |".format(flag.replace("|", "\\|"), " ".join(text.split())) for flag, text in records]
    )
    shown = textwrap.indent(textwrap.dedent(examples), "    ")
    return "\n\n".join(filter(None, [f"## {name}", usage, about.strip(), records and table, "For example:", shown]))


def commands_page():
    introduction = (DOCS / "commands.md").read_text(encoding="utf-8").partition(MARK)[0]
    return introduction + "\n\n".join([MARK.rstrip(), *map(section, COMMANDS)]) + "\n"


def examples(page):
    """Indented commands. Usage lines are not, and compiling everything is tested apart."""
    lines = re.findall(r"^    gbcli (.*)", (DOCS / f"{page}.md").read_text(encoding="utf-8"), re.MULTILINE)
    return [shlex.split(line) for line in lines if "[OPTIONS]" not in line and not line.startswith("warmup")]


def test_the_reference_is_what_help_says():
    page = (DOCS / "commands.md").read_text(encoding="utf-8")
    assert page == commands_page(), "run: python -m tests.cli.test_docs"
    assert {words[0] for words in examples("commands")} == set(COMMANDS) - {"warmup"}


def write_example_files():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2)).round(2)
    y = (x.sum(axis=1) > 0).astype(int)
    table = "id,age,spend,churned\n" + "".join(f"{at},{a},{b},{y[at]}\n" for at, (a, b) in enumerate(x))
    settings = 'data = "churn.csv"\nlabel = "churned"\nnum_round = 2\nmax_depth = 2\ntest_data = "test.csv"\n'
    files = dict.fromkeys(("churn.csv", "test.csv", "tomorrow.csv"), table) | {
        "config.toml": settings,
        "mushrooms": "".join(f"{label} 0:{a} 1:{b}\n" for label, (a, b) in zip(y, x, strict=True)),
        "mushroom.conf": "objective = binary:logistic\ndata = mushrooms\ntest:data = mushrooms\n",
        "featmap.txt": "0 height q\n1 width q\n",
    }
    for name, content in files.items():
        Path(name).write_text(content)
    xgboost.train({"nthread": 1}, xgboost.DMatrix(x, y, feature_names=["age", "spend"]), 2).save_model(
        "from-xgboost.ubj"
    )


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(gbcli, page):
    write_example_files()
    gbcli("train", "config.toml")
    assert examples(page)
    for words in examples(page):
        before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
        printed = gbcli(*takewhile(">".__ne__, words)).out
        if ">" in words:
            Path(words[-1]).write_text(printed)
        assert printed or before != {path: path.stat().st_mtime_ns for path in Path().iterdir()}, words


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(commands_page(), encoding="utf-8")
