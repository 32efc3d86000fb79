"""Input past a documented limit is refused without being held in memory."""

import gzip
import tracemalloc
from pathlib import Path

import pytest
from reading import load, refusal

from gbcli.config.loading import load_config
from gbcli.config.syntax import MAX_CONFIG_BYTES
from gbcli.data import limits
from gbcli.runtime.threads import use_threads

MB = 1 << 20
PAGE = Path(__file__).parents[2] / "docs" / "data-formats.md"
TOP = b"a,y\n" + b"1,0\n2,1\n" * 5


def bomb(start, unit, megabytes):
    """A small gzip file of `start` and then `unit` over and over."""
    return gzip.compress(start) + gzip.compress(unit * (MB // len(unit))) * megabytes


def with_peak(function, *arguments, **keys):
    """The call's result, and the most memory that Python and NumPy took for it."""
    tracemalloc.start()
    try:
        return function(*arguments, **keys), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_page_states_each_limit():
    table = PAGE.read_text(encoding="utf-8").partition("## Limits")[2]
    for count in (limits.MAX_COLUMNS, limits.MAX_CATEGORIES, limits.MAX_CLASSES, limits.MAX_INDEX):
        assert f"| {count:,} |" in table
    for size in (limits.MAX_LINE_BYTES, MAX_CONFIG_BYTES):
        assert f"| {size // MB} MB |" in table


@pytest.mark.parametrize(
    ("start", "unit", "expected"),
    [
        (b"", b"1", "data.csv:1: the line is longer than the limit of 64 MB"),
        (TOP, b"1,", "data.csv:12: the line is longer"),
        (b"1 1:1\n" * 9 + b"1", b" 1:1", "data.csv:10: the line is longer"),
        (TOP + b'"', b"1,0\n", "data.csv:12: a quote opens a cell in this row and is never closed"),
    ],
    ids=["no line end", "table", "LibSVM", "open quote"],
)
def test_a_record_without_an_end(write, start, unit, expected):
    message, peak = with_peak(refusal, load, write(bomb(start, unit, 4000)), label=0)
    assert expected in message
    assert peak < 4 * limits.MAX_LINE_BYTES


def test_blank_lines_are_not_held(write):
    use_threads(2)
    dataset, peak = with_peak(load, write(bomb(TOP, b"\n", 400)), label="y")
    assert dataset.rows == 10 and peak < 100 * MB


@pytest.mark.parametrize("start", [b"", TOP + b"1,0\n" * 10_000], ids=["first row", "later row"])
def test_too_many_columns(write, start):
    write(start + b"ab," * 5 * limits.MAX_COLUMNS + b"1\n")
    message, peak = with_peak(refusal, load, "data.csv", label=0)
    assert "limit of 1,000,000 columns" in message and peak < 100 * MB


def test_too_many_classes(write):
    write("a,y\n" + "".join(f"1,k{row}\n" for row in range(limits.MAX_CLASSES + 1)))
    assert "limit is 10,000 classes" in refusal(load, "data.csv", label="y")


@pytest.mark.kernels
def test_too_large_an_index(write):
    assert load(write(f"1 {limits.MAX_INDEX}:1\n0 1:1\n")).schema.feature_count == 2
    assert "data.csv:2: the index" in refusal(load, write(f"0 1:1\n1 {limits.MAX_INDEX + 1}:1\n"))


def test_too_large_a_config(write):
    message, peak = with_peak(refusal, load_config, write(b"#" * 10 * MAX_CONFIG_BYTES, "a.toml"))
    assert "limit is 4 MB" in message and peak < 5 * MAX_CONFIG_BYTES
