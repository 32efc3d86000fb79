"""Labels, weights, groups, margins and the other columns that are not features."""

import numpy as np
import pytest
from reading import assert_equal, batches, features, load, refusal, watch

from gbcli.data import labels
from gbcli.data.sources import input_files
from gbcli.data.targets import LabelRule

BINARY, CLASSES, NUMBER = LabelRule("binary"), LabelRule("classes"), LabelRule("number")


def table(cells):
    return "x,y\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "rule", "keys", "kind", "classes", "codes"),
    [
        ("yes no yes", None, {}, "binary", "no yes", [1, 0, 1]),
        ("yes no yes", None, {"positive_label": "no"}, "binary", "yes no", [0, 1, 0]),
        ("+1 -1 +1", BINARY, {}, "binary", "-1 +1", [1, 0, 1]),
        ("2 1 2.0", None, {}, "binary", "1 2", [1, 0, 1]),
        ("True False TRUE", None, {}, "binary", "False TRUE", [1, 0, 1]),
        ("1 1 1", BINARY, {}, "binary", "0 1", [1, 1, 1]),
        ("0.25 0.75 0.25", BINARY, {}, "binary", "0 1", [0.25, 0.75, 0.25]),
        ("0 0.5 1", BINARY, {}, "binary", "0 1", [0, 0.5, 1]),
        ("c a b", None, {}, "classes", "a b c", [2, 0, 1]),
        ("10 9 07", CLASSES, {}, "classes", "07 9 10", [2, 1, 0]),
        ("0 3 1", CLASSES, {"num_class": 5}, "classes", "0 1 2 3 4", [0, 3, 1]),
        ("1 3 2", CLASSES, {"num_class": 3}, "classes", "1 2 3", [0, 2, 1]),
        ("1 3 2", None, {"categorical": ["y"]}, "classes", "1 2 3", [0, 2, 1]),
        ("1 3 2", None, {}, "number", "", [1, 3, 2]),
        ("5 7 5", NUMBER, {}, "number", "", [5, 7, 5]),
        ("-1 1 1", None, {"missing": [-1]}, "binary", "-1 1", [0, 1, 1]),
    ],
)
def test_labels_become_codes(write, cells, rule, keys, kind, classes, codes):
    dataset = load(write(table(cells.split())), rule, label="y", **keys)
    assert (dataset.schema.label_kind, dataset.schema.classes) == (kind, tuple(classes.split()))
    assert_equal(dataset.targets.label, codes)
    assert_equal(watch("data.csv", dataset.schema, rule).targets.label, codes)


def test_the_positive_class_is_announced_unless_labels_are_0_and_1(write, notices):
    load(write(table("010")), label="y")
    assert not notices
    load(write(table("121")), label="y")
    assert "positive class is '2'" in notices[0]


@pytest.mark.parametrize(
    ("cells", "rule", "keys", "expected"),
    [
        (["1", "0", ""], None, {}, "data.csv:4: the label is missing in column 'y'. missing_label=drop"),
        (["1", "-999", "3"], None, {"missing": [-999]}, "data.csv:3: the label is missing"),
        (["1", "inf", "3"], NUMBER, {}, "data.csv:3"),
        (["1", "2", "x"], NUMBER, {}, "data.csv:4: the label has 'x'"),
        (["1", "0", "l", "0", "1"], None, {}, "data.csv:4: the label has 'l'"),
        (["1", "0", "2", "0", "1"], BINARY, {}, "data.csv:4: the label '2' is a third value"),
        (["0.1", "0.2", "0.3", "1.5"], BINARY, {}, "data.csv:5: the label '1.5'"),
        (["0", "1", "1.5"], CLASSES, {}, "data.csv:4: the label '1.5'"),
        (["0", "1", "2"], CLASSES, {"num_class": 2}, "data.csv:4: the label '2' is invalid: num_class is 2"),
        (["a", "b", "c"], CLASSES, {"num_class": 4}, "num_class is 4"),
        (["yes", "no", "Yes", "yes"], None, {}, "data.csv:4: the label 'Yes' differs only in case from 'yes'"),
        (["a", "a"], None, {}, "every label is 'a'"),
        (["a", "b"], None, {"positive_label": "c"}, "positive_label must be 'a' or 'b'"),
        (
            ["1", "-2"],
            LabelRule("number", lambda y: y >= 0, "needs 0 or more"),
            {},
            "data.csv:3: the label '-2' is invalid",
        ),
    ],
)
def test_a_bad_label_is_an_error_with_its_line(write, cells, rule, keys, expected):
    assert expected in refusal(load, write(table(cells)), rule, label="y", **keys)


def test_too_many_classes_are_refused(write, monkeypatch):
    monkeypatch.setattr(labels, "MAX_CLASSES", 3)
    assert "limit is 3 classes" in refusal(load, write(table("abcd")), label="y")


def test_a_watched_label_must_be_a_known_class(write):
    schema = load(write(table("abc")), label="y").schema
    assert_equal(watch(write(table("cc")), schema).targets.label, [2, 2])
    assert "data.csv:3: the label 'd' is not one of the model's classes" in refusal(watch, write(table("ad")), schema)
    assert "the label is missing, column 'y' in training" in refusal(watch, write("x\n1\n"), schema)


def test_unlabelled_rows_can_be_dropped(write, small_chunks, notices):
    rows = ["1.5,kept,1", *["2.5,gone,NA"] * 100, "3.5,also,0"]
    write("".join(f"{row}\n" for row in range(102)), "data.csv.weight")
    dataset = load(write("\n".join(["x,c,y", *rows])), label="y", missing_label="drop")
    assert_equal(features(dataset), [[1.5, 1], [3.5, 0]])
    assert_equal(dataset.targets.weight, [0, 101])
    assert any("dropped 100 rows" in notice for notice in notices)


JOBS = """y,w,q,m0,m1,e,user,when,x
1,2,b,0.5,-1,3,u1,2024-01-02T00:00:01,10
0,1,a,0.25,2,4,u2,2024-01-02,20
2,2,b,0,3,5,u1,2024-01-01,30
"""
KEYS = {"label": "y", "weight": "w", "group": "q", "base_margin": ["m0", "m1"], "exposure": "e"}


def test_columns_with_a_job_are_not_features(write):
    dataset = load(write(JOBS), split_by="user", time="when", **KEYS)
    targets = dataset.targets
    assert dataset.schema.names == ("x",)
    assert (targets.group.tolist(), targets.split_by.tolist()) == ([1, 0, 1], [0, 1, 0])
    assert ((targets.time - targets.time[1]) * 86400).round(3).tolist() == [1, 0, -86400]
    for found in (targets, watch("data.csv", dataset.schema).targets, batches("data.csv", dataset.schema)[0]):
        assert_equal(found.base_margin, [[0.5, 0.25, 0], [-1, 2, 3]])
        assert_equal(found.exposure, [3, 4, 5])
    assert "base_margin, from column 'm0'" in refusal(batches, write("x,e\n1,2\n"), dataset.schema)
    assert "exposure is missing, column 'e'" in refusal(batches, write("x,m0,m1\n1,2,3\n"), dataset.schema)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0,1,a", "0,-1,a", "the weight is negative"),
        ("0,1,a", "0,,a", "the weight is missing"),
        ("0,1,a", "0,1,", "column 'q' is missing a value"),
        ("0.25", "x", "column 'm0' has 'x'"),
        (",4,", ",0,", "the exposure must be above 0"),
    ],
)
def test_a_bad_value_in_such_a_column_is_an_error(write, old, new, expected):
    assert f"data.csv:3: {expected}" in refusal(load, write(JOBS.replace(old, new)), **KEYS)


def test_ranking_weights_belong_to_groups(write):
    assert "data.csv:4" in refusal(load, write(JOBS.replace("2,2,b", "2,3,b")), objective="rank:ndcg", **KEYS)


def test_bounds_may_be_infinite(write):
    keys = {"label_lower_bound": "lo", "label_upper_bound": "hi"}
    dataset = load(write("lo,hi,x\n1,inf,5\n2,2,6\n"), LabelRule("bounds"), **keys)
    assert dataset.schema.label_kind == "bounds"
    assert_equal(watch("data.csv", dataset.schema).targets.label_upper_bound, [np.inf, 2])
    assert "data.csv:3: the lower bound is above" in refusal(load, write("lo,hi,x\n1,2,5\n3,2,6\n"), **keys)
    assert "label_upper_bound" in refusal(load, "data.csv", label_lower_bound="lo")


def test_side_files_are_read_announced_and_checked(write, notices):
    write("1 1:1\n0 1:2\n2 1:3\n", "d.svm")
    write("2\n1\n", "d.svm.query")
    write("0.5\n4\n", "d.svm.weight")
    write("1 2\n3 4\n5 6\n", "d.svm.base_margin")
    dataset = load("d.svm*")
    assert dataset.targets.groups.starts.tolist() == [0, 2, 3]
    assert_equal(dataset.targets.weight, [0.5, 0.5, 4])
    assert_equal(dataset.targets.base_margin, [[1, 3, 5], [2, 4, 6]])
    assert_equal(batches("d.svm", dataset.schema)[0].base_margin, [[1, 3, 5], [2, 4, 6]])
    assert all(any(name in notice for notice in notices) for name in input_files(["d.sv?"]))
    assert len(input_files(["d.sv?"])) == 4
    assert ".base_margin file" in refusal(batches, write("1 1:1\n", "other.svm"), dataset.schema)
    write("1 2\n3 4\n", "d.svm.base_margin")
    assert "4 margins, but d.svm has 3 rows" in refusal(load, "d.svm")
    assert "4 margins, but d.svm has 3 rows" in refusal(batches, "d.svm", dataset.schema)
    write("1\n\n-1\n", "d.svm.weight")
    assert "d.svm.weight:3: the weight is negative" in refusal(load, "d.svm")
    write("1\n", "d.svm.weight")
    assert "1 weights for 2 groups" in refusal(load, "d.svm")
    write("2\n2\n", "d.svm.query")
    assert "add up to 4, but d.svm has 3 rows" in refusal(load, "d.svm")


def test_a_group_may_cross_shards_only_by_running_on(write):
    first = write("1 qid:7 1:1\n0 qid:8 1:1\n2 qid:7 1:1\n", "a.svm")
    assert load([first, write("1 qid:7 1:1\n0 qid:9 1:1\n", "b.svm")]).targets.groups.size == 3
    assert "b.svm:2: group 8 is also at a.svm:2" in refusal(load, [first, write("1 qid:9 1:1\n0 qid:8 1:1\n", "b.svm")])
    assert "b.svm: this shard has no groups" in refusal(load, [first, write("1 1:1\n", "b.svm")])
    for name in ("c.svm", "d.svm"):
        write("1 1:1\n0 1:2\n", name)
        write("2\n", f"{name}.group")
    assert load(["c.svm", "d.svm"]).targets.groups.size == 2
