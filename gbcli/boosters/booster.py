"""What the training loop asks of a booster."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gbcli.data.dataset import Dataset


class ScoredRows(NamedTuple):
    """A data set and its margins, float32 (outputs, rows)."""

    dataset: Dataset
    margin: np.ndarray


class Booster(Protocol):
    """It is made with margins that lack the model's ensemble, and from then on keeps the ensemble in them.

    Margins are a function of the ensemble alone, so that five rounds and five more equal ten.
    """

    def boost(self, round_number: int) -> None:
        """Add one round to the model and to all the margins."""


Watched = Sequence[ScoredRows]
