"""Metrics of the top of each query's ranked list, averaged over the lists by their weights."""

from collections.abc import Callable

import numpy as np

from gbcli.data.targets import Groups, Targets
from gbcli.metrics.metric import ZERO_OR_ONE, Argument, Labels, Metric, Score, ScoredSet
from gbcli.objectives.lists import Lists, gains, ndcg_labels
from gbcli.objectives.objective import Objective
from gbcli.runtime.notices import notice
from gbcli.runtime.parallel import parallel_kernel
from gbcli.runtime.sums import mean

ListScores = tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]


class _ListMetric(Metric):
    """A list with nothing relevant scores 1, or 0 if the name ends in `-`."""

    row_bytes = 50
    maximize = True
    takes = Argument("a cut-off of 1 or more", lambda cutoff: cutoff >= 1 and cutoff.is_integer())
    labels: Labels | None = ZERO_OR_ONE

    def needs_whole_set(self, targets: Targets) -> bool:
        return targets.group is None

    def prepare(self, scored: ScoredSet) -> Score:
        lists = Lists(scored.targets.groups or self._one_group(scored))
        cutoff = int(min(self.argument or lists.longest, lists.longest))
        achieved, possible = self._list_scores(lists, scored.targets.label, cutoff)
        weight, has_relevant = lists.weights(scored.targets.weight), possible > 0
        values = np.full(lists.count, not self.name.endswith("-"), np.float32)

        def score(prediction: np.ndarray) -> float:
            np.divide(achieved(lists.rank(prediction[0])), possible, out=values, where=has_relevant)
            return mean(values, weight)

        return score

    def _list_scores(self, lists: Lists, label: np.ndarray, cutoff: int) -> ListScores:
        """What a ranking achieves in each list, and what that is divided by."""
        raise NotImplementedError

    def _one_group(self, scored: ScoredSet) -> Groups:
        self.refuse_lost_groups(scored)
        notice(f"the set '{scored.name}' has no groups, so {self.name} takes it as one list")
        return Groups(np.arange(scored.targets.rows), np.array([0, scored.targets.rows]))


class Ndcg(_ListMetric):
    def __init__(self, name: str, argument: float | None, objective: Objective) -> None:
        super().__init__(name, argument, objective)
        accepts, description = ndcg_labels(self.config)
        self.labels = Labels(description, accepts)

    def _list_scores(self, lists: Lists, label: np.ndarray, cutoff: int) -> ListScores:
        gain, discounts = gains(label, self.config.ndcg_exp_gain), lists.discounts(cutoff)
        ideal = lists.discounted_gains(lists.rank(label), gain, discounts)
        return lambda ranking: lists.discounted_gains(ranking, gain, discounts), ideal


class PrecisionAtCutoff(_ListMetric):
    def _list_scores(self, lists: Lists, label: np.ndarray, cutoff: int) -> ListScores:
        flat = np.ones(cutoff)
        return lambda ranking: lists.discounted_gains(ranking, label, flat), np.minimum(lists.sizes, cutoff)


@parallel_kernel
def _add_precisions(
    task: int,
    _: int,
    tasks: np.ndarray,
    starts: np.ndarray,
    ranking: np.ndarray,
    label: np.ndarray,
    cutoff: int,
    sums: np.ndarray,
) -> None:
    """For each list, the sum of the precision at each relevant position up to the cut-off."""
    for group in range(tasks[task, 0], tasks[task, 1]):
        hits = total = 0.0
        for position in range(min(cutoff, starts[group + 1] - starts[group])):
            relevance = label[ranking[starts[group] + position]]
            hits += relevance
            total += relevance * hits / (position + 1)
        sums[group] = total


class MeanAveragePrecision(_ListMetric):
    def _list_scores(self, lists: Lists, label: np.ndarray, cutoff: int) -> ListScores:
        def achieved(ranking: np.ndarray) -> np.ndarray:
            sums = np.empty(lists.count)
            _add_precisions(len(lists.tasks), lists.tasks, lists.starts, ranking, label, cutoff, sums)
            return sums

        return achieved, np.minimum(lists.totals(label), cutoff)


class FormerMeanAveragePrecision(MeanAveragePrecision):
    """As XGBoost 1.7 had it: any grade but 0 is relevant, and the cut-off does not limit the divisor."""

    labels = None

    def _list_scores(self, lists: Lists, label: np.ndarray, cutoff: int) -> ListScores:
        relevant = (label != 0).astype(np.float32)
        return super()._list_scores(lists, relevant, cutoff)[0], lists.totals(relevant)
