"""Parquet files. A value means what its text would in a CSV file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gbcli.data.cells import Cells, Lines, Request, Result, Table, Words, number_slots
from gbcli.data.limits import MAX_COLUMNS
from gbcli.data.notation import DAY_OF_1970, SECONDS_PER_DAY, clean
from gbcli.data.sources import Source
from gbcli.runtime.errors import DataError
from gbcli.runtime.threads import map_in_order

_CELLS_PER_BATCH = 1 << 18
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ParquetTable(Table):
    def __init__(self, source: Source, file: IO[bytes]) -> None:
        self.name, self._source = source.name, source
        with self._reading():
            self._file = pyarrow.parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False)
            self._fields = list(self._file.schema_arrow)
        self.header = tuple(clean(field.name) for field in self._fields)
        self.width = len(self._fields)
        if self.width > MAX_COLUMNS:
            raise DataError(f"more than the limit of {MAX_COLUMNS:,} columns", self.name)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"cannot read as Parquet; it may be truncated or damaged ({error})", self.name) from None

    def read(self, request: Request, finish: Callable[[Cells], Result]) -> Iterator[Result]:
        columns = sorted(request.columns)
        for field in (self._fields[column] for column in columns):
            if pa.types.is_nested(field.type):
                raise DataError(f"column '{field.name}' holds {field.type}; leave it out with `ignore`", self.name)
        numeric = [
            column for column in columns if column not in request.as_text and _is_numeric(self._fields[column].type)
        ]
        slots = number_slots(self.width, numeric)

        def work(item: tuple[int, Any]) -> Result:
            first, batch = item
            numbers, words = np.empty((len(numeric), batch.num_rows)), {}
            with self._reading():
                for column in columns:
                    array = batch.column(self._fields[column].name)
                    if slots[column] < 0:
                        words[column] = Words.from_arrow(_text(array).fill_null("").dictionary_encode())
                    else:
                        numbers[slots[column]] = _numbers(array)
            return finish(
                Cells(Lines(self.name, range(first, first + batch.num_rows), ", row "), numbers, slots, words)
            )

        return map_in_order(work, self._batches([self._fields[column].name for column in columns]))

    def _batches(self, names: list[str]) -> Iterator[tuple[int, Any]]:
        first, size = 1, min(max(_CELLS_PER_BATCH // max(len(names), 1), 2048), 32768)
        with self._reading():
            for batch in self._file.iter_batches(size, columns=names):
                self._source.report_progress()
                if batch.num_rows:
                    yield first, batch
                first += batch.num_rows
        pa.default_memory_pool().release_unused()  # it keeps the columns' pages, which would count against training


def _is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_temporal, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _numbers(array: Any) -> np.ndarray:
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_temporal(array.type):
        ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        days = _numbers(ticks) / _PER_SECOND[array.type.unit] / SECONDS_PER_DAY
        return days + DAY_OF_1970 if pa.types.is_timestamp(array.type) else days
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _text(array: Any) -> Any:
    return pc.cast(array, pa.string())
