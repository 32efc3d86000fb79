"""Later files are matched to the schema that training settled."""

import json

import numpy as np
import pytest
from reading import assert_equal, batches, features, load, refusal, streamed, watch

from gbcli.data.schema import Schema

NAN = np.nan
TRAINING = "id,Size,city,code,y\n1,1.5,Oslo,7,no\n2,2.5,Rome,8,yes\n3,-9,Oslo,7,yes\n"


@pytest.fixture
def schema(write):
    trained = load(write(TRAINING, "train.csv"), label="y", ignore=["id"], categorical=["code"], missing=[-9]).schema
    meta, arrays = trained.to_stored()
    return Schema.from_stored(json.loads(json.dumps(meta)), arrays)


@pytest.mark.parametrize(
    "content",
    [
        "id,Size,city,code,y\n9,4,Rome,7,\n",
        "code;note; CITY ;size\n7.0;anything;Rome;4\n",
        "9,4,Rome,07,no\n",
        "9,4,Rome,7\n",
        "4,Rome,7\n",
    ],
)
def test_columns_match_by_name_or_else_by_position(write, schema, content):
    assert_equal(streamed(write(content), schema), [[4, 1, 0]])
    assert_equal(streamed("data.csv", schema, label="y", ignore=["id"]), [[4, 1, 0]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Size,town,code\n1,Oslo,7\n", "needs the column 'city'"),
        ("size,SIZE,city,code\n1,2,Oslo,7\n", "both named"),
        ("Size,city,code\n1,Oslo,7\nbig,Oslo,7\n", "data.csv:3: column 'Size' has 'big'"),
        ("1,2\n", "takes 3 feature columns"),
    ],
)
def test_a_file_that_does_not_match_is_refused(write, schema, content, expected):
    assert expected in refusal(streamed, write(content), schema)


def test_a_label_given_by_position_is_found_by_name_in_a_watched_file(write):
    schema = load(write("y,a\n1,5\n2,6\n3,7\n"), label=0).schema
    assert_equal(watch(write("a,y\n5,9\n"), schema, label=0).targets.label, [9])
    assert_equal(watch(write("a,truth\n5,9\n"), schema, label="truth").targets.label, [9])


def test_unseen_categories_are_missing_and_counted(write, schema, notices):
    write("Size,city,code\n-9,Paris,7\n" + "1,Oslo,NA\n" * 3)
    assert_equal(streamed("data.csv", schema)[:2], [[NAN, NAN, 0], [1, 0, NAN]])
    assert "city in 1 of 4 rows (such as 'Paris')" in notices[-1] and "code" not in notices[-1]
    assert "--strict" in refusal(batches, "data.csv", schema, strict=True)
    assert batches(write("Size,city,code\n1,Paris,7\n" + "1,Oslo,7\n" * 99), schema, strict=True)


def test_a_category_matches_in_another_case_where_only_one_could_be_meant(write, notices):
    schema = load(write("c,y\nOslo,1\nROME,0\nRome,1\n"), label="y").schema
    assert any("both 'ROME' and 'Rome'" in notice for notice in notices)
    assert_equal(streamed(write("c\nOSLO\nrome\nRome\n"), schema), [[0], [NAN], [2]])


def test_kept_columns_are_exact(write, schema):
    (batch,) = batches(
        write('id,Size,city,code\n00700,1.50,Oslo,7\nNA,2,"a,""b",8\n'), schema, keep=["id", "size", "2"]
    )
    assert [column.to_pylist() for column in batch.kept] == [["00700", "NA"], ["1.50", "2"], ["Oslo", 'a,"b']]
    assert_equal(batch.block.values[0], [1.5, 2])


def test_a_row_of_empty_cells_is_scored_only_where_it_could_be_data(write, schema):
    assert len(streamed(write("Size,city,code\n1,Oslo,7\n,,\n2,Rome,8\n"), schema)) == 3
    assert len(streamed(write("id,Size,city,code\n1,1,Oslo,7\n,,,\n2,,,\n"), schema)) == 2


def test_a_single_feature(write):
    schema = load(write("city,y\nNew York,1\nSan Jose,0\n"), label="y").schema
    assert_equal(streamed(write("city\nSan Jose\n\nNew York\n"), schema), [[1], [0]])
    assert_equal(streamed(write("2.5\nNA\n"), load(write("1,2\n0,3\n", "a.csv")).schema), [[2.5], [NAN]])


def test_a_column_that_was_empty_in_training_may_hold_anything(write):
    schema = load(write("a,note,y\n1,,0\n2,,1\n"), label="y").schema
    assert_equal(streamed(write("a,note\n1,hello\n"), schema), [[1, NAN]])


def test_a_model_gains_categories_after_its_old_ones(write, schema):
    dataset = load(write("y,code,city,Size\nyes,8.0,Bern,-9\nyes,1,Rome,2\n"), base=schema)
    assert dataset.schema.categories == {1: ("Oslo", "Rome", "Bern"), 2: ("7", "8", "1")}
    assert_equal(features(dataset), [[NAN, 2, 1], [2, 1, 2]])
    assert_equal(dataset.targets.label, [1, 1])
    assert "column 'Size' has 'big'" in refusal(load, write("y,code,city,Size\nyes,8,Bern,big\n"), base=schema)


def test_a_schema_with_only_a_count_reads_as_xgboost_does(write):
    assert_equal(streamed(write("1 1:5 9:1\n"), Schema(2)), [[NAN, 5]])
    assert_equal(streamed(write("1,0,5\n"), Schema(2)), [[0, 5]])
    assert_equal(streamed(write("b,a\n1,2\n"), Schema(2, ("a", "b"))), [[2, 1]])


def test_features_are_found_by_name_or_index(schema):
    assert [schema.find_feature(key) for key in ("size", "code", 1, "f2", 3, "y")] == [0, 2, 1, 2, None, None]


@pytest.mark.parametrize(
    "change",
    [
        {"feature_count": 2},
        {"feature_count": "3"},
        {"names": [1, 2, 3]},
        {"categories": [[3, ["a"]]]},
        {"categories": 5},
        {"label_kind": "other"},
        {"layout": {"header": None, "width": 2, "features": [0, 1, 2], "roles": {}}},
        {"layout": {}},
    ],
)
def test_a_malformed_stored_schema_is_refused(schema, change):
    with pytest.raises(ValueError, match="schema"):
        Schema.from_stored(schema.to_stored()[0] | change, {})


def test_stored_indices_must_ascend():
    with pytest.raises(ValueError, match="indices"):
        Schema.from_stored(Schema(2).to_stored()[0], {"indices": np.array([5, 5], np.uint32)})
