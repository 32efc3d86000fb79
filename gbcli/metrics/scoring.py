"""Scoring one set on several metrics, round after round."""

from collections.abc import Sequence

import numpy as np

from gbcli.data.shares import of_all_rows
from gbcli.data.targets import Targets
from gbcli.metrics.metric import Labels, Metric, Score, ScoredSet
from gbcli.objectives.links import transform
from gbcli.objectives.objective import Objective
from gbcli.runtime import ranks


class SetScorer:
    def __init__(self, metrics: Sequence[Metric], objective: Objective, targets: Targets, set_name: str) -> None:
        objective.check_offsets(targets)
        scored = ScoredSet(set_name, targets)
        classes = objective.outputs
        for metric in metrics:
            if objective.label_rule.kind == "classes":
                scored.require(metric.name, Labels("of a known class", lambda label: (label >= 0) & (label < classes)))
            if metric.labels:
                scored.require(metric.name, metric.labels)
        self._shape = objective.outputs, targets.rows
        self._scores = [(metric, metric.link, _prepare(metric, scored)) for metric in metrics]
        self._buffers = {metric.link: np.empty(self._shape, np.float32) for metric in metrics}

    def score(self, margin: np.ndarray) -> list[tuple[str, float]]:
        """Each metric's own name, without the set's, and its value for margins of float32 (outputs, rows)."""
        assert margin.shape == self._shape
        values = {link: transform(link, margin, buffer) for link, buffer in self._buffers.items()}
        results = [(metric, score(values[link])) for metric, link, score in self._scores]
        return [(metric.name, value) for metric, value in results]  # a user's metric names itself as it runs


def _prepare(metric: Metric, scored: ScoredSet) -> Score:
    """In an MPI job, a metric that needs the whole set is computed on rank 0, from gathered predictions."""
    if ranks.count() == 1 or not metric.needs_whole_set(scored.targets):
        return metric.prepare(scored)
    on_first: list[Score] = []
    of_all_rows(lambda whole: on_first.append(metric.prepare(ScoredSet(scored.name, whole))), scored.targets)
    return lambda values: ranks.decide(lambda parts: on_first[0](np.concatenate(parts, axis=1)), values)
