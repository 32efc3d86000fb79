"""The checks between a model's file and the kernels, which trust every index that they are given."""

import numpy as np
from numpy.typing import ArrayLike

from gbcli.data.limits import MAX_CLASSES, MAX_COLUMNS
from gbcli.data.schema import Schema
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.tree import CATEGORY_LIMIT, MAX_SET_WORDS, NO_CHILD, JoinedTrees, join_trees
from gbcli.model.xgboost_objectives import OBJECTIVE_OF_LINK, STORED_OBJECTIVES


def require(condition: ArrayLike, problem: str) -> None:
    if not np.all(condition):
        raise ValueError(problem)


def require_starts(starts: np.ndarray, total: int, what: str, least: int = 0) -> None:
    """`starts` must cut `total` items into runs of at least `least`."""
    require(starts.size and starts[0] == 0 and starts[-1] == total, f"the {what} do not add up")
    require((starts >= 0) & (starts <= total), f"the {what} do not add up")
    require(np.diff(starts) >= least, f"the {what} are out of order")


def check_model(model: Model) -> None:
    """Raise ValueError unless the model is whole and consistent."""
    require(isinstance(model.objective, str), "the objective is unknown")
    links = [STORED_OBJECTIVES[model.objective].link] if model.objective in STORED_OBJECTIVES else OBJECTIVE_OF_LINK
    require(model.link in links, "the link does not fit the objective")
    require(0 < model.outputs <= MAX_CLASSES, "the number of outputs is out of range")
    require(model.base_score.shape == model.intercept.shape, "the base score has the wrong size")
    require(np.isfinite([model.base_score, model.intercept]), "the base score is out of range")
    require(model.schema.indices is not None or model.schema.feature_count <= MAX_COLUMNS, "it has too many columns")
    classes = len(model.schema.classes)
    require(model.schema.label_kind != "classes" or classes <= model.outputs, "there are more classes than outputs")
    if isinstance(model.ensemble, Linear):
        _check_linear(model.ensemble, model.schema, model.outputs)
    else:
        _check_forest(model.ensemble, model.schema, model.outputs)


def _check_linear(linear: Linear, schema: Schema, outputs: int) -> None:
    shapes = linear.weights.shape, linear.bias.shape
    require(shapes == ((outputs, schema.feature_count), (outputs,)), "the weights do not fit the features")
    require(np.isfinite(linear.weights).all() and np.isfinite(linear.bias).all(), "a weight is not finite")
    require(isinstance(linear.rounds, int) and 0 <= linear.rounds < 2**31, "the number of rounds is invalid")


def _check_forest(forest: Forest, schema: Schema, outputs: int) -> None:
    count = len(forest.trees)
    require(len(forest.outputs) == count, "each tree needs one output")
    require(not count or 0 <= min(forest.outputs) <= max(forest.outputs) < outputs, "a tree adds to no output")
    require_starts(np.array(forest.round_starts), count, "rounds")
    require(forest.weights is None or forest.weights.shape == (count,), "each tree needs one weight")
    require(forest.weights is None or np.isfinite(forest.weights), "a tree's weight is not finite")
    joined = join_trees(forest.trees)
    require(np.diff(joined.node_starts) > 0, "a tree has no nodes")
    require(np.isfinite(joined.nodes["value"]) | (joined.nodes["left"] != NO_CHILD), "a leaf is not finite")
    _check_splits(joined, schema)


def _check_splits(joined: JoinedTrees, schema: Schema) -> None:
    positions = np.flatnonzero(joined.nodes["left"] != NO_CHILD)
    splits, trees = joined.nodes[positions], joined.tree_of_node()[positions]
    children = joined.node_starts[trees] + np.stack((splits["left"], splits["right"]))
    require((children > positions) & (children < joined.node_starts[trees + 1]), "a node's child is out of place")
    require(np.bincount(children.ravel()) <= 1, "a node has two parents")
    require(np.isin(positions, np.append(children, joined.node_starts), kind="table"), "a split has no parent")
    require((splits["feature"] >= 0) & (splits["feature"] < schema.feature_count), "a split's feature does not exist")
    require((splits["default_left"] == 0) | (splits["default_left"] == 1), "a default direction is invalid")
    require((splits["category_words"] > 0) | ~np.isnan(splits["threshold"]), "a threshold is not a number")
    require(splits["category_words"] >= 0, "a split's categories are out of place")
    _check_categories(joined, positions[splits["category_words"] > 0], schema)


def _check_categories(joined: JoinedTrees, positions: np.ndarray, schema: Schema) -> None:
    sets, trees = joined.categories, joined.tree_of_node()[positions]
    firsts, lasts = joined.category_spans(positions)
    inside = (firsts >= joined.category_starts[trees]) & (lasts < joined.category_starts[trees + 1])
    require(np.all(inside) and np.sum(lasts - firsts + 1) <= sets.size, "a split's categories are out of place")
    starts = np.flatnonzero(np.diff(trees, prepend=-1))  # of each tree's splits
    padded = (np.maximum.reduceat(lasts - firsts, starts) + 3) * np.diff(starts, append=trees.size)
    require(padded < MAX_SET_WORDS, "a tree has too many splits on categories with codes this large")
    known = np.full(schema.feature_count, CATEGORY_LIMIT, np.int32)
    known[list(schema.categories)] = list(map(len, schema.categories.values()))
    room = known[joined.nodes["feature"][positions]] - 64 * (lasts - firsts)  # the codes that the last word may have
    beyond = sets[lasts] >> (room.clip(1, 64) - 1).astype(np.uint64) >> np.uint64(1)
    require((room > 0) & (beyond == 0), "a split's category does not exist")
    require(np.diff(np.cumsum(np.append(0, sets != 0))[[firsts, lasts + 1]], axis=0) > 0, "a split has no categories")
