"""`convert`, `info` and `init`, and reading from pipes."""

import errno
import gzip
import io
import os
import queue
import random
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import xgboost
from reading import assert_equal, assert_same, batches, features, load, refusal, streamed

from gbcli.config.loading import make_config
from gbcli.data import dataset as dataset_module
from gbcli.data.streaming import stream_rows
from gbcli.runtime.errors import GbcliError

EXAMPLES = Path(__file__).parents[2] / "data"
PENGUINS = str(EXAMPLES / "penguins.csv")


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("penguins.csv", {"label": "species"}),
        ("penguins.csv", {"label": "body_mass_g", "missing_label": "drop", "group": "island", "time": "year"}),
        ("diabetes.csv", {"label": "progression", "weight": "age", "categorical": "sex", "ignore": "s1"}),
        ("breast_cancer.train", {}),
    ],
)
def test_a_binary_set_trains_the_same_model(gbcli, small_chunks, name, keys):
    source, words = EXAMPLES / name, [f"{key}={value}" for key, value in keys.items()]
    gbcli("convert", f"data={source}", *words, "-o", "d.gbd")
    assert_same(load("d.gbd"), load(str(source), **keys))
    gbcli("train", f"data={source}", *words, "num_round=2", "model_out=text.gbm")
    gbcli("train", "data=d.gbd", "num_round=2", "model_out=binary.gbm")
    assert Path("text.gbm").read_bytes() == Path("binary.gbm").read_bytes()


def test_a_slice_of_rows_keeps_its_side_files(gbcli, write, small_chunks):
    write("".join(f"{row % 3} 1:{row}\n" for row in range(200)), "a.svm")
    write("".join(f"{row}\n" for row in range(200)), "a.svm.weight")
    write("120\n80\n", "a.svm.group")
    gbcli("convert", "data=a.svm", "-o", "d.gbd", "--rows", "50:150")
    dataset = load("d.gbd")
    assert_equal(features(dataset)[:, 0], range(50, 150))
    assert_equal(dataset.targets.weight, range(50, 150))
    assert dataset.targets.groups.starts.tolist() == [0, 70, 100]
    assert "has 200 rows" in gbcli("convert", "data=a.svm", "-o", "d.gbd", "--rows", "200:", status=2).err
    assert "inputs" in gbcli("convert", "data=a.svm", "-o", "a.svm.weight", status=2).err


def test_an_unlabelled_binary_set_scores_like_its_text(gbcli, write):
    schema = load(write("a,c,y\n1,p,0\n2,q,1\n3,r,1\n"), label="y").schema
    write("Id,c,a\n" + "".join(f"{row:05},{'rq'[row % 2]},{2**30 + row}\n" for row in range(60)), "new-1.csv")
    write("a,Id,c\n5,00700,p\n", "new-2.csv")
    gbcli("convert", "data=new-*.csv", "-o", "d.gbd")
    assert_equal(streamed("d.gbd", schema), streamed("new-*.csv", schema))
    kept = [[column[-1].as_py() for column in batch.kept] for batch in batches("d.gbd", schema, keep=["Id", "a"])]
    assert kept == [["00059", str(2**30 + 59)], ["00700", "5"]]


def test_a_damaged_binary_set_is_refused_or_unharmed(gbcli, write):
    gbcli("convert", f"data={PENGUINS}", "label=species", "-o", "d.gbd", "--rows", "140:160")
    whole, expected, draw = Path("d.gbd").read_bytes(), load("d.gbd"), random.Random(0)
    assert "damaged or cut short" in refusal(load, write(whole[:-30], "bad.gbd"))
    refused = 0
    for position in draw.sample(range(len(whole)), 150):
        write(whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :], "bad.gbd")
        try:
            assert_same(load("bad.gbd"), expected)
        except GbcliError:
            refused += 1
    assert refused > 75


def test_info_describes_data_and_models(gbcli):
    lines = [" ".join(line.split()) for line in gbcli("info", PENGUINS, "label=species").out.splitlines()]
    assert {"rows 344", "classes Adelie (152), Chinstrap (68), Gentoo (124)"} <= set(lines)
    assert {"sex category 11 female, male", "body_mass_g number 2 2700 to 6300"} <= set(lines)
    assert "30 (sparse)" in gbcli("info", EXAMPLES / "breast_cancer.test").out
    gbcli("train", f"data={PENGUINS}", "label=species", "num_round=2", "eta=0.5")
    lines = [" ".join(line.split()) for line in gbcli("info", "model.gbm").out.splitlines()]
    assert {"objective multi:softprob", "rounds 2", "eta 0.5", "island category Biscoe, Dream, Torgersen"} <= set(lines)
    assert not any(line.startswith("max_depth") for line in lines)
    assert "is a gbcli model, not" in gbcli("train", "data=model.gbm", "model_out=other.gbm", status=1).err


def test_init_writes_a_config_that_trains(gbcli, write):
    write((EXAMPLES / "iris.csv").read_bytes(), 'my "iris".csv')
    outcome = gbcli("init", 'my "iris".csv')
    assert "taking 'species' as the label" in outcome.err
    assert 'objective = "multi:softprob"' in outcome.out
    assert "holdout-mlogloss" in gbcli("train", write(outcome.out, "a.toml"), "num_round=2").out
    Path("sub").mkdir()
    gbcli("init", 'my "iris".csv', "label=petal_width", "-o", "sub/b.toml")
    assert "holdout-rmse" in gbcli("train", "sub/b.toml", "num_round=2").out
    assert "exists" in gbcli("init", 'my "iris".csv', "-o", "sub/b.toml", status=2).err


def test_penguins_score_as_in_xgboosts_categorical_mode(gbcli):
    gbcli("train", f"data={PENGUINS}", "label=species", "num_round=10")
    predicted = np.loadtxt(io.StringIO(gbcli("predict", "model.gbm", PENGUINS).out), delimiter=",")
    dataset = load(PENGUINS, label="species")
    kinds = ["c" if feature in dataset.schema.categories else "q" for feature in range(dataset.schema.feature_count)]
    rows = xgboost.DMatrix(features(dataset), dataset.targets.label, feature_types=kinds, enable_categorical=True)
    expected = xgboost.train({"objective": "multi:softprob", "num_class": 3}, rows, 10).predict(rows)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def piped(content):
    """A path like that of a process substitution."""
    reader, writer = os.pipe()

    def feed():
        with os.fdopen(writer, "wb") as stream:
            stream.write(content)

    threading.Thread(target=feed, daemon=True).start()
    return f"/dev/fd/{reader}"


def test_every_format_comes_through_a_pipe(gbcli):
    expected, text = load(PENGUINS, label="species"), Path(PENGUINS).read_bytes()
    gbcli("convert", f"data={PENGUINS}", "-o", "d.gbd")
    for content in (text, gzip.compress(text), Path("d.gbd").read_bytes()):
        assert_same(load(piped(content), label="species"), expected)
        assert_equal(streamed(piped(content), expected.schema), features(expected))


def test_standard_input_is_a_file_like_any_other(gbcli_process):
    assert "rows      344" in gbcli_process("info", "-", stdin=Path(PENGUINS).read_bytes()).out


@pytest.mark.parametrize(
    ("training", "lines"),
    [
        ("y,a,c\n1,1,p\n0,2,q\n", ["Export\r\n", "c,a\r\n", "q,5\r\n", '"p', '",6\r\n']),
        ("1,1,p\n0,2,q\n1,3,q\n", ["5,q\n", "6,p\n"]),
        ("1 1:1\n0 1:2\n", ["0 1:5\n", "0 1:6\n0 1"]),
    ],
)
def test_a_slow_pipe_is_answered_line_by_line(write, training, lines):
    schema = load(write(training), label=0).schema
    reader, writer = os.pipe()
    answers = queue.Queue()

    def score():
        for batch in stream_rows([f"/dev/fd/{reader}"], make_config(), schema):
            answers.put(batch.block.values.flat[0])

    thread = threading.Thread(target=score, daemon=True)
    thread.start()
    for line in lines:
        os.write(writer, line.encode())
        thread.join(0.02)
        for value in {5, 6} & {int(digit) for digit in line if digit.isdigit()}:
            assert answers.get(timeout=60) == value
    os.write(writer, b"" if lines[-1].endswith("\n") else b":7")
    os.close(writer)
    thread.join()


def test_a_full_scratch_folder_is_a_clear_error(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dataset_module, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    assert "No space left on device. Set scratch_dir" in refusal(load, PENGUINS, label="species")


@pytest.mark.parametrize(("name", "unwanted"), [("diabetes.csv", "numba"), ("breast_cancer.test", "pyarrow")])
def test_a_format_loads_only_its_own_library(program, name, unwanted):
    code = "import sys; from gbcli.cli.main import main; sys.exit(main(sys.argv[1:3]) or sys.argv[3] in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "info", EXAMPLES / name, unwanted], check=True, capture_output=True)


def test_info_writes_utf8_whatever_the_locale(write, gbcli_process, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Zürich" in gbcli_process("info", write("city,y\nZürich,1\nOslo,0\n"), "label=y").out
