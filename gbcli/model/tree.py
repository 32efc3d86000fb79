"""One trained tree."""

from typing import NamedTuple

import numpy as np

NO_CHILD = -1

NODE = np.dtype(
    [
        ("left", "<i4"),  # NO_CHILD at a leaf
        ("right", "<i4"),
        ("feature", "<i4"),  # a position in the schema
        ("threshold", "<f4"),  # a row goes left when its value is below this; may be -inf or inf
        ("value", "<f4"),  # what a leaf adds to the margin, eta included
        ("weight", "<f4"),  # the node's weight before eta, at splits too
        ("gain", "<f4"),
        ("cover", "<f4"),
        ("category_start", "<i4"),  # a categorical split sends `categories[start:start + count]` right, the rest left
        ("category_count", "<i4"),  # 0 at a numeric split
        ("default_left", "<i4"),  # 1 where missing values go left
    ]
)

NO_CATEGORIES = np.empty(0, np.int32)


class Tree(NamedTuple):
    """`nodes` is a NODE array indexed by XGBoost's node ids, with the root first and children after their parent.

    Pruning keeps the ids, so it leaves nodes that the root does not reach; they are leaves.
    `categories` holds int32 codes, ascending for each split.
    """

    nodes: np.ndarray
    categories: np.ndarray = NO_CATEGORIES
