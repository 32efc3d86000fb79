"""A user's own metric."""

import math
from numbers import Real

import numpy as np

from gbcli.data.targets import Targets
from gbcli.metrics.metric import Metric, Score, ScoredSet
from gbcli.objectives.objective import Objective
from gbcli.objectives.user_code import UserFunction, user_data


class CustomMetric(Metric):
    """It goes by the function's name, until the function returns another."""

    row_bytes = 32
    outputs = "any"

    def __init__(self, function: UserFunction, objective: Objective) -> None:
        super().__init__(function.name, None, objective)
        self._function = function
        self._returned_name: str | None = None

    def needs_whole_set(self, targets: Targets) -> bool:
        return True

    def prepare(self, scored: ScoredSet) -> Score:
        data = user_data(scored.targets)

        def score(prediction: np.ndarray) -> float:
            value = self._function(prediction, data)
            if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
                self._rename(value[0])
                value = value[1]
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if not isinstance(value, Real):
                raise self._function.error(f"must return a number or a (name, number) pair, not {type(value).__name__}")
            if math.isnan(value):
                raise self._function.error(f"returned NaN on the set '{scored.name}'")
            return float(value)

        return score

    def _rename(self, name: str) -> None:
        if not name or not name.isprintable():
            raise self._function.error(f"returned the name {name!r}, which cannot be printed on one line")
        if self._returned_name not in (None, name):
            raise self._function.error(f"changed its name from '{self._returned_name}' to '{name}'")
        self.name = self._returned_name = name
