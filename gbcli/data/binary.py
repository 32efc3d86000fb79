"""The `.gbd` data set: parsed rows in a checksummed archive.

It holds the rows as a reader hands them over, not as a schema encodes them, so that one file serves any objective,
any choice of columns and any model.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from gbcli.config.parameters import PARAMETERS
from gbcli.data.blocks import SparseBlock
from gbcli.data.cells import Cells, Column, Entries, Lines, Request, Result, SparseFile, Table, Words, number_slots
from gbcli.data.limits import MAX_COLUMNS
from gbcli.data.notation import to_float32
from gbcli.data.sources import Source
from gbcli.data.targets import ROLES
from gbcli.runtime.archive import ZIP_MAGIC, Archive, Format, read_archive, reporting_damage, write_archive
from gbcli.runtime.errors import DataError
from gbcli.runtime.threads import map_in_order

FORMAT = Format("gbcli data set", 1, DataError)
SETTINGS = (*ROLES, "ignore", "categorical", "missing", "missing_label", "positive_label", "indexing_mode")

_FIRST_MEMBER = slice(30, 43)  # where a zip file has its first member's name
_ATTACHED = {"label": np.float64, "weight": np.float32, "group": np.int64, "base_margin": np.float32}


def is_archive(file: io.BufferedReader) -> bool:
    """Whether the file is a data set or a model."""
    start = file.peek(_FIRST_MEMBER.stop)
    return start.startswith(ZIP_MAGIC) and start[_FIRST_MEMBER] == b"metadata.json"


def write_binary(path: str, description: Mapping[str, Any], runs: Iterable[Cells | Entries]) -> None:
    """`description` has `settings`, and for a table its `header`, `width`, `empty_tail` and `decimal`."""
    arrays = ((f"{number}/{name}", array) for number, run in enumerate(runs) for name, array in _stored(run))
    write_archive(path, FORMAT, description, arrays)


def _stored(run: Cells | Entries) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays by name. `index` is JSON with the spellings of each column of words, whose codes are rows of `codes`."""
    words: dict[str, Words] = {role: column for role, column in run.attached.items() if isinstance(column, Words)}
    attached = {role: column for role, column in run.attached.items() if not isinstance(column, Words)}
    index: dict[str, Any] = {"rows": run.rows, "attached": list(attached)}
    if isinstance(run, Cells):
        words |= {str(position): column for position, column in run.words.items()}
        narrowed = to_float32(run.numbers)
        # Ids, times and codes can need more digits than float32 has.
        wide = np.flatnonzero((np.abs(narrowed) >= 2**24).any(axis=1))
        index["wide"] = wide.tolist()
        yield "numbers", narrowed
        if wide.size:
            yield "wide", run.numbers[wide].astype(np.float64)
    else:
        yield from run.block._asdict().items()
    yield from ((role, column.astype(_ATTACHED[role])) for role, column in attached.items())
    yield "codes", np.array([column.codes for column in words.values()], np.int32).reshape(len(words), run.rows)
    index["words"] = {key: column.spellings for key, column in words.items()}
    yield "index", np.frombuffer(json.dumps(index).encode(), np.uint8)


@contextmanager
def open_binary(source: Source, file: io.BufferedReader) -> Iterator[Table | SparseFile]:
    with ExitStack() as stack:  # closed without the caller's exceptions, which are not signs of damage
        archive = stack.enter_context(read_archive(file, FORMAT, source.name))
        opened = (_BinaryTable if "width" in archive.metadata else _BinarySparse)(_Runs(source, archive))
        reader = stack.pop_all()
    try:
        yield opened
    finally:
        reader.close()


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def _require_texts(items: Any) -> None:
    _require(isinstance(items, list))
    "".join(items).encode()  # JSON can also spell half of a surrogate pair, which could not be printed


class _Run:
    """One run's arrays, checked as they are read."""

    def __init__(self, archive: Archive, number: int, name: str, first_row: int) -> None:
        self._archive, self._number = archive, number
        self.index = json.loads(self.array("index", np.uint8).tobytes())
        self.rows = self.index["rows"]
        _require(type(self.rows) is int and self.rows > 0)
        self.lines = Lines(name, range(first_row, first_row + self.rows), ", row ")

    def array(self, name: str, dtype: Any, dimensions: int = 1) -> np.ndarray:
        return self._archive.typed(f"{self._number}/{name}", dtype, dimensions)

    def columns(self) -> dict[str, Column]:
        """The words, by role or by column number, and the attached arrays."""
        found: dict[str, Column] = {}
        for (key, spellings), codes in zip(self.index["words"].items(), self.array("codes", np.int32, 2), strict=True):
            _require(codes.size == self.rows and codes.min() >= 0 and codes.max() == len(spellings) - 1)
            _require_texts(spellings)
            _require(key == "label" or key.isdecimal())
            found[key] = Words(codes, spellings)
        for role in self.index["attached"]:
            found[role] = array = self.array(role, _ATTACHED[role], 1 + (role == "base_margin"))
            _require(array.shape[-1] == self.rows and array.size)
        return found


class _Runs:
    def __init__(self, source: Source, archive: Archive) -> None:
        self.source, self.archive = source, archive
        self.description = archive.metadata
        self.settings = {
            key: PARAMETERS[key].kind.convert(value) for key, value in self.description["settings"].items()
        }
        _require(self.settings.keys() <= set(SETTINGS))

    def map(self, load: Callable[[_Run], Any], finish: Callable[[Any], Result]) -> Iterator[Result]:
        return map_in_order(finish, self._loaded(load))

    def _loaded(self, load: Callable[[_Run], Any]) -> Iterator[Any]:
        """On one thread, because all members share the file's position."""
        first_row = 1
        for number in range(len({name.partition("/")[0] for name in self.archive})):
            with reporting_damage(FORMAT, self.source.name):
                run = _Run(self.archive, number, self.source.name, first_row)
                loaded = load(run)
            self.source.report_progress()
            first_row += run.rows
            yield loaded


class _BinaryTable(Table):
    def __init__(self, runs: _Runs) -> None:
        self.name, self.settings, self._runs = runs.source.name, runs.settings, runs
        header, self.width, self.empty_tail, self.decimal = (
            runs.description[key] for key in ("header", "width", "empty_tail", "decimal")
        )
        _require(type(self.width) is type(self.empty_tail) is int and 0 <= self.empty_tail < self.width <= MAX_COLUMNS)
        if header is not None:
            _require_texts(header)
            _require(len(header) == self.width)
        _require(self.decimal in (".", ","))
        self.header = None if header is None else tuple(header)

    def read(self, request: Request, finish: Callable[[Cells], Result]) -> Iterator[Result]:
        return self._runs.map(self._load, finish)

    def _load(self, run: _Run) -> Cells:
        columns = run.columns()
        words = {int(key): column for key, column in columns.items() if key.isdecimal() and isinstance(column, Words)}
        numeric = np.delete(np.arange(self.width), list(words))
        numbers = run.array("numbers", np.float32, 2)
        _require(numbers.shape == (numeric.size, run.rows))
        if run.index["wide"]:
            numbers = numbers.astype(np.float64)
            numbers[run.index["wide"]] = run.array("wide", np.float64, 2)
        attached = {role: column for role, column in columns.items() if role in _ATTACHED}
        return Cells(run.lines, numbers, number_slots(self.width, numeric), words, attached)


class _BinarySparse(SparseFile):
    def __init__(self, runs: _Runs) -> None:
        self.name, self.settings, self._runs = runs.source.name, runs.settings, runs

    def read(self, most_classes: int, finish: Callable[[Entries], Result]) -> Iterator[Result]:
        return self._runs.map(self._load, finish)

    def _load(self, run: _Run) -> Entries:
        block = SparseBlock(
            run.array("starts", np.int64), run.array("features", np.uint32), run.array("values", np.float32)
        )
        starts, features, values = block
        _require(block.rows == run.rows and starts[0] == 0 and (np.diff(starts) >= 0).all())
        _require(starts[-1] == features.size == values.size and not np.isinf(values).any())
        may_fall = np.zeros(features.size + 1, bool)
        may_fall[starts] = True
        _require((may_fall[1:-1] | (features[1:] > features[:-1])).all())
        columns = run.columns()
        _require("label" in columns)
        return Entries(run.lines, block, columns)
