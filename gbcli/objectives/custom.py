"""A user's own objective."""

from typing import Any

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.shares import of_all_rows
from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives.classification import is_probability
from gbcli.objectives.links import transform
from gbcli.objectives.objective import Objective
from gbcli.objectives.user_code import UserData, UserFunction, user_data
from gbcli.runtime import ranks

_DEFAULT_METRICS = {"logistic": "logloss", "softmax": "mlogloss"}


class Custom(Objective):
    """A saved model's objective is the bare word `custom`: enough to score with, and it runs no code."""

    row_bytes = 48
    name = "custom"

    def __init__(self, config: Config, classes: int = 0) -> None:
        self.link = config.link or "identity"
        self.default_metric = _DEFAULT_METRICS.get(self.link, "rmse")
        if self.link == "softmax" or config.num_class > 1:
            self.label_rule = LabelRule("classes")
            self.default_metric = "mlogloss" if self.link == "softmax" else "merror"
        elif self.link == "logistic":
            self.label_rule = LabelRule(
                "binary", is_probability, "link=logistic needs two classes, or labels from 0 to 1"
            )
        elif config.label_lower_bound is not None:
            self.label_rule, self.default_metric = LabelRule("bounds"), None
        super().__init__(config, classes)
        is_named = config.objective != self.name
        self._function = UserFunction(config, "objective", str(config.objective)) if is_named else None

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if self._function is None:
            raise self.config.error("objective", "to train with your own objective, name it as file.py:function")

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        """A user's function may look at any row, so in an MPI job rank 0 calls it on all of them."""
        data = self._once_for(targets, self._all_data)

        def gradients(margins: list[np.ndarray]) -> list[np.ndarray]:
            whole = np.concatenate(margins, axis=1)
            pairs = np.empty((*whole.shape, 2), np.float32)
            self._call(whole, data[0], round_number, pairs)
            return np.split(pairs, np.cumsum([part.shape[1] for part in margins])[:-1], axis=1)

        out[:] = ranks.deal(gradients, margin)

    @staticmethod
    def _all_data(targets: Targets) -> list[UserData]:
        """Empty except on rank 0."""
        data: list[UserData] = []
        of_all_rows(lambda whole: data.append(user_data(whole)), targets)
        return data

    def _call(self, margin: np.ndarray, data: UserData, round_number: int, out: np.ndarray) -> None:
        function = self._function
        assert function is not None
        returned = function(margin, data)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise function.error(f"must return a pair (grad, hess), not {type(returned).__name__}")
        for half, part in enumerate(("grad", "hess")):
            problem = _store(returned[half], out[:, :, half])
            if problem:
                raise function.error(f"returned a {part} {problem}, in round {round_number}")

    def _estimate_base_score(self, targets: Targets) -> float | np.ndarray:
        """Whatever makes the margin start at 0."""
        return 0.0 if self.link == "softmax" else transform(self.link, np.zeros((1, 1), np.float32))[0]


def _store(returned: Any, out: np.ndarray) -> str | None:
    """Copy into `out`, which is (outputs, rows), or say what is wrong."""
    outputs, rows = out.shape
    try:
        values = np.asarray(returned)
    except ValueError:
        return "that is not an array of numbers"
    if values.dtype.kind not in "fiub":
        return "that is not an array of numbers"
    if values.shape != (rows, outputs) and (outputs > 1 or values.shape != (rows,)):
        return f"of shape {values.shape}, where the margin has shape {(rows, outputs) if outputs > 1 else (rows,)}"
    with np.errstate(over="ignore"):
        out[:] = values.T
    if np.isfinite(out).all():
        return None
    output, row = np.argwhere(~np.isfinite(out))[0]
    return f"of {values.reshape(rows, outputs)[row, output]} at index {row}, which is not a finite float32"
