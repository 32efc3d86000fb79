"""The training rows as columns of codes, in the form that suits each feature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbcli.trees import paging
from gbcli.trees.sorted_columns import (
    SortedColumns,
)

# A NARROW or WIDE feature has a uint8 or uint16 code for every row. A LISTED one has entries for its present values.
NARROW, WIDE, LISTED = range(3)

FEATURE = np.dtype(
    [
        ("cut_start", "i8"),
        ("start", "i8"),  # the byte at which a coded feature's column begins
        ("kind", "i4"),
        ("bins", "i4"),  # codes of present values. The next code means missing.
        ("codes", "i4"),  # bins, and one more if any value is missing
        ("categorical", "i4"),
    ]
)


class Columns(NamedTuple):
    """`features` is a FEATURE array. The keys of `listed` are bins or, for the exact method, the values' own keys."""

    features: np.ndarray
    cuts: np.ndarray
    narrow: np.ndarray  # uint8: the coded columns, one after another
    wide: np.ndarray  # the same memory as uint16
    listed: SortedColumns
    exact: bool
    rows: int
    window: int  # 0, or the columns are on disk and so many bytes of them may be resident. See `paging`.
    pool: int  # bytes of memory that are left for histograms


def has_listed(columns: Columns) -> bool:
    """Whether any listed feature has a value, on this rank or another."""
    return bool(columns.listed.entries.size or columns.features["bins"][columns.features["kind"] == LISTED].any())


def code_widths(features: np.ndarray) -> np.ndarray:
    return np.where(features["kind"] == WIDE, 2, 1)


def place_codes(features: np.ndarray, coded: np.ndarray, rows: int, window: int) -> np.ndarray:
    """Room for columns of so many rows, whose starts are written to `features`."""
    sizes = code_widths(features[coded]) * rows
    sizes += sizes % 2
    features["start"][coded] = np.cumsum(sizes) - sizes
    return paging.empty(int(sizes.sum()) + 2, np.uint8, window)  # a narrow code may be read as half of a wide one


def make_stripe(columns: Columns, coded: np.ndarray) -> Columns:
    """Columns in memory for some rows of the `coded` features, in a quarter of the window."""
    features = columns.features.copy()
    rows = min(columns.rows, max(1, columns.window // 4 // max(8, int(code_widths(features[coded]).sum()))))
    codes = place_codes(features, coded, rows, 0)
    return columns._replace(features=features, narrow=codes, wide=codes.view(np.uint16), rows=rows, window=0)


def stripe_spans(
    columns: Columns, stripe: Columns, coded: np.ndarray, first_row: int, rows: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the ascending `coded` features, the bytes of so many rows in `columns`, and in the stripe."""
    widths = code_widths(columns.features[coded])
    starts, sizes = columns.features["start"][coded] + first_row * widths, rows * widths
    spans = np.column_stack((starts, stripe.features["start"][coded], sizes))
    for run in paging.in_turn(paging.divide(columns.window // 2, starts, starts + sizes)):
        for start, stripe_start, size in spans[run].tolist():
            yield columns.narrow[start : start + size], stripe.narrow[stripe_start : stripe_start + size]
