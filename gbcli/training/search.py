"""Trying settings one after another, on data that is read, split and binned once."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.kinds import show
from gbcli.config.loading import override, without
from gbcli.config.parameters import SEARCH, Config, keys_of
from gbcli.config.search_space import Space
from gbcli.metrics.table import make_metrics
from gbcli.runtime.errors import DataError, GbcliError
from gbcli.runtime.notices import notice
from gbcli.training.checks import check_training_config
from gbcli.training.cross_validation import read_for_folds
from gbcli.training.inputs import ProgressBar, file_identity, read_inputs
from gbcli.training.job import stopping_set, with_holdout
from gbcli.training.journal import Journal, Result
from gbcli.training.proposals import propose
from gbcli.training.stopping import BestRound, deadline
from gbcli.training.validation import Split, Validation, make_folds, scoring_metric


class Trial(NamedTuple):
    number: int  # from 1
    settings: dict[str, Any]
    result: Result
    loss: float  # the score, negated if higher is better


def uses_folds(config: Config) -> bool:
    """Without `nfold`, a search is scored on the holdout or the watchlist if either has rows of its own."""
    others = [
        paths for paths in (config.watchlist or {}).values() if file_identity(paths) != file_identity(config.data)
    ]
    return config.given("nfold") or not (config.holdout or others)


class Search:
    def __init__(self, config: Config, space: Space, journal_path: str | None, progress_bar: ProgressBar) -> None:
        self._config, self._progress_bar = config, progress_bar
        self.uses_folds = uses_folds(config)
        self.count, self._proposals = propose(space, config)
        self.trials: list[Trial] = []
        self._inputs = inputs = (read_for_folds if self.uses_folds else read_inputs)(config, progress_bar)
        metric = scoring_metric(inputs.config, make_metrics(inputs.config, inputs.objective))
        self._sign = -1 if BestRound.of(config, metric).maximize else 1
        self._journal = Journal(journal_path, inputs)
        if self.uses_folds:
            self._splits, scorer = make_folds(inputs, score_training=False, single_use=False), f"{config.nfold} folds"
        else:
            training, watchlist = with_holdout(inputs)
            name = stopping_set(config, training, watchlist, "tune")
            self._splits, scorer = [Split(TrainingRows(training), {name: watchlist[name]})], f"the set '{name}'"
        notice(f"{self.count} trial{'s' * (self.count > 1)}, scored by {metric.name} on {scorer}")

    def run(self) -> Iterator[Trial]:
        """Each trial as it ends. One that fails is passed over, unless all do."""
        time_is_up, failure = deadline(self._config.time_limit), None
        for number, (settings, tell) in enumerate(self._proposals, 1):
            try:
                result = self._result(override(self._inputs.config, **settings), f"trial {number} of {self.count}")
            except GbcliError as error:
                notice(f"trial {number} failed with {describe(settings)}: {error}")
                failure = failure or copy.copy(error)  # without the traceback, which holds the trial's memory
                tell(math.nan)
            else:
                self.trials.append(Trial(number, settings, result, self._sign * result.score))
                tell(self.trials[-1].loss)
                yield self.trials[-1]
            if number < self.count and time_is_up():
                notice(f"time_limit reached after {number} of {self.count} trials; the same command goes on from there")
                break
        else:
            self._journal.remove()
        if failure and not self.trials:
            raise failure

    def _result(self, config: Config, description: str) -> Result:
        if result := self._journal.find(config):
            notice("trials that have been run before are not run again")
            return result
        check_training_config(config)
        validation = Validation(self._inputs._replace(config=config), self._splits)
        with self._progress_bar(description) as progress:
            for latest in validation.rounds():
                metric, (mean, deviation) = list(latest.scores.items())[-1]
                if latest.is_best:
                    result = Result(metric, mean, deviation, latest.number + 1)
                progress(latest.number + 1, validation.most_rounds)
        if result is None:
            raise DataError(f"{metric} was never a number")
        self._journal.add(config, result)
        return result

    def ranking(self) -> list[Trial]:
        """The best first, and of equals the earliest."""
        return sorted(self.trials, key=lambda trial: trial.loss)

    def config_for(self, trial: Trial) -> Config:
        """What trains the trial's model. The folds covered every row, so after them no holdout would be unseen."""
        spent = [*keys_of(SEARCH), "early_stopping_rounds", "time_limit", *(("holdout", "refit") * self.uses_folds)]
        return override(without(self._config, spent), **trial.settings | {"num_round": trial.result.rounds})


def describe(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in settings.items())
