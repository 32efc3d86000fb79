"""Models that XGBoost 1.7 to 3.4 saved as JSON or UBJSON."""

import contextlib
import json
from itertools import pairwise
from typing import Any

import numpy as np

from gbcli.config.kinds import Invalid
from gbcli.config.parameters import PARAMETERS
from gbcli.data.limits import MAX_CLASSES
from gbcli.data.schema import Schema
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.tree import NO_CHILD
from gbcli.model.ubjson import parse_ubjson
from gbcli.model.validation import check_model, require, require_starts
from gbcli.model.xgboost_objectives import STORED_OBJECTIVES
from gbcli.model.xgboost_trees import numbers, read_tree
from gbcli.objectives.links import intercept_of
from gbcli.runtime.archive import MALFORMED
from gbcli.runtime.errors import ModelError
from gbcli.runtime.notices import notice

_LISTED_INDICES = 1 << 22  # beyond this many, the schema holds only the indices in use
_MOST_SET_WORDS = 1 << 27  # a listed code of ten bytes can take megabytes as a set of bits


class _Unsupported(Exception):
    """Completes the sentence "gbcli cannot use an XGBoost model with ..."."""


def read_xgboost(content: bytes, where: str) -> Model:
    try:
        document = parse_ubjson(content) if content.startswith(b"{L") else json.loads(content)
        model = _read_learner(document["learner"])
        check_model(model)
        best = int(document["learner"].get("attributes", {}).get("best_iteration", model.ensemble.rounds)) + 1
    except _Unsupported as feature:
        raise ModelError(f"gbcli cannot use an XGBoost model with {feature}", where) from None
    except MALFORMED as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise ModelError(f"this is not a whole XGBoost model ({problem[:200]})", where) from None
    if best < model.ensemble.rounds:
        notice(f"{where} has {model.ensemble.rounds} rounds, and early stopping found the first {best} best")
    return model


def _read_learner(learner: dict[str, Any]) -> Model:
    name, sizes, booster = learner["objective"]["name"], learner["learner_model_param"], learner["gradient_booster"]
    name = "reg:squarederror" if name == "reg:linear" else name
    if name not in STORED_OBJECTIVES:
        raise _Unsupported(f"the objective {name}")
    link = STORED_OBJECTIVES[name].link
    index_count, outputs = int(sizes["num_feature"]), max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    require(0 < index_count < 2**32 and 0 < outputs <= MAX_CLASSES, "its numbers of features and outputs are invalid")
    base_score = np.full(outputs, numbers(json.loads(f"[{sizes['base_score'].strip('[]')}]"), np.float32, "base_score"))
    require(link != "exp" or np.all(base_score > 0), "the base score is out of range")
    parameters = _read_parameters(learner["objective"], name) | {"booster": booster["name"]}
    ensemble: Forest | Linear
    if booster["name"] == "gblinear":
        ensemble = _read_linear(booster["model"], index_count, outputs)
        base_score[:] = base_score[0]  # XGBoost starts every output of a linear model from the first one's score
        indices = np.arange(index_count)
    elif booster["name"] in ("gbtree", "dart"):
        ensemble = _read_forest(booster, outputs)
        indices = np.arange(index_count) if index_count <= _LISTED_INDICES else _renumber(ensemble, index_count)
    else:
        raise _Unsupported(f"the booster {booster['name']}")
    schema = _read_schema(learner, name, indices, outputs)
    return Model(schema, ensemble, name, link, base_score, intercept_of(link, base_score), parameters)


def _read_parameters(stored: dict[str, Any], name: str) -> dict[str, Any]:
    objective = STORED_OBJECTIVES[name]
    parameters: dict[str, Any] = {"objective": name}
    for key in objective.parameters:
        with contextlib.suppress(KeyError, Invalid):  # an older file lacks some, and 2**32 - 1 stands for unset
            parameters[key] = PARAMETERS[key].kind.parse(stored[objective.section][key])
    return parameters


def _read_linear(stored: dict[str, Any], features: int, outputs: int) -> Linear:
    table = numbers(stored["weights"], np.float32, "weights").reshape(features + 1, outputs)
    return Linear(np.ascontiguousarray(table[:-1].T), table[-1], stored.get("boosted_rounds", 0))


def _read_forest(booster: dict[str, Any], outputs: int) -> Forest:
    stored = booster.get("gbtree", booster)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored["trees"]):
        raise _Unsupported("vector leaves (multi_strategy=multi_output_tree)")
    trees, room = [], _MOST_SET_WORDS
    for tree in stored["trees"]:
        trees.append(read_tree(tree, room))
        room -= trees[-1].categories.size
    require([tree["id"] for tree in stored["trees"]] == list(range(len(trees))), "its trees are out of order")
    if "iteration_indptr" in stored:
        round_starts = numbers(stored["iteration_indptr"], np.int64, "iteration_indptr").tolist()
    else:
        per_round = outputs * int(stored["gbtree_model_param"].get("num_parallel_tree", 1))
        round_starts = list(range(0, len(trees) + 1, per_round))
    weights = numbers(booster.get("weight_drop", stored.get("weight_drop", [])), np.float32, "weight_drop")
    tree_outputs = numbers(stored["tree_info"], np.int32, "tree_info").tolist()
    return Forest(trees, tree_outputs, round_starts, weights if weights.size else None)


def _renumber(forest: Forest, index_count: int) -> np.ndarray:
    """Turn the splits' indices into positions among those in use, and return these, with the last index."""
    indices = np.union1d(forest.used_features(), [index_count - 1])
    require(indices[0] >= 0 and indices[-1] < index_count, "a split's feature does not exist")
    for nodes, _ in forest.trees:
        nodes["feature"] = np.where(nodes["left"] == NO_CHILD, 0, indices.searchsorted(nodes["feature"]))
    return indices


def _read_schema(learner: dict[str, Any], objective: str, indices: np.ndarray, outputs: int) -> Schema:
    """A category whose name XGBoost did not save stays a number: its code."""
    booster, label_kind = learner["gradient_booster"], STORED_OBJECTIVES[objective].label_kind
    names = tuple(learner.get("feature_names", ()))
    require(all(isinstance(name, str) for name in names), "a feature's name is not text")
    require(len(set(names)) == len(names) in (0, indices.size), "it does not have one name for each feature")
    columns = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc", [])
    require(len(columns) in (0, indices.size), "its categories do not fit its features")
    categories = {feature: _read_categories(column) for feature, column in enumerate(columns) if len(column["values"])}
    classes = {"binary": 2, "classes": outputs}.get(label_kind, 0)
    schema = Schema(
        indices.size,
        names or None,
        None if names or categories else indices.astype(np.uint32),
        categories,
        label_kind,
        classes=tuple(map(str, range(classes))),
        written_zeros=True,  # to XGBoost a table's 0 is a value
    )
    return Schema.from_stored(*schema.to_stored())  # which checks it


def _read_categories(column: dict[str, Any]) -> tuple[str, ...]:
    values = numbers(column["values"], np.int64, "a list of categories")
    if "offsets" not in column:
        return tuple(map(str, values.tolist()))
    text, offsets = values.astype(np.uint8).tobytes(), numbers(column["offsets"], np.int64, "offsets")
    require_starts(offsets, len(text), "categories' names")
    return tuple(text[start:end].decode() for start, end in pairwise(offsets.tolist()))
