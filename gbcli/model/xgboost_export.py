"""Writing XGBoost's JSON model."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from gbcli.config.parameters import PARAMETERS
from gbcli.data.schema import Schema
from gbcli.model.indices import feature_indices, index_count, spread_by_index
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.xgboost_objectives import OBJECTIVE_OF_LINK, STORED_OBJECTIVES
from gbcli.model.xgboost_trees import write_tree
from gbcli.runtime.errors import ModelError

# XGBoost scores with a dense vector of all features for each of 64 rows a thread, which here is 4 GB.
MAX_INDICES = 1 << 24

_INT64_CATEGORIES = 15  # XGBoost's number for the type


def left_behind(model: Model) -> Iterator[str]:
    """Notices of what XGBoost's file has no place for, and whoever scores with it has to supply."""
    schema = model.schema
    if schema.has_exposure:
        yield "XGBoost knows no exposure: give it the log of exposure times base_score as base_margin"
    elif schema.base_margins:
        yield "the model was trained with base_margin, which XGBoost needs too"
    if isinstance(model.ensemble, Forest) and _scores_differ(model.base_score):
        yield "this model needs XGBoost 3.1 or later; earlier versions overlook its base score for each output"
    if schema.missing:
        yield f"XGBoost must be given these values as missing: {', '.join(schema.missing)}"
    if schema.index_base:
        yield "XGBoost must read LibSVM files with indexing_mode=1"
    if schema.classes != tuple(map(str, range(len(schema.classes)))):
        listed = ", ".join(schema.classes[:10]) + ", ..." * (len(schema.classes) > 10)
        yield f"XGBoost knows the classes only by number, from 0: {listed}"


def xgboost_json(model: Model) -> Iterator[str]:
    """The document in pieces. As Python lists, all the trees at once would take ten times the model's size."""
    before, key, after = _json(_document(model)).partition('"trees":[')  # a quote within a name is escaped
    yield before + key
    if isinstance(model.ensemble, Forest):
        indices, count = feature_indices(model.schema), index_count(model.schema)
        for position, tree in enumerate(model.ensemble.trees):
            yield "," * bool(position) + _json(write_tree(tree, position, indices, count))
    yield after + "\n"


def _json(value: Any) -> str:
    """XGBoost's parser takes UTF-8 as it is, and leaves escapes of code points undecoded."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _document(model: Model) -> dict[str, Any]:
    """All but the trees."""
    schema = model.schema
    if isinstance(model.ensemble, Linear) and schema.categories:
        raise ModelError("XGBoost's linear models take no categories")
    if index_count(schema) > MAX_INDICES:
        raise ModelError(
            f"the feature index {index_count(schema) - 1} is too large for XGBoost, which keeps a place for every "
            f"index; a model can be exported with at most {MAX_INDICES}"
        )
    name = model.objective if model.objective in STORED_OBJECTIVES else OBJECTIVE_OF_LINK[model.link]
    classes = model.outputs if model.link == "softmax" else 0
    base_score = model.base_score
    if isinstance(model.ensemble, Linear):
        base_score = base_score[:1]
        booster = _linear(model.ensemble, schema, model.intercept - model.intercept[0])
    else:
        booster = _forest(model.ensemble, schema, model.outputs)
    # XGBoost before 3.1 silently reads a list, or a number of over nine digits, as 0.5.
    scores = [f"{score:.9g}" for score in base_score]
    coded = _categorical_features(model)
    learner = {
        "attributes": {},
        "feature_names": schema.names or [],
        "feature_types": ["c" if index in coded else "float" for index in range(index_count(schema) if coded else 0)],
        "gradient_booster": booster,
        "learner_model_param": {
            "base_score": _parameter(scores if _scores_differ(base_score) else scores[0]),
            "boost_from_average": "0",
            "num_class": str(classes),
            "num_feature": str(index_count(schema)),
            "num_target": str(1 if classes else model.outputs),
        },
        "objective": _objective(name, model.parameters | {"num_class": classes}),
    }
    return {"learner": learner, "version": [3, 1, 0]}


def _scores_differ(base_score: np.ndarray) -> bool:
    return base_score.min() < base_score.max()


def _parameter(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_parameter, value))}]"
    return str(int(value) if isinstance(value, bool) else value)


def _objective(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    objective = STORED_OBJECTIVES[name]
    values = {key: parameters.get(key, PARAMETERS[key].default) for key in objective.parameters}
    section = {key: _parameter(value) for key, value in values.items() if value is not None}
    return {"name": name} | ({objective.section: section} if section else {})


def _categorical_features(model: Model) -> set[int]:
    features = set(model.schema.categories)
    if isinstance(model.ensemble, Forest):
        splits = model.ensemble.splits()
        features.update(np.unique(splits["feature"][splits["category_words"] > 0]).tolist())
    return set(map(model.schema.feature_index, features))


def _linear(linear: Linear, schema: Schema, offsets: np.ndarray) -> dict[str, Any]:
    """XGBoost starts all outputs from one score, so the `offsets` between them go into the bias."""
    table = np.vstack((spread_by_index(linear.weights.T, schema), linear.bias + offsets))
    return {"name": "gblinear", "model": {"boosted_rounds": linear.rounds, "weights": table.ravel().tolist()}}


def _forest(forest: Forest, schema: Schema, outputs: int) -> dict[str, Any]:
    count = len(forest.trees)
    stored = {
        "gbtree_model_param": {
            "num_parallel_tree": str(max(1, count // max(1, forest.rounds * outputs))),
            "num_trees": str(count),
        },
        "iteration_indptr": list(map(int, forest.round_starts)),
        "tree_info": list(map(int, forest.outputs)),
        "trees": [],
    }
    booster = {"name": "gbtree", "model": stored | ({"cats": _categories(schema)} if schema.categories else {})}
    if forest.weights is None:
        return booster
    # Version 3.4 keeps the weights inside the model, where 3.2 would overlook them. Both read this layout.
    return {"name": "dart", "gbtree": booster, "weight_drop": forest.weights.tolist()}


def _categories(schema: Schema) -> dict[str, Any]:
    """The names by which XGBoost recodes a data frame's categories. It searches them in `sorted_idx` order."""
    columns: list[dict[str, Any]] = []
    orders = []
    for feature in range(schema.feature_count):
        names = schema.categories.get(feature, ())
        values: list[Any]
        if names and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
            values = list(map(int, names))
            columns.append({"type": _INT64_CATEGORIES, "values": values})
        else:
            values = [name.encode(errors="backslashreplace") for name in names]
            offsets = [0, *accumulate(map(len, values))] if names else []
            columns.append({"offsets": offsets, "values": np.frombuffer(b"".join(values), np.int8).tolist()})
        orders.append(sorted(range(len(values)), key=values.__getitem__))
    return {
        "enc": columns,
        "feature_segments": [0, *accumulate(map(len, orders))],
        "sorted_idx": [code for order in orders for code in order],
    }
