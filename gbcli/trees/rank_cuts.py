"""Cuts of listed features in an MPI job. They need all of a feature's values, so each rank collects some features."""

import itertools

import numpy as np

from gbcli.runtime import ranks
from gbcli.trees.cuts import Cuts, cuts_of_sorted
from gbcli.trees.sorted_columns import SortedColumns, sort_spans

_ROW_BITS = np.uint64(0xFFFFFFFF)


def cuts_of_listed(listed: SortedColumns, weights: np.ndarray, max_bin: int) -> Cuts:
    """`listed` has no gaps between its features, and `weights` is empty if rows have none."""
    if ranks.count() > 1:
        listed, weights = _collect(listed, weights)
    features = listed.starts.size
    cuts = cuts_of_sorted(listed, weights, np.full(features, max_bin), np.zeros(features, np.int64))
    return Cuts(*map(np.concatenate, zip(*ranks.gather(cuts), strict=True)))


def _collect(listed: SortedColumns, weights: np.ndarray) -> tuple[SortedColumns, np.ndarray]:
    """All ranks' entries for this rank's run of the features, and a weight for each of their new row numbers.

    Entries are numbered as they arrive, which keeps equal values in the order of their rows.
    """
    lengths = listed.stops - listed.starts
    totals = lengths.copy()
    ranks.add_up(totals)
    inner = np.cumsum(totals).searchsorted(totals.sum() * np.arange(1, ranks.count()) // ranks.count())
    offsets, parts = np.concatenate(([0], np.cumsum(lengths))), []
    for first, last in itertools.pairwise([0, *inner, lengths.size]):
        entries = listed.entries[offsets[first] : offsets[last]]
        parts.append((lengths[first:last], entries, weights[entries & _ROW_BITS] if weights.size else weights))
    counts, arrived, arrived_weights = zip(*ranks.exchange(parts), strict=True)
    stops = np.cumsum(sum(counts))
    starts = stops - sum(counts)
    merged, cursors, numbered = np.empty(sum(part.size for part in arrived), np.uint64), starts.copy(), 0
    for count, entries in zip(counts, arrived, strict=True):
        places = np.repeat(cursors - (np.cumsum(count) - count), count) + np.arange(entries.size)
        merged[places] = entries & ~_ROW_BITS | np.arange(numbered, numbered + entries.size, dtype=np.uint64)
        cursors, numbered = cursors + count, numbered + entries.size
    sort_spans(merged, starts, stops)
    return SortedColumns(starts, stops, merged), np.concatenate(arrived_weights)
