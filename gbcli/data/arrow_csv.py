"""Parsing a chunk of tidy CSV with PyArrow."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gbcli.data.cells import Cells, Lines, Request, Words, number_slots
from gbcli.data.notation import Notation

_TEXT = pa.dictionary(pa.int32(), pa.string())
_COLUMNS_AT_ONCE = 8192  # Arrow takes some 14 kB for each column that it converts


class _Conversion(NamedTuple):
    """Arrow's options for a table of the numeric columns and then the `text` columns."""

    options: Any
    text: list[int]
    numeric: np.ndarray


class _Part(NamedTuple):
    numeric: np.ndarray  # the columns in `numbers`
    numbers: np.ndarray
    words: dict[int, Words]


class ArrowParser:
    """A column that holds words in a chunk joins the request's `as_text` for that chunk."""

    def __init__(self, width: int, delimiter: str, request: Request, notation: Notation) -> None:
        self._names = [str(column) for column in range(width)]
        ordered, text = sorted(request.columns), request.as_text
        groups = [ordered[start : start + _COLUMNS_AT_ONCE] for start in range(0, len(ordered), _COLUMNS_AT_ONCE)]
        self._groups = [
            _Group(self._names, delimiter, group, set(group).intersection(text), notation) for group in groups or [[]]
        ]

    def parse(self, data: bytes, lines: Lines) -> Cells | None:
        """None unless the data is one row of the right width for each of `lines`."""
        parts = []
        for group in self._groups:
            if (part := group.parse(data, lines)) is None:
                return None
            parts.append(part)
        numbers = parts[0].numbers if len(parts) == 1 else np.concatenate([part.numbers for part in parts])
        slots = number_slots(len(self._names), np.concatenate([part.numeric for part in parts]))
        return Cells(lines, numbers, slots, {column: words for part in parts for column, words in part.words.items()})

    def close(self) -> None:
        pa.default_memory_pool().release_unused()


class _Group:
    """The columns that one call to Arrow converts."""

    def __init__(
        self, names: list[str], delimiter: str, columns: list[int], text: Collection[int], notation: Notation
    ) -> None:
        self._names = names
        self._delimiter, self._columns, self._notation = delimiter, columns, notation
        self._usual = self._conversion(text)

    def _conversion(self, text: Collection[int], infer: bool = False) -> _Conversion:
        numeric = sorted(set(self._columns).difference(text))
        types = {} if infer else dict.fromkeys(map(str, numeric), pa.float64())
        options = pyarrow.csv.ConvertOptions(
            column_types=types | dict.fromkeys(map(str, text), _TEXT),
            include_columns=[str(column) for column in (*numeric, *sorted(text))],
            null_values=[padding + word for word in self._notation.missing_words for padding in ("", " ")],
            decimal_point=self._notation.mark,
            check_utf8=False,
        )
        return _Conversion(options, sorted(text), np.array(numeric, np.int64))

    def _read(self, data: bytes, conversion: _Conversion) -> Any:
        """None if the rows or the cells do not fit."""
        reading = pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1)
        parsing = pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=b'"' in data)
        try:
            return pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, conversion.options)
        except pa.ArrowInvalid:
            return None

    def _attempts(self, data: bytes) -> Iterator[_Conversion]:
        yield self._usual
        if (inferred := self._read(data, self._conversion(self._usual.text, infer=True))) is not None:
            numeric = (pa.float64(), pa.int64(), pa.null())
            yield self._conversion([int(field.name) for field in inferred.schema if field.type not in numeric])
            yield self._conversion(self._columns)  # Arrow infers that 0x1F is an integer, but cannot make it a float

    def parse(self, data: bytes, lines: Lines) -> _Part | None:
        for conversion in self._attempts(data):
            if (table := self._read(data, conversion)) is not None:
                return _part(table, conversion) if table.num_rows == len(lines.numbers) else None
        return None


def _part(table: Any, conversion: _Conversion) -> _Part:
    batch, count = table.combine_chunks().to_batches()[0], conversion.numeric.size
    words = {column: Words.from_arrow(batch.column(count + slot)) for slot, column in enumerate(conversion.text)}
    if not count:
        return _Part(conversion.numeric, np.empty((0, batch.num_rows)), words)
    tensor = (batch.select(range(count)) if words else batch).to_tensor(null_to_nan=True, row_major=False)
    return _Part(conversion.numeric, tensor.to_numpy().T, words)
