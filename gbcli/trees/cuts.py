"""The thresholds that a feature may be split at, by XGBoost's rule: all its values if they are few, else quantiles."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import float32, uint32, uint64

from gbcli.data.blocks import DenseBlock
from gbcli.runtime import draws, ranks, sums
from gbcli.runtime.intrinsics import bits_of_float
from gbcli.runtime.jit import kernel
from gbcli.runtime.parallel import parallel_kernel, share_of, share_tasks
from gbcli.runtime.threads import map_in_order
from gbcli.trees.sorted_columns import SortedColumns, dense_entries, entry_key, entry_row, key_of, value_of

NO_WEIGHTS = np.empty(0, np.float32)
_SAMPLE_VALUES = 1 << 22  # the sample's size over all features, within these limits on its rows for each bin:
_SAMPLE_ROWS_PER_BIN = (32, 512)
_VALUES_PER_SORT = 1 << 17


class Cuts(NamedTuple):
    """Feature f has `counts[f]` bins, and the next as many `values`. A bin holds what is below its cut."""

    counts: np.ndarray
    values: np.ndarray


class Survey(NamedTuple):
    """By feature, over the rows of positive weight."""

    distinct: np.ndarray  # float32 (features, slots): hash sets of the values, NaN in free slots
    distinct_counts: np.ndarray  # counting stops once it passes max_bin
    largest_keys: np.ndarray  # 0 where no value is present
    has_missing: np.ndarray  # over all rows


@kernel
def _write_cuts(
    columns: SortedColumns, weights: np.ndarray, limits: np.ndarray, largest_keys: np.ndarray, cuts: Cuts
) -> None:
    """Write at most `limits[f]` cuts for each feature. The last lies above `largest_keys[f]` and all of `columns`."""
    written = 0
    for feature in range(limits.size):
        entries = columns.entries[columns.starts[feature] : columns.stops[feature]]
        total, distinct, previous = 0.0, 0, -1
        for entry in entries:
            weight = weights[entry_row(entry)] if weights.size else float32(1)
            if weight > 0:
                total += weight
                distinct += entry_key(entry) != previous
                previous = entry_key(entry)
        if not distinct and not largest_keys[feature]:
            continue
        largest = value_of(largest_keys[feature] if largest_keys[feature] > previous else previous)
        limit = limits[feature]
        # Cut k is the first value, above the last cut, through which the weight passes k shares of the total.
        share = total / limit if distinct > limit else 0.0
        running, count, previous = 0.0, 1, -1
        for entry in entries:
            weight = weights[entry_row(entry)] if weights.size else float32(1)
            running += weight
            if weight > 0 and previous < 0:
                previous = entry_key(entry)
            elif weight > 0 and entry_key(entry) != previous and count < limit and running > count * share:
                previous = entry_key(entry)
                cuts.values[written + count - 1] = value_of(previous)
                count += 1
        cuts.values[written + count - 1] = largest + (abs(largest) + float32(1e-5))
        cuts.counts[feature] = count
        written += count


def cuts_of_sorted(columns: SortedColumns, weights: np.ndarray, limits: np.ndarray, largest_keys: np.ndarray) -> Cuts:
    counts = np.zeros(limits.size, np.int64)
    values = np.empty(np.minimum(columns.stops - columns.starts + 1, limits).sum(), np.float32)
    _write_cuts(columns, weights, limits, largest_keys, Cuts(counts, values))
    return Cuts(counts, values[: counts.sum()])


@parallel_kernel
def _survey_block(
    task: int, _: int, tasks: int, values: np.ndarray, weights: np.ndarray, max_bin: int, survey: Survey
) -> None:
    """Add a share of the features of `values` (features, rows) to `survey`."""
    mask = uint64(survey.distinct.shape[1] - 1)
    first, last = share_of(values.shape[0], task, tasks)
    for feature in range(first, last):
        column, slots = values[feature], survey.distinct[feature]
        largest, missing = survey.largest_keys[feature], False
        for row in range(column.size):
            absent = column[row] != column[row]
            key = 0 if absent or (weights.size and weights[row] <= 0) else key_of(column[row])
            largest = key if key > largest else largest
            missing |= absent
        survey.largest_keys[feature] = largest
        survey.has_missing[feature] |= missing
        count = survey.distinct_counts[feature]
        for row in range(column.size):
            if count > max_bin:
                break
            value = column[row] + float32(0)
            slot = uint64(uint32(bits_of_float(value))) * uint64(0x9E3779B97F4A7C15) >> uint64(40) & mask
            if slots[slot] != value and value == value and not (weights.size and weights[row] <= 0):
                while slots[slot] == slots[slot] and slots[slot] != value:
                    slot = slot + uint64(1) & mask
                count += slots[slot] != value
                slots[slot] = value
        survey.distinct_counts[feature] = count


def _merged(surveys: list[Survey], max_bin: int) -> Survey:
    """One survey of all their rows. The values in a hash set can be surveyed as a block's would be."""
    first, tasks = surveys[0], share_tasks(len(surveys[0].distinct))
    largest_keys = np.max([survey.largest_keys for survey in surveys], axis=0)
    has_missing = np.any([survey.has_missing for survey in surveys], axis=0)
    for survey in surveys[1:]:
        _survey_block(tasks, tasks, survey.distinct, NO_WEIGHTS, max_bin, first)
    return first._replace(largest_keys=largest_keys, has_missing=has_missing)


def sample_size(features: int, max_bin: int) -> int:
    fewest, most = (max(max_bin, 256) * per_bin for per_bin in _SAMPLE_ROWS_PER_BIN)
    return min(max(_SAMPLE_VALUES // features, fewest), most)


def _slots(rows: int, max_bin: int) -> int:
    return 4 << min(max_bin - 1, rows).bit_length()


def bytes_per_feature(rows: int, size: int, max_bin: int) -> int:
    """What `cuts_of_dense` takes, with a sample of `size` rows."""
    return 4 * (min(rows, size) + _slots(rows, max_bin))


def _sample_rows(rows: int, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows drawn with chances in proportion to their weights, and the weight that each then stands for."""
    if ranks.total(rows) <= size:
        return np.arange(rows), weights
    total_weight = sums.total_weight(weights if ranks.total(weights.size) else None, rows)
    certain = total_weight / size  # a row this heavy is always drawn
    key, step = draws.advanced(draws.stream(0, "cuts"), ranks.preceding(rows)), 1 << 16
    pieces = [np.arange(0)]
    for first in range(0, rows, step):
        chances = weights[first : first + step] if weights.size else 1.0
        pieces.append(first + np.flatnonzero(draws.uniforms(key, min(step, rows - first), first) * certain < chances))
    chosen = np.concatenate(pieces)
    return chosen, np.maximum(weights[chosen], np.float32(certain)) if weights.size else weights


def cuts_of_dense(
    blocks: Iterable[DenseBlock], features: int, rows: int, weights: np.ndarray, max_bin: int, size: int
) -> tuple[Cuts, Survey]:
    """Cuts from one pass. A feature with at most `max_bin` values gets them all; the rest get a sample's quantiles."""
    slots = _slots(ranks.total(rows), max_bin)
    counters = (np.zeros(features, dtype) for dtype in (np.int64, np.int64, np.bool_))
    survey = Survey(np.full((features, slots), np.nan, np.float32), *counters)
    chosen, sample_weights = _sample_rows(rows, weights, size)
    sample, first_row, tasks = np.empty((features, chosen.size), np.float32), 0, share_tasks(features)
    for block in blocks:
        _survey_block(tasks, tasks, block.values, weights[first_row : first_row + block.rows], max_bin, survey)
        first, last = np.searchsorted(chosen, (first_row, first_row + block.rows))
        sample[:, first:last] = block.values.take(chosen[first:last] - first_row, axis=1)
        first_row += block.rows
    if ranks.count() > 1:
        survey = ranks.decide(lambda surveys: _merged(surveys, max_bin), survey)
        sample, sample_weights = (np.concatenate(ranks.gather(part), axis=-1) for part in (sample, sample_weights))

    is_sampled = survey.distinct_counts > max_bin
    # Missing values need a code too, and one bin fewer keeps the default's codes within a byte.
    limits = max_bin - (is_sampled & survey.has_missing & (max_bin == 256)).astype(np.int64)

    def cuts_of_run(run: np.ndarray) -> Cuts:
        values, row_weights = (sample, sample_weights) if is_sampled[run[0]] else (survey.distinct, NO_WEIGHTS)
        values = values[run[0] : run[-1] + 1]
        columns = dense_entries([DenseBlock(values)], *values.shape)
        columns.entries.reshape(values.shape).sort(axis=1)
        return cuts_of_sorted(columns, row_weights, limits[run], survey.largest_keys[run])

    longest_run = max(1, _VALUES_PER_SORT // max(sample.shape[1], slots))
    changes = np.flatnonzero((is_sampled[1:] != is_sampled[:-1]) | (np.arange(1, features) % longest_run == 0)) + 1
    counts, values = map(
        np.concatenate, zip(*map_in_order(cuts_of_run, np.split(np.arange(features), changes)), strict=True)
    )
    return Cuts(counts, values), survey
