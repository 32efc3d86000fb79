"""A model as text, JSON, Graphviz or CSV. Every format yields its text in pieces, and none recurses."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gbcli.data.schema import Schema
from gbcli.model.feature_map import Feature
from gbcli.model.indices import index_count, spread_by_index
from gbcli.model.model import Linear, Model
from gbcli.model.text import csv_lines, json_number, json_text, plain_or_quoted, shortest
from gbcli.model.tree import NO_CHILD, Tree
from gbcli.runtime.errors import ConfigError, ModelError

MAX_LINEAR_WEIGHTS = 1 << 26


class _Node(NamedTuple):
    """A node as all formats show it. A split with no threshold and no categories is an indicator."""

    id: int
    depth: int
    stats: dict[str, str]
    leaf: str | None = None
    name: str = ""
    threshold: str | None = None
    categories: list[str] | list[int] | None = None
    branches: dict[str, int] | None = None  # yes, no and missing

    @property
    def fields(self) -> dict[str, object]:
        return {**self.branches, **self.stats} if self.branches else {"leaf": self.leaf, **self.stats}


_Trees = Iterator[Iterator[_Node]]


def dump_model(model: Model, features: dict[int, Feature], layout: str, with_stats: bool) -> Iterator[str]:
    if isinstance(model.ensemble, Linear):
        return _dump_linear(model.ensemble, model, features, layout)
    trees = (_preorder(tree, model.schema, features, with_stats) for tree in model.ensemble.weighted_trees())
    if layout == "csv":
        return _csv(trees, model.ensemble.outputs, with_stats)
    writers: dict[str, Callable[[_Trees], Iterator[str]]] = {"text": _text, "json": _json, "dot": _dot}
    return writers[layout](trees)


def _preorder(tree: Tree, schema: Schema, features: dict[int, Feature], with_stats: bool) -> Iterator[_Node]:
    nodes = tree.nodes
    numbers = shortest(np.where(nodes["left"] == NO_CHILD, nodes["value"], nodes["threshold"]))
    stats = {name: shortest(nodes[name]) for name in ("gain", "cover") if with_stats}
    fields = nodes[["left", "right", "default_left", "feature", "threshold", "category_words"]].tolist()
    pending = [(0, 0)]
    while pending:
        at, depth = pending.pop()
        left, right, default_left, feature, threshold, category_words = fields[at]
        if left == NO_CHILD:
            yield _Node(at, depth, {"cover": stats["cover"][at]} if stats else {}, numbers[at])
            continue
        pending += (right, depth + 1), (left, depth + 1)
        name, kind = features[feature]
        yes, no = (right, left) if category_words or (kind == "i" and threshold <= 1) else (left, right)
        branches = {"yes": yes, "no": no, "missing": left if default_left else right}
        node = _Node(at, depth, {key: texts[at] for key, texts in stats.items()}, None, name, branches=branches)
        if category_words:
            codes, names = tree.categories_of(nodes[at]), schema.categories.get(feature)
            yield node._replace(categories=[names[code] for code in codes] if names else codes)
        elif kind == "i":
            yield node._replace(branches={"yes": yes, "no": no}) if branches["missing"] == no else node
        else:
            is_whole = kind == "int" and math.isfinite(threshold)
            yield node._replace(threshold=str(math.ceil(threshold)) if is_whole else numbers[at])


def _condition(node: _Node) -> str:
    name = plain_or_quoted(node.name, "<[]{}")
    if node.categories:
        return f"{name}:{{{','.join(plain_or_quoted(str(category), ',[]{}') for category in node.categories)}}}"
    return name if node.threshold is None else f"{name}<{node.threshold}"


def _text(trees: _Trees) -> Iterator[str]:
    for number, tree in enumerate(trees):
        yield f"booster[{number}]:\n"
        for node in tree:
            head = "\t" * node.depth + f"{node.id}:" + (f"[{_condition(node)}] " if node.branches else "")
            yield head + ",".join([f"{key}={value}" for key, value in node.fields.items()]) + "\n"


def _json_categories(node: _Node) -> str:
    return f"[{', '.join(json_text(item) if isinstance(item, str) else str(item) for item in node.categories or ())}]"


def _json(trees: _Trees) -> Iterator[str]:
    yield "["
    depth, separator = 0, "\n"  # the depth of the last node written, and what has to follow it
    for node in (node for tree in trees for node in tree):
        fields: dict[str, object] = {"nodeid": node.id}
        if node.branches:
            fields |= {"depth": node.depth, "split": json_text(node.name)}
            if node.categories or node.threshold:
                fields["split_condition"] = json_number(node.threshold or _json_categories(node))
            fields |= node.branches
        fields |= {key: json_number(text) for key, text in ({"leaf": node.leaf} | node.stats).items() if text}
        members = ", ".join([f'"{key}": {value}' for key, value in fields.items()])
        ending = ', "children": [' if node.branches else "}"
        yield f"{']}' * (depth - node.depth)}{separator}{'  ' * (node.depth + 1)}{{{members}{ending}"
        depth, separator = node.depth, "\n" if node.branches else ",\n"
    yield "]}" * depth + "\n]\n"


def _dot(trees: _Trees) -> Iterator[str]:
    """One graph for each tree."""
    for number, tree in enumerate(trees):
        yield f"digraph tree{number} {{\n"
        for node in tree:
            lines = [_condition(node) if node.branches else f"leaf={node.leaf}", *map("=".join, node.stats.items())]
            # Graphviz reads backslash escapes and HTML entities even in a quoted label.
            label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
            yield f'  {node.id} [label="{label}"{"" if node.branches else ", shape=box"}];\n'
            branches = node.branches or {}
            for child in dict.fromkeys(branches.values()):
                answers = ", ".join(answer for answer, target in branches.items() if target == child)
                yield f'  {node.id} -> {child} [label="{answers}"];\n'
        yield "}\n"


def _csv(trees: _Trees, outputs: list[int], with_stats: bool) -> Iterator[str]:
    named = ["yes", "no", "missing", "leaf", *(("gain", "cover") if with_stats else ())]
    yield csv_lines([["tree", "output", "node", "depth", "feature", "threshold", "categories", *named]])
    for number, tree in enumerate(trees):
        rows = []
        for node in tree:
            condition = node.name, node.threshold, _json_categories(node) if node.categories else None
            rows.append([number, outputs[number], node.id, node.depth, *condition, *map(node.fields.get, named)])
        yield csv_lines(rows)


def _dump_linear(linear: Linear, model: Model, features: dict[int, Feature], layout: str) -> Iterator[str]:
    if layout == "dot":
        raise ConfigError("a linear model has no trees to draw; use --format text, json or csv")
    if layout == "csv":
        yield csv_lines([["feature", "output", "weight"]])
        yield csv_lines([None, output, text] for output, text in enumerate(shortest(linear.bias)))
        for feature, (name, _) in features.items():
            yield csv_lines([name, output, text] for output, text in enumerate(shortest(linear.weights[:, feature])))
        return
    if index_count(model.schema) * model.outputs > max(MAX_LINEAR_WEIGHTS, linear.weights.size):
        raise ModelError(
            f"this layout has a line for every feature index, and they reach {index_count(model.schema) - 1}; "
            "--format csv lists only the features in use"
        )
    weights = spread_by_index(linear.weights.T, model.schema).ravel()
    runs = (shortest(weights[first : first + 65536]) for first in range(0, weights.size, 65536))
    if layout == "text":
        yield "\n".join(["booster[0]:", "bias:", *shortest(linear.bias), "weight:\n"])
        yield from ("\n".join(run) + "\n" for run in runs)
    else:
        yield f'[\n  {{"bias": [{", ".join(map(json_number, shortest(linear.bias)))}], "weight": ['
        yield from (", " * bool(at) + ", ".join(map(json_number, run)) for at, run in enumerate(runs))
        yield "]}\n]\n"
