"""One tree to and from the parallel arrays of XGBoost's model files."""

from typing import Any

import numpy as np

from gbcli.model.tree import CATEGORY_LIMIT, NO_CHILD, NODE, Tree, with_categories
from gbcli.model.validation import require

_ROOT_PARENT = _DELETED_FEATURE = 2**31 - 1
_ARRAYS = {
    "left": "left_children",
    "right": "right_children",
    "default_left": "default_left",
    "feature": "split_indices",
    "threshold": "split_conditions",
    "weight": "base_weights",
    "gain": "loss_changes",
    "cover": "sum_hessian",
}


def numbers(values: Any, dtype: Any, name: str) -> np.ndarray:
    """A document's array as a vector of `dtype`, which must hold any integers exactly."""
    given = np.asarray(values)
    require(given.ndim == 1 and given.dtype.kind in "biuf", f"{name} is not a list of numbers")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    require(converted.dtype.kind == "f" or np.array_equal(converted, given), f"{name} has a value out of range")
    return converted


def read_tree(stored: dict[str, Any], most_words: int) -> Tree:
    """Features are left as XGBoost's indices. Its sets of categories may take `most_words` in all."""
    nodes = np.zeros(len(stored["left_children"]), NODE)
    for field, name in _ARRAYS.items():
        require(len(stored[name]) == nodes.size, f"{name} does not have a value for each node")
        nodes[field] = numbers(stored[name], NODE[field], name)
    leaves = nodes["left"] == NO_CHILD
    nodes["value"][leaves] = nodes["threshold"][leaves]
    for field in "feature", "threshold", "gain", "default_left":
        nodes[field][leaves] = 0
    nodes["right"][leaves] = NO_CHILD
    categorical = np.flatnonzero(numbers(stored.get("split_type", []), np.int32, "split_type"))
    if not categorical.size:
        return Tree(nodes)
    codes, ids, starts, counts = (
        numbers(stored[name], np.int32, name)
        for name in ("categories", "categories_nodes", "categories_segments", "categories_sizes")
    )
    require(np.array_equal(ids, categorical), "categories_nodes does not list the categorical splits")
    require(starts.size == counts.size == ids.size, "a split has no categories")
    ids, starts, counts = (array[~leaves[ids]].astype(np.int64) for array in (ids, starts, counts))
    require(counts > 0, "a split has no categories")
    inside = np.all((starts >= 0) & (starts + counts <= codes.size)) and counts.sum() <= codes.size
    require(inside, "a split's categories are out of place")
    require((codes >= 0) & (codes < CATEGORY_LIMIT), "a split's category does not exist")
    listed = [codes[start : start + count] for start, count in zip(starts, counts, strict=True)]
    nodes["threshold"][ids] = 0
    words = np.array([codes.max() // 64 + 1 for codes in listed], np.int64)
    require(words.sum() <= most_words, "it has too many splits on categories with codes this large")
    sets = np.zeros(words.sum(), np.uint64)
    for start, codes in zip(np.cumsum(words) - words, listed, strict=True):
        np.bitwise_or.at(sets, start + codes // 64, np.uint64(1) << (codes % 64).astype(np.uint64))
    return with_categories(nodes, ids, sets, words)


def write_tree(tree: Tree, position: int, indices: np.ndarray, index_count: int) -> dict[str, Any]:
    """`indices` gives XGBoost's index for each feature of the schema."""
    nodes = tree.nodes
    leaves = nodes["left"] == NO_CHILD
    splits = np.flatnonzero(~leaves)
    parents = np.full(nodes.size, -1)
    parents[nodes["left"][splits]] = parents[nodes["right"][splits]] = splits
    parents[0] = _ROOT_PARENT
    deleted = parents < 0
    features = np.where(deleted, _DELETED_FEATURE, 0)
    features[splits] = indices[nodes["feature"][splits]]
    is_categorical = ~leaves & (nodes["category_words"] > 0)
    ids = np.flatnonzero(is_categorical)
    listed = [tree.categories_of(node) for node in nodes[ids]]
    counts = np.array(list(map(len, listed)), np.int64)
    arrays = {name: nodes[field] for field, name in _ARRAYS.items()} | {
        "right_children": np.where(leaves, NO_CHILD, nodes["right"]),
        "default_left": np.where(leaves, deleted, nodes["default_left"]),  # this and the index mark a deleted node
        "split_indices": features,
        "split_conditions": np.where(leaves, nodes["value"], np.where(is_categorical, 0, nodes["threshold"])),
        "parents": np.maximum(parents, 0),
        "split_type": is_categorical.astype(np.int32),
        "categories": np.array([code for codes in listed for code in codes], np.int32),
        "categories_nodes": ids,
        "categories_segments": np.cumsum(counts) - counts,
        "categories_sizes": counts,
    }
    sizes = {"num_deleted": deleted.sum(), "num_feature": index_count, "num_nodes": nodes.size, "size_leaf_vector": 1}
    return {name: array.tolist() for name, array in arrays.items()} | {
        "id": position,
        "tree_param": {name: str(size) for name, size in sizes.items()},
    }
