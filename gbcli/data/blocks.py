"""Feature values for a run of rows. Readers yield these, and the trainer and the predictor consume them."""

from typing import Any, NamedTuple

import numpy as np


class DenseBlock(NamedTuple):
    """`values` is float32 (features, rows) in C order. NaN is missing, and a category is its code."""

    values: np.ndarray

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    def take(self, rows: np.ndarray) -> "DenseBlock":
        return DenseBlock(self.values.take(rows, axis=1))


class SparseBlock(NamedTuple):
    """Row r holds `features[starts[r]:starts[r + 1]]`, strictly ascending, with their finite `values`.

    The arrays are int64 (rows + 1), uint32 and float32, and `starts[0]` is 0. An absent feature is missing.
    Features are positions in the schema, not the indices written in the file.
    """

    starts: np.ndarray
    features: np.ndarray
    values: np.ndarray

    @property
    def rows(self) -> int:
        return self.starts.size - 1

    def take(self, rows: np.ndarray) -> "SparseBlock":
        lengths = np.diff(self.starts)[rows]
        starts = np.concatenate(([0], np.cumsum(lengths)))
        entries = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return SparseBlock(starts, self.features[entries], self.values[entries])

    def entry_rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.rows), np.diff(self.starts))

    def row_of(self, entry: int) -> int:
        return int(self.starts.searchsorted(entry, side="right")) - 1

    def where(self, keep: np.ndarray) -> "SparseBlock":
        """The same rows, with only the entries where the mask `keep` holds."""
        if keep.all():
            return self
        entries = np.flatnonzero(keep)
        return SparseBlock(entries.searchsorted(self.starts), self.features[entries], self.values[entries])


Block = DenseBlock | SparseBlock


def join_blocks(blocks: list[Any]) -> Block:
    """One block of the rows of several, which are all dense or all sparse."""
    if isinstance(blocks[0], DenseBlock):
        return DenseBlock(np.concatenate([block.values for block in blocks], axis=1))
    starts, features, values = zip(*blocks, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, starts)])
    return SparseBlock(np.cumsum(lengths), np.concatenate(features), np.concatenate(values))
