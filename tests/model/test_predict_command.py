import csv
import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from naive_trees import leaves_of, model_of, random_rows, random_tree, write_table

from gbcli.cli.lines import format_lines
from gbcli.data.schema import Layout, Schema
from gbcli.model.file import save_model

NAMES = ("a", "b")


def save(objective="reg:squarederror", link="identity", outputs=1, **schema):
    """Save a model and rows.csv, and return the margins (rows, outputs)."""
    rng = np.random.default_rng(0)
    trees, table = [random_tree(rng, 5, 2) for _ in range(3 * outputs)], random_rows(rng, 40, 2)
    save_model(model_of(trees, Schema(2, NAMES, label_name="y", **schema), objective, link, outputs), "model.gbm")
    write_table("rows.csv", [(f"{at:03}", b, 2, a) for at, (a, b) in enumerate(table)], ["id", "b", "years", "a"])
    leaves = np.array([tree.nodes["value"][ids] for tree, ids in zip(trees, leaves_of(trees, table), strict=True)])
    return leaves.reshape(3, outputs, 40).sum(axis=0).T


def cells(outcome):
    return list(csv.reader(io.StringIO(outcome.out)))


def test_numbers_are_the_shortest_text_that_reads_back():
    values = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    values = np.append(values[np.isfinite(values)], np.float32([0.1, 1, 0, 16777216, 1e-45]))
    lines = bytes(format_lines(values[None])).decode().splitlines()
    np.testing.assert_array_equal(np.array(lines, np.float32), values)
    assert list(map(float, lines)) == [float(str(value)) for value in values]
    assert lines[-5:-2] == ["0.1", "1", "0"]


def test_one_line_a_row_with_kept_columns_and_a_header(gbcli):
    margin = save()
    np.testing.assert_array_equal(np.float32(cells(gbcli("predict", "model.gbm", "rows.csv"))), margin)
    header, *rows = cells(gbcli("predict", "model.gbm", "rows.csv", "--keep", "id", "--names"))
    assert header == ["id", "y"]
    assert [row[0] for row in rows] == [f"{at:03}" for at in range(40)]
    assert cells(gbcli("predict", "model.gbm", "rows.csv", "--as", "p, final"))[0] == ["p, final"]


def test_kept_text_is_quoted_where_csv_needs_it(gbcli):
    save()
    ids = ["plain", "a,b", 'say "x"', "two\nlines", "", "NA", "é"]
    write_table("odd.csv", [(1, 2, text) for text in ids], ["a", "b", "id"])
    assert [row[0] for row in cells(gbcli("predict", "model.gbm", "odd.csv", "--keep", "id"))] == ids


@pytest.mark.parametrize(
    ("objective", "link", "options", "cut"),
    [
        ("binary:logistic", "logistic", ["--output", "class"], 0),
        ("binary:logistic", "logistic", ["--threshold", "0.8"], np.log(4)),
        ("binary:logitraw", "identity", ["--output", "class"], 0),
        ("binary:hinge", "step", ["--output", "class"], 0),
    ],
)
def test_two_classes_come_back_as_spelled(gbcli, objective, link, options, cut):
    margin = save(objective, link, label_kind="binary", classes=("-1", "yes, sir"))
    expected = np.where(margin > cut, "yes, sir", "-1").tolist()
    assert cells(gbcli("predict", "model.gbm", "rows.csv", *options)) == expected
    assert len({row[0] for row in expected}) == 2


def test_many_classes(gbcli):
    classes = ("1", "5", "other")
    margin = save("multi:softprob", "softmax", 3, label_kind="classes", classes=classes)
    header, *rows = cells(gbcli("predict", "model.gbm", "rows.csv", "--names"))
    assert tuple(header) == classes
    np.testing.assert_allclose(np.float32(rows), np.exp(margin) / np.exp(margin).sum(axis=1)[:, None], rtol=1e-5)
    expected = [[classes[best]] for best in margin.argmax(axis=1)]
    assert cells(gbcli("predict", "model.gbm", "rows.csv", "--output", "class")) == expected
    header = cells(gbcli("predict", "model.gbm", "rows.csv", "--output", "interactions", "--names"))[0]
    assert (len(header), header[1], header[-1]) == (27, "1:a*b", "other:bias*bias")
    save("multi:softmax", "softmax", 3, label_kind="classes", classes=classes)
    assert cells(gbcli("predict", "model.gbm", "rows.csv")) == expected


def test_exposure_scales_the_prediction_and_is_part_of_the_bias(gbcli):
    layout = Layout(("y", "a", "b", "years"), 4, (1, 2), {"label": (0,), "exposure": (3,)})
    margin = save("count:poisson", "exp", layout=layout)
    np.testing.assert_allclose(np.float32(cells(gbcli("predict", "model.gbm", "rows.csv"))), 2 * np.exp(margin), 1e-5)
    values = np.float32(cells(gbcli("predict", "model.gbm", "rows.csv", "--output", "shap")))
    np.testing.assert_allclose(values.sum(axis=1), margin[:, 0] + np.log(2), atol=1e-5)


def test_wide_results_are_cut_into_pieces_that_keep_their_rows(gbcli, monkeypatch):
    save()
    words = "predict", "model.gbm", "rows.csv", "--output", "shap", "--keep", "id"
    whole = gbcli(*words).out
    monkeypatch.setattr("gbcli.model.pieces.PIECE_VALUES", 10)
    assert gbcli(*words).out == whole


def test_a_config_supplies_data_and_output_unless_data_is_named(gbcli):
    save()
    Path("job.toml").write_text('test_data = "rows.csv"\npred_out = "scores.txt"\n')
    direct = gbcli("predict", "job.toml", "rows.csv").out
    assert not Path("scores.txt").exists()
    outcome = gbcli("predict", "job.toml")
    assert (outcome.out, Path("scores.txt").read_text()) == ("", direct)
    assert "rows.csv" in outcome.err
    assert "scores.txt" in outcome.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o rows.csv", "destroy"),
        ("-o model.gbm", "destroy"),
        ("-o nowhere/out.csv", "does not exist"),
        ("--rounds 2", "must be A:B"),
        ("--rounds 0:4", "within 0:3"),
        ("--rounds 2:2", "at least one round"),
        ("--output class", "has no classes"),
        ("--output margin --threshold 0.5", "does not go with"),
        ("--used-features", "goes with"),
        ("eta=0.1", "is for training"),
    ],
)
def test_bad_usage(gbcli, words, message):
    save()
    assert message in gbcli("predict", "model.gbm", "rows.csv", *words.split(), status=2).err


def test_a_bad_row_leaves_the_earlier_output_whole(gbcli):
    save()
    Path("bad.csv").write_text("a,b\n1,2\n1,2..5\n")
    Path("scores.txt").write_text("earlier")
    assert "bad.csv:3" in gbcli("predict", "model.gbm", "bad.csv", "-o", "scores.txt", status=1).err
    assert Path("scores.txt").read_text() == "earlier"


def test_a_pipe_is_answered_line_by_line_and_may_be_closed_early(gbcli, program):
    save()
    Path("two.csv").write_text("a,b\n0,1\n-3,3\n")
    expected = gbcli("predict", "model.gbm", "two.csv").out.encode().splitlines(keepends=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*program, "predict", "model.gbm", "verbosity=0"], bufsize=0, **pipes) as scorer:
        for question, answer in zip((b"a,b\n0,1\n", b"-3,3\n"), expected, strict=True):
            scorer.stdin.write(question)
            assert scorer.stdout.readline() == answer
        scorer.stdout.close()
        scorer.stdin.write(b"1,1\n")
        assert (scorer.wait(60), scorer.stderr.read()) == (0, b"")
