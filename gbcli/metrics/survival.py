"""Metrics of survival times. They read margins, which are the logarithms of hazards or of times."""

import math

import numpy as np

from gbcli.data.targets import Targets
from gbcli.metrics.metric import Metric, Score, ScoredSet
from gbcli.objectives import failure_time
from gbcli.objectives.cox import RiskSets
from gbcli.objectives.objective import Objective
from gbcli.runtime.parallel import row_tasks
from gbcli.runtime.sums import mean


class CoxLikelihood(Metric):
    """The partial likelihood for each event. Weights play no part."""

    row_bytes = 46
    reads_margins = True

    def __init__(self, name: str, argument: float | None, objective: Objective) -> None:
        super().__init__(name, argument, objective)
        if objective.name not in ("survival:cox", "custom"):
            raise self.misfit(f"needs the objective survival:cox, not {objective.name}")

    def needs_whole_set(self, targets: Targets) -> bool:
        return True

    def prepare(self, scored: ScoredSet) -> Score:
        sets = RiskSets(scored.targets.label)
        events = np.flatnonzero(sets.is_event)

        def score(margin: np.ndarray) -> float:
            hazard, risk = sets.hazards_and_risks(margin[0])
            with np.errstate(all="ignore"):
                return mean(np.log(risk[events] / hazard[events]).astype(np.float32)) if events.size else math.nan

        return score


class FailureTimeLikelihood(Metric):
    reads_margins = needs_bounds = True

    def prepare(self, scored: ScoredSet) -> Score:
        labels = failure_time.bounded(self.config, scored.targets)

        def score(margin: np.ndarray) -> float:
            failure_time.write_losses(row_tasks(margin.size), margin[0], labels, scored.terms)
            return scored.mean(scored.terms)

        return score


class IntervalAccuracy(Metric):
    row_bytes = 18
    reads_margins = needs_bounds = maximize = True

    def prepare(self, scored: ScoredSet) -> Score:
        bounds = failure_time.bounded(self.config, scored.targets)[:2]
        with np.errstate(divide="ignore"):
            lower, upper = np.log(np.maximum(bounds, 0), dtype=np.float64)
        return lambda margin: scored.mean(np.logical_and(lower <= margin[0], margin[0] <= upper, out=scored.terms))
