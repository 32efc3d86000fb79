"""Damaged data is refused with a message, or read as a slow and obvious parser reads it.

GBCLI_FUZZ_SEEDS runs more cases than the usual few.
"""

import csv
import io
import json
import math
import os
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from reading import assert_equal, assert_same, attempt, damaged, features, load, streamed

from gbcli.config.loading import make_config
from gbcli.data import formats
from gbcli.data.conversion import convert
from gbcli.data.notation import POINT, Notation
from gbcli.runtime.errors import GbcliError

pytestmark = [pytest.mark.kernels, pytest.mark.parametrize("seed", range(int(os.environ.get("GBCLI_FUZZ_SEEDS", "2"))))]

CASES = 50  # for each seed
INSERTIONS = [
    *(bytes([byte]) for byte in b'\n\n\r\t  ,,;|::##"""..--+eE0019$%\0\x1f\xff'),
    *b"qid: nan inf NA 1e39 1e-400 0x1F 1_0 4294967296 99999999999999999999 true 12:30 \xc3\xa9 \xef\xbb\xbf".split(),
    *("\xa0".encode(), "\u0663".encode(), "\xb2".encode(), b'""', b"\n\n", b', "', b"0" * 30),
]
NUMBERS = ["{:.0f}", "{:.3f}", "{!r}", "{:+.2e}", "{:.22f}"]
WORDS = ["a", "B-52", "Zürich", "two words", "longer than eight bytes", "x,y;z", 'say "hi"', "two\nlines"]


def number(draw):
    return draw.choice(NUMBERS).format(draw.gauss(0, 1) * 10 ** draw.randint(-4, 6))


def libsvm(draw):
    has_qid, has_weights = draw.random() < 0.3, draw.random() < 0.3
    lines = []
    for row in range(draw.randint(1, 12)):
        pairs = [f"{index}:{number(draw)}" for index in draw.sample(range(12), draw.randint(1, 4))]
        lines.append(" ".join([number(draw) + f":{row + 1}" * has_weights, *[f"qid:{row // 3}"] * has_qid, *pairs]))
    return "\n".join(lines).encode()


def naive_libsvm(content):
    """Each row's label, weight and entries. Raises on what is not LibSVM."""
    rows, value = [], Notation(None).number
    for line in re.split("[\r\n]", content.decode("utf-8-sig")):
        if tokens := re.findall(r"[^\0- ]+", line.partition("#")[0]):
            label, weight = [*tokens[0].split(":"), "1"][:2]
            pairs = [re.fullmatch(r"(qid|[0-9]+):([^:]+)", token).groups() for token in tokens[1:]]
            entries = {int(index): value(text) for index, text in pairs if index != "qid"}
            assert tokens[0].count(":") < 2 and len(entries) == sum(index != "qid" for index, _ in pairs)
            rows.append((value(label), value(weight), {i: v for i, v in entries.items() if not math.isnan(v)}))
    return rows


def test_damaged_libsvm(write, small_chunks, seed):
    draw = random.Random(seed)
    for _ in range(CASES):
        content = damaged(libsvm(draw), draw, INSERTIONS)
        attempt(load, write(content))
        dataset = attempt(load, "data.csv", format="libsvm", objective="reg:squarederror")
        if isinstance(dataset, GbcliError):
            assert str(dataset).startswith("data.csv")
            continue
        labels, weights, entries = zip(*naive_libsvm(content), strict=True)
        assert dataset.schema.indices.tolist() == sorted(set().union(*entries))
        assert_equal(features(dataset), [[row.get(i, np.nan) for i in dataset.schema.indices] for row in entries])
        assert_equal(dataset.targets.weight if set(weights) != {1} else np.float32(weights), weights)
        if not dataset.schema.classes:
            assert_equal(dataset.targets.label, labels)


def table(draw):
    """Rows of a label, then numbers, words and numbers. The first row is the header."""
    words = draw.sample(WORDS[: draw.choice((3, 5, 6, 8))], 3)
    money = draw.choice(["{:.2f}", "${:,.2f}", "{:,.1f}", "{:.1f}%"])
    rows = [
        [
            f"{row}.5",
            draw.choice((number(draw), number(draw), "NA")),
            draw.choice(words),
            money.format(draw.uniform(0, 1e4)),
        ]
        for row in range(draw.randint(4, 25))
    ]
    return [["y", "size", "kind", "price"], *rows]


def saved(rows, delimiter, draw):
    def cell(text):
        is_quoted = quotes_all or re.search(f'["\n{delimiter}]', text)
        return (f'"{text.replace(chr(34), 2 * chr(34))}"' if is_quoted else text).rjust(width)

    quotes_all, width, end = (
        draw.random() < 0.2,
        draw.choice((0, 0, 9)) * (delimiter != "\t"),
        draw.choice(("\n", "\r\n")),
    )
    return "".join(delimiter.join(map(cell, row)) + end for row in rows).encode()


def assert_holds(dataset, rows):
    """The data set has these rows, less their header, with the label first."""
    schema, values = dataset.schema, features(dataset)
    assert dataset.rows == len(rows)
    for feature, column in enumerate(schema.layout.features):
        cells = [row[column] if column < len(row) else "" for row in rows]
        if feature in schema.categories:
            found = [None if np.isnan(code) else schema.categories[feature][int(code)] for code in values[:, feature]]
            assert [text and POINT.key(text) for text in found] == list(map(POINT.key, cells))
        else:
            assert_equal(values[:, feature], list(map(POINT.number, cells)))
    if not schema.classes:
        assert_equal(dataset.targets.label, [POINT.number(row[0]) for row in rows])


@pytest.mark.parametrize("kernel_from", [0, formats.LARGE_FILE_BYTES], ids=["kernel", "arrow"])
def test_damaged_tables(write, small_chunks, monkeypatch, seed, kernel_from):
    monkeypatch.setattr(formats, "LARGE_FILE_BYTES", kernel_from)
    draw = random.Random(seed)
    for _ in range(CASES // 2):
        rows, delimiter = table(draw), draw.choice(",,;\t| ")
        content = saved(rows, delimiter, draw)
        clean = load(write(content), label="y")
        assert_holds(clean, rows[1:])
        write(content := damaged(content, draw, INSERTIONS))
        attempt(load, "data.csv")
        attempt(streamed, "data.csv", clean.schema)
        dataset = attempt(load, "data.csv", label=0, header=True, delimiter=delimiter, decimal=".", skip_rows=0)
        if isinstance(dataset, GbcliError):
            assert str(dataset).startswith("data.csv")
            continue
        text = io.StringIO(content.decode("utf-8-sig"), newline=None)
        found = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        assert_holds(dataset, [row for row in found if any(map(str.strip, row))][1:])


def data_set(write, draw):
    if draw.random() < 0.5:
        convert(make_config(data=write(libsvm(draw))), "good.gbd")
    else:
        convert(make_config(data=write(saved(table(draw), ",", draw)), label="y"), "good.gbd")
    return load("good.gbd")


def test_a_damaged_data_set_is_refused_or_unharmed(write, seed):
    draw = random.Random(seed)
    good = data_set(write, draw)
    for _ in range(CASES):
        content = bytearray(Path("good.gbd").read_bytes())
        content[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
        content = bytes(content) if draw.random() < 0.7 else damaged(bytes(content), draw, INSERTIONS)
        if not isinstance(dataset := attempt(load, write(content, "bad.gbd")), GbcliError):
            assert_same(dataset, good)


def altered_json(value, draw):
    if isinstance(value, dict | list) and value and draw.random() < 0.85:
        key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if draw.random() < 0.8:
            value[key] = altered_json(value[key], draw)
        elif isinstance(value, dict):
            value[draw.choice(("0", "1", "02", "7", "label", "weight", "group", "ignore", "\xb2"))] = value.pop(key)
        else:
            del value[key]
        return value
    others = [None, True, -1, 0, 1, 3, 10**30, 0.5, "", "y", "label", "\ud800", [], [0], [-1], ["label"], [[]], {}]
    return draw.choice(others)


def altered_array(array, draw):
    if array.size and draw.random() < 0.7:
        extremes = [np.nan, np.inf, -1, 3e38] if array.dtype.kind == "f" else [-1, 0, 1, 99, 2**31 - 1, -(2**62)]
        array.flat[draw.randrange(array.size)] = np.array(draw.choice(extremes)).astype(array.dtype)
        return array
    return draw.choice(
        [array[:-1], array[..., 1:], array.T, array.ravel(), array[None], array.astype(np.int8), array[::-1]]
    )


def test_a_forged_data_set_with_valid_checksums_does_no_harm(write, seed):
    draw = random.Random(seed)
    good = data_set(write, draw)
    for _ in range(CASES):
        with zipfile.ZipFile("good.gbd") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = draw.choice([*members, "metadata.json", "0/index.npy"])
        if name == "metadata.json":
            members[name] = json.dumps(altered_json(json.loads(members[name]), draw))
        else:
            array, out = np.load(io.BytesIO(members[name])), io.BytesIO()
            if name.endswith("index.npy"):
                array = np.frombuffer(json.dumps(altered_json(json.loads(array.tobytes()), draw)).encode(), np.uint8)
            else:
                with np.errstate(invalid="ignore"):
                    array = altered_array(array, draw)
            np.save(out, array)
            members[name] = out.getvalue()
        with zipfile.ZipFile("bad.gbd", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        attempt(streamed, "bad.gbd", good.schema)
        attempt(convert, make_config(data="bad.gbd"), "again.gbd")
        if not isinstance(dataset := attempt(load, "bad.gbd"), GbcliError):
            assert len(features(dataset)) == dataset.rows and not np.isinf(features(dataset)).any()
            assert np.isfinite(dataset.targets.label).all()
            assert all(text.encode() for texts in dataset.schema.categories.values() for text in texts)
