import dataclasses
import io
import json
import zipfile
from unittest import mock

import numpy as np
import pytest
from naive_trees import model_of, random_tree

from gbcli.data.schema import Schema
from gbcli.model.file import load_model, save_model
from gbcli.model.model import Linear
from gbcli.runtime.errors import ModelError

SCHEMA = Schema(3, ("a", "b", "colour"), categories={2: ("red", "green", "blue", "grey")})


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, splits, 3, {2: 4}) for splits in (12, 0, 3, 5)]
    model = model_of(trees, SCHEMA, "multi:softprob", "softmax", 2, np.float32([1, 0.5, 0.25, 2]))
    return dataclasses.replace(model, parameters={"eta": 0.1}, history={"z-auc": [0.5, np.inf], "a-auc": [1, 1]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gbm"


def save_unchecked(model, path):
    with mock.patch("gbcli.model.file.check_trained"):
        save_model(model, str(path))


def rewrite(path, name, change, compression=zipfile.ZIP_STORED):
    """Change one member, and keep the checksums right."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w", compression) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))


@pytest.mark.parametrize("linear", [False, True])
def test_a_loaded_model_saves_to_the_same_bytes(model, path, tmp_path, linear):
    if linear:
        model.ensemble = Linear(np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([1, 2]), 7)
    save_model(model, str(path))
    loaded = load_model(str(path))
    save_model(loaded, str(tmp_path / "again"))
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    assert (loaded.ensemble.rounds, loaded.schema.categories) == (model.ensemble.rounds, SCHEMA.categories)
    assert list(loaded.history.items()) == list(model.history.items())
    with np.load(path, allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["intercept"], model.intercept)


def test_damage_is_refused_or_changes_nothing(model, path, tmp_path):
    save_model(model, str(path))
    whole, rng, refused = path.read_bytes(), np.random.default_rng(1), 0
    for position in rng.choice(len(whole), 400, replace=False):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << rng.integers(8)
        path.write_bytes(whole[:position] if position % 5 == 0 else flipped)
        try:
            save_model(load_model(str(path)), str(tmp_path / "again"))
        except ModelError:
            refused += 1
        else:
            assert (tmp_path / "again").read_bytes() == whole, position
    assert refused > 300


def test_damage_cannot_hide_the_optional_tree_weights(model, path):
    save_model(model, str(path))
    path.write_bytes(b"tree_weightz".join(path.read_bytes().rsplit(b"tree_weights", 1)))
    with pytest.raises(ModelError, match="damaged"):
        load_model(str(path))


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("left", 0, "child is out of place"),
        ("left", -2, "child is out of place"),
        ("right", 25, "child is out of place"),
        ("right", 24, "two parents"),
        ("feature", 3, "feature does not exist"),
        ("feature", -1, "feature does not exist"),
        ("default_left", 2, "default direction"),
        ("category_start", 1000, "categories are out of place"),
        ("category_words", 2**31 - 1, "categories are out of place"),
        ("category_words", -1, "categories are out of place"),
    ],
)
def test_what_a_kernel_would_follow_is_checked(model, path, field, value, problem):
    nodes = model.ensemble.trees[0].nodes
    nodes[field][np.flatnonzero(nodes["category_words"])[0]] = value
    save_unchecked(model, path)
    with pytest.raises(ModelError, match=problem):
        load_model(str(path))


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda forest: forest.outputs.__setitem__(0, 2), "adds to no output"),
        (lambda forest: forest.outputs.pop(), "needs one output"),
        (lambda forest: forest.round_starts.append(9), "rounds do not add up"),
        (lambda forest: forest.trees[0].categories.fill(1 << 4), "category does not exist"),
        (lambda forest: forest.trees[0].categories.fill(0), "has no categories"),
    ],
)
def test_an_inconsistent_forest_is_refused(model, path, spoil, problem):
    spoil(model.ensemble)
    save_unchecked(model, path)
    with pytest.raises(ModelError, match=problem):
        load_model(str(path))


@pytest.mark.parametrize(
    ("name", "change", "problem"),
    [
        ("metadata.json", lambda text: json.dumps(json.loads(text) | {"version": 2}), "upgrade gbcli"),
        ("metadata.json", lambda text: json.dumps(json.loads(text) | {"format": "data set"}), "a data set, not a"),
        ("metadata.json", lambda text: "[" * 100_000, "damaged"),
        ("outputs.npy", lambda array: array.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"), "wrong size"),
        ("outputs.npy", lambda array: array.replace(b"<i4", b"<f4"), "wrong type"),
        ("round_starts.npy", lambda array: array.replace(b"'<i8'", b"'|O' "), "allow_pickle"),
    ],
)
def test_an_archive_is_not_trusted(model, path, name, change, problem):
    save_model(model, str(path))
    rewrite(path, name, change)
    with pytest.raises(ModelError, match=problem):
        load_model(str(path))


def test_nothing_is_decompressed(model, path):
    save_model(model, str(path))
    rewrite(path, None, None, zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelError, match="compressed"):
        load_model(str(path))
