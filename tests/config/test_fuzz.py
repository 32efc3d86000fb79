"""A damaged config is refused with a message, or gives values that can be written out and read back.

GBCLI_FUZZ_SEEDS runs more cases than the usual few.
"""

import os
import random
from pathlib import Path

import pytest
from reading import attempt, damaged

from gbcli.config.kinds import show
from gbcli.config.loading import load_config
from gbcli.config.old_command import read_script
from gbcli.config.parameters import CANONICAL_NAMES
from gbcli.config.search_space import search_space
from gbcli.config.syntax import is_assignment
from gbcli.config.writing import given_values
from gbcli.runtime.errors import GbcliError

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("GBCLI_FUZZ_SEEDS", "2"))))

CASES = 200  # for each seed
VALUES = [
    *("0", "1", "-1", "0.5", "1e400", "nan", "true", "2024-01-31", "9" * 5000, "0x" + "f" * 5000, "\xb2", "\u0663", ""),
    *('"a"', '""', '"~nobody/a"', '"a\\u0000"', '"a.py:f"', '"2GB"', '"hex"', '"idna"', '"(1,-1)"', '"[[0,1]]"', "auc"),
    *("[]", "[0, 1]", '["a", 1]', "[[0], [1]]", "[{}]", "{}", '{a = "b"}', "{eta = [0.1]}", "[" * 3000 + "]" * 3000),
    *("{eta = {low = 0.1, high = 1}}", "{max_depth = {low = 1, high = 4, step = 2}}", "{a" + ".a" * 3000 + " = 1}"),
]
INSERTIONS = [*"\n\r\t =.,#\"'[]{}\\?&:-0\0\x0c\u2028\udcff", *VALUES]
SCRIPT = """# a comment
objective = binary:logistic
eta = 1.0
eval_metric = auc
data = "a.txt?format=csv&label_column=0#cache"
eval[test] = 'b.txt?indexing_mode=1'
monotone_constraints = "(1,0)"
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def settings(draw):
    keys = draw.choices([*CANONICAL_NAMES, *["tune", "tune.eta", "watchlist.a"] * 5], k=draw.choice((1, 1, 2)))
    words = [f"{key}={draw.choice(VALUES)}" for key in keys]
    return [damaged(word, draw, INSERTIONS) if draw.random() < 0.3 else word for word in words]


def save(text, name):
    Path(name).write_bytes(text.encode(errors="surrogateescape"))
    return name


def assert_reads_back(config):
    attempt(search_space, config)
    given = given_values(config, "again.toml")
    text = "".join(f"{key} = {show(value)}\n" for key, value in given.items())
    if "\udcff" not in text:  # a file's name on the command line need not be UTF-8
        assert show(given_values(load_config(save(text, "again.toml")), "again.toml")) == show(given)


def test_damaged_toml(seed):
    draw = random.Random(seed)
    for _ in range(CASES):
        config = attempt(load_config, save("\n".join(settings(draw)), "a.toml"))
        if isinstance(config, GbcliError):
            assert str(config).startswith("a.toml") and len(str(config)) < 500
        else:
            assert_reads_back(config)


def test_damaged_words(seed):
    draw = random.Random(seed)
    for _ in range(CASES):
        config = attempt(load_config, None, [word for word in settings(draw) if is_assignment(word)])
        if isinstance(config, GbcliError):
            assert len(str(config)) < 500
        else:
            given_values(config, "-")
            attempt(search_space, config)


def test_damaged_scripts_for_the_old_command(seed):
    draw = random.Random(seed)
    for _ in range(CASES):
        text = damaged(SCRIPT, draw, INSERTIONS) + draw.choice(("", settings(draw)[0]))
        script = attempt(read_script, save(text, "a.conf"), [])
        if isinstance(script, GbcliError):
            assert str(script).startswith("a.conf") and len(str(script)) < 500
        else:
            for uri in filter(None, (script.own["data"], *script.watchlist.values())):
                attempt(script.reading, uri)
