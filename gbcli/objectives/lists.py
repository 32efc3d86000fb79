"""Query groups as ranked lists. Ranking objectives and metrics both work on these."""

from collections.abc import Callable

import numpy as np
from numba import uint64

from gbcli.config.parameters import Config
from gbcli.data.targets import Groups
from gbcli.objectives.ordering import descending_keys, positions_of
from gbcli.runtime.lanes import LANES, count_above, load
from gbcli.runtime.parallel import parallel_kernel
from gbcli.runtime.threads import map_in_order, thread_count

_ROWS_PER_TASK = 2048
_LONGEST_COUNTED = 512  # beyond this, NumPy's sort beats counting
_LOWEST = np.float32(-np.inf)


def ndcg_labels(config: Config) -> tuple[Callable[[np.ndarray], np.ndarray], str]:
    """A test of the labels that have a gain, and its description."""
    if not config.ndcg_exp_gain:
        return lambda label: label >= 0, "of 0 or more"
    description = "that are whole numbers from 0 to 31 (or ndcg_exp_gain=false)"
    return lambda label: (label >= 0) & (label <= 31) & (label == np.floor(label)), description


def gains(label: np.ndarray, exponential: bool) -> np.ndarray:
    return np.ldexp(np.float32(1), label.astype(np.int32)) - 1 if exponential else label


class Lists:
    """List g takes the places `starts[g]` to `starts[g + 1]` of a ranking, which is an int64 vector of row numbers."""

    def __init__(self, groups: Groups) -> None:
        self.rows, self.starts = groups
        self.count = groups.size
        self.sizes = np.diff(self.starts)
        self.longest = int(self.sizes.max(initial=0))
        self._long = np.flatnonzero(self.sizes > _LONGEST_COUNTED).tolist()
        # A task is a range of lists. The longest go first: that balances the threads, and leaves the long lists to
        # the same workers every time, so that the others never touch the far end of their scratch space.
        firsts = np.flatnonzero(np.diff(self.starts[:-1] // _ROWS_PER_TASK, prepend=-1))
        ranges = np.stack((firsts, np.append(firsts, self.count)[1:]), axis=1)
        self.tasks = ranges[np.argsort(-np.maximum.reduceat(self.sizes, firsts), kind="stable")]

    def rank(self, score: np.ndarray) -> np.ndarray:
        """Each list's rows by descending float32 score, ties in file order."""
        ranking = np.empty_like(self.rows)
        shape = thread_count(), _LONGEST_COUNTED + LANES
        scratch = np.empty(shape, np.float32), np.empty(shape, np.int32)
        _rank_by_counting(len(self.tasks), self.tasks, self.starts, self.rows, score, *scratch, ranking)

        def sort_long(group: int) -> None:
            places = slice(self.starts[group], self.starts[group + 1])
            ranking[places] = self.rows[places][positions_of(np.sort(descending_keys(score[self.rows[places]])))]

        if self._long:
            list(map_in_order(sort_long, self._long))
        return ranking

    def totals(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[self.rows], self.starts[:-1], dtype=np.float64)

    def weights(self, row_weight: np.ndarray | None) -> np.ndarray | None:
        """A list weighs what each of its rows does, on average."""
        return None if row_weight is None else (self.totals(row_weight) / self.sizes).astype(np.float32)

    def discounts(self, cutoff: int | None = None) -> np.ndarray:
        """1 / log2(1 + position), from position 1 to the cut-off or the end of the longest list."""
        return 1 / np.log2(np.arange(min(cutoff or self.longest, self.longest)) + 2.0)

    def discounted_gains(self, ranking: np.ndarray, gain: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """For each list, the sum of gain times discount over as many positions as there are discounts."""
        sums = np.empty(self.count)
        _add_discounted_gains(len(self.tasks), self.tasks, self.starts, ranking, gain, discounts, sums)
        return sums


@parallel_kernel
def _rank_by_counting(
    task: int,
    worker: int,
    tasks: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    score: np.ndarray,
    scores: np.ndarray,
    tied: np.ndarray,
    ranking: np.ndarray,
) -> None:
    """A row's position is the number of higher scores, plus the rows before it that had the same number.

    That is quadratic, but has no branch to mispredict. `scores` and `tied` are scratch, a row for each worker.
    """
    for group in range(tasks[task, 0], tasks[task, 1]):
        start, size = uint64(starts[group]), uint64(starts[group + 1] - starts[group])
        if size > _LONGEST_COUNTED:
            continue
        for place in range(size):
            value = score[uint64(rows[start + place])]
            scores[worker, place] = value if value == value else _LOWEST  # NaN would give two rows one position
            tied[worker, place] = 0
        for place in range(size, size + uint64(LANES)):
            scores[worker, place] = _LOWEST
        for place in range(size):
            higher = 0
            for block in range(0, np.int64(size), LANES):
                higher += count_above(load(scores, worker, block), scores[worker, place])
            ranking[start + uint64(higher + tied[worker, uint64(higher)])] = rows[start + place]
            tied[worker, uint64(higher)] += 1


@parallel_kernel
def _add_discounted_gains(
    task: int,
    _: int,
    tasks: np.ndarray,
    starts: np.ndarray,
    ranking: np.ndarray,
    gain: np.ndarray,
    discounts: np.ndarray,
    sums: np.ndarray,
) -> None:
    for group in range(tasks[task, 0], tasks[task, 1]):
        start, size = starts[group], starts[group + 1] - starts[group]
        total = 0.0
        for position in range(size if size < discounts.size else discounts.size):
            total += gain[ranking[start + position]] * discounts[position]
        sums[group] = total
