import json
import os
from pathlib import Path

import numpy as np
import pytest
from naive_trees import model_of, random_tree

from gbcli.model.file import load_model, save_model
from gbcli.model.limits import MAX_MODEL_BYTES, MAX_XGBOOST_BYTES
from gbcli.runtime.errors import ModelError

TRAIN = ("train", f"data={Path(__file__).parents[2] / 'data' / 'diabetes.csv'}", "label=progression", "max_depth=1")


@pytest.mark.parametrize(("start", "limit"), [(b"PK\x03\x04", MAX_MODEL_BYTES), (b"{", MAX_XGBOOST_BYTES)])
def test_a_file_past_the_limit_is_refused_unread(gbcli, start, limit):
    Path("large").write_bytes(start)
    os.truncate("large", limit + 1)  # a hole, which takes no disk
    assert f"past the limit of {limit >> 30} GB" in gbcli("dump", "large", status=1).err


def test_a_pipe_is_not_read_past_the_limit(monkeypatch):
    monkeypatch.setattr("gbcli.model.file.MAX_XGBOOST_BYTES", 1000)
    monkeypatch.setattr("gbcli.model.file._COPIED_BYTES", 100)
    reader, writer = os.pipe()
    os.write(writer, b"{" + b" " * 2000)  # and it stays open
    with pytest.raises(ModelError, match="past the limit"):
        load_model(f"/dev/fd/{reader}")
    os.close(reader), os.close(writer)


def test_training_says_after_one_round_that_the_model_will_be_too_large(gbcli, monkeypatch):
    monkeypatch.setattr("gbcli.model.limits.MAX_MODEL_BYTES", 1000)  # a stump takes 164
    assert "limit" not in gbcli(*TRAIN, "num_round=6").err
    earlier = Path("model.gbm").read_bytes()
    outcome = gbcli(*TRAIN, "num_round=50", status=1)
    assert outcome.err.count("after about 6 rounds") == 1
    assert "after 7 rounds the model is past the limit" in outcome.err
    assert Path("model.gbm").read_bytes() == earlier


def test_names_and_history_count_towards_the_limit(gbcli, monkeypatch):
    monkeypatch.setattr("gbcli.model.file.MAX_MODEL_BYTES", 1000)
    assert "past the limit" in gbcli(*TRAIN, "num_round=1", status=1).err


def test_what_could_not_be_loaded_is_not_saved(gbcli):
    assert "a leaf is not finite" in gbcli(*TRAIN, "num_round=1", "eta=3e38", status=1).err
    assert not Path("model.gbm").exists()


def test_sets_of_large_codes_are_limited_over_all_trees(gbcli, monkeypatch):
    rng = np.random.default_rng(0)
    save_model(model_of([random_tree(rng, 1, 1, {0: 2}) for _ in range(3)], 1), "model.gbm")
    document = json.loads(gbcli("export", "model.gbm", "-o", "-").out)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["categories"] = [64 * 40]
    Path("model.json").write_text(json.dumps(document))
    assert gbcli("dump", "model.json").out.count("{2560}") == 3
    monkeypatch.setattr("gbcli.model.xgboost_import._MOST_SET_WORDS", 100)
    assert "codes this large" in gbcli("dump", "model.json", status=1).err
