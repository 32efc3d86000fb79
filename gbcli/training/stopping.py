"""Early stopping, and the time limit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from gbcli.config.parameters import Config
from gbcli.metrics.metric import Metric
from gbcli.runtime import ranks


def deadline(seconds: float | None) -> Callable[[], bool]:
    """A function that tells whether so many seconds have passed since now, on any rank."""
    end = time.monotonic() + (seconds or math.inf)
    return lambda: bool(seconds and ranks.total(time.monotonic() > end))


@dataclass
class BestRound:
    """Follows one score. `rounds` counts those up to and including the best, and is None until a score is a number."""

    patience: int
    maximize: bool
    rounds: int | None = None
    value: float = math.nan

    @staticmethod
    def of(config: Config, metric: Metric) -> "BestRound":
        return BestRound(config.early_stopping_rounds, metric.maximize if config.maximize is None else config.maximize)

    def improves(self, rounds: int, value: float) -> bool:
        """Take the score after `rounds` rounds. Only a strict improvement counts."""
        if math.isnan(value) or (
            self.rounds is not None and (value <= self.value if self.maximize else value >= self.value)
        ):
            return False
        self.rounds, self.value = rounds, value
        return True

    def is_exhausted(self, rounds: int) -> bool:
        return self.patience > 0 and self.rounds is not None and rounds - self.rounds >= self.patience
