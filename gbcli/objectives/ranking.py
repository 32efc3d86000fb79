"""The ranking objectives. They differ only in what a swap of two rows is worth; `pairs` has the kernels."""

import math
from typing import NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import LabelRule, Targets
from gbcli.objectives import pairs
from gbcli.objectives.classification import is_zero_or_one
from gbcli.objectives.elementary import single
from gbcli.objectives.lists import Lists, gains, ndcg_labels
from gbcli.objectives.objective import Objective
from gbcli.runtime import draws, ranks
from gbcli.runtime.errors import DataError
from gbcli.runtime.lanes import LANES
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.notices import notice
from gbcli.runtime.sums import mean
from gbcli.runtime.threads import thread_count

HOW_TO_GROUP = "name a column with group=, put qid: in LibSVM, or give the sizes in a .group file beside the data"


class _Prepared(NamedTuple):
    lists: Lists
    pairing: pairs.Pairing
    by_gain: np.ndarray


class _Ranking(Objective):
    row_bytes = 46
    _metric = "ndcg"
    _gain_cap = math.inf

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        self._samples = config.lambdarank_pair_method == "mean"
        self._pairs = config.lambdarank_num_pair_per_sample or (1 if self._samples else 32)
        self.default_metric = self._metric if self._samples else f"{self._metric}@{self._pairs}"

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if targets.groups is None:
            raise DataError(f"{self.name} ranks the rows of each query, and the data has no groups: {HOW_TO_GROUP}")
        rows, starts = targets.groups
        if np.isin(np.flatnonzero(np.diff(targets.label[rows])) + 1, starts).all():
            notice(f"no group has two different labels, so {self.name} has nothing to learn")

    def write_gradients(self, margin: np.ndarray, targets: Targets, round_number: int, out: np.ndarray) -> None:
        lists, pairing, by_gain = self._once_for(targets, self._prepare)
        width = pairing.position_terms.shape[1]
        tables = aligned_empty((min(thread_count(), len(lists.tasks)), pairs.FIELDS, width), np.float32)
        shared = len(lists.tasks), pairing, lists.rank(margin[0]), margin[0], tables
        if self._samples:
            key = draws.advanced(draws.stream(self.config.seed, "pairs", round_number), ranks.preceding(targets.rows))
            pairs.write_sampled_pairs(*shared, by_gain, np.empty_like(by_gain), key, out[0])
        else:
            pairs.write_top_pairs(*shared, out[0])

    def _estimate_base_score(self, targets: Targets) -> float:
        """Only differences between margins matter."""
        return 0.0

    def _prepare(self, targets: Targets) -> _Prepared:
        assert targets.groups is not None
        lists = Lists(targets.groups)
        by_gain = lists.rank(targets.label)
        gain, ideal = self._gains(targets.label, lists, by_gain)
        share = np.empty(targets.rows, np.float32)
        share[lists.rows] = gain[lists.rows] / np.repeat(np.where(ideal > 0, ideal, np.inf), lists.sizes)
        weight = lists.weights(targets.weight)
        terms = np.zeros((2, (lists.longest // LANES + 2) * LANES), np.float32)
        terms[0, : lists.longest], terms[1, : lists.longest] = self._position_terms(lists)
        pairing = pairs.Pairing(
            lists.tasks,
            lists.starts,
            share,
            terms,
            np.ones(lists.count, np.float32) if weight is None else weight / np.float32(mean(weight)),
            self._pairs,
            single(self._gain_cap),
            self._metric == "map",
            self.config.lambdarank_score_normalization,
            self.config.lambdarank_normalization,
        )
        return _Prepared(lists, pairing, by_gain)

    def _gains(self, label: np.ndarray, lists: Lists, ideal_ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gain, and what each list's gains are measured against."""
        raise NotImplementedError

    def _position_terms(self, lists: Lists) -> tuple[np.ndarray | float, np.ndarray | float]:
        """`leaving` and `arriving`, where they depend on the position alone."""
        return 1.0, 0.0


class Pairwise(_Ranking):
    name = "rank:pairwise"
    _gain_cap = 1.0

    def _gains(self, label: np.ndarray, lists: Lists, ideal_ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Numbering a list's distinct labels puts any two of them at least the cap apart."""
        drops = np.cumsum(np.diff(label[ideal_ranking], prepend=0) != 0)
        gain = np.empty_like(label)
        gain[ideal_ranking] = np.repeat(drops[lists.starts[:-1]], lists.sizes) - drops
        return gain, np.ones(lists.count)


class Ndcg(_Ranking):
    name = "rank:ndcg"

    def __init__(self, config: Config, classes: int = 0) -> None:
        super().__init__(config)
        accepts, description = ndcg_labels(config)
        self.label_rule = LabelRule("number", accepts, f"rank:ndcg needs labels {description}")

    def _gains(self, label: np.ndarray, lists: Lists, ideal_ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = gains(label, self.config.ndcg_exp_gain)
        discounts = lists.discounts(None if self._samples else self._pairs)
        return gain, lists.discounted_gains(ideal_ranking, gain, discounts)

    def _position_terms(self, lists: Lists) -> tuple[np.ndarray | float, np.ndarray | float]:
        return lists.discounts(), lists.discounts()


class AveragePrecision(_Ranking):
    name = "rank:map"
    label_rule = LabelRule("binary", is_zero_or_one, "rank:map needs labels of 0 and 1")
    _metric = "map"

    def _gains(self, label: np.ndarray, lists: Lists, ideal_ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return label, lists.totals(label)
