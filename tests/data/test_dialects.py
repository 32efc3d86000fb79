"""A table as people save it gives the clean file's result, or a message that names the cause."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import random
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from reading import assert_equal, assert_same, features, load, refusal, streamed

from gbcli.data import arrow_csv, formats
from gbcli.data.cells import Lines, Request
from gbcli.data.compiled_csv import CompiledParser
from gbcli.data.notation import Notation, to_float32

ROWS = [
    ["size", "city", "age", "y"],
    ["1.5", "New York", "31", "yes"],
    ["-0.25", "Zürich", "", "no"],
    ["1200.75", "Oslo", "45", "no"],
    ["3", "New York", "27", "yes"],
    ["2.5", "Oslo", "52", "no"],
    ["7.125", "Oslo", "38", "yes"],
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)


def joined(separator, cell=lambda text: text, end="\n"):
    return "".join(separator.join(map(cell, row)) + end for row in ROWS)


def zipped(*names):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return out.getvalue()


def parquet(table):
    out = io.BytesIO()
    pyarrow.parquet.write_table(table, out)
    return out.getvalue()


VARIANTS = {
    "semicolons": joined(";"),
    "tabs": joined("\t"),
    "pipes": joined("|"),
    "spaces": joined(" ", lambda text: f'"{text}"' if " " in text else text or "NA"),
    "aligned": joined(" ", lambda text: (f'"{text}"' if " " in text else text or "?").rjust(12)),
    "decimal commas": joined(";", lambda text: text.replace(".", ",")),
    "quoted decimal commas": joined(",", lambda text: '"' + text.replace(".", ",") + '"'),
    "thousands points": joined(";", lambda text: text.replace(".", ",").replace("1200", "1.200")),
    "thousands commas": CLEAN.replace("1200.75", '"1,200.75"'),
    "currency": CLEAN.replace("1200.75", '"$1,200.75"').replace("-0.25", "-$0.25"),
    "percent": CLEAN.replace("1.5,", "150%,"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "full-width digits": CLEAN.replace("-0.25", "\uff0d\uff10\uff0e\uff12\uff15"),
    "all quoted": joined(",", lambda text: f'"{text}"'),
    "padded quotes": joined(", ", lambda text: f'"{text}"'),
    "padded": joined(" , "),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": joined(",", end="\r\n"),
    "CR": joined(",", end="\r"),
    "doubled CR": joined(",", end="\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,,\n") + ",,,\n\n",
    "many blank lines first": "\n" * 40_000 + CLEAN,
    "empty trailing columns": joined(",", end=",,\n"),
    "separator after data only": CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "title": "Customers, as of May\n\n" + CLEAN,
    "padded title": "Customers,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "comments": "# made by a script\n# version 2\n" + CLEAN,
    "many comments": "# made by a script, with care\n#\n" * 150 + CLEAN,
    "sep line": "sep=;\n" + joined(";"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("New York", "New\xa0York"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "xz": lzma.compress(CLEAN.encode()),
    "psql": CLEAN.replace(",", " | ").replace("y\n", "y\n-----+-----+-----+---\n", 1) + "(6 rows)\n",
    "sqlcmd": CLEAN.replace("y\n", "y\n----,----,---,-\n", 1) + "\n(6 rows affected)\n",
    "MySQL": joined("\t", lambda text: text or "\\N"),
    "zip": zipped("inner.csv", "__MACOSX/._inner.csv"),
    "parquet": parquet(pyarrow.csv.read_csv(io.BytesIO(CLEAN.encode()))),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("label", ["y", 3])
@pytest.mark.parametrize("kernel_from", [pytest.param(0, marks=pytest.mark.kernels), formats.LARGE_FILE_BYTES])
def test_a_variant_gives_the_clean_result(write, monkeypatch, variant, label, kernel_from):
    monkeypatch.setattr(formats, "LARGE_FILE_BYTES", kernel_from)
    clean = load(write(CLEAN, "clean.csv"), label="y")
    assert_equal(features(clean)[:3], [[1.5, 0, 31], [-0.25, 2, np.nan], [1200.75, 1, 45]])
    assert_same(load(write(VARIANTS[variant]), label=label), clean)
    assert_equal(streamed("data.csv", clean.schema), features(clean))


def test_an_encoding_must_be_named(write):
    assert "data.csv:3: not UTF-8" in (message := refusal(load, write(CLEAN.encode("cp1252")), label="y"))
    assert "encoding=" in message
    clean = load(write(CLEAN, "clean.csv"), label="y")
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        assert "UTF-8" in refusal(load, write(CLEAN.encode(encoding)), label="y")
        assert_same(load("data.csv", label="y", encoding=encoding), clean)


@pytest.mark.parametrize("variant", ["gzip", "bzip2", "zstd", "xz", "zip", "parquet"])
def test_a_truncated_archive_is_refused(write, variant):
    assert "truncated" in refusal(load, write(VARIANTS[variant][:-12]), label="y")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN + "1,Oslo\n", "data.csv:8: the header has 4 columns and this row has 2"),
        (CLEAN + "1,Oslo,3,no,extra\n", "data.csv:8: the header has 4 columns and this row has 5"),
        (CLEAN + '1,"Oslo,3,no\n2,Oslo,4,no\n', "data.csv:8: a quote opens a cell"),
        (CLEAN + '1,"Oslo,3,no\n2,"Rome,4,no\n', "data.csv:8: a quote opens a cell that runs on to line 9"),
        (CLEAN + "\n\n2..5,Oslo,3,no\n", "data.csv:10: column 'size'"),
        (CLEAN + "Total,,193,\n", "data.csv:8"),
        (CLEAN.replace("age", "size"), "both named 'size'"),
        (CLEAN + "\ufeff" + CLEAN, "data.csv:8: this row repeats the header"),
        (CLEAN + "End of report\n", "has 1, split at ',': 'End of report'"),
        (CLEAN + '"a" ,' * 60 + '"x\ny"z\n', "data.csv:8: a quote opens a cell that runs on to line 9"),
        (joined("~"), "set `delimiter`"),
        ('{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', "this is JSON"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save it as CSV"),
        ("", "no rows"),
        ("size,y\n", "no rows"),
        (zipped("a.csv", "b.csv"), "holds 2"),
        (zipped("xl/workbook.xml", "other.xml"), "Excel"),
        ("a;y\n1.234;1\n567;0\n", "decimal="),
        ('a,y\n"1,234",1\n"5,678",0\n', "decimal="),
    ],
)
def test_a_malformed_or_ambiguous_file_names_its_cause(write, content, expected):
    assert expected in refusal(load, write(content), label="y")


def test_a_totals_row_is_not_trained_on(write):
    rows = "shop,sold,y\nA,2,10\nB,3,20\nA,4,35\n"
    assert "data.csv:5: this row holds totals" in refusal(load, write(rows + "Total,9,65\n"), label="y")
    assert load(write(rows + "Total,5,12\n"), label="y").rows == 4


def test_decimal_settles_an_ambiguous_number(write):
    write('a,y\n"1,234",1\n"5,678",0\n')
    assert_equal(features(load("data.csv", label="y", decimal=".")), [[1234], [5678]])
    assert_equal(features(load("data.csv", label="y", decimal=",")), [[1.234], [5.678]])


def test_a_header_is_recognised_or_asked_about(write):
    assert load(write("1,2.5,a\n0,3.5,b\n1,4.5,a\n")).rows == 3
    assert load(write("p,x,s\ne,x,y\np,b,s\n")).rows == 3
    assert "The columns are y, a, b" in refusal(load, write("y,a,b\n1,2,3\n0,4,5\n"))
    years = write("y,2019,2020\n1,2,3\n0,4,5\n")
    assert load(years, label="y").schema.names == ("2019", "2020")
    assert "header=true or header=false" in refusal(load, years, label=0)
    assert load(years, label=0, header=True).rows == 2
    assert "data.csv:1: column 1 has '2..5'" in refusal(load, write("1,2..5\n0,3\n1,4\n0,5\n"))
    assert "header=true" in refusal(load, write("0,1,2,3\n1,0.5,0.25,2.5\n0,1.5,2.5,3.5\n"))


def test_rows_that_start_with_a_hash_are_not_comments(write):
    assert load(write("#ff0000,1,2\n" * 60 + "red,3,4\n" * 5), label=2).rows == 65


def test_a_first_row_with_few_values_is_not_a_title(write):
    assert load(write("yes,,,\nno,1,2,3\nyes,4,5,6\nno,7,8,9\n")).rows == 4
    assert load(write("Report,,,\n,,,\n0,1,2,3\n1,4,5,6\n0,7,8,9\n")).rows == 3


def test_without_a_header_only_a_trailing_separator_is_no_column(write):
    assert load(write("1,2,\n0,3,\n")).schema.feature_count == 1
    assert load(write("1,2,NA\n0,3,NA\n")).schema.feature_count == 2


def test_row_numbers_and_comment_signs_in_the_header(write):
    assert load(write('"a" "y"\n"1" 2.5 1\n"2" 3.5 0\n'), label="y", ignore=[0]).schema.names == ("a",)
    assert load(write('"a" "y"\n"Fiat 128" 2.5 1\n"Volvo" 3.5 0\n'), label="y", ignore=[0]).schema.names == ("a",)
    assert "this row has 3" in refusal(load, write("a,y\n7,2.5,1\n9,3.5,0\n"), label="y")
    assert load(write("# a,y\n2.5,1\n3.5,0\n"), label="y").schema.names == ("a",)
    assert load(write("# a y\n2.5 1\n3.5 0\n"), label="y").schema.names == ("a",)


def test_an_unnamed_first_column_is_not_a_feature_in_silence(write, notices):
    assert load(write(",a,y\n0,2.5,1\n1,3.5,0\n"), label="y").schema.names == ("f0", "a")
    assert any("ignore=0" in message for message in notices)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024/1/5", 45296),
        ("2024-1-5 6:00", 45296.25),
        ("12:00 AM", 0),
        ("6:00 pm", 0.75),
        ('"12,34,567"', 1234567),
        ("$.50", 0.5),
        (".5%", 0.005),
        ("NaT", np.nan),
    ],
)
def test_other_spellings_of_numbers_and_times(write, cell, value):
    assert_equal(features(load(write(f"a,y\n{cell},1\n0.5,0\n"), label="y")), [[value], [0.5]])


def test_dates_with_a_named_zone_do_not_become_categories(write):
    rows = "".join(f"2024-01-{day:02} 12:00 EST,{day}\n" for day in range(1, 9))
    assert "Dates must be written" in refusal(load, write("a,y\n" + rows), label="y")


def test_keys_settle_what_is_not_worked_out(write):
    dataset = load(write("x:y:z\nnot:the:header\na:b:y\n1:2:3\n4:5:6\n"), label="y", skip_rows=2, delimiter=":")
    assert_equal(features(dataset), [[1, 2], [4, 5]])


@pytest.mark.parametrize("seed", range(8))
def test_quoting_survives_any_chunk_boundary(write, small_chunks, seed):
    draw = random.Random(seed)
    texts = ["a,b", 'say "hi"', "two\nlines", '"', "x\n\n,y", "plain", 'end,"\n",on', "é"]
    rows = [[str(row), draw.choice(texts), draw.choice(texts), str(row % 3)] for row in range(300)]
    out = io.StringIO()
    quoting = csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL
    csv.writer(out, quoting=quoting).writerows([["n", "a", "b", "y"], *rows])
    content = out.getvalue() + '300,5" disk,plain,0\r\n' * 40
    dataset = load(write(content), label="y")
    found = features(dataset)
    assert [dataset.schema.categories[1][int(code)] for code in found[:, 1]] == [r[1] for r in rows] + ['5" disk'] * 40
    assert f"data.csv:{content.count(chr(10)) + 1}: the label" in refusal(load, write(content + "1,a,b,\n"), label="y")


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_for_large_files_agrees_with_arrow(write, small_chunks, monkeypatch, seed):
    draw = random.Random(seed)
    forms = ["{:.3f}", "{!r}", "{:.18e}", "{:+.0f}", "{:.25f}", "{:.2E}", "{:.0f}.", "", "NA", "null", " {:.1f}"]

    def number():
        return draw.choices(forms, [20] * 4 + [1] * 7)[0].format(draw.gauss(0, 1) * 10 ** draw.randint(-8, 8))

    words = ["a", "Zürich", "", "N14250", "12345678", "more than eight", '"q"']
    rows = [f"{number()},{draw.choices(words, [9] * 5 + [1, 1])[0]},any,{number()},{'+-'[r % 2]}1" for r in range(600)]
    write("\n".join(["a,b,c,d,y", *rows]))
    expected = load("data.csv", label="y", ignore=["c"], categorical=["b"])
    monkeypatch.setattr(formats, "LARGE_FILE_BYTES", 0)
    assert_same(load("data.csv", label="y", ignore=["c"], categorical=["b"]), expected)
    for bad in ("1,a,any,2", "1,a,any,2,+1,3", "1,a,any,2x,+1"):
        write("\n".join(["a,b,c,d,y", *rows[:300], bad, *rows[300:]]))
        assert "data.csv:302" in refusal(load, "data.csv", label="y", categorical=["b"])


@pytest.mark.kernels
@pytest.mark.parametrize("decimal", [".", ",", None])
def test_the_kernel_reads_a_cell_as_python_does_or_leaves_it(decimal):
    draw, notation = random.Random(0), Notation(decimal)
    parts = ["1", "23", "456", "0", "000", ",", ",", ".", ".", "$", "-", "%", " ", "e"]
    texts = ["".join(draw.choices(parts, k=draw.randint(1, 5))) for _ in range(20_000)]
    parser = CompiledParser(len(texts), ";", Request(range(len(texts))), notation)
    cells = parser.parse((";".join(texts) + "\n").encode(), Lines("", range(1)))
    assert len(cells.numbers) > 2000
    expected = [[notation.number(text)] for column, text in enumerate(texts) if column not in cells.words]
    assert [None] not in expected
    assert_equal(to_float32(cells.numbers), to_float32(np.array(expected)))
    assert all(words.spellings == [texts[column]] for column, words in cells.words.items())


def test_a_wide_table_is_converted_some_columns_at_a_time(write, monkeypatch):
    expected = load(write(CLEAN), label="y")
    monkeypatch.setattr(arrow_csv, "_COLUMNS_AT_ONCE", 3)
    assert_same(load("data.csv", label="y"), expected)


def test_parquet_types_mean_what_their_text_does(write):
    day = datetime.datetime(2024, 3, 1, 12, 30)
    table = pa.table(
        {
            "flag": [True, None, False],
            "day": [day.date(), None, datetime.date(1960, 1, 1)],
            "moment": pa.array([day, day, None], pa.timestamp("ns", "UTC")),
            "clock": [day.time(), None, datetime.time(0, 0, 1)],
            "kind": pa.array(["b", None, "a"]).dictionary_encode(),
            "code": [2**60, 2**60 + 1, None],
            "y": [True, False, True],
        }
    )
    text = f"""flag,day,moment,clock,kind,code,y
true,2024-03-01,2024-03-01T13:30:00+01:00,12:30,b,{2**60},true
,,2024-03-01 12:30:00,,,{2**60 + 1},false
FALSE,1960/01/01,,00:00:01,a,,true
"""
    dataset = load(write(parquet(table), "t.parquet"), label="y", categorical=["code"])
    assert_same(dataset, load(write(text), label="y", categorical=["code"]))
    assert_equal(features(dataset)[0], [1, 45352, 45352 + 12.5 / 24, 12.5 / 24, 1, 0])
    nested = write(parquet(table.append_column("tags", pa.array([[1], [], [2]]))), "t.parquet")
    assert "ignore" in refusal(load, nested, label="y")


def test_shards_are_read_in_order_and_matched_by_name(write):
    Path("in [1]").mkdir()
    write("a,b,y\n1,x,0\n", "in [1]/part-2.csv")
    write(gzip.compress(b"Y;B;a\n1;w;2\n"), "in [1]/part-10.csv")
    write("", "in [1]/part-11.csv")
    write("3,x,1\n", "in [1]/part-12.csv")
    assert_equal(features(load("in [1]/part-*", label="y")), [[1, 1], [2, 0], [3, 1]])
    assert "no file matches" in refusal(load, "nothing-*.csv")
    assert "folder" in refusal(load, "in [1]")
    assert "lacks: c" in refusal(load, ["in [1]/part-2.csv", write("a,b,c,y\n1,x,2,0\n")], label="y")
    assert "all tables or all LibSVM" in refusal(load, ["in [1]/part-2.csv", write("1 1:2\n")], label="y")
