"""What the trainer asks of a metric."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import Targets
from gbcli.objectives.classification import is_probability, is_zero_or_one
from gbcli.objectives.objective import Objective
from gbcli.objectives.ranking import HOW_TO_GROUP
from gbcli.runtime.errors import DataError, GbcliError
from gbcli.runtime.sums import total, total_weight

Score = Callable[[np.ndarray], float]
Outputs = Literal["one", "classes", "one or classes", "any"]


class Argument(NamedTuple):
    """The number that may follow `@` in a metric's name."""

    description: str
    accepts: Callable[[float], bool]
    required: bool = False


class Labels(NamedTuple):
    description: str
    accepts: Callable[[np.ndarray], np.ndarray]


PROBABILITIES = Labels("from 0 to 1", is_probability)
ZERO_OR_ONE = Labels("of 0 and 1", is_zero_or_one)


class ScoredSet:
    """A labelled set, with what its metrics share."""

    def __init__(self, name: str, targets: Targets) -> None:
        self.name, self.targets = name, targets
        self._weight = total_weight(targets.weight, targets.rows)
        if not self._weight:
            raise DataError(f"every row of the set '{name}' has a weight of 0, so it cannot be scored")

    @cached_property
    def terms(self) -> np.ndarray:
        """Scratch space: a float32 for each row."""
        return np.empty(self.targets.rows, np.float32)

    def mean(self, terms: np.ndarray) -> float:
        return total(terms, self.targets.weight) / self._weight

    def require(self, metric_name: str, labels: Labels) -> None:
        refused = self.targets.label[~labels.accepts(self.targets.label)]
        if refused.size:
            raise DataError(
                f"the metric {metric_name} needs labels {labels.description}, "
                f"and the set '{self.name}' has the label {refused[0]:g}"
            )


class Metric:
    """Class attributes say what a metric needs; the table and the scorer enforce them."""

    maximize = False
    outputs: Outputs = "one"
    takes: Argument | None = None
    labels: Labels | None = None
    needs_probabilities = False
    needs_bounds = False
    reads_margins = False
    row_bytes = 0  # of memory that it takes for each row, beside the set's values and `terms`

    def __init__(self, name: str, argument: float | None, objective: Objective) -> None:
        self.name, self.argument, self.objective = name, argument, objective
        self.config: Config = objective.config

    @property
    def link(self) -> str:
        """What turns margins into the values that this metric reads."""
        if self.needs_probabilities and self.objective.name == "binary:logitraw":
            return "logistic"
        return "identity" if self.reads_margins else self.objective.link

    def prepare(self, scored: ScoredSet) -> Score:
        """The function from a set's values, float32 (outputs, rows), to the metric."""
        raise NotImplementedError

    def needs_whole_set(self, targets: Targets) -> bool:
        """False for a mean over rows or groups, to which each rank of an MPI job can add its own."""
        return False

    def refuse_lost_groups(self, scored: ScoredSet) -> None:
        """For a set without groups: under a ranking objective, scoring it as one list would mislead."""
        if self.objective.name.startswith("rank:"):
            raise DataError(f"{self.name} scores each query, and the set '{scored.name}' has no groups: {HOW_TO_GROUP}")

    def misfit(self, reason: str) -> GbcliError:
        return self.config.error("eval_metric", f"the metric {self.name} {reason}")
