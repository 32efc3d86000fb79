"""Working out from its first lines how a text file is laid out: format, separator, title, header and decimal mark."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gbcli.config.parameters import Config
from gbcli.data.chunks import NOT_TEXT, Chunk
from gbcli.data.notation import COMMA, POINT, clean, fold, implied_decimal, quote
from gbcli.data.records import Record, records, refuse_wide_lines
from gbcli.runtime.errors import DataError

SAMPLE_LINES = 5  # at least, where the file has them

_SAMPLE_BYTES = 32 << 10
_SEPARATORS = "\t;|, "  # of two that fit equally well, the earlier is less likely to be part of a value
_MOST_TITLE_ROWS = 50
# A long run of comments, which would outvote the table. The last is left, because it may be the header.
_COMMENTS = re.compile(r"(?:#(?:[ #\t].*+)?\n(?=#)){10,}+")
_RULE = re.compile(r"[-+|,; \t]*")  # as psql and sqlcmd draw under the header


class Expected(NamedTuple):
    """What is known of a file before it is opened."""

    names: frozenset[str] = frozenset()  # folded; a row that has them is the header
    values: frozenset[str] = frozenset()  # categories; a row that has them is data
    sparse: bool = True  # how to take lines that each hold one number


class Dialect(NamedTuple):
    delimiter: str
    header: tuple[str, ...] | None
    width: int
    empty_tail: int
    decimal: str | None
    data_line: int  # the first line after the title and the header
    table_line: int  # where the table starts below a title, or 0
    sample: list[list[str]]


def _top(chunk: Chunk) -> str:
    """Up to a sample's worth of lines past any blank lines and comments."""
    preamble = re.match(rb"(?:[ \t]*+(?:#.*+)?\n)*+", chunk.data)
    start = end = preamble.end() if preamble else 0
    for _ in range(SAMPLE_LINES):
        end = chunk.data.find(b"\n", end) + 1 or end
    return chunk.data[: max(end, chunk.data.rfind(b"\n", 0, start + _SAMPLE_BYTES) + 1)].decode()


def is_libsvm(chunk: Chunk, expected: Expected) -> bool:
    lines = [tokens[:20] for line in _top(chunk).split("\n") if (tokens := line.partition("#")[0].split(None, 20))]
    if not lines:
        return False
    starts_with_number = POINT.is_plain(lines[0][0].partition(":")[0])
    pairs = [re.fullmatch(r"(qid|-?\d+):[^:;]*", token) is not None for tokens in lines for token in tokens[1:]]
    if not pairs:
        return starts_with_number and (expected.sparse or lines[0][0].count(":") == 1) and "," not in lines[0][0]
    if all(pairs) and re.fullmatch(r"\d+(,\d+)+", lines[0][0]):
        return True  # several labels to a row, which must be refused and not taken for a table
    if starts_with_number:
        return 2 * sum(pairs) >= len(pairs)
    return all(pairs) and not re.search(r"[,;]|\d[-/.]\d", lines[0][0])


def sniff(chunk: Chunk, name: str, config: Config, expected: Expected) -> Dialect | None:
    """None if the chunk has no record."""
    text, first_line, delimiter = _top(chunk), chunk.first_line, config.delimiter
    _refuse_other_formats(text, name, config)
    if declared := re.match(r'"?sep=([^\n"])"?[,;\t]*\n', text, re.IGNORECASE):
        text, first_line, delimiter = text[declared.end() :], first_line + 1, delimiter or declared[1]
    if comments := _COMMENTS.match(text) if config.skip_rows is None else None:
        text, first_line = text[comments.end() :], first_line + comments[0].count("\n")
    refuse_wide_lines(text, delimiter or _SEPARATORS, name, first_line)
    if delimiter is None or not delimiter.isascii():
        delimiter = _best_separator(text, expected) or (";" if config.decimal == "," else ",")
    found = list(records(text, delimiter, first_line))
    if not found:
        return None
    rows = [record for record in found if record.filled] or found
    title = 0 if config.skip_rows is not None else _title_rows(rows, config.header, expected)
    first, *rest = rows[title:]
    if rest and config.header is not False and _is_rule(rest[0], first):
        first = first._replace(end=rest.pop(0).end)
    below = [record.cells for record in rest]
    has_header = config.header if config.header is not None else _is_header(first, below, expected, name)
    is_quoted = all(line.startswith('"') for line in text.split("\n")[first.line - first_line :][:2])
    header = _names(first.cells, below, is_quoted) if has_header else None
    data_line = first.end if has_header else first.line if title else first_line
    sample = [record.cells for record in found if record.line >= data_line]
    width = len(header or first.cells)
    used = max(_extent(cells[:width]) for cells in [header or (), *sample])
    decimal = config.decimal or _decimal(sample, delimiter, name)
    table_line = first.line if title or comments else 0
    return Dialect(delimiter, header, width, width - used, decimal, data_line, table_line, sample)


def _refuse_other_formats(text: str, name: str, config: Config) -> None:
    if "\0" in text.partition("\n")[0]:
        raise DataError(NOT_TEXT, name)
    if config.format is None and re.match(r'[\s\[]*\{\s*"[^"]*"\s*:', text):
        raise DataError("this is JSON; save it as CSV or Parquet", name)


def _is_rule(record: Record, header: Record) -> bool:
    """A row of single dashes could also be one of missing values, unless the names are as short."""
    dashes = "".join(record.cells)
    is_drawn = "--" in dashes or (dashes.count("-") > 1 and all(len(name) == 1 for name in header.cells))
    return is_drawn and _RULE.fullmatch(dashes) is not None and all(map(_is_word, header.cells))


def _extent(cells: Sequence[str]) -> int:
    return next((size for size in range(len(cells), 0, -1) if cells[size - 1].strip()), 0)


@functools.lru_cache(1024)
def _is_word(cell: str) -> bool:
    return POINT.number(cell) is None and COMMA.number(cell) is None


def _is_number(cell: str) -> bool:
    return not _is_word(cell) and clean(cell) not in POINT.missing_words


def _usual_width(rows: Sequence[Record]) -> int:
    return Counter(len(record.cells) for record in reversed(rows)).most_common(1)[0][0]


def _named(record: Record, expected: Expected) -> int:
    return len(expected.names.intersection(map(fold, record.cells)) - expected.values) if expected.names else 0


def _best_separator(text: str, expected: Expected) -> str | None:
    fits = {mark: _fit(text, mark, expected) for mark in _SEPARATORS if mark in text}
    return max(fits, key=fits.__getitem__) if any(fits.values()) else None


def _fit(text: str, delimiter: str, expected: Expected) -> float:
    """How well a separator explains the text: rows of one width, cells that are numbers, and the expected names."""
    rows = list(itertools.islice(records(text, delimiter, 1), 200))
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.0
    cells = [cell for record in rows[-10:] for cell in record.cells[:50]]
    numbers = sum(map(_is_number, cells)) / len(cells)
    even = sum(len(record.cells) == width for record in rows) / len(rows)
    named = any(len(record.cells) > 1 and _named(record, expected) for record in rows[:_MOST_TITLE_ROWS])
    if len(rows[0].cells) == 1 and _named(rows[0], expected) and not named:
        return 0.0  # one column, whose cells contain the separator
    return 2 * even + numbers + named - 0.1 * (delimiter == " ")


def _title_rows(rows: list[Record], has_header: bool | None, expected: Expected) -> int:
    """How many records precede the table. None is taken for a title that could be a row of data."""
    width, top = _usual_width(rows), rows[:_MOST_TITLE_ROWS]
    for position, record in enumerate(top if has_header is not False else ()):
        fuller = position + 1 < len(rows) and _named(rows[position + 1], expected) > _named(record, expected)
        if _named(record, expected) and 2 * record.filled > _extent(rows[-1].cells) and not fuller:
            return position if any(map(_is_word, record.cells)) and _could_be_titles(top[:position], record) else 0

    def is_title(record: Record) -> bool:
        if record.cells[0].startswith("#") and len(record.cells) != width:
            return True
        is_short = record.filled <= max(1, _extent(rows[-1].cells) // 2) and width > 1
        return is_short and any(map(_is_word, record.cells))

    count = sum(1 for _ in itertools.takewhile(is_title, top))
    if count in (0, len(top)):
        return 0
    if has_header is not False and all(_is_word(cell) for cell in rows[count].cells if cell.strip()):
        return count if len(rows[0].cells) != width or any(map(_is_number, rows[-1].cells)) else 0

    def is_clearly_title(record: Record) -> bool:
        above_numbers = record.filled == 1 and width > 2 and _is_word(record.cells[0]) and _is_number(rows[-1].cells[0])
        return len(record.cells) == 1 or record.cells[0].startswith("#") or above_numbers

    return count if all(map(is_clearly_title, top[:count])) else 0


def _could_be_titles(above: Sequence[Record], header: Record) -> bool:
    return not any(
        record.filled >= header.filled and any(map(_is_number, record.cells)) and header.filled > 2 for record in above
    )


def _is_header(first: Record, below: list[list[str]], expected: Expected, name: str) -> bool:
    cells = [clean(cell) for cell in first.cells]
    words = [position for position, cell in enumerate(cells) if _is_word(cell)]
    numbers = sum(map(_is_number, cells))
    named = _named(first, expected)
    if any(fold(cells[position]) in expected.names - expected.values for position in words):
        return True
    if named > 1 and named == len(expected.names):
        return True
    counts_up = len(cells) > 3 and cells[1:] in ([str(n + start) for n in range(len(cells) - 1)] for start in (0, 1))
    if counts_up and cells[0] in ("", "0") and any("." in cell for row in below for cell in row):
        raise _unclear(first, name)

    def column(position: int) -> list[str]:
        return [clean(row[position]) for row in below[:100] if position < len(row)]

    def is_numeric(position: int) -> bool:
        return sum(map(_is_number, column(position))) > sum(map(_is_word, column(position)))

    if any(is_numeric(position) and not re.match(r"[-+.]?\d[\d.,]*$", cells[position]) for position in words):
        if numbers >= len(words):
            raise _unclear(first, name)
        return True
    recurs = any(fold(cells[position]) in expected.values or cells[position] in column(position) for position in words)
    return bool(words) and not numbers and not recurs


def _unclear(first: Record, name: str) -> DataError:
    shown = quote(", ".join(first.cells[:12]))
    return DataError(f"{shown} could be column names or data. Set header=true or header=false.", f"{name}:{first.line}")


def _names(cells: list[str], below: list[list[str]], is_quoted: bool) -> tuple[str, ...]:
    """`is_quoted` is whether the header and the row below it start with a quote."""
    names = [clean(cell) for cell in cells]
    names[0] = names[0].removeprefix("# ") if len(names) > 1 and not names[0].startswith("# of") else names[0]
    if names[0] == "#" and below and all(len(row) == len(names) - 1 for row in below):
        return tuple(names[1:])  # NumPy's comment sign, set off by the separator
    firsts = [row[0] for row in below]
    are_row_names = len(set(firsts)) == len(firsts) if is_quoted else firsts == [str(n + 1) for n in range(len(firsts))]
    if are_row_names and {len(row) for row in below} == {len(names) + 1} and any(row[-1].strip() for row in below):
        return ("", *names)  # R gives its row names no place in the header
    return tuple(names)


def _decimal(sample: list[list[str]], delimiter: str, name: str) -> str | None:
    marked = dict.fromkeys(cell for row in sample for cell in row if "." in cell or "," in cell)
    votes = Counter(map(implied_decimal, itertools.islice(marked, 500)))
    if votes["."] and (delimiter == "," or votes["."] >= votes[","]):
        return "."
    if votes[","]:
        return ","
    for column in zip(*sample, strict=False) if delimiter == ";" else ():
        grouped = [cell for cell in column if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)]
        if grouped and any(re.fullmatch(r"-?\d{3}", cell) for cell in column):
            message = f"the point in {quote(grouped[0])} could mark decimals or thousands. Set decimal=. or decimal=,"
            raise DataError(message, name)
    return None
