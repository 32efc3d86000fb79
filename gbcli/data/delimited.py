"""CSV and its relatives. A chunk that is irregular is rewritten as tidy CSV before it is parsed."""

import csv
import functools
import io
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gbcli.data.cells import Cells, Lines, Request, Result, Table
from gbcli.data.chunks import CHUNK_BYTES, Chunk, join, map_chunks
from gbcli.data.limits import MAX_LINE_BYTES
from gbcli.data.notation import Notation, clean, quote
from gbcli.data.records import Record, is_well_quoted, open_record, records, refuse_wide_lines
from gbcli.data.sniffing import Dialect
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
        self.delimiter, self._chunks, self.missing, self.is_large = dialect.delimiter, chunks, missing, is_large

    def read(self, request: Request, finish: Callable[[Cells], Result]) -> Iterator[Result]:
        parser = _Parser(self, request)

        size = min(max(CHUNK_BYTES // 2, self.width * _BYTES_PER_COLUMN), _MOST_CHUNK_BYTES)
        yield from map_chunks(parser.parse, finish, self._whole_records(size))
        parser.close()

    def _whole_records(self, size: int) -> Iterator[Chunk]:
        """Chunks of about `size` bytes or more that do not end inside a quoted cell."""
        waiting: list[Chunk] = []
        for chunk in self._chunks:
            waiting.append(chunk)
            held = sum(len(part.data) for part in waiting)
            # A record that stays open is looked through again only once it has doubled.
            if chunk.pauses or (
                held >= size and (len(waiting) == 1 or held > min(2 * len(waiting[0].data), MAX_LINE_BYTES))
            ):
                whole, waiting = self._cut(join(waiting))
                yield whole
        if waiting:
            whole, waiting = self._cut(join(waiting))
            yield whole
        if waiting:
            raise self._unclosed(waiting[0])

    def _cut(self, chunk: Chunk) -> tuple[Chunk, list[Chunk]]:
        start = open_record(chunk.data, self.delimiter)
        if start is None:
            return chunk, []
        whole, rest = chunk.split(start)
        if len(rest.data) > MAX_LINE_BYTES:
            raise self._unclosed(rest)
        return whole, [rest]

    def _unclosed(self, chunk: Chunk) -> DataError:
        return DataError("a quote opens a cell in this row and is never closed", f"{self.name}:{chunk.first_line}")


class _Parser:
    """Turns the chunks of one file into cells. It is shared between threads."""

    def __init__(self, table: DelimitedTable, request: Request) -> None:
        self._table, self._delimiter, self._request = table, table.delimiter, request
        self._notation = Notation(table.decimal, table.missing)
        self._noticed = False
        self._compiled = None
        if table.is_large:
            from gbcli.data.compiled_csv import CompiledParser, can_scan

            if can_scan(table.delimiter, self._notation):
                self._compiled = CompiledParser(table.width, table.delimiter, request, self._notation)

    @functools.cached_property
    def _arrow(self) -> "ArrowParser":
        from gbcli.data.arrow_csv import ArrowParser

        request = self._request._replace(as_text={*self._request.as_text, *self._text_in_sample()})
        return ArrowParser(self._table.width, self._delimiter, request, self._notation)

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
        if (cells := self._split(chunk)) is not None:
            self._refuse_repeated_header(cells)
        return cells

    def _split(self, chunk: Chunk) -> Cells | None:
        data, name = chunk.data, self._table.name
        if len(data) == chunk.lines:
            return None
        if self._table.width > 1:
            lines = Lines(name, range(chunk.first_line, chunk.first_line + chunk.lines))
            cells = self._compiled.parse(data, lines) if self._compiled else None
            if cells is None and not self._is_padded(data):
                cells = self._arrow.parse(data, _without_empty(lines, data))
            if cells is not None and not _may_have_blank_row(cells):
                return cells
        data, numbers = self._tidy(chunk)
        if not numbers:
            return None
        if (cells := self._arrow.parse(data, Lines(name, np.array(numbers)))) is None:
            raise DataError("cannot split the rows from here on into cells", f"{name}:{chunk.first_line}")
        return cells

    def _refuse_repeated_header(self, cells: Cells) -> None:
        header = self._table.header
        if not header or len(cells.numbers) or len(cells.words) < 2:
            return
        repeats = np.ones(cells.rows, bool)
        for column, words in cells.words.items():
            repeats &= np.array([clean(text) == header[column] for text in words.spellings])[words.codes]
            if not repeats.any():
                return
        message = "this row repeats the header. Remove it, or name the parts with a glob, as in 'data=part-*.csv'."
        raise DataError(message, cells.lines.at(repeats.argmax()))

    def _is_padded(self, data: bytes) -> bool:
        """Whether spaces might hide an opening quote or stand for one separator, which Arrow would miss."""
        if self._delimiter == " ":
            return b"  " in data or b"\n " in data or b" \n" in data or data.startswith(b" ")
        if b'"' not in data or b' "' not in data:
            return False
        return data.startswith(b" ") or any(f'{before} "'.encode() in data for before in (self._delimiter, " ", "\n"))

    def _tidy(self, chunk: Chunk) -> tuple[bytes, list[int]]:
        """The chunk with no blank rows, padding or ragged ends, and the line of each row."""
        text, out, lines = chunk.data.decode(), io.StringIO(), []
        refuse_wide_lines(text, self._delimiter, self._table.name, chunk.first_line)
        writer = csv.writer(out, delimiter=self._delimiter, lineterminator="\n")
        source_lines: list[str] = []
        for record in records(text, self._delimiter, chunk.first_line):
            if record.end > record.line + 1:
                source_lines = source_lines or text.split("\n")
                written = "\n".join(source_lines[record.line - chunk.first_line : record.end - chunk.first_line])
                if not is_well_quoted(written, self._delimiter):
                    message = f"a quote opens a cell that runs on to line {record.end - 1}."
                    raise DataError(f'{message} In a quoted cell, write " as "".', f"{self._table.name}:{record.line}")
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

    def _fitted(self, record: Record) -> list[str]:
        """Only empty columns at the end may come and go."""
        cells, table = record.cells, self._table
        if len(cells) < table.width - table.empty_tail or any(map(str.strip, cells[table.width :])):
            raise DataError(
                f"the {'header' if table.header else 'first row'} has {table.width} columns and this row has "
                f"{len(cells)}, split at {self._delimiter!r}: {quote(self._delimiter.join(cells[:61]))}. "
                "If the row is right, check `delimiter` and `skip_rows`.",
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
