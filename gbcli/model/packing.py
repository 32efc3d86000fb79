"""Rearranging trees for the scoring kernel.

Values are read from a *tile*: columns of TILE_ROWS unsigned *keys*, in which a missing value is 0. A feature has one
column for each way that it is tested. RISING keys order as the values do and serve splits that send missing values
left. FALLING keys order the other way and serve the rest, with the children swapped. So every numeric split asks
whether a key is above a bound, and takes its second child if so. A CATEGORY key is the code plus one.

A tree is cut into a *top* of at most 31 numeric splits, and the at most 32 subtrees that hang from it, its *exits*,
numbered from first to last. The top is settled as in QuickScorer (Lucchese and others, 2015): a row starts with one
bit for each exit, every split at which it would take the second child clears the bits under the first child, and the
lowest bit that remains is where the row leaves. These tests need no order and no lookup by row, so they run on whole
vectors of rows. Below the top, rows walk from step to step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import float32, int32, uint32

from gbcli.model.tree import MAX_SET_WORDS, NO_CHILD, JoinedTrees, Tree, join_trees
from gbcli.runtime.errors import ModelError
from gbcli.runtime.intrinsics import bits_of_float
from gbcli.runtime.jit import inlined, kernel, subroutine

TILE_ROWS = 64
MAX_EXITS = 32
CATEGORY, FALLING, RISING = range(3)

# Category columns come first, and the others start this far into the next 64 keys. The low six bits of a column's
# start are then the shift that `traversal._step_with_categories` needs.
NUMERIC_SHIFT = 32
_CARRY_BITS = 0b10

# `limit` is the first code past the longest set of the feature. It stands for every value that is not a lower code.
COLUMN = np.dtype([("start", "u4"), ("feature", "u4"), ("kind", "u4"), ("limit", "f4")], align=True)

# A split in a top. `keep` has the bits of the exits that remain when the key is above the bound.
TEST = np.dtype([("column", "u4"), ("bound", "u4"), ("keep", "u4")], align=True)

# A node below a top. At a numeric split `key + addend` overflows if the key is above the bound, and at a categorical
# one it is a position in `sets`. A leaf adds 0 and is its own child.
STEP = np.dtype([("column", "u4"), ("addend", "u4")], align=True)

# One tree. Its exits are its first steps, and no leaf is more than `levels` steps below an exit.
PLAN = np.dtype(
    [(name, "u4") for name in ("first_test", "end_test", "first_step", "levels", "has_categories")], align=True
)


class PackedTrees(NamedTuple):
    plans: np.ndarray
    tests: np.ndarray
    steps: np.ndarray
    children: np.ndarray  # uint32 by step: the first of its two children
    values: np.ndarray  # float32 by step: the leaf times its tree's weight
    node_ids: np.ndarray  # int32 by step
    sets: np.ndarray  # uint64 words of bits, set where a row takes the second child. The first two bits are 0 and 1.
    columns: np.ndarray


@inlined
def rising_key(value: float) -> int:
    """Neither this nor its complement is 0 for any number. Adding zero turns -0 into 0."""
    bits = bits_of_float(value + float32(0))
    return uint32(bits ^ (int32(bits >> 31) | int32(-(2**31))))


def pack_trees(trees: Sequence[Tree], weights: np.ndarray) -> PackedTrees:
    joined = join_trees(trees)
    size, positions = joined.nodes.size, (joined.nodes["left"] != NO_CHILD).nonzero()[0]
    feature, default_left, category_words = (
        joined.nodes[field][positions] for field in ("feature", "default_left", "category_words")
    )
    kinds = np.where(category_words > 0, CATEGORY, FALLING + default_left).astype(np.int64)
    uses = kinds << 32 | feature
    names = np.array(sorted(set(uses.tolist())), np.int64)  # for a round's few trees, much quicker than np.unique
    columns, column_of_split = np.zeros(names.size, COLUMN), names.searchsorted(uses)
    columns["feature"], columns["kind"] = names & 0xFFFFFFFF, names >> 32
    columns["start"] = np.arange(names.size) * TILE_ROWS + NUMERIC_SHIFT * (columns["kind"] != CATEGORY)
    drafts = np.zeros(size, STEP)  # by node
    drafts["column"][positions] = columns["start"][column_of_split]
    sets = np.array([_CARRY_BITS], np.uint64)
    if (categorical := kinds == CATEGORY).any():
        sets = _category_sets(joined, positions[categorical], column_of_split[categorical], columns, drafts)
    packed = PackedTrees(
        plans=np.empty(len(trees), PLAN),
        tests=np.empty(min(positions.size, len(trees) * MAX_EXITS), TEST),
        steps=np.empty(size, STEP),
        children=np.empty(size, np.uint32),
        values=np.empty(size, np.float32),
        node_ids=np.empty(size, np.int32),
        sets=sets,
        columns=columns,
    )
    _pack(joined.nodes, joined.node_starts, weights, drafts, np.zeros(size, np.int64), *packed[:6])
    return packed


def _category_sets(
    joined: JoinedTrees, positions: np.ndarray, column_of_split: np.ndarray, columns: np.ndarray, drafts: np.ndarray
) -> np.ndarray:
    """The sets of the splits at `positions`, with a bit for each key. Writes their addends and columns' limits."""
    firsts, lasts = joined.category_spans(positions)
    limits = np.zeros(columns.size, np.int64)
    words = lasts + 1 - firsts
    np.maximum.at(limits, column_of_split, words)
    # A set follows a word whose last bit is for the key 0, and is followed by zeros for the codes up to the limit.
    ends = 1 + np.cumsum(limits[column_of_split] + 2)
    starts = ends - limits[column_of_split] - 1
    if ends[-1] > MAX_SET_WORDS:
        raise ModelError("a tree has too many splits on categories with codes this large: they need over 512 MB")
    columns["limit"], drafts["addend"][positions] = 64 * limits, 64 * starts - 1
    sets = np.zeros(ends[-1], np.uint64)
    sets[0] = _CARRY_BITS
    sets[starts - 1] = (1 - joined.nodes["default_left"][positions]).astype(np.uint64) << np.uint64(63)
    within = np.arange(words.sum()) - np.repeat(np.cumsum(words) - words, words)
    sets[np.repeat(starts, words) + within] = joined.categories[np.repeat(firsts, words) + within]
    return sets


@inlined
def _ordered_children(node: np.record) -> tuple[int, int]:
    return (node.left, node.right) if node.default_left or node.category_words else (node.right, node.left)


@inlined
def _bound(node: np.record) -> int:
    key = rising_key(node.threshold)
    return uint32(key - 1) if node.default_left else uint32(~key)


@kernel
def _pack(
    nodes: np.ndarray,
    node_starts: np.ndarray,
    weights: np.ndarray,
    drafts: np.ndarray,
    heights: np.ndarray,
    plans: np.ndarray,
    tests: np.ndarray,
    steps: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    node_ids: np.ndarray,
) -> None:
    """Writes the arrays from `heights` on. `heights` is by node and arrives as zeros."""
    test = step = 0
    for tree in range(plans.size):
        plan, root = plans[tree], node_starts[tree]
        for at in range(node_starts[tree + 1] - 1, root - 1, -1):
            if nodes[at].left != NO_CHILD:
                heights[at] = 1 + max(heights[root + nodes[at].left], heights[root + nodes[at].right])
        plan.first_test, plan.first_step, plan.levels, plan.has_categories = test, step, 0, 0
        splits = _pack_top(plan, root, nodes, drafts, heights, tests, node_ids)
        plan.end_test = test = test + splits
        end = step + splits + 1
        while step < end:  # breadth first, with `node_ids` as the queue
            at = root + node_ids[step]
            node, packed = nodes[at], steps[step]
            values[step] = node.value * weights[tree]
            plan.levels = max(plan.levels, heights[at])
            if node.left == NO_CHILD:
                packed.column, packed.addend, children[step] = NUMERIC_SHIFT, 0, step
            else:
                packed.column, children[step] = drafts[at].column, end
                packed.addend = drafts[at].addend if node.category_words else ~_bound(node)
                plan.has_categories |= node.category_words > 0
                node_ids[end], node_ids[end + 1] = _ordered_children(node)
                end += 2
            step += 1


@subroutine
def _pack_top(
    plan: np.record,
    root: int,
    nodes: np.ndarray,
    drafts: np.ndarray,
    heights: np.ndarray,
    tests: np.ndarray,
    node_ids: np.ndarray,
) -> int:
    """Write a tree's tests and the ids of its exits, and return the number of tests.

    Opening the tallest exit each time leaves the shortest walk.
    """
    first, first_test = np.int64(plan.first_step), np.int64(plan.first_test)
    node_ids[first] = 0
    for splits in range(MAX_EXITS - 1):
        tallest = height = 0
        for position in range(splits + 1):
            at = root + node_ids[first + position]
            if heights[at] > height and not nodes[at].category_words:
                tallest, height = position, heights[at]
        if not height:
            return splits
        at = root + node_ids[first + tallest]
        for position in range(first + splits, first + tallest, -1):
            node_ids[position + 1] = node_ids[position]
        node_ids[first + tallest], node_ids[first + tallest + 1] = _ordered_children(nodes[at])
        for earlier in range(first_test, first_test + splits):  # the opened exit's bit becomes two
            keep = np.int64(tests[earlier].keep)
            tests[earlier].keep = (keep & ((2 << tallest) - 1)) | (keep >> tallest << (tallest + 1))
        test = tests[first_test + splits]
        test.column, test.bound, test.keep = drafts[at].column, _bound(nodes[at]), ~(1 << tallest)
    return MAX_EXITS - 1
