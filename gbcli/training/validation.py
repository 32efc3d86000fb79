"""Scoring a config on rows that it does not train on: folds, or a watched set."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.metrics.metric import Metric
from gbcli.objectives.table import make_objective
from gbcli.training.boosting import Boosting
from gbcli.training.inputs import Inputs
from gbcli.training.job import rounds_to_add, starting_model
from gbcli.training.splits import fold_rows
from gbcli.training.stopping import BestRound

TRAIN, TEST = "train", "test"


class Split(NamedTuple):
    training: TrainingRows
    watchlist: dict[str, Dataset]  # the last set decides
    held: np.ndarray | None = None  # for a fold, the positions of its test rows in the whole data


class Round(NamedTuple):
    number: int  # from 0
    scores: dict[str, tuple[float, float]]  # the mean and the standard deviation over the splits
    is_best: bool  # so far
    is_last: bool


def refuse_earlier_model(config: Config) -> None:
    if config.model_in:
        message = "cross-validation cannot start from model_in, which may have learnt the labels of the held-out rows"
        raise config.error("model_in", message)


def scoring_metric(config: Config, metrics: Sequence[Metric]) -> Metric:
    if not metrics:
        raise config.error("eval_metric", "there is no metric to score with; set eval_metric")
    return metrics[-1]


def make_folds(inputs: Inputs, score_training: bool, single_use: bool) -> list[Split]:
    """Each fold is a data set of its own, so that its cuts and base score come from its training rows alone.

    The features of `inputs.dataset` are given up.
    """
    dataset, folds = inputs.dataset, []
    for trained, held in fold_rows(inputs.config, dataset, inputs.config.nfold):
        training = dataset.select(trained)
        watchlist = ({TRAIN: training} if score_training else {}) | {TEST: dataset.select(held)}
        folds.append(Split(TrainingRows(training, single_use), watchlist, np.flatnonzero(held)))
    for _ in dataset.blocks.drain():
        pass
    return folds


class Validation:
    """A model for each split, boosted in step so that early stopping can follow their mean."""

    def __init__(self, inputs: Inputs, splits: Sequence[Split]) -> None:
        config = inputs.config
        self.boostings: list[Boosting] = []
        for training, watchlist, _ in splits:
            # An objective keeps what it has prepared for one training set.
            objective = make_objective(config, training.dataset.schema)
            objective.check(training.dataset.targets)
            model, to_update = starting_model(inputs._replace(objective=objective), training.dataset)
            self.boostings.append(Boosting(config, model, objective, training, watchlist, to_update, runs=len(splits)))
        self.most_rounds = rounds_to_add(config, to_update)
        if not self.most_rounds:
            raise config.error("num_round", "num_round must be at least 1 for there to be a score")
        self.best = BestRound.of(config, scoring_metric(config, self.boostings[0].metrics))

    def rounds(self, time_is_up: Callable[[], bool] = lambda: False) -> Iterator[Round]:
        for done in range(1, self.most_rounds + 1):
            scores = [boosting.step() for boosting in self.boostings]
            values = np.array([[score.value for score in split] for split in scores])
            with np.errstate(invalid="ignore"):
                means, deviations = values.mean(axis=0).tolist(), values.std(axis=0).tolist()
            is_best = self.best.improves(done, means[-1])
            is_last = done == self.most_rounds or self.best.is_exhausted(done) or time_is_up()
            names = (score.name for score in scores[0])
            yield Round(done - 1, dict(zip(names, zip(means, deviations, strict=True), strict=True)), is_best, is_last)
            if is_last:
                return
