"""Scoring a block a few rows at a time, where each row has many results."""

from collections.abc import Iterator

import numpy as np

from gbcli.data.blocks import Block
from gbcli.runtime.threads import thread_count

PIECE_VALUES = 1 << 18  # for each thread


def pieces(block: Block, values_per_row: int) -> Iterator[tuple[slice, Block]]:
    """Cut a block so that a piece's results take some megabytes for each thread, however wide they are."""
    size = max(1, PIECE_VALUES * min(thread_count(), 8) // values_per_row)
    for first in range(0, block.rows, size):
        end = min(first + size, block.rows)
        yield slice(first, end), block if size >= block.rows else block.take(np.arange(first, end))
