"""What the trainer asks of a loss."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives.links import intercept_of, transform
from gbcli.objectives.rowwise import Constants, write_derivatives
from gbcli.runtime.errors import DataError
from gbcli.runtime.jit import Kernel
from gbcli.runtime.sums import mean, total

Prepared = TypeVar("Prepared")


class Objective:
    """Margins are float32 (outputs, rows) and gradients float32 (outputs, rows, 2), both in C order.

    Constructing one checks its parameters and needs no data, except for the number of classes.
    """

    name: str
    default_metric: str | None
    link = "identity"
    label_rule = LabelRule()
    row_bytes = 0  # of memory that it takes for each row, beside the margins and the gradients
    constant_hessian = False  # the hessians do not change from round to round; they do vary with the rows' weights

    def __init__(self, config: Config, classes: int = 0) -> None:
        self.config = config
        self.outputs = classes if self.label_rule.kind == "classes" else 1
        self._prepared: tuple[Targets, Any] | None = None

    def check(self, targets: Targets) -> None:
        """Refuse a training set that this objective cannot learn from."""
        self.check_offsets(targets)
        if targets.weight is not None and not targets.weight.any():
            raise DataError("every row has a weight of 0, so there is nothing to learn from")

    def check_offsets(self, targets: Targets) -> None:
        """Refuse what could not be added to the margins of any set."""
        if targets.exposure is not None and self.link != "exp":
            raise self.config.error(
                "exposure",
                f"exposure needs an objective with a log link, such as count:poisson, and {self.name} has none",
            )
        if targets.base_margin is not None and len(targets.base_margin) != self.outputs:
            raise self.config.error(
                "base_margin",
                f"base_margin needs one value a row for each of the {self.outputs} outputs of {self.name}, "
                f"and has {len(targets.base_margin)}",
            )

    def check_base_score(self) -> None:
        scores = np.array(self.config.base_score, np.float32)
        if self.link == "logistic" and ((scores < 0) | (scores > 1)).any():
            raise self.config.error("base_score", f"base_score is a probability for {self.name}: from 0 to 1")
        if self.link == "exp" and (scores <= 0).any():
            raise self.config.error("base_score", f"base_score must be above 0 for {self.name}")

    def base_score(self, targets: Targets) -> np.ndarray:
        """The prediction before any round, for each output. For softmax it is a margin, as in XGBoost."""
        given = self.config.base_score
        if len(given) not in (0, 1, self.outputs):
            wanted = "one number" if self.outputs == 1 else f"one number, or one for each of the {self.outputs} outputs"
            raise self.config.error("base_score", f"base_score must be {wanted}, not {len(given)} numbers")
        return np.full(self.outputs, given or self._estimate_base_score(targets), np.float32)

    def intercept(self, base_score: np.ndarray) -> np.ndarray:
        """The margin that predicts `base_score`."""
        return intercept_of(self.link, base_score)

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        """Write each row's gradient and hessian, its weight included."""
        raise NotImplementedError

    def _estimate_base_score(self, targets: Targets) -> float | np.ndarray:
        """By default one Newton step from margins of 0."""
        step = np.full((1, 1), self._newton_step(targets, 0.0), np.float32)
        return transform(self.link, step)[0]

    def _newton_step(self, targets: Targets, start: float) -> float:
        margin = np.full((1, targets.rows), start, np.float32)
        if targets.exposure is not None:
            margin += np.log(targets.exposure)
        pairs = np.empty((1, targets.rows, 2), np.float32)
        self.write_gradients(margin, targets, 0, pairs)
        gradient, hessian = (total(np.ascontiguousarray(pairs[0, :, half])) for half in (0, 1))
        return -gradient / max(hessian, 1e-6)

    def _once_for(self, targets: Targets, prepare: Callable[[Targets], Prepared]) -> Prepared:
        """`prepare(targets)`, kept for as long as the same set keeps coming. An objective has one such preparation."""
        if self._prepared is None or self._prepared[0] is not targets:
            self._prepared = targets, prepare(targets)
        return self._prepared[1]


class RowObjective(Objective):
    """A loss of one output, whose derivatives need only the row's own margin and label."""

    derivatives: Kernel  # a static method: (margin, label, *constants) to (gradient, hessian)
    constants: Constants = ()
    scales_positives = False  # whether scale_pos_weight applies

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        write_derivatives(self.derivatives, margin[0], targets.label, self.row_weight(targets), self.constants, out)

    def row_weight(self, targets: Targets) -> np.ndarray | None:
        return self._once_for(targets, self._scaled_weight) if self._is_scaled else targets.weight

    @property
    def _is_scaled(self) -> bool:
        return self.scales_positives and self.config.scale_pos_weight != 1

    def _scaled_weight(self, targets: Targets) -> np.ndarray:
        factor = np.where(targets.label == 1, np.float32(self.config.scale_pos_weight), np.float32(1))
        return factor if targets.weight is None else factor * targets.weight


class MeanObjective(RowObjective):
    """A loss that the mean label minimises."""

    def _estimate_base_score(self, targets: Targets) -> float | np.ndarray:
        return super()._estimate_base_score(targets) if self._is_scaled else self._mean_label(targets)

    def _mean_label(self, targets: Targets) -> float:
        return mean(targets.label, targets.weight)
