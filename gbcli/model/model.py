"""A trained model, as it is held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbcli.data.schema import Schema
from gbcli.model.tree import Tree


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
        count = self.round_starts[rounds]
        weights = None if self.weights is None else self.weights[:count]
        return Forest(self.trees[:count], self.outputs[:count], self.round_starts[: rounds + 1], weights)


@dataclass(eq=False)
class Linear:
    weights: np.ndarray  # float32 (outputs, features); a missing value counts as 0
    bias: np.ndarray  # float32 (outputs,)
    rounds: int = 0

    def first_rounds(self, rounds: int) -> "Linear":
        """A copy that counts so many rounds. The weights of earlier rounds are not kept, so these are the latest."""
        return Linear(self.weights.copy(), self.bias.copy(), rounds)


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
