"""`gbcli dump` and `gbcli importance`."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb
from naive_trees import leaves_of, model_of, random_rows, random_tree, write_table

from gbcli.data.schema import Schema
from gbcli.model.file import save_model
from gbcli.model.model import Linear
from gbcli.model.tree import NODE, Tree

AWKWARD = ('a "b"', "tab\there", "x<1] yes=9", "[bold]<b>&amp;\\N\x1b[2J\n")


@pytest.fixture
def booster(gbcli):
    rng = np.random.default_rng(0)
    table = np.clip(random_rows(rng, 400, 4, {3: 7}), -5, 5)
    label = np.nan_to_num(table[:, 0] + table[:, 1] * (table[:, 3] % 2))
    rows = xgb.DMatrix(table, label, feature_types=["q", "q", "q", "c"], enable_categorical=True)
    booster = xgb.train({"max_depth": 4, "nthread": 1}, rows, 3)
    booster.save_model("xgb.json")
    write_table("rows.csv", np.column_stack((label, table)))
    return booster, rows


def same_floats(text):
    return re.sub(r"(?<=[=<])-?\d[\d.e+-]*", lambda number: str(np.float32(number[0])), text)


def parse_json(text):
    return json.loads(text, parse_float=np.float32, parse_int=np.float32, parse_constant=pytest.fail)


@pytest.mark.parametrize("with_stats", [True, False])
def test_text_and_json_are_xgboosts(gbcli, booster, with_stats):
    booster, flags = booster[0], [] if with_stats else ["--no-stats"]
    trees = booster.get_dump(with_stats=with_stats)
    expected = "".join(f"booster[{number}]:\n{tree}" for number, tree in enumerate(trees))
    assert same_floats(gbcli("dump", "xgb.json", *flags).out) == same_floats(expected)
    trees = booster.get_dump(with_stats=with_stats, dump_format="json")
    assert parse_json(gbcli("dump", "xgb.json", "--format", "json", *flags).out) == list(map(parse_json, trees))


@pytest.fixture
def awkward(gbcli):
    rng = np.random.default_rng(1)
    trees = [random_tree(rng, splits, 4, {3: 4}) for splits in (40, 0, 1, 40)]
    weights = np.float32([0.3, 1, 2, 0.7])
    save_model(model_of(trees, Schema(4, AWKWARD, categories={3: AWKWARD}), weights=weights), "model.gbm")
    table = random_rows(rng, 100, 4, {3: 4})
    leaves = [tree.nodes["value"][ids] for tree, ids in zip(trees, leaves_of(trees, table), strict=True)]
    return table, leaves * weights[:, None]


def follow(nodes, row):
    """Score from a dump alone. `nodes` has the name, condition, branches and leaf of each id."""
    node = nodes[0]
    while node["leaf"] is None:
        value, condition = row[AWKWARD.index(node["name"])], node["condition"]
        if np.isnan(value):
            node = nodes[int(node["missing"])]
        else:
            holds = AWKWARD[int(value)] in condition if isinstance(condition, list) else value < np.float32(condition)
            node = nodes[int(node["yes" if holds else "no"])]
    return np.float32(node["leaf"])


def trees_from_json(text):
    def flatten(node):
        yield node["nodeid"], {"name": node.get("split"), "condition": node.get("split_condition"), "leaf": None} | node
        for child in node.get("children", []):
            yield from flatten(child)

    return [dict(flatten(tree)) for tree in json.loads(text, parse_constant=pytest.fail)]


def trees_from_csv(text):
    trees = {}
    for row in csv.DictReader(io.StringIO(text)):
        node = {"name": row["feature"], "condition": row["threshold"] or json.loads(row["categories"] or "0")}
        trees.setdefault(row["tree"], {})[int(row["node"])] = row | node | {"leaf": row["leaf"] or None}
    return list(trees.values())


def trees_from_text(text):
    trees = []
    for line in text.splitlines():
        if line.startswith("booster"):
            trees.append({})
            continue
        at, name, test, fields = re.fullmatch(r'\t*(\d+):(?:\[("(?:\\.|[^"])*")(.*)\] )?(.*)', line).groups()
        node = {"leaf": None} | dict(field.split("=") for field in fields.split(","))
        if name:
            node |= {
                "name": json.loads(name),
                "condition": test[1:] if test[0] == "<" else json.loads(f"[{test[2:-1]}]"),
            }
        trees[-1][int(at)] = node
    return trees


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("layout", "read"), [("json", trees_from_json), ("csv", trees_from_csv), ("text", trees_from_text)]
)
def test_a_dump_alone_gives_the_same_leaves(gbcli, awkward, layout, read):
    table, expected = awkward
    trees = read(gbcli("dump", "model.gbm", "--format", layout).out)
    np.testing.assert_array_equal([[follow(tree, row) for row in table] for tree in trees], expected)


def test_dot_keeps_names_inside_their_labels(gbcli, awkward):
    lines = gbcli("dump", "model.gbm", "--format", "dot").out.splitlines()
    statement = r'digraph tree\d \{|\}|  \d+( -> \d+)? \[label="(\\[\\"n]|&amp;|[^"\\&\x00-\x1f])*"(, shape=box)?\];'
    assert all(re.fullmatch(statement, line) for line in lines)
    assert sum(" -> " in line for line in lines) == 2 * 81


@pytest.mark.parametrize("layout", ["text", "json", "dot", "csv"])
def test_a_tree_deeper_than_pythons_stack(gbcli, layout):
    save_model(model_of([random_tree(np.random.default_rng(2), 2500, 2, chain=True)], 2), "model.gbm")
    assert gbcli("dump", "model.gbm", "--format", layout).out.count("\n") > 5000


def test_linear_dumps_place_weights_at_their_indices(gbcli):
    model = model_of([], Schema(2, indices=np.uint32([0, 2])), outputs=2)
    model.ensemble = Linear(np.float32([[1, 2], [3, -4.5]]), np.float32([0.1, 0.2]))
    save_model(model, "model.gbm")
    assert gbcli("dump", "model.gbm").out.split() == [
        "booster[0]:",
        "bias:",
        "0.1",
        "0.2",
        "weight:",
        "1",
        "3",
        "0",
        "0",
        "2",
        "-4.5",
    ]
    dumped = json.loads(gbcli("dump", "model.gbm", "--format", "json").out)
    assert dumped == [{"bias": [0.1, 0.2], "weight": [1, 3, 0, 0, 2, -4.5]}]
    assert gbcli("dump", "model.gbm", "--format", "csv").out.split()[1::5] == [",0,0.1", "f2,1,-4.5"]
    assert "no trees" in gbcli("dump", "model.gbm", "--format", "dot", status=2).err
    assert gbcli("importance", "model.gbm").out == "Feature\tWeight:0\tWeight:1\nf2\t2\t-4.5\nf0\t1\t3\n"


def stump(threshold, default_left):
    nodes = np.zeros(3, NODE)
    nodes["left"], nodes["right"] = [1, -1, -1], [2, -1, -1]
    nodes["threshold"], nodes["default_left"] = threshold, default_left
    return Tree(nodes)


@pytest.mark.parametrize(
    ("kind", "threshold", "default_left", "line"),
    [
        ("q", 2.45, 1, "0:[odor<2.45] yes=1,no=2,missing=1"),
        ("float", 2.45, 0, "0:[odor<2.45] yes=1,no=2,missing=2"),
        ("int", 2.45, 0, "0:[odor<3] yes=1,no=2,missing=2"),
        ("i", -1e-6, 1, "0:[odor] yes=2,no=1"),  # exact, on a one-hot sparse column
        ("i", 2.00001, 0, "0:[odor] yes=1,no=2"),  # hist, on the same
        ("i", 1, 0, "0:[odor] yes=2,no=1,missing=2"),  # a table's column of zeros and ones
    ],
)
def test_feature_map_types(gbcli, kind, threshold, default_left, line):
    save_model(model_of([stump(threshold, default_left)], 1), "model.gbm")
    Path("map.txt").write_text(f"0\todor\t{kind}\n")
    assert gbcli("dump", "model.gbm", "--no-stats", "--fmap", "map.txt").out.splitlines()[1] == line
    assert gbcli("importance", "model.gbm", "--fmap", "map.txt").out.splitlines()[1].startswith("odor\t")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 a q\n", "has 1 features and the model has 2"),
        ("0 a q\n1 b q\n2 c q\n", "has 3 features"),
        ("0 a q\n2 b q\n", "map.txt:2"),
        ("0 a x\n1 b q\n", "map.txt:1"),
        ("0 a c\n1 b q\n", "'a' has the type c"),
    ],
)
def test_a_map_that_does_not_fit(gbcli, content, message):
    save_model(model_of([stump(1, 0)], 2), "model.gbm")
    Path("map.txt").write_text(content)
    assert message in gbcli("dump", "model.gbm", "--fmap", "map.txt", status=1).err


def test_importance_is_xgboosts(gbcli, booster):
    booster, rows = booster
    found = json.loads(gbcli("importance", "xgb.json", "--format", "json", "--data", "rows.csv").out)
    for share, total, kind in (
        ("gain", "total_gain", "total_gain"),
        ("cover", "total_cover", "total_cover"),
        ("frequency", "splits", "weight"),
    ):
        scores = booster.get_score(importance_type=kind)
        assert {row["feature"]: row[total] for row in found} == pytest.approx(scores, rel=1e-5)
        assert [row[share] for row in found] == pytest.approx(
            [row[total] / sum(scores.values()) for row in found], 1e-5
        )
    shap = np.abs(booster.predict(rows, pred_contribs=True)).mean(axis=0)[:-1]
    assert [row["mean_abs_shap"] for row in found] == pytest.approx(sorted(shap, reverse=True)[: len(found)], abs=1e-5)


def test_importance_keeps_names_as_text(gbcli, awkward):
    rows = list(csv.DictReader(io.StringIO(gbcli("importance", "model.gbm", "--format", "csv").out)))
    assert {row["feature"] for row in rows} == set(AWKWARD)
    assert [float(row["gain"]) for row in rows] == sorted((float(row["gain"]) for row in rows), reverse=True)
    table = [line.split("\t") for line in gbcli("importance", "model.gbm").out.splitlines()]
    assert table[0] == ["Feature", "Gain", "Cover", "Frequency"]
    assert [len(row) for row in table] == [4] * 5


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_importance_draws_bars_on_a_terminal(awkward, program):
    reader, terminal = os.openpty()
    environment = os.environ | {"COLUMNS": "120", "PYTHONUTF8": "1"}
    subprocess.run([*program, "importance", "model.gbm"], stdout=terminal, env=environment, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(terminal)
    assert "█" in shown
    assert "[bold]" in shown
    assert "\x1b[2J" not in shown


def test_a_model_without_splits(gbcli):
    save_model(model_of([], 1), "model.gbm")
    assert gbcli("dump", "model.gbm").out == ""
    for command in "dump", "importance":
        assert json.loads(gbcli(command, "model.gbm", "--format", "json").out) == []


def test_a_config_stands_for_its_model_and_inputs_are_never_overwritten(gbcli, awkward):
    Path("job.toml").write_text('data = "train.csv"\n')
    Path("train.csv").touch()
    gbcli("dump", "job.toml", "-o", "trees.txt")
    assert Path("trees.txt").read_text() == gbcli("dump", "model.gbm").out
    for target in "model.gbm", "job.toml", "train.csv":
        assert "destroy" in gbcli("dump", "job.toml", "-o", target, status=2).err


def test_only_scoring_needs_numba_or_arrow(booster, awkward, program):
    script = """
import sys
from gbcli.cli.main import main
for words in "--help", "dump model.gbm", "dump xgb.json", "importance model.gbm", "export model.gbm -o out.json":
    assert main(words.split()) == 0
assert main(["predict", "-h"]) == 0
assert not {"numba", "pyarrow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
