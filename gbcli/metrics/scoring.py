"""Scoring one set on several metrics, round after round."""

from collections.abc import Sequence

import numpy as np

from gbcli.data.targets import Targets
from gbcli.metrics.metric import Labels, Metric, ScoredSet
from gbcli.objectives.links import transform
from gbcli.objectives.objective import Objective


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
        self._scores = [(metric, metric.link, metric.prepare(scored)) for metric in metrics]
        self._buffers = {metric.link: np.empty(self._shape, np.float32) for metric in metrics}

    def score(self, margin: np.ndarray) -> list[tuple[str, float]]:
        """Each metric's own name, without the set's, and its value for margins of float32 (outputs, rows)."""
        assert margin.shape == self._shape
        values = {link: transform(link, margin, buffer) for link, buffer in self._buffers.items()}
        results = [(metric, score(values[link])) for metric, link, score in self._scores]
        return [(metric.name, value) for metric, value in results]  # a user's metric names itself as it runs
