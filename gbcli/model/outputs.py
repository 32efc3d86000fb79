"""What `predict` can say about a row: each kind of output, with the names of its columns."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gbcli.data.blocks import Block
from gbcli.model.indices import feature_indices, index_count
from gbcli.model.linear import add_linear
from gbcli.model.model import Linear, Model
from gbcli.model.pieces import pieces
from gbcli.model.prediction import TreeScorer, starting_margin
from gbcli.objectives.links import transform
from gbcli.runtime.errors import ConfigError, ModelError

if TYPE_CHECKING:
    from gbcli.data.streaming import Batch

MAX_VALUES_PER_ROW = 1 << 22

Compute = Callable[[Block, np.ndarray], np.ndarray]


class Output(NamedTuple):
    """`compute(block, start)` gives an array (width, rows), and may overwrite the starting margin."""

    width: int
    names: Iterable[str]
    compute: Compute
    spellings: tuple[str, ...] = ()  # where given, the values are positions here


def batch_values(batches: Iterable["Batch"], model: Model, output: Output) -> Iterator[tuple[np.ndarray, list[Any]]]:
    """The output for each piece of each batch, with the piece's kept columns."""
    for whole, *offsets, kept in batches:
        for rows, block in pieces(whole, max(output.width, model.outputs)):
            parts = (None if column is None else column[..., rows] for column in offsets)
            start = starting_margin(model.intercept, block.rows, *parts)
            yield output.compute(block, start), [column[rows] for column in kept]


def margins(model: Model, name: str) -> Output:
    ensemble = model.ensemble
    add: Callable[[np.ndarray, list[Block]], None]
    if isinstance(ensemble, Linear):
        add = partial(add_linear, linear=ensemble)
    else:
        add = partial(TreeScorer(model.schema, ensemble.trees, ensemble.weights).add, outputs=ensemble.outputs)

    def compute(block: Block, margin: np.ndarray) -> np.ndarray:
        add(margin, [block])
        return margin

    if model.outputs == 1:
        return Output(1, [name], compute)
    prefix = "" if model.has_many_classes else f"{name}_"
    return Output(model.outputs, [prefix + output for output in model.output_names()], compute)


def values(model: Model, name: str) -> Output:
    if model.objective == "multi:softmax":
        return classes(model, name)
    margin = margins(model, name)
    return margin._replace(compute=lambda block, start: transform(model.link, margin.compute(block, start)))


def classes(model: Model, name: str, threshold: float | None = None) -> Output:
    """Of two classes, the positive one is chosen where the value is above `threshold`."""
    if model.has_many_classes:
        if threshold is not None:
            raise ConfigError(f"--threshold needs a binary objective, and this model has {model.objective}")
        margin = margins(model, name).compute
        return Output(1, [name], lambda block, start: margin(block, start).argmax(axis=0)[None], model.output_names())
    if model.schema.label_kind != "binary" and model.link != "logistic":
        raise ConfigError(f"a model trained with {model.objective} has no classes")
    cut = np.float32((0 if model.link == "identity" else 0.5) if threshold is None else threshold)
    if model.link != "identity" and not 0 <= cut <= 1:
        raise ConfigError("--threshold is a probability: from 0 to 1")
    value = values(model, name)
    spellings = model.schema.classes if len(model.schema.classes) == 2 else ("0", "1")
    return value._replace(
        compute=lambda block, start: (value.compute(block, start) > cut).view(np.int8), spellings=spellings
    )


def leaves(model: Model) -> Output:
    if isinstance(model.ensemble, Linear) or not model.ensemble.trees:
        raise ConfigError("this model has no trees, so it has no leaves")
    count, scorer = len(model.ensemble.trees), TreeScorer(model.schema, model.ensemble.trees)

    def compute(block: Block, _: np.ndarray) -> np.ndarray:
        ids = np.empty((count, block.rows), np.int32)
        scorer.write_leaves(ids, [block])
        return ids

    return Output(count, (f"tree_{tree}" for tree in range(count)), compute)


def explanations(model: Model, in_pairs: bool, used_only: bool) -> Output:
    """For each output, SHAP values for every feature index and the bias, or for every pair of those."""
    from gbcli.model.shap import Explainer

    explainer, schema, axes = Explainer(model), model.schema, 2 if in_pairs else 1
    used = explainer.features
    side = (used.size if used_only else index_count(schema)) + 1
    width = model.outputs * side**axes
    if width > MAX_VALUES_PER_ROW:
        advice = "" if used_only else f"; --used-features keeps to the {used.size} features that the model uses"
        raise ModelError(
            f"{side - 1} feature indices make {width} SHAP values a row, and the limit is {MAX_VALUES_PER_ROW}{advice}"
        )
    places = np.append(np.arange(used.size) if used_only else feature_indices(schema)[used], side - 1)
    explain = explainer.interactions if in_pairs else explainer.contributions

    def compute(block: Block, start: np.ndarray) -> np.ndarray:
        spread = np.zeros((model.outputs, *[side] * axes, block.rows), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # as a margin does, a value may become infinite
            spread[:, *np.ix_(*[places] * axes)] = explain(block, start)
        return spread.reshape(width, block.rows)

    def names() -> Iterator[str]:
        every = schema.names or (f"f{index}" for index in range(side - 1))
        features = [*(map(schema.feature_name, used.tolist()) if used_only else every), "bias"]
        for output in [f"{name}:" for name in model.output_names()] if model.outputs > 1 else [""]:
            yield from (output + "*".join(group) for group in product(features, repeat=axes))

    return Output(width, names(), compute)
