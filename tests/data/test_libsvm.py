import numpy as np
import pytest
from reading import assert_equal, batches, features, load, refusal, streamed, watch

from gbcli.data import dataset as dataset_module

pytestmark = pytest.mark.kernels

NAN = np.nan


def test_the_whole_syntax(write):
    text = "# a comment: first\r\n+1:0.5 qid:3 5:1e-2\t2:-.5 # 9:9\r\n\r\n-1 qid:3\r\n  +1 qid:4 2:nan 7:0 5:+2E1#end"
    dataset = load(write(text))
    assert dataset.schema.indices.tolist() == [2, 5, 7]
    assert dataset.schema.classes == ("-1", "+1")
    assert_equal(features(dataset), [[-0.5, 0.01, NAN], [NAN, NAN, NAN], [NAN, 20, 0]])
    assert_equal(dataset.targets.weight, [0.5, 1, 1])
    assert dataset.targets.group.tolist() == [3, 3, 4]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1 3:1 2:1 3:2", "index 3 appears twice"),
        ("1 3:1 3:nan", "index 3 appears twice"),
        ("1 2:1 7", "'7' has no colon"),
        ("1 2:1x", "the value '1x'"),
        ("1 2:", "the value ''"),
        ("1 2:1:30", "the value '1:30'"),
        ("1 -2:1", "the index in '-2:1'"),
        ("1 4294967296:1", "the index in"),
        ("1 2:inf", "the value of index 2 is infinite"),
        ("1 2:1e39", "the value of index 2 is infinite or beyond float32"),
        ("1,2 2:1", "the label '1,2'"),
        ("nan 2:1", "the label is missing"),
        ("1:-2 2:1", "the weight is negative"),
        ("1:x 2:1", "the weight 'x'"),
        ("1 qid:a 2:1", "'qid:a'"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(write, small_chunks, line, expected):
    assert f"data.csv:103: {expected}" in refusal(load, write("1 1:1 2:2\n0 1:2\n" * 50 + f"# note\n\n{line}\n"))


def test_values_round_as_they_do_in_csv(write):
    draw = np.random.default_rng(0)
    floats = draw.integers(0, 0x7F000000, 1500).astype(np.uint32).view(np.float32)
    halfway = (floats.astype(float) + np.nextafter(floats, np.inf)) / 2
    texts = [form.format(value) for value in halfway.tolist() for form in ("{!r}", "{:.18e}", "{:.8g}", "-{:.30f}")]
    texts += ["0", "-0.0", "5.", "00012", "1e-400", "0.00000000000000000000123", "123456789012345678901234567890"]
    expected = [[float(text)] for text in texts]
    assert_equal(features(load(write("".join(f"1 0:{text}\n" for text in texts)))), expected)
    assert_equal(features(load(write("".join(f"1,{text}\n" for text in texts)))), expected)


def test_cost_follows_the_values_present(write):
    schema = load(write("1 4000000000:1\n0 7:2\n")).schema
    assert [schema.feature_name(feature) for feature in range(schema.feature_count)] == ["f7", "f4000000000"]
    assert (schema.find_feature("f4000000000"), schema.find_feature(7), schema.find_feature(8)) == (1, 0, None)
    assert_equal(streamed(write("1 3:1 7:5 4000000001:1\n0 4000000000:4\n"), schema), [[5, NAN], [NAN, 4]])


def test_indexing_mode_is_remembered(write):
    schema = load(write("1 1:1 3:2\n0 2:1\n"), indexing_mode=1).schema
    assert schema.indices.tolist() == [0, 1, 2]
    assert_equal(streamed(write("1 3:5 9:1\n"), schema), [[NAN, NAN, 5]])
    assert "data.csv:1: index 0" in refusal(load, write("1 0:1\n"), indexing_mode=1)


def test_missing_and_ignore_drop_entries(write):
    dataset = load(write("1 1:-999 2:3 5:1\n0 1:2\n"), missing=[-999], ignore=[5])
    assert_equal(features(dataset), [[NAN, 3], [2, NAN]])
    assert "names a column" in refusal(load, "data.csv", weight="w")


@pytest.mark.parametrize(
    "table", ["1,0,5,7\n", "0,5,7\n", "1,0,0,5,7\n", "y,a,b,c\n1,0,5,7\n", "f3,extra,f2,f1\n7,1,5,0\n"]
)
def test_a_table_scores_as_libsvm_does(write, table):
    schema = load(write("1 1:1 2:2\n0 3:1\n", "a.svm")).schema
    assert_equal(streamed(write(table), schema), [[NAN, 5, 7]])
    with_zeros = load(write("1 1:0 2:2\n0 3:1\n", "a.svm")).schema
    assert_equal(streamed("data.csv", with_zeros), [[0, 5, 7]])


def test_a_table_of_the_wrong_width_is_refused(write):
    schema = load(write("1 0:1 2:2\n0 3:1\n", "a.svm")).schema
    assert "f3 is missing" in refusal(streamed, write("1,2,3\n"), schema)
    assert "f3 is missing" in refusal(watch, write("1,2,3,4\n"), schema)


def test_libsvm_scores_as_a_table_does(write):
    schema = load(write("y,a,b,c\n1,1,2,7\n0,3,4,9\n"), label="y", categorical=["c"]).schema
    assert_equal(streamed(write("1 1:5 2:9\n0 0:nan 2:7.0\n"), schema), [[0, 5, 1], [NAN, 0, 0]])
    assert "indexing_mode=1" in refusal(streamed, write("1 1:5 3:9\n"), schema)
    assert_equal(streamed("data.csv", schema, indexing_mode=1), [[5, 0, 1]])


def test_rows_without_labels_are_not_taken_for_weighted_ones(write):
    schema = load(write("1 1:1 2:2\n0 3:1\n", "a.svm")).schema
    assert "label:weight or a feature" in refusal(batches, write("1:0.5 2:1\n"), schema)
    assert_equal(streamed("data.csv", schema, format="libsvm"), [[NAN, 1, NAN]])


def test_new_indices_extend_a_model(write):
    base = load(write("1 2:1 9:2\n0 9:1\n")).schema
    dataset = load(write("1 1:3 5:4\n1 9:5\n"), base=base)
    assert dataset.schema.indices.tolist() == [1, 2, 5, 9]
    assert dataset.schema.positions_of(base).tolist() == [1, 3]
    assert_equal(features(dataset), [[3, NAN, 4, NAN], [NAN, NAN, NAN, 5]])


def test_spilled_blocks_read_back_the_same(write, small_chunks, monkeypatch):
    write("".join(f"{row % 2} {row % 5 * 3}:{row} 99:1\n" for row in range(400)))
    expected = features(load("data.csv"))
    monkeypatch.setattr(dataset_module, "RESIDENT_BYTES", 1000)
    dataset = load("data.csv")
    assert_equal(features(dataset), expected)
    assert_equal(features(dataset.select(np.arange(400) % 3 == 0)), expected[::3])
    assert sum(block.rows for block in dataset.blocks.drain()) == 400
    assert not list(dataset.blocks)


def test_several_labels_to_a_row_are_not_taken_for_a_table(write):
    assert "data.csv:1: the label '1,2' is not a number" in refusal(load, write("1,2 2:1 3:4\n0,3 1:1\n"))
