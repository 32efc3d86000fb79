"""A trained model, as it is held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbcli.config.kinds import show
from gbcli.config.parameters import PARAMETERS
from gbcli.data.schema import Schema
from gbcli.model.tree import NO_CHILD, Tree, join_trees
from gbcli.runtime.errors import ConfigError


@dataclass(eq=False)
class Forest:
    """Trees in training order. Round r holds `trees[round_starts[r]:round_starts[r + 1]]`."""

    trees: list[Tree] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)  # the margin that each tree adds to
    round_starts: list[int] = field(default_factory=lambda: [0])
    weights: np.ndarray | None = None  # DART: a float32 factor for each tree

    @property
    def rounds(self) -> int:
        return len(self.round_starts) - 1

    def add_round(self, trees: Sequence[Tree], outputs: Sequence[int]) -> None:
        """New trees weigh 1. The array of weights is replaced, so one that was taken earlier stays as it was."""
        self.trees += trees
        self.outputs += outputs
        if self.weights is not None:
            self.weights = np.concatenate((self.weights, np.ones(len(trees), np.float32)))
        self.round_starts.append(len(self.trees))

    def first_rounds(self, rounds: int) -> "Forest":
        """A forest that can grow on without changing this one."""
        return self.slice_rounds(0, rounds)

    def slice_rounds(self, first: int, end: int) -> "Forest":
        span = slice(self.round_starts[first], self.round_starts[end])
        starts = [start - span.start for start in self.round_starts[first : end + 1]]
        return Forest(
            self.trees[span], self.outputs[span], starts, None if self.weights is None else self.weights[span]
        )

    def weighted_trees(self) -> list[Tree]:
        """The trees with DART's weights multiplied into their leaves, which then hold what they add to the margin."""
        if self.weights is None:
            return self.trees
        trees = [Tree(tree.nodes.copy(), tree.categories) for tree in self.trees]
        for tree, weight in zip(trees, self.weights, strict=True):
            tree.nodes["value"] *= weight
        return trees

    def splits(self) -> np.ndarray:
        """The nodes of all trees that are not leaves."""
        nodes = join_trees(self.trees).nodes
        return nodes[nodes["left"] != NO_CHILD]

    def used_features(self) -> np.ndarray:
        return np.unique(self.splits()["feature"]).astype(np.int64)


@dataclass(eq=False)
class Linear:
    weights: np.ndarray  # float32 (outputs, features); a missing value counts as 0
    bias: np.ndarray  # float32 (outputs,)
    rounds: int = 0

    def first_rounds(self, rounds: int) -> "Linear":
        """A copy that counts so many rounds. The weights of earlier rounds are not kept, so these are the latest."""
        return Linear(self.weights.copy(), self.bias.copy(), rounds)

    def used_features(self) -> np.ndarray:
        return np.flatnonzero(self.weights.any(axis=0))


@dataclass(eq=False)
class Model:
    schema: Schema
    ensemble: Forest | Linear
    objective: str  # XGBoost's name, or "custom"
    link: str  # a key of `objectives.links.LINKS`
    base_score: np.ndarray  # float32 (outputs,), on XGBoost's scale
    intercept: np.ndarray  # float32 (outputs,): the margin before any round
    parameters: dict[str, Any] = field(default_factory=dict)  # the learning parameters, as JSON values
    history: dict[str, list[float]] = field(default_factory=dict)  # "set-metric" to its value after each round
    resume: dict[str, Any] | None = None  # in a checkpoint, the trainer's state as JSON values

    @property
    def outputs(self) -> int:
        return self.intercept.size

    @property
    def has_many_classes(self) -> bool:
        """Whether each output is a class."""
        return self.link == "softmax" or self.schema.label_kind == "classes"

    def unusual_parameters(self) -> dict[str, Any]:
        """The learning parameters that differ from their defaults."""
        known = {name: value for name, value in self.parameters.items() if name in PARAMETERS}
        return {name: value for name, value in known.items() if show(value) != show(PARAMETERS[name].default)}

    def with_rounds(self, first: int, end: int | None) -> "Model":
        """The model of rounds `first` to `end` - 1 alone, or to the last."""
        if isinstance(self.ensemble, Linear):
            raise ConfigError(
                "a linear model keeps only its last weights, so it cannot predict from some of its rounds"
            )
        rounds = self.ensemble.rounds
        end = rounds if end is None else end
        if not first < end <= rounds:
            raise ConfigError(f"the rounds {first}:{end} must be at least one round, all within 0:{rounds}")
        return replace(self, ensemble=self.ensemble.slice_rounds(first, end))

    def output_names(self) -> tuple[str, ...]:
        """The classes or the quantiles, or else the outputs' numbers."""
        quantiles = self.parameters.get("quantile_alpha") if self.objective == "reg:quantileerror" else None
        names = self.schema.classes if self.has_many_classes else quantiles
        fits = isinstance(names, list | tuple) and len(names) == self.outputs
        return tuple(map(str, names if names and fits else range(self.outputs)))
