"""A whole cross-validation: the rounds of all folds, and the predictions that each makes for its held-out rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbcli.config.loading import override, without
from gbcli.config.parameters import Config
from gbcli.model.model import Model
from gbcli.runtime.notices import notice, timed
from gbcli.training.inputs import Inputs, ProgressBar, read_inputs
from gbcli.training.stopping import deadline
from gbcli.training.validation import TEST, Round, Validation, make_folds, refuse_earlier_model


class Outcome(NamedTuple):
    best: Round | None  # None if the deciding metric was never a number
    model: Model  # the first fold's
    margin: np.ndarray | None  # with `oof_out`: float32 (outputs, input rows), NaN for one that no fold held out


def read_for_folds(config: Config, progress_bar: ProgressBar) -> Inputs:
    refuse_earlier_model(config)
    if unused := [key for key in ("holdout", "watchlist") if getattr(config, key)]:
        notice(f"the folds take the place of {' and '.join(unused)}, and cover all rows of the data")
    with timed("reading"):
        return read_inputs(override(without(config, ("holdout", "refit")), watchlist={}), progress_bar)


def cross_validate(config: Config, on_round: Callable[[Round], None], progress_bar: ProgressBar) -> Outcome:
    """Out-of-fold margins are those of the best round with early stopping, and of the last without."""
    inputs = read_for_folds(config, progress_bar)
    with timed("splitting"):
        folds = make_folds(inputs, score_training=True, single_use=True)
    validation, best = Validation(inputs, folds), None
    shape = inputs.objective.outputs, inputs.dataset.rows
    margin = np.full(shape, np.nan, np.float32) if config.oof_out else None
    with timed("boosting"), progress_bar("cross-validating") as progress:
        for latest in validation.rounds(deadline(config.time_limit)):
            best = latest if latest.is_best else best
            is_kept = latest.is_best if config.early_stopping_rounds and best else latest.is_last
            if margin is not None and is_kept:
                for fold, boosting in zip(folds, validation.boostings, strict=True):
                    margin[:, fold.held] = boosting.watched[TEST].margin
            on_round(latest)
            progress(latest.number + 1, validation.most_rounds)
    if latest.number + 1 < validation.most_rounds and not validation.best.is_exhausted(latest.number + 1):
        notice(f"time_limit reached after {latest.number + 1} rounds")
    if margin is not None and inputs.dataset.gaps is not None:
        margin = np.insert(margin, inputs.dataset.gaps, np.nan, axis=1)
    return Outcome(best, validation.boostings[0].model, margin)
