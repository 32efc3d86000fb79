"""A trained model, as it is held in memory."""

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


@dataclass(eq=False)
class Linear:
    weights: np.ndarray  # float32 (outputs, features); a missing value counts as 0
    bias: np.ndarray  # float32 (outputs,)
    rounds: int = 0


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
