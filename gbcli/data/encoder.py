"""From cells or LibSVM entries to blocks in a schema's layout."""

import functools
import threading
from collections import Counter

import numpy as np

from gbcli.data.blocks import Block, DenseBlock, SparseBlock
from gbcli.data.cells import Cells, Column, Entries, as_words
from gbcli.data.columns import NOT_READ, listing
from gbcli.data.notation import Notation, quote, to_float32
from gbcli.data.numeric import checked_float32, strict_numbers
from gbcli.data.schema import Layout, Schema
from gbcli.data.vocabulary import UNKNOWN, Codes, look_up
from gbcli.runtime import ranks
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice

MANY_UNSEEN = 0.05  # of the rows, in any one column

SMALL_INDICES = 1 << 22  # LibSVM indices below this go in lookup tables; larger ones are sorted and searched


class FeatureColumns:
    """Reads the features of one table as numbers."""

    def __init__(self, layout: Layout, notation: Notation) -> None:
        self.layout, self.notation = layout, notation
        self._columns = np.array(layout.features, np.int64)
        self._feature_of = {column: feature for feature, column in enumerate(layout.features) if column != NOT_READ}

    def numbers(self, cells: Cells) -> np.ndarray:
        """float32 (features, rows), with NaN for each feature that came as words."""
        slots = np.where(self._columns == NOT_READ, -1, cells.slots[self._columns])
        came = np.flatnonzero(slots >= 0)
        if came.size == slots.size:
            in_one_run = slots.size and bool((np.diff(slots) == 1).all())
            values = to_float32(cells.numbers[slots[0] : slots[-1] + 1] if in_one_run else cells.numbers[slots])
        else:
            values = np.full((slots.size, cells.rows), np.nan, np.float32)
            values[came] = to_float32(cells.numbers[slots[came]])
        if (infinite := np.isinf(values)).any():
            feature = int(infinite[:, infinite.any(axis=0).argmax()].argmax())
            self.narrow(cells.numbers[slots[feature]], feature, cells)
        return blank_missing(values, self.notation)

    def narrow(self, numbers: np.ndarray, feature: int, cells: Cells) -> np.ndarray:
        return blank_missing(checked_float32(numbers, self.describe(feature), cells.lines), self.notation)

    def with_words(self, cells: Cells) -> list[int]:
        return [self._feature_of[column] for column in cells.words if column in self._feature_of]

    def column(self, cells: Cells, feature: int) -> Column:
        return cells.column(self.layout.features[feature])

    def describe(self, feature: int) -> str:
        return self.layout.describe(self.layout.features[feature])


def blank_missing(values: np.ndarray, notation: Notation) -> np.ndarray:
    for number in notation.missing_numbers:
        values[values == number] = np.nan
    return values


def present_entries(entries: Entries, notation: Notation, index_base: int) -> SparseBlock:
    """With `index_base` taken off the indices, and with NaN for every missing value."""
    block = entries.block
    if index_base and (zeros := np.flatnonzero(block.features == 0)).size:
        raise DataError("index 0 cannot occur with indexing_mode=1", entries.lines.at(block.row_of(int(zeros[0]))))
    features = block.features - np.uint32(index_base) if index_base else block.features
    return SparseBlock(block.starts, features, blank_missing(block.values, notation))


class Renumbering:
    """From LibSVM indices to positions among `indices`. Other indices are dropped."""

    def __init__(self, indices: np.ndarray) -> None:
        self._indices = indices
        self._table = None
        if indices.size and indices[-1] < SMALL_INDICES:
            self._table = np.full(int(indices[-1]) + 2, indices.size, np.uint32)
            self._table[indices] = np.arange(indices.size)

    def __call__(self, block: SparseBlock) -> SparseBlock:
        if not self._indices.size:
            return block.where(np.zeros(block.values.size, bool))
        if self._table is not None:
            positions = self._table.take(block.features, mode="clip")
            known = positions < self._indices.size
        else:
            positions = self._indices.searchsorted(block.features).astype(np.uint32)
            known = self._indices.take(positions, mode="clip") == block.features
        return SparseBlock(block.starts, positions, block.values).where(known)


class Encoder:
    """Encodes rows under a schema that is settled. It is shared between threads, and counts unseen categories."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        key_of = Notation(schema.decimal).key
        self._codes = {feature: Codes(values, key_of) for feature, values in schema.categories.items()}
        self._renumber = None if schema.indices is None else Renumbering(schema.indices)
        self._lock = threading.Lock()
        self._unseen: Counter[int] = Counter()
        self._examples: dict[int, str] = {}
        self._key_functions = functools.cache(lambda notation: functools.lru_cache(1 << 16)(notation.feature_key))

    def table_block(self, cells: Cells, features: FeatureColumns) -> Block:
        values, notation = features.numbers(cells), features.notation
        for feature in self._codes.keys() | features.with_words(cells):
            if features.layout.features[feature] == NOT_READ:
                continue
            column = features.column(cells, feature)
            if feature in self._codes:
                values[feature] = self._category_codes(feature, column, notation)
            else:
                numbers = strict_numbers(column, features.describe(feature), cells.lines, notation)
                values[feature] = features.narrow(numbers, feature, cells)
        return DenseBlock(values) if self._renumber is None else self._sparse(values)

    def _sparse(self, values: np.ndarray) -> SparseBlock:
        by_row = np.ascontiguousarray(values.T)
        present = ~np.isnan(by_row) if self._schema.written_zeros else np.abs(by_row) > 0
        starts = np.concatenate(([0], np.count_nonzero(present, axis=1).cumsum()))
        return SparseBlock(starts, np.nonzero(present)[1].astype(np.uint32), by_row[present])

    def entries_block(self, block: SparseBlock) -> Block:
        """`block` has LibSVM's indices, and may hold NaN."""
        if self._renumber is not None:
            return self._renumber(block.where(~np.isnan(block.values)))
        notation, count = Notation(missing=self._schema.missing), self._schema.feature_count
        is_zero = self._schema.layout is not None and 0 not in notation.missing_numbers
        values = np.full((count, block.rows), 0 if is_zero else np.nan, np.float32)
        block = block.where(block.features < count)
        values[block.features, block.entry_rows()] = block.values
        for feature in self._codes:
            values[feature] = self._category_codes(feature, values[feature], notation)
        values[list(self._schema.empty_features)] = np.nan
        return DenseBlock(values)

    def _category_codes(self, feature: int, column: Column, notation: Notation) -> np.ndarray:
        words = as_words(column)
        codes = look_up(words.spellings, self._codes[feature], self._key_functions(notation))[words.codes]
        if (unseen := codes == UNKNOWN).any():
            codes[unseen] = np.nan
            example = words.text(unseen.argmax())
            with self._lock:
                self._unseen[feature] += int(unseen.sum())
                self._examples[feature] = min(example, self._examples.get(feature, example))
        return codes

    def report_unseen(self, rows: int, where: str, strict: bool = False) -> None:
        """Of all the ranks, each of which gives its own `rows`."""
        counts, examples = zip(*ranks.gather((self._unseen, self._examples)), strict=True)
        unseen, rows = sum(counts, Counter[int]()), ranks.total(rows)
        if not unseen:
            return
        parts = [
            f"{self._schema.feature_name(feature)} in {count:,} of {rows:,} rows "
            f"(such as {quote(min(found[feature] for found in examples if feature in found))})"
            for feature, count in sorted(unseen.items(), key=lambda item: (-item[1], item[0]))
        ]
        if strict and max(unseen.values()) > MANY_UNSEEN * rows:
            raise DataError(f"too many unseen categories for --strict: {listing(parts, 5)}", where)
        notice(f"{where}: unseen categories were treated as missing: {listing(parts, 5)}")
