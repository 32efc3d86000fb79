"""What the training loop asks of a booster."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.objectives.objective import Objective


class ScoredRows(NamedTuple):
    """A data set and its margins, float32 (outputs, rows)."""

    dataset: Dataset
    margin: np.ndarray


class Task(NamedTuple):
    """What a booster learns from, and the margins that it keeps up to date."""

    config: Config
    objective: Objective
    training: ScoredRows
    watched: Sequence[ScoredRows]  # the other sets
    scores_training: bool = True  # whether the metrics read the training margins too


class Booster(Protocol):
    """It is made with margins that lack the model's ensemble, and from then on keeps the ensemble in them.

    Margins are a function of the ensemble alone, so that five rounds and five more equal ten.
    """

    def boost(self, round_number: int) -> None:
        """Add one round to the model and to all the margins."""
