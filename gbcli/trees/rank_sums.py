"""Histograms in an MPI job: each rank builds them from its own rows, and all ranks search their sums."""

from collections.abc import Callable

import numpy as np

from gbcli.runtime import ranks
from gbcli.trees.partition import SAMPLED, RowLists

_EXCHANGE_BYTES = 16 << 20
_MOST_AT_ONCE = 256


def exchange_slots(cells: int) -> int:
    """How many histograms are summed across the ranks at once."""
    return min(max(1, _EXCHANGE_BYTES // (16 * cells)), _MOST_AT_ONCE)


def with_total_sizes(lists: RowLists, first: int, last: int, all_rows: int) -> RowLists:
    """Lists to plan with, in which nodes `first` to `last` have all the ranks' rows. So all ranks plan alike."""
    sizes = np.diff(lists.spans[first:last, SAMPLED]).astype(np.int64)
    ranks.add_up(sizes)
    spans = np.zeros((last, 2, 2), np.int32)
    spans[first:, SAMPLED, 1:] = sizes // (1 + (all_rows >> 31))
    return lists._replace(spans=spans)


def run_across_ranks(
    jobs: np.ndarray,
    lists: RowLists,
    pool: np.ndarray,
    most_pieces: int,
    run: Callable[[np.ndarray, bool], None],
) -> None:
    """Turn jobs of whole nodes into building jobs on this rank's rows, and merging jobs on the sums.

    Job k of a run builds into slot k of `pool`. If threads share it, its further pieces take the slots after the run's.
    """
    step = exchange_slots(pool.shape[1])
    for merges in (jobs[first : first + step] for first in range(0, jobs.size, step)):
        starts, stops = lists.spans[merges["node"], SAMPLED].astype(np.int64).T
        sizes = stops - starts
        counts = np.maximum(1, -(-sizes // (sizes.sum() // most_pieces + 1)))
        owners = np.repeat(np.arange(merges.size), counts)
        pieces = np.arange(owners.size) - (np.cumsum(counts) - counts)[owners]
        builds = merges[owners]
        builds["start"], builds["stop"] = (
            starts[owners] + sizes[owners] * (pieces + k) // counts[owners] for k in (0, 1)
        )
        builds["slot"], builds["partial"] = np.where(pieces, merges.size + np.cumsum(pieces > 0) - 1, owners), 1
        run(builds, False)
        for slot, owner in enumerate(owners[pieces > 0], merges.size):
            pool[owner] += pool[slot]
        ranks.add_up(pool[: merges.size])
        merges["start"], merges["stop"] = np.arange(merges.size), np.arange(merges.size) + 1
        run(merges, True)
