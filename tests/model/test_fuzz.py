"""Damaged models and feature maps, through every command that takes one. GBCLI_TEST_CASES=N runs more of them."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xgboost

from gbcli.cli.main import main
from gbcli.model.file import load_model
from gbcli.runtime.errors import ModelError

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*is deprecated")]

DATA = Path(__file__).parents[2] / "data"
FIRST, CASES = int(os.environ.get("GBCLI_TEST_SEED", 0)), int(os.environ.get("GBCLI_TEST_CASES", 16))
TRAININGS = {
    "categories": ("penguins.csv", "label=species"),
    "dart": ("penguins.csv", "label=sex", "missing_label=drop", "booster=dart", "one_drop=true"),
    "sparse": ("breast_cancer.test",),
    "linear": ("iris.csv", "label=species", "booster=gblinear"),
    "quantiles": ("diabetes.csv", "label=progression", "objective=reg:quantileerror", "quantile_alpha=[0.2,0.8]"),
}
INTEGERS = [0, 1, -1, 2, 3, 7, 64, 10_000, 2**24, 2**31 - 1, -(2**31), 2**32 - 1, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.5, 1e-45, 3e38, -3e38, np.inf, -np.inf, np.nan]
WORDS = ["", "0", "-1", "2", "10000", "4294967295", "1e99", "nan", "[1,2]", "\ud800", "\0\n<", "a.py:f", "custom"]
NAMES = ["softmax", "logistic", "exp", "sorted", "step", "binary", "classes", "bounds", "number", "linear", "gblinear"]
OBJECTIVES = ["multi:softmax", "rank:ndcg", "survival:cox", "survival:aft", "reg:quantileerror", "binary:hinge"]
VALUES = [
    *INTEGERS,
    *FLOATS,
    *WORDS,
    *NAMES,
    *OBJECTIVES,
    10**400,
    None,
    True,
    [],
    {},
    [[]],
    [None],
    ["a"],
    {"a": None},
]


def pick(rng, items):
    return items[rng.integers(len(items))]


def damage_bytes(rng, content):
    at, size = rng.integers(len(content) + 1), rng.integers(1, 9)
    new = pick(rng, [b"", rng.bytes(size), b"\xff" * size, b"\0" * size, b"7", content[at : at + size] * 2])
    return content[:at] + new + (content[at + pick(rng, [size, len(new), len(new)]) :] if rng.random() < 0.9 else b"")


def damage_document(rng, value):
    """Replace, drop or repeat one part, at any depth."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.04:
        return pick(rng, VALUES)
    key = pick(rng, list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.04:
        del value[key]
    elif isinstance(value, list) and rng.random() < 0.1:
        value.append(value[key])
    else:
        value[key] = damage_document(rng, value[key])
    return value


def damage_array(rng, array):
    if not array.size or rng.random() < 0.1:
        return pick(rng, [array[:-1], array[:0], array[None], np.resize(array, array.size + 1), np.zeros(array.shape)])
    cells = array[pick(rng, array.dtype.names)] if array.dtype.names else array
    value = np.array(pick(rng, FLOATS if cells.dtype.kind == "f" else INTEGERS)).astype(cells.dtype)
    cells.flat[rng.integers(cells.size) if rng.random() < 0.8 else slice(None)] = value
    return array


def damage_member(rng, content):
    """The checksums are right again afterwards."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        name = pick(rng, [*members, *(["metadata.json"] * 12), *(["nodes.npy"] * 6 * ("nodes.npy" in members))])
        if rng.random() < 0.1:
            members[name] = damage_bytes(rng, members[name])
        elif name == "metadata.json":
            document = json.loads(members[name])
            members[name] = json.dumps(document | {"content": damage_document(rng, document["content"])})
        else:
            stream = io.BytesIO()
            np.save(stream, damage_array(rng, np.load(io.BytesIO(members[name]))))
            members[name] = stream.getvalue()
        for name, member in members.items():
            new.writestr(name, member)
    return out.getvalue()


def damage_json(rng, content):
    return json.dumps({"learner": damage_document(rng, json.loads(content)["learner"])}).encode()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """For each kind of model: its data, the words that read it, and the model's bytes in each format."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    for kind, (data, *words) in TRAININGS.items():
        gbm, exported = folder / "model.gbm", folder / "model.json"
        assert not main(["train", f"data={DATA / data}", *words, "num_round=2", "max_depth=3", f"model_out={gbm}"])
        assert not main(["export", str(gbm), "-o", str(exported)])
        ubjson = bytes(xgboost.Booster({"verbosity": 0}, model_file=exported).save_raw("ubj"))
        reading = [word for word in words if "label=" in word]
        found[kind] = data, reading, {"gbm": gbm.read_bytes(), "json": exported.read_bytes(), "ubj": ubjson}
    return found


def check(capfd, *words):
    """An exception fails the test as it is."""
    status, (_, err) = main(list(words)), capfd.readouterr()
    assert status in (0, 1, 2)
    assert ("error: " in err) == bool(status), err
    assert "out of memory" not in err


@pytest.mark.parametrize("seed", range(FIRST, FIRST + CASES))
@pytest.mark.parametrize(
    ("layout", "damage"),
    [
        ("gbm", damage_bytes),
        ("gbm", damage_member),
        ("json", damage_json),
        ("json", damage_bytes),
        ("ubj", damage_bytes),
    ],
)
def test_a_damaged_model_works_or_is_refused(gbcli, capfd, models, layout, damage, seed):
    rng = np.random.default_rng(seed)
    data, reading, contents = pick(rng, list(models.values()))
    shutil.copy(DATA / data, "rows")
    Path("damaged").write_bytes(damage(rng, contents[layout]))
    try:
        load_model("damaged")
    except ModelError:
        assert gbcli("predict", "damaged", "rows", status=1).err.startswith("error: damaged: ")
        return
    for kind in "value", "margin", "class", "leaf", "shap", "interactions":
        check(capfd, "predict", "damaged", "rows", "--output", kind, "--names", "-o", os.devnull)
    for dump_format in "text", "json", "dot", "csv":
        check(capfd, "dump", "damaged", "--format", dump_format)
    check(capfd, "importance", "damaged", "--data", "rows", "--format", pick(rng, ["table", "csv", "json"]))
    check(capfd, "eval", "damaged", "rows", *reading)
    check(capfd, "info", "damaged")
    check(capfd, "export", "damaged", "-o", os.devnull)
    check(capfd, "train", "data=rows", *reading, "model_in=damaged", "num_round=1", f"model_out={os.devnull}")
    Path("old.conf").write_text("model_in = damaged\ntest:data = rows\n")
    check(capfd, "old.conf", f"task={pick(rng, ['pred', 'dump'])}")
    if seed % 8 == 0:  # drawing takes longer than all the rest
        check(capfd, "report", "damaged", "rows", *reading, "-o", os.devnull)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + CASES))
def test_a_damaged_feature_map_works_or_is_refused(gbcli, capfd, models, seed):
    rng = np.random.default_rng(seed)
    Path("model.gbm").write_bytes(models["sparse"][2]["gbm"])
    content = "".join(f"{index}\tname {index}\t{pick(rng, ['q', 'i', 'int', 'float'])}\n" for index in range(30))
    Path("map").write_bytes(damage_bytes(rng, content.encode()))
    check(capfd, "dump", "model.gbm", "--fmap", "map", "--format", pick(rng, ["text", "json", "dot", "csv"]))
    check(capfd, "importance", "model.gbm", "--fmap", "map", "--format", pick(rng, ["table", "csv", "json"]))
