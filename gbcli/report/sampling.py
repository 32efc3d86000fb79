"""The rows that a chart of points shows, so that the page stays small however large the data is."""

import numpy as np

from gbcli.runtime import draws

MOST_POINTS = 2000


def sample_mask(rows: int) -> np.ndarray:
    bits = draws.bits(draws.stream(0, "report"), rows)
    last = min(rows, MOST_POINTS) - 1
    return bits <= np.partition(bits, last)[last]


def sample_note(rows: int) -> str:
    return f" From a sample of {MOST_POINTS:,} of the {rows:,} rows." if rows > MOST_POINTS else ""
