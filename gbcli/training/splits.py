"""Setting rows aside, for a holdout or for folds. Rows of one group, one `split_by` value or one time stay together."""

from collections.abc import Iterator

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.data.shares import for_own_rows
from gbcli.data.targets import LabelKind, Targets
from gbcli.runtime import budget, draws

_ROW_BYTES = 66  # the most memory that choosing the rows takes, for each


def _ordered_units(targets: Targets, label_kind: LabelKind, seed: int) -> tuple[np.ndarray, int]:
    """Each row's unit, and how many there are. Units are numbered by time or else shuffled within their classes."""
    budget.require(_ROW_BYTES * targets.rows, "setting rows aside", "A watchlist in a file of its own needs less.")
    ids = targets.group if targets.split_by is None else targets.split_by
    units = np.arange(targets.rows) if ids is None else np.unique(ids, return_inverse=True)[1]
    count = int(units.max()) + 1
    if targets.time is not None:
        latest = np.full(count, -np.inf)
        np.maximum.at(latest, units, targets.time)
        times, ranks = np.unique(latest, return_inverse=True)
        return ranks[units], times.size
    strata = np.zeros(count, np.int64)
    if label_kind in ("binary", "classes"):
        # A unit of several rows counts as its rarest class, which is the one that a split could run short of.
        classes = np.rint(targets.label).astype(np.int64)
        np.maximum.at(strata, units, np.argsort(np.argsort(-np.bincount(classes), kind="stable"))[classes])
    shuffled = np.argsort(draws.bits(draws.stream(seed, "split"), count))
    ranks = np.empty(count, np.int64)
    ranks[shuffled[np.argsort(strata[shuffled].astype(np.min_scalar_type(strata.max())), kind="stable")]] = np.arange(
        count
    )
    return ranks[units], count


def _time_cuts(units: np.ndarray, count: int, shares: np.ndarray) -> np.ndarray:
    """For each share of the rows, the number of earliest units that comes nearest, leaving some on each side."""
    sizes = np.bincount(units, minlength=count)
    return np.searchsorted(np.cumsum(sizes) - sizes / 2, shares * units.size).clip(1, count - 1)


def holdout_rows(config: Config, dataset: Dataset) -> np.ndarray:
    """A mask of the rows to set aside."""
    return for_own_rows(lambda targets: _held(config, targets, dataset.schema.label_kind), dataset.targets)


def _held(config: Config, targets: Targets, label_kind: LabelKind) -> np.ndarray:
    units, count = _ordered_units(targets, label_kind, config.seed)
    if targets.time is not None:
        held = units >= _time_cuts(units, count, np.array(1 - config.holdout))
    else:
        held = np.diff(np.floor(np.arange(count + 1) * config.holdout + 0.5))[units] > 0
    if held.all() or not held.any():
        side = "train on" if held.all() else "hold out"
        raise config.error(
            "holdout", f"holdout={config.holdout} of {count} rows, groups or times leaves none to {side}"
        )
    return held


def fold_rows(config: Config, dataset: Dataset, folds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of each fold's training and test rows. With a time, a fold trains only on what came before its test."""
    units, count = _ordered_units(dataset.targets, dataset.schema.label_kind, config.seed)
    parts = folds + (dataset.targets.time is not None)
    if count < parts:
        raise config.error("nfold", f"{folds} folds need at least {parts} rows, groups or times, and there are {count}")
    if dataset.targets.time is None:
        for fold in range(folds):
            yield units % folds != fold, units % folds == fold
        return
    steps = np.arange(1, parts)
    # Each part needs a time of its own, even where one time holds most of the rows.
    spare = np.maximum.accumulate(_time_cuts(units, count, steps / parts) - steps).clip(0, count - parts)
    cuts = [*(spare + steps), count]
    for fold in range(folds):
        yield units < cuts[fold], (units >= cuts[fold]) & (units < cuts[fold + 1])
