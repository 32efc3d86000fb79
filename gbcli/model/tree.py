"""One trained tree."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

NO_CHILD = -1
CATEGORY_LIMIT = 2**24  # codes are below this, so that a float32 holds them exactly
MAX_SET_WORDS = 2**26 - 1  # in a tree, with each set padded for scoring. A bit's position then fits a uint32.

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
        ("category_start", "<i4"),  # where a categorical split's set begins in `categories`
        ("category_words", "<i4"),  # the set's length; 0 at a numeric split
        ("default_left", "<i4"),  # 1 where missing values go left
    ]
)

NO_CATEGORIES = np.empty(0, np.uint64)


class Tree(NamedTuple):
    """`nodes` is a NODE array indexed by XGBoost's node ids, with the root first and children after their parent.

    Pruning keeps the ids, so it leaves nodes that the root does not reach; they are leaves.
    `categories` holds sets as uint64 words. Code c goes right if bit c % 64 of word c // 64 is set, and else left.
    """

    nodes: np.ndarray
    categories: np.ndarray = NO_CATEGORIES

    def categories_of(self, node: np.void) -> list[int]:
        """The codes that a split sends right."""
        words = self.categories[node["category_start"] : node["category_start"] + node["category_words"]]
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


def with_categories(nodes: np.ndarray, ids: np.ndarray, sets: np.ndarray, words: np.ndarray) -> Tree:
    """The tree whose splits `ids` are categorical. Their `sets` lie end to end, and have these numbers of `words`."""
    nodes["category_start"][ids], nodes["category_words"][ids] = np.cumsum(words) - words, words
    return Tree(nodes, sets)


class JoinedTrees(NamedTuple):
    """Trees end to end, for files and kernels. Child ids and category starts stay relative to their own tree."""

    nodes: np.ndarray
    node_starts: np.ndarray  # int64 (trees + 1)
    categories: np.ndarray
    category_starts: np.ndarray  # int64 (trees + 1)

    def split(self) -> list[Tree]:
        spans = zip(pairwise(self.node_starts.tolist()), pairwise(self.category_starts.tolist()), strict=True)
        return [Tree(self.nodes[slice(*nodes)], self.categories[slice(*codes)]) for nodes, codes in spans]

    def tree_of_node(self) -> np.ndarray:
        return np.repeat(np.arange(self.node_starts.size - 1), np.diff(self.node_starts))

    def category_spans(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `categories` the first and the last word are, for the splits at these positions in `nodes`."""
        firsts = self.category_starts[self.tree_of_node()[positions]] + self.nodes["category_start"][positions]
        return firsts, firsts + self.nodes["category_words"][positions] - 1


def join_trees(trees: Sequence[Tree]) -> JoinedTrees:
    # np.concatenate would spend ten microseconds on each array, comparing the fields of its type.
    return JoinedTrees(
        np.frombuffer(bytearray().join([tree.nodes.tobytes() for tree in trees]), NODE),
        np.array([0, *accumulate(tree.nodes.size for tree in trees)], np.int64),
        np.concatenate([NO_CATEGORIES, *(tree.categories for tree in trees)], dtype=np.uint64),
        np.array([0, *accumulate(tree.categories.size for tree in trees)], np.int64),
    )
