"""Cox's proportional hazards, with Breslow's handling of ties. A label is a time, negative where it is censored."""

import math

import numpy as np

from gbcli.data.targets import Targets
from gbcli.objectives.objective import Objective
from gbcli.runtime.errors import DataError
from gbcli.runtime.jit import kernel
from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows


class RiskSets:
    """The rows in order of time. Every array here is in that order."""

    def __init__(self, label: np.ndarray) -> None:
        self.order = np.argsort(np.abs(label), kind="stable")
        self.is_event = label[self.order] > 0
        times = np.abs(label[self.order])
        self._first_tied = np.searchsorted(times, times)

    def hazards_and_risks(self, margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's e^margin, and the sum of that over the rows that last at least as long. Both are float64."""
        hazard, risk = np.empty((2, margin.size))
        _write_hazards(row_tasks(margin.size), margin, self.order, hazard)
        _write_risks(hazard, self._first_tied, risk)
        return hazard, risk


@parallel_kernel
def _write_hazards(task: int, _: int, margin: np.ndarray, order: np.ndarray, hazard: np.ndarray) -> None:
    start, stop = task_rows(task, order.size)
    for place in range(start, stop):
        hazard[place] = margin[order[place]]
    for place in range(start, stop):
        hazard[place] = math.exp(hazard[place])


@kernel
def _write_risks(hazard: np.ndarray, first_tied: np.ndarray, risk: np.ndarray) -> None:
    """Summed from the end, since subtracting from the total would leave the last rows only rounding error."""
    remaining = 0.0
    for place in range(hazard.size - 1, -1, -1):
        remaining += hazard[place]
        risk[place] = remaining
    for place in range(hazard.size):
        risk[place] = risk[first_tied[place]]


@kernel
def _turn_into_derivatives(hazard: np.ndarray, risk: np.ndarray, is_event: np.ndarray) -> None:
    """Replace hazards with gradients and risks with hessians. A row is at risk in every event up to its own time."""
    reciprocals = squares = 0.0
    for place in range(hazard.size):
        reciprocal = is_event[place] / risk[place]
        reciprocals += reciprocal
        squares += reciprocal * reciprocal
        expected = reciprocals * hazard[place]
        risk[place] = expected - squares * hazard[place] * hazard[place]
        hazard[place] = expected - is_event[place]


@parallel_kernel
def _scatter(task: int, _: int, gradient: np.ndarray, hessian: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    start, stop = task_rows(task, order.size)
    for place in range(start, stop):
        out[order[place], 0] = gradient[place]
        out[order[place], 1] = hessian[place] if hessian[place] > 0 else 0.0


class Cox(Objective):
    row_bytes = 34
    name = "survival:cox"
    link = "exp"
    default_metric = "cox-nloglik"

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if not (targets.label > 0).any():
            raise DataError("survival:cox needs at least one event, which is a label above 0; the others are censored")

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        sets = self._once_for(targets, lambda _: RiskSets(targets.label))
        vectors = sets.hazards_and_risks(margin[0])
        _turn_into_derivatives(*vectors, sets.is_event)
        _scatter(row_tasks(targets.rows), *vectors, sets.order, out[0])
        if targets.weight is not None:
            out[0, :, 0] *= targets.weight
            out[0, :, 1] *= targets.weight
