"""Where a table's records and cells begin and end, given its separator."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gbcli.data.limits import MAX_COLUMNS, MAX_LINE_BYTES
from gbcli.runtime.errors import DataError

_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)\s*")  # with which psql and sqlcmd end their output

csv.field_size_limit(MAX_LINE_BYTES)


class Record(NamedTuple):
    line: int
    end: int  # the line after it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def records(text: str, delimiter: str, first_line: int) -> Iterator[Record]:
    """Every record but those on blank lines. Padding before a quote is allowed, and a run of spaces separates once."""
    reader = csv.reader(io.StringIO(text, newline="\n"), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    for cells in reader:
        end = first_line + reader.line_num
        if delimiter == " " and cells and not cells[-1]:
            cells.pop()
        if len(cells) > 1 or (cells and cells[0].strip() and not _ROW_COUNT.fullmatch(cells[0])):
            yield Record(line, end, cells)
        line = end


def refuse_wide_lines(text: str, delimiters: Iterable[str], name: str, first_line: int) -> None:
    """Before `records` makes an object of each cell."""
    for number, line in enumerate(text.split("\n") if len(text) >= MAX_COLUMNS else (), first_line):
        if len(line) >= MAX_COLUMNS and any(_separators(line, mark) >= MAX_COLUMNS for mark in delimiters):
            raise DataError(f"more than the limit of {MAX_COLUMNS:,} columns", f"{name}:{number}")


def _separators(line: str, delimiter: str) -> int:
    """A run of spaces is one."""
    if delimiter != " ":
        return line.count(delimiter)
    return sum(1 for _ in itertools.islice(re.finditer(" +", line), MAX_COLUMNS))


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


def is_well_quoted(record: str, delimiter: str) -> bool:
    """Two stray quotes would silently join the rows between them. A true closing quote ends its cell."""
    mark = re.escape(delimiter)
    cell = rf'(?> *+(?:"(?:[^"]++|"")*+" *(?={mark}|\Z)|"[^"\n]*+"[^{mark}\n]*+|(?!")[^{mark}\n]*+))'
    return re.fullmatch(rf"{cell}(?:{mark}{cell})*+", record) is not None
