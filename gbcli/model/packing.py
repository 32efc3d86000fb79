"""Rearranging trees for the scoring kernel.

A tree is cut into a *top* of at most 31 numeric splits, and the at most 32 subtrees that hang from it, its *exits*,
numbered from left to right. The top is settled as in QuickScorer (Lucchese and others, 2015): a row starts with one
bit for each exit, every split that sends it right clears the bits of the exits on that split's left, and the lowest
bit that remains is where the row leaves. The splits can be tested in any order and need no lookup by row, so they
run on whole vectors of rows. Below the top, rows walk from step to step.

Values are read from a *tile*, which has a column of TILE_ROWS values for each feature that the trees use.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import float32

from gbcli.model.tree import NO_CHILD, JoinedTrees, Tree, join_trees
from gbcli.runtime.errors import ModelError
from gbcli.runtime.intrinsics import stack_array
from gbcli.runtime.jit import kernel, subroutine

TILE_ROWS = 64
MAX_EXITS = 32
SIGN_BIT = 1 << 31

# A split in a top. `keep` has the bits of the exits that a row may still take when it goes right.
TEST = np.dtype([("column", "u4"), ("threshold", "f4"), ("keep", "u4")], align=True)

# A node below a top. A row moves to `child + 1` if its value is at least `threshold`, and otherwise to `child`, so NaN
# takes the first child. Where that has to be the right one, `mode` is SIGN_BIT and the value is negated first.
# A leaf is its own child and has a NaN threshold.
# At a categorical split `mode` is where its set starts in `sets`, and `threshold` is a code above all in the set.
# Bit 0 of a set is for missing and bit c + 1 for code c; a row whose bit is set moves to `child + 1`.
STEP = np.dtype([("column", "u4"), ("threshold", "f4"), ("child", "u4"), ("mode", "u4")], align=True)

# One tree. Its tests that send missing values left come before `first_right`. Its exits are its first steps, and a
# leaf is at most `levels` steps below an exit.
PLAN = np.dtype(
    [(name, "u4") for name in ("first_test", "first_right", "end_test", "first_step", "levels", "has_categories")],
    align=True,
)


class PackedTrees(NamedTuple):
    plans: np.ndarray
    tests: np.ndarray
    steps: np.ndarray
    values: np.ndarray  # float32 by step: the leaf times its tree's weight
    node_ids: np.ndarray  # int32 by step
    sets: np.ndarray  # uint8
    features: np.ndarray  # int32, ascending: the feature in each column of the tile


def pack_trees(trees: Sequence[Tree], weights: np.ndarray) -> PackedTrees:
    joined = join_trees(trees)
    nodes = joined.nodes
    splits = nodes["left"] != NO_CHILD
    features = np.unique(nodes["feature"][splits])
    drafts = np.zeros(nodes.size, STEP)  # by node id, with `child` as room for the node's height
    drafts["column"] = features.searchsorted(nodes["feature"]) * TILE_ROWS
    drafts["threshold"] = nodes["threshold"]
    categorical = np.flatnonzero(splits & (nodes["category_count"] > 0))
    packed = PackedTrees(
        np.empty(len(trees), PLAN),
        np.empty(min(nodes.size, len(trees) * MAX_EXITS), TEST),
        np.empty(nodes.size, STEP),
        np.empty(nodes.size, np.float32),
        np.empty(nodes.size, np.int32),
        _category_sets(joined, categorical, drafts) if categorical.size else np.zeros(1, np.uint8),
        features,
    )
    _pack(nodes, joined.node_starts, weights, drafts, *packed[:5])
    return packed


def _category_sets(joined: JoinedTrees, splits: np.ndarray, drafts: np.ndarray) -> np.ndarray:
    """The bit sets of the categorical `splits`, after one empty byte. Points their `drafts` at them."""
    nodes = joined.nodes[splits]
    counts, bits = nodes["category_count"], joined.split_categories(splits) + 1
    beyond = bits[np.cumsum(counts) - 1].astype(np.int64)
    bounds = np.cumsum(np.concatenate(([1], (beyond + 1) // 8 + 1)))
    if bounds[-1] >= SIGN_BIT:
        raise ModelError("the category codes are so large that a few trees' splits would take over 2 GB")
    sets, starts = np.zeros(bounds[-1], np.uint8), bounds[:-1]
    drafts["mode"][splits], drafts["threshold"][splits] = starts, beyond
    sets[starts] = 1 - nodes["default_left"]
    np.bitwise_or.at(sets, np.repeat(starts, counts) + (bits >> 3), (1 << (bits & 7)).astype(np.uint8))
    return sets


@kernel
def _pack(
    nodes: np.ndarray,
    node_starts: np.ndarray,
    weights: np.ndarray,
    drafts: np.ndarray,
    plans: np.ndarray,
    tests: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    node_ids: np.ndarray,
) -> None:
    """Writes the last five arrays, and each node's height to `drafts.child`."""
    test = step = 0
    for tree in range(plans.size):
        plan, root = plans[tree], node_starts[tree]
        for at in range(node_starts[tree + 1] - 1, root - 1, -1):
            if nodes[at].left != NO_CHILD:
                drafts[at].child = 1 + max(drafts[root + nodes[at].left].child, drafts[root + nodes[at].right].child)
        plan.first_test, plan.first_step, plan.levels, plan.has_categories = test, step, 0, 0
        _pack_top(plan, root, nodes, drafts, tests, node_ids)
        end = step + plan.end_test - test + 1
        test = plan.end_test
        while step < end:
            node, draft, packed = nodes[root + node_ids[step]], drafts[root + node_ids[step]], steps[step]
            values[step] = node.value * weights[tree]
            plan.levels = max(plan.levels, draft.child)
            if node.left == NO_CHILD:
                packed.column, packed.threshold, packed.child, packed.mode = 0, np.nan, step, 0
            else:
                packed.column, packed.threshold, packed.child, packed.mode = (
                    draft.column,
                    draft.threshold,
                    end,
                    draft.mode,
                )
                node_ids[end], node_ids[end + 1] = node.left, node.right
                if draft.mode:
                    plan.has_categories = 1
                elif not node.default_left:  # x < t exactly when -x is at least the float after -t
                    packed.threshold, packed.mode = np.nextafter(-node.threshold, float32(np.inf)), SIGN_BIT
                    node_ids[end], node_ids[end + 1] = node.right, node.left
                end += 2
            step += 1


@subroutine
def _pack_top(
    plan: np.record, root: int, nodes: np.ndarray, drafts: np.ndarray, tests: np.ndarray, node_ids: np.ndarray
) -> None:
    """Writes a tree's tests and the ids of its exits. Opening the tallest exit each time leaves the shortest walk."""
    top, cleared = stack_array(MAX_EXITS, np.int64), stack_array(MAX_EXITS, np.int64)
    first = np.int64(plan.first_step)
    node_ids[first] = splits = 0
    while splits < MAX_EXITS - 1:
        tallest = height = 0
        for position in range(splits + 1):
            draft = drafts[root + node_ids[first + position]]
            if draft.child > height and not draft.mode:
                tallest, height = position, np.int64(draft.child)
        if not height:
            break
        at = root + node_ids[first + tallest]
        for position in range(first + splits, first + tallest, -1):
            node_ids[position + 1] = node_ids[position]
        node_ids[first + tallest], node_ids[first + tallest + 1] = nodes[at].left, nodes[at].right
        for split in range(splits):  # the opened exit's bit becomes two
            cleared[split] = (cleared[split] & ((2 << tallest) - 1)) | (cleared[split] >> tallest << (tallest + 1))
        top[splits], cleared[splits] = at, 1 << tallest
        splits += 1
    plan.end_test = plan.first_test + splits
    left, right = np.int64(plan.first_test), np.int64(plan.end_test)
    for split in range(splits):
        default_left = nodes[top[split]].default_left
        test, draft = tests[left if default_left else right - 1], drafts[top[split]]
        test.column, test.threshold, test.keep = draft.column, draft.threshold, ~cleared[split]
        left, right = left + default_left, right - 1 + default_left
    plan.first_right = left
