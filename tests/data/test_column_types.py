"""What a column's values make of it."""

import random

import numpy as np
import pytest
from reading import assert_equal, assert_same, features, load, refusal

from gbcli.data import survey
from gbcli.data.cells import Words
from gbcli.data.notation import Notation
from gbcli.runtime.threads import use_threads


def table(cells, name="x", separator=","):
    rows = (separator.join((cell, str(row % 7), str(row % 2))) for row, cell in enumerate(cells))
    return "\n".join([separator.join((name, "other", "y")), *rows])


def test_missing_words_are_never_zero(write):
    found = features(
        load(write(table(["", "NA", "N/A", "NaN", "null", " ? ", "0", "-999.0", "-"])), label="y", missing=[-999, "-"])
    )
    assert_equal(found[:, 0], [np.nan] * 6 + [0, np.nan, np.nan])


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e39", "1e999"])
def test_a_value_beyond_float32_is_an_error_with_its_position(write, cell):
    assert "data.csv:3: the value in column 'x'" in refusal(load, write(table(["1", cell, "2"])), label="y")


def test_infinity_can_be_declared_missing(write):
    assert_equal(features(load(write(table(["1", "inf"])), label="y", missing=["inf"]))[:, 0], [1, np.nan])


def test_the_last_row_counts_as_much_as_the_first(write, small_chunks):
    whole = [str(row) for row in range(8000)]
    assert_equal(features(load(write(table([*whole, "2.5", "NA"])), label="y"))[-2:, 0], [2.5, np.nan])
    assert_equal(features(load(write(table([*whole, "2,5"], separator=";")), label="y"))[-1:, 0], [2.5])
    message = refusal(load, write(table([*whole, "2..5"])), label="y")
    assert all(part in message for part in ("data.csv:8002", "column 'x'", "'2..5'", "`missing`", "`categorical`"))


@pytest.mark.parametrize("threads", [1, 3])
def test_categories_do_not_depend_on_row_order(write, small_chunks, threads):
    use_threads(threads)
    cells = [""] * 300 + ["007", "7.0", "true", "20000001", "20000002"] * 60 + ["b", "a", "c", "d", "e"] * 60
    first = load(write(table(cells)), label="y")
    assert first.schema.categories == {0: ("true", "007", "20000001", "20000002", "a", "b", "c", "d", "e")}
    assert_equal(features(first)[299:305, 0], [np.nan, 1, 1, 0, 2, 3])
    order = random.Random(0).sample(range(len(cells)), len(cells))
    shuffled = load(write(table([cells[row] for row in order])), label="y")
    assert shuffled.schema.categories == first.schema.categories
    assert_equal(features(shuffled)[:, 0], features(first)[order, 0])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{row}.5" for row in range(30)] + ["unknown"] * 40, "'unknown'"),
        ([f"{row} kg" for row in range(60)], "the number alone"),
        ([f"({row})" for row in range(60)], "the number alone"),
        ([f"{row + 1}/01/2024" for row in range(28)], "year first"),
        (["1.5", "2.5", "#DIV/0!", "4"], "'#DIV/0!'"),
    ],
)
def test_numbers_in_another_form_never_become_categories(write, cells, expected):
    assert expected in refusal(load, write(table(cells)), label="y")
    assert 0 in load("data.csv", label="y", categorical=["x"]).schema.categories


@pytest.mark.parametrize(
    "cells", [["36 months", "60 months"], ["2", "3", "4", "5more"], ["18-24", "25-34"], ["3G", "4G"]]
)
def test_a_few_values_with_digits_are_categories(write, cells):
    assert load(write(table(cells * 20)), label="y").schema.categories == {0: tuple(cells)}


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("code", [f"C{row}" for row in range(100)], True),
        ("code", [f"C{row}" for row in range(10)], False),
        ("code", [f"C{row % 60}" for row in range(100)], False),
        ("PassengerId", [str(2**40 + row) for row in range(100)], True),
        ("Id", [str(row) for row in range(100)], True),
        ("", [str(row) for row in range(100)], True),
        ("paid", [str(row) for row in range(100)], False),
        ("shop_id", [str(row % 99) for row in range(100)], False),
    ],
)
def test_ids_are_left_out_and_announced(write, notices, name, cells, is_id):
    dataset = load(write(table(cells, name)), label="y")
    assert dataset.schema.names == (("other",) if is_id else (name, "other"))
    assert_equal(features(dataset)[:, -1], np.arange(len(cells)) % 7)
    assert any("as an id" in notice for notice in notices) == is_id


def test_ids_like_those_of_real_exports_are_not_mistaken_for_numbers(write):
    for form in ("{}-VX", "{}A", "{:04x}e", "{} Main"):
        assert load(
            write(table([form.format(row + 4096) for row in range(100)], "customerID")), label="y"
        ).schema.names == ("other",)


def test_a_large_vocabulary_is_an_id_or_is_read_again(write, small_chunks, monkeypatch):
    unique = [f"C{row}" for row in range(400)]
    expected = load(write(table(unique * 2)), label="y")
    monkeypatch.setattr(survey, "_LARGE_VOCABULARY", 100)
    assert_same(load("data.csv", label="y"), expected)
    monkeypatch.setattr(survey, "MAX_CATEGORIES", 300)
    assert "limit of 300 categories" in refusal(load, "data.csv", label="y")
    assert load(write(table(unique)), label="y").schema.names == ("other",)


@pytest.mark.parametrize("decimal", ".,")
def test_many_spellings_are_read_as_each_would_be(decimal):
    notation = Notation(decimal, ("2024-01-05",))
    spellings = [f"{row / 7:.5g}".replace(".", decimal) for row in range(600)]
    spellings += ["2024-01-04", "2024-01-05", "1969-12-31 23:59:59.5", "2024-01-04T10:00Z", "2024-01-04 10:00+02:00"]
    spellings += [" +1e3 ", "1e400", "word", "NA", "5%", "True", "12:00"]
    for more in ([], ["2024-13-45"]):
        values, is_word = Words(np.zeros(0, np.int32), spellings + more).read(notation)
        singly = [notation.number(text) for text in spellings + more]
        assert is_word.tolist() == [number is None for number in singly]
        np.testing.assert_array_equal(values, np.array(singly, float))
