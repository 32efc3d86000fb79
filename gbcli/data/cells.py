"""Rows as a format's reader hands them over, before any schema applies."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gbcli.data.blocks import SparseBlock
from gbcli.data.notation import DAY_OF_1970, SECONDS_PER_DAY, Notation, plain_pattern, spell

Result = TypeVar("Result")

_MANY_SPELLINGS = 500  # past this, Arrow's kernels repay their start-up


class Lines(NamedTuple):
    """Where each row of a run is in its file."""

    file: str
    numbers: range | np.ndarray
    joint: str = ":"  # ", row " in a format without lines

    def at(self, row: int | np.integer) -> str:
        return f"{self.file}{self.joint}{self.numbers[int(row)]}"

    def take(self, rows: np.ndarray) -> "Lines":
        numbers = self.numbers
        return self._replace(numbers=numbers.start + rows if isinstance(numbers, range) else numbers[rows])


class Words(NamedTuple):
    """A column of text: row r is `spellings[codes[r]]`, exactly as written."""

    codes: np.ndarray
    spellings: list[str]

    @classmethod
    def from_numbers(cls, numbers: np.ndarray) -> "Words":
        distinct, codes = np.unique(numbers, return_inverse=True)
        return cls(codes.astype(np.int32), list(map(spell, distinct)))

    @classmethod
    def from_arrow(cls, array: Any) -> "Words":
        """From a dictionary array of strings with int32 indices and no nulls."""
        codes = np.frombuffer(array.indices.buffers()[1], np.int32, len(array), 4 * array.indices.offset)
        return cls(codes.copy(), array.dictionary.to_pylist())

    def take(self, rows: np.ndarray) -> "Words":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Words(codes.astype(np.int32), [self.spellings[code] for code in used.tolist()])

    def counts(self) -> np.ndarray:
        """The rows with each spelling."""
        return np.bincount(self.codes, minlength=len(self.spellings))

    def text(self, row: int | np.integer) -> str:
        return self.spellings[self.codes[row]]

    def read(self, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
        return read_spellings(self.spellings, notation)


def read_spellings(spellings: list[str], notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """For each spelling, its float64 value (NaN unless it is a number) and whether it is a word."""
    values = np.full(len(spellings), np.nan)
    if values.size > _MANY_SPELLINGS and any(map(notation.number, spellings[:: values.size // 8])):
        _read_in_bulk(spellings, notation, values)
    is_word = np.zeros(values.size, bool)
    rest = np.flatnonzero(np.isnan(values))
    numbers = [notation.number(spellings[code]) for code in rest.tolist()]
    values[rest] = [np.nan if number is None else number for number in numbers]
    is_word[rest] = [number is None for number in numbers]
    return values, is_word


def _read_in_bulk(spellings: list[str], notation: Notation, values: np.ndarray) -> None:
    """Fill in the `values` of plain numbers and ISO dates, as `Notation.number` would one by one."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def to_number(texts: Any) -> Any:
        return pc.replace_substring(texts, ",", ".").cast(pa.float64())

    def to_days(zone: str | None) -> Callable[[Any], Any]:
        kind = pa.timestamp("us", zone)
        return lambda texts: np.asarray(texts.cast(kind).cast(pa.int64())) / 1e6 / SECONDS_PER_DAY + DAY_OF_1970

    texts = pc.ascii_trim_whitespace(pa.array(spellings, pa.string()))
    day, time = r"[1-9]\d{3}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
    for pattern, convert in (
        (plain_pattern(notation.mark), to_number),
        (f"{day}({time})?", to_days(None)),
        (rf"{day}{time}(Z|[+-]\d\d:\d\d)", to_days("UTC")),
    ):
        matches = pc.indices_nonzero(pc.match_substring_regex(texts, f"^({pattern})$"))
        with contextlib.suppress(pa.ArrowInvalid):  # such as a 13th month
            values[np.asarray(matches)] = convert(texts.take(matches))
    if notation.missing:
        values[[text.strip() in notation.missing_words for text in spellings]] = np.nan


Column = np.ndarray | Words


def as_words(column: Column) -> Words:
    return column if isinstance(column, Words) else Words.from_numbers(column)


def take_rows(column: Column, rows: np.ndarray) -> Column:
    return column.take(rows) if isinstance(column, Words) else column.take(rows, axis=-1)


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of a table. A column that was asked for is in `words`, or else is `numbers[slots[column]]`."""

    lines: Lines
    numbers: np.ndarray  # float (columns, rows), NaN where missing
    slots: np.ndarray
    words: dict[int, Words]
    attached: dict[str, Column] = field(default_factory=dict)  # by role, what the file holds besides columns

    @property
    def rows(self) -> int:
        return len(self.lines.numbers)

    def column(self, position: int) -> Column:
        return self.words[position] if position in self.words else self.numbers[self.slots[position]]

    def take(self, rows: np.ndarray) -> "Cells":
        words = {position: column.take(rows) for position, column in self.words.items()}
        attached = {role: take_rows(column, rows) for role, column in self.attached.items()}
        return Cells(self.lines.take(rows), self.numbers.take(rows, axis=1), self.slots, words, attached)


def number_slots(width: int, numeric: Sequence[int] | np.ndarray) -> np.ndarray:
    slots = np.full(width, -1)
    slots[np.asarray(numeric, np.int64)] = np.arange(len(numeric))
    return slots


@dataclass(frozen=True, eq=False)
class Entries:
    """Rows of LibSVM. The block's features are the indices as written, and its values may be NaN."""

    lines: Lines
    block: SparseBlock
    attached: dict[str, Column]  # by role; the label is always there

    @property
    def rows(self) -> int:
        return self.block.rows

    def take(self, rows: np.ndarray) -> "Entries":
        attached = {role: take_rows(column, rows) for role, column in self.attached.items()}
        return Entries(self.lines.take(rows), self.block.take(rows), attached)


class Request(NamedTuple):
    """What to read of a table."""

    columns: Collection[int]
    as_text: Collection[int] = ()  # those of them whose spelling matters
    keeps_empty_rows: bool = False  # a row of bare separators counts as a row


class DataFile:
    """An open file. It is read once."""

    name: str
    settings: Mapping[str, Any] = MappingProxyType({})  # config values that the file brings with it


class Table(DataFile):
    header: tuple[str, ...] | None
    width: int
    empty_tail: int = 0  # how many of the last columns have no name, and no value near the top
    decimal: str | None = "."  # None where the top of the file does not tell
    sample: Sequence[Sequence[str]] = ()  # the first rows of a text file

    def read(self, request: Request, finish: Callable[[Cells], Result]) -> Iterator[Result]:
        """`finish` of each run of rows, in order. It is called on several threads."""
        raise NotImplementedError


class SparseFile(DataFile):
    def read(self, most_classes: int, finish: Callable[[Entries], Result]) -> Iterator[Result]:
        """As `Table.read`. A run with at most `most_classes` distinct labels has them as words."""
        raise NotImplementedError
