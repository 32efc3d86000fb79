"""auc and aucpr where a set has groups: the plain mean over the groups for which they are defined, as in XGBoost."""

import math

import numpy as np

from gbcli.data.targets import Groups
from gbcli.metrics.metric import Score
from gbcli.metrics.sweep import WEIGHTS_OF_LABEL, precision_area
from gbcli.objectives.lists import Lists
from gbcli.objectives.ordering import descending_keys
from gbcli.runtime.parallel import parallel_kernel
from gbcli.runtime.sums import mean


def _mean_where_defined(areas: np.ndarray) -> float:
    defined = areas[~np.isnan(areas)]
    return mean(defined) if defined.size else math.nan


@parallel_kernel
def _write_concordances(
    task: int,
    _: int,
    tasks: np.ndarray,
    starts: np.ndarray,
    scores: np.ndarray,
    ideal_places: np.ndarray,
    counts: np.ndarray,
    areas: np.ndarray,
) -> None:
    """The share of a list's pairs that are in their ideal order, a tie counting half.

    `scores` and `ideal_places` are in rank order. `counts` starts as zeros, and becomes a Fenwick tree for each list
    of the ideal places of the rows with a higher score than the current one.
    """
    for group in range(tasks[task, 0], tasks[task, 1]):
        start, size = starts[group], starts[group + 1] - starts[group]
        concordant, first_tied = 0.0, start
        for place in range(start, start + size):
            while first_tied < place and scores[first_tied] != scores[place]:
                node = ideal_places[first_tied] - start + 1
                while node <= size:
                    counts[start + node - 1] += 1
                    node += node & -node
                first_tied += 1
            concordant += 0.5 * (place - first_tied)
            node = ideal_places[place] - start
            while node > 0:
                concordant += counts[start + node - 1]
                node -= node & -node
        areas[group] = concordant / (0.5 * size * (size - 1)) if size >= 3 else math.nan


def roc_by_group(groups: Groups, label: np.ndarray) -> Score:
    lists = Lists(groups)
    ideal_places = np.empty_like(lists.rows)
    ideal_places[lists.rank(label)] = np.arange(label.size)

    def score(prediction: np.ndarray) -> float:
        ranking = lists.rank(prediction[0])
        counts, areas = np.zeros(label.size, np.int32), np.empty(lists.count, np.float32)
        ranked = prediction[0][ranking], ideal_places[ranking]
        _write_concordances(len(lists.tasks), lists.tasks, lists.starts, *ranked, counts, areas)
        return _mean_where_defined(areas)

    return score


@parallel_kernel
def _write_precision_areas(
    task: int, _: int, tasks: np.ndarray, starts: np.ndarray, keys: np.ndarray, weights: np.ndarray, areas: np.ndarray
) -> None:
    for group in range(tasks[task, 0], tasks[task, 1]):
        areas[group] = precision_area(keys[starts[group] : starts[group + 1]], 32, weights)


def precision_by_group(groups: Groups, label: np.ndarray) -> Score:
    """Labels are 0 or 1."""
    lists, bit = Lists(groups), label.astype(np.uint8)

    def score(prediction: np.ndarray) -> float:
        keys, areas = descending_keys(prediction[0], bit)[lists.rank(prediction[0])], np.empty(lists.count, np.float32)
        _write_precision_areas(len(lists.tasks), lists.tasks, lists.starts, keys, WEIGHTS_OF_LABEL, areas)
        return _mean_where_defined(areas)

    return score
