"""Random trees and rows, and a slow, obvious scorer to hold the kernels to."""

import csv
from pathlib import Path

import numpy as np

from gbcli.data.blocks import DenseBlock, SparseBlock
from gbcli.data.schema import Schema
from gbcli.model.model import Forest, Model
from gbcli.model.tree import NO_CHILD, NODE, Tree

THRESHOLDS = np.array([-np.inf, -2, -1, -0.0, 0, 1e-45, 0.5, 1, 2, 3e38, np.inf], np.float32)


def random_tree(rng, splits, features, category_counts=None, chain=False):
    """`category_counts` maps each categorical feature to its number of codes."""
    nodes = np.zeros(2 * splits + 1, NODE)
    nodes["left"] = nodes["right"] = NO_CHILD
    nodes["value"], nodes["weight"] = rng.normal(size=(2, nodes.size))
    nodes["cover"][0] = 1000
    leaves, categories = [0], []
    for split in range(splits):
        node = nodes[leaves.pop(-1 - rng.integers(min(2, len(leaves))) if chain else rng.integers(len(leaves)))]
        node["left"], node["right"] = children = [2 * split + 1, 2 * split + 2]
        node["feature"], node["default_left"], node["gain"] = rng.integers(features), rng.integers(2), rng.random()
        share = rng.uniform(0.2, 0.8)
        nodes["cover"][children] = node["cover"] * share, node["cover"] * (1 - share)
        if count := (category_counts or {}).get(node["feature"]):
            bits = sum(1 << int(code) for code in rng.choice(count, rng.integers(1, count), replace=False))
            words = [bits >> shift & 2**64 - 1 for shift in range(0, bits.bit_length(), 64)]
            node["category_start"], node["category_words"] = len(categories), len(words)
            categories.extend(words)
        else:
            node["threshold"] = rng.choice(THRESHOLDS) if rng.random() < 0.5 else rng.normal()
        leaves += children
    return Tree(nodes, np.array(categories, np.uint64))


def model_of(trees, schema, objective="reg:squarederror", link="identity", outputs=1, weights=None):
    """A round has one tree for each output, and margins start at 0."""
    forest = Forest(trees, [at % outputs for at in range(len(trees))], list(range(0, len(trees) + 1, outputs)), weights)
    score = np.full(outputs, {"logistic": 0.5, "exp": 1}.get(link, 0), np.float32)
    schema = schema if isinstance(schema, Schema) else Schema(schema)
    return Model(schema, forest, objective, link, score, np.zeros(outputs, np.float32))


def random_rows(rng, rows, features, category_counts=None, missing=0.2):
    """float32 (rows, features), with many values that equal a threshold."""
    shape = (rows, features)
    table = np.where(rng.random(shape) < 0.5, rng.choice(THRESHOLDS[1:-1], shape), rng.normal(size=shape))
    for feature, count in (category_counts or {}).items():
        table[:, feature] = rng.integers(count, size=rows)
    table[rng.random(shape) < missing] = np.nan
    return table.astype(np.float32)


def as_block(table, sparse=False):
    if not sparse:
        return DenseBlock(np.ascontiguousarray(table.T))
    present = ~np.isnan(table)
    starts = np.concatenate(([0], np.cumsum(present.sum(axis=1))))
    return SparseBlock(starts, np.nonzero(present)[1].astype(np.uint32), table[present])


def next_node(tree, node, row):
    value = row[node["feature"]]
    if np.isnan(value):
        left = node["default_left"]
    elif node["category_words"]:
        word, bit = divmod(int(value), 64)
        is_code = value >= 0 and word < node["category_words"]
        left = not (is_code and int(tree.categories[node["category_start"] + word]) >> bit & 1)
    else:
        left = value < node["threshold"]
    return node["left"] if left else node["right"]


def leaf_of(tree, row):
    at = 0
    while tree.nodes[at]["left"] != NO_CHILD:
        at = next_node(tree, tree.nodes[at], row)
    return at


def leaves_of(trees, table):
    return np.array([[leaf_of(tree, row) for row in table] for tree in trees])


def write_table(path, rows, header=None):
    with Path(path).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header, *rows] if header else rows)
