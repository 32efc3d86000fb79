"""CSV and its relatives. A chunk that is irregular is rewritten as tidy CSV before it is parsed."""

import csv
import functools
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gbcli.data.cells import Cells, Lines, Request, Result, Table
from gbcli.data.chunks import CHUNK_BYTES, Chunk, join, map_chunks
from gbcli.data.limits import MAX_LINE_BYTES
from gbcli.data.notation import Notation
from gbcli.data.sniffing import Dialect, Record, records
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice

if TYPE_CHECKING:
    from gbcli.data.arrow_csv import ArrowParser

_BYTES_PER_COLUMN = 3 << 10  # in a chunk, to repay what is spent on each column
_MOST_CHUNK_BYTES = 16 << 20


class DelimitedTable(Table):
    def __init__(
        self, name: str, dialect: Dialect, chunks: Iterable[Chunk], missing: tuple[str, ...], is_large: bool
    ) -> None:
        """`chunks` start at the first row of data."""
        self.name, self.header, self.width = name, dialect.header, dialect.width
        self.empty_tail, self.decimal, self.sample = dialect.empty_tail, dialect.decimal, dialect.sample
        self._delimiter, self._chunks, self._missing, self._is_large = dialect.delimiter, chunks, missing, is_large

    def read(self, request: Request, finish: Callable[[Cells], Result]) -> Iterator[Result]:
        parser = _Parser(self, self._delimiter, request, Notation(self.decimal, self._missing), self._is_large)

        def work(chunk: Chunk) -> Result | None:
            cells = parser.parse(chunk)
            return None if cells is None else finish(cells)

        size = min(max(CHUNK_BYTES // 2, self.width * _BYTES_PER_COLUMN), _MOST_CHUNK_BYTES)
        yield from map_chunks(work, self._whole_records(size))
        parser.close()

    def _whole_records(self, size: int) -> Iterator[Chunk]:
        """Chunks of about `size` bytes or more that do not end inside a quoted cell."""
        waiting: list[Chunk] = []
        for chunk in self._chunks:
            waiting.append(chunk)
            if chunk.pauses or sum(len(part.data) for part in waiting) >= size:
                whole, waiting = self._cut(join(waiting))
                yield whole
        if waiting:
            whole, waiting = self._cut(join(waiting))
            yield whole
        if waiting:
            raise self._unclosed(waiting[0])

    def _cut(self, chunk: Chunk) -> tuple[Chunk, list[Chunk]]:
        start = open_record(chunk.data, self._delimiter)
        if start is None:
            return chunk, []
        whole, rest = chunk.split(start)
        if len(rest.data) > MAX_LINE_BYTES:
            raise self._unclosed(rest)
        return whole, [rest]

    def _unclosed(self, chunk: Chunk) -> DataError:
        return DataError("a quote opens a cell in this row and is never closed", f"{self.name}:{chunk.first_line}")


@functools.cache
def _quoting_patterns(delimiter: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    mark = re.escape(delimiter)
    cell = rf' *+(?:"(?:[^"]++|"")*+"|(?!"))[^{mark}\n]*+'
    whole_records = re.compile(rf'(?:[^"\n]*+\n|{cell}(?:{mark}{cell})*+\n)*+'.encode())
    # A lone quote after ordinary text closes a cell or is a stray, and so is never followed by quoted text.
    ends_a_record = re.compile(rf'[^{mark}\n" ]"[^"\n]*+\n'.encode())
    return whole_records, ends_a_record


def open_record(data: bytes, delimiter: str) -> int | None:
    """The offset of the record whose quoted cell `data` leaves open, if there is one."""
    if b'"' not in data:
        return None
    whole_records, ends_a_record = _quoting_patterns(delimiter)
    known = ends_a_record.search(data, max(0, data.rfind(b'"') - 4096))
    matched = whole_records.match(data, known.end() if known else 0)
    return matched.end() if matched and matched.end() < len(data) else None


class _Parser:
    """Turns the chunks of one file into cells. It is shared between threads."""

    def __init__(self, table: Table, delimiter: str, request: Request, notation: Notation, is_large: bool) -> None:
        self._table, self._delimiter, self._request, self._notation = table, delimiter, request, notation
        text = {*request.as_text, *self._text_in_sample()}
        self._arguments = table.width, delimiter, request.columns, text, notation
        self._noticed = False
        self._plain = None
        if is_large and notation.mark == "." and not re.match(r"[\w.+-]", delimiter):
            from gbcli.data.plain_csv import PlainParser

            self._plain = PlainParser(*self._arguments)

    @functools.cached_property
    def _arrow(self) -> "ArrowParser":
        from gbcli.data.arrow_csv import ArrowParser

        return ArrowParser(*self._arguments)

    def close(self) -> None:
        if "_arrow" in vars(self):
            self._arrow.close()

    def _text_in_sample(self) -> Iterator[int]:
        """A guess that saves time: the columns that would fail to read as numbers."""
        for column, cells in enumerate(zip(*self._table.sample[:20], strict=False)):
            if column in self._request.columns:
                others = set(map(str.strip, cells)) - self._notation.missing_words
                if not all(map(self._notation.is_plain, others)):
                    yield column

    def parse(self, chunk: Chunk) -> Cells | None:
        """None if the chunk has no rows."""
        data, name = chunk.data, self._table.name
        if self._table.width > 1 and len(data) > chunk.lines and not self._is_padded(data):
            lines = Lines(name, range(chunk.first_line, chunk.first_line + chunk.lines))
            cells = self._plain and self._plain.parse(data, lines)
            cells = cells or self._arrow.parse(data, _without_empty(lines, data))
            if cells is not None and not _may_have_blank_row(cells):
                return cells
        data, numbers = self._tidy(chunk)
        if not numbers:
            return None
        if (cells := self._arrow.parse(data, Lines(name, np.array(numbers)))) is None:
            raise DataError("cannot split the rows from here on into cells", f"{name}:{chunk.first_line}")
        return cells

    def _is_padded(self, data: bytes) -> bool:
        """Whether spaces might hide an opening quote or stand for one separator, which the fast parsers would miss."""
        if self._delimiter == " ":
            return b"  " in data or b"\n " in data or b" \n" in data or data.startswith(b" ")
        if b'"' not in data or b' "' not in data:
            return False
        return data.startswith(b" ") or any(f'{before} "'.encode() in data for before in (self._delimiter, " ", "\n"))

    def _tidy(self, chunk: Chunk) -> tuple[bytes, list[int]]:
        """The chunk with no blank rows, padding or ragged ends, and the line of each row."""
        text, out, lines = chunk.data.decode(), io.StringIO(), []
        writer = csv.writer(out, delimiter=self._delimiter, lineterminator="\n")
        source_lines: list[str] = []
        for record in records(text, self._delimiter, chunk.first_line):
            if record.end > record.line + 1:
                source_lines = source_lines or text.split("\n")
                self._check_quotes(record, source_lines[record.line - chunk.first_line : record.end - chunk.first_line])
            if any(map(str.strip, record.cells)) or self._counts_as_row(record):
                writer.writerow(record.cells if len(record.cells) == self._table.width else self._fitted(record))
                lines.append(record.line)
        return out.getvalue().encode(), lines

    def _counts_as_row(self, empty: Record) -> bool:
        counts = self._request.keeps_empty_rows and len(empty.cells) == self._table.width
        if counts and not self._noticed:
            self._noticed = True
            notice(f"{self._table.name}:{empty.line}: rows of empty cells are scored, with every feature missing")
        return counts

    def _check_quotes(self, record: Record, lines: list[str]) -> None:
        """Two stray quotes would silently join the rows between them. A true closing quote ends its cell."""
        mark = re.escape(self._delimiter)
        cell = rf' *+(?:"(?:[^"]++|"")*+" *|"[^"\n]*+"[^{mark}\n]*+|(?!")[^{mark}\n]*+)'
        if not re.fullmatch(rf"{cell}(?:{mark}{cell})*", "\n".join(lines)):
            message = f'a quote opens a cell that runs on to line {record.end - 1}. In a quoted cell, write " as "".'
            raise DataError(message, f"{self._table.name}:{record.line}")

    def _fitted(self, record: Record) -> list[str]:
        """Only empty columns at the end may come and go."""
        cells, table = record.cells, self._table
        if len(cells) < table.width - table.empty_tail or any(map(str.strip, cells[table.width :])):
            raise DataError(
                f"the {'header' if table.header else 'first row'} has {table.width} columns and this row has "
                f"{len(cells)}, split at {self._delimiter!r}. If the row is right, check `delimiter` and `skip_rows`.",
                f"{table.name}:{record.line}",
            )
        return cells[: table.width] + [""] * (table.width - len(cells))


def _without_empty(lines: Lines, data: bytes) -> Lines:
    """Arrow skips empty lines. One inside a quoted cell still leaves more lines than rows."""
    is_filled = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), prepend=-1) > 1
    return lines if is_filled.all() else lines.take(np.flatnonzero(is_filled))


def _may_have_blank_row(cells: Cells) -> bool:
    rows = np.flatnonzero(np.isnan(cells.numbers[0])) if len(cells.numbers) else np.arange(cells.rows)
    rows = rows[np.isnan(cells.numbers[:, rows]).all(axis=0)]
    for words in cells.words.values():
        if rows.size:
            rows = rows[np.array([not text.strip() for text in words.spellings])[words.codes[rows]]]
    return bool(rows.size)
