"""Reading one file as runs of encoded rows, each with its labels, weights and the like."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.cells import Cells, Column, DataFile, Entries, Lines, Request, SparseFile, Table, Words, as_words
from gbcli.data.columns import NOT_READ
from gbcli.data.encoder import FeatureColumns
from gbcli.data.limits import MAX_CLASSES
from gbcli.data.notation import Notation, to_float32
from gbcli.data.numeric import checked_float32, numbers_if_all, strict_numbers
from gbcli.data.schema import Schema
from gbcli.data.targets import BOUNDS, LabelKind
from gbcli.runtime.errors import DataError

Rows = TypeVar("Rows", Cells, Entries)

_NAMED_ROLES = ("group", "split_by")  # their values are names, however they are spelled
_MOST_SPELLED_LABELS = 1000  # in a run of rows
_MOST_CLASSES = {None: 2, "binary": 2, "classes": MAX_CLASSES}  # by the kind of label
_ALWAYS_LABELS = (-1, 0, 1)  # even where `missing` lists them for the features' sake


class Piece(NamedTuple):
    features: Any  # what the caller's `encode` made of the rows; None if no row is left
    lines: Lines
    roles: dict[str, Column]  # checked numbers, except that a label, group or split_by may be words
    notation: Notation
    labelled: np.ndarray | None  # where rows without a label were dropped, the mask of the others


class Reading(NamedTuple):
    """What is asked of the files of one data set."""

    config: Config
    roles: Collection[str]
    label_kind: LabelKind | None = None  # None while it is open


def with_settings(config: Config, file: DataFile) -> Config:
    """The config, with what the file brings for the keys that it does not set."""
    return replace(config, **{key: value for key, value in file.settings.items() if not config.given(key)})


def with_schema(config: Config, schema: Schema) -> Config:
    """The config, reading as the schema's training data was read."""
    missing = tuple(dict.fromkeys(schema.missing + config.missing))
    index_base = config.indexing_mode if config.given("indexing_mode") else schema.index_base
    return replace(config, missing=missing, indexing_mode=index_base)


def table_notation(table: Table, config: Config, schema: Schema | None) -> Notation:
    """Where the top of the file does not show its decimal mark, a comma in the training data decides."""
    if table.decimal is None and schema is not None and schema.decimal == ",":
        table.decimal = ","
    return Notation(table.decimal, config.missing)


def table_pieces(
    table: Table, features: FeatureColumns, reading: Reading, as_text: Collection[int], encode: Callable[[Cells], Any]
) -> Iterator[Piece]:
    """`encode` runs on several threads. The columns `as_text` reach it as words, whether they are features or not."""
    layout, notation = features.layout, features.notation
    roles = {role: columns for role, columns in layout.roles.items() if role in reading.roles}
    text = {*as_text, *(column for role in _NAMED_ROLES for column in roles.get(role, ()))}
    text.update(column for column in roles.get("label", ()) if _may_hold_classes(table, column, notation, reading))
    columns = {*layout.features, *text, *(column for found in roles.values() for column in found)} - {NOT_READ}
    only_features = "label" not in reading.roles and len(layout.features) >= table.width - table.empty_tail

    def columns_of(cells: Cells) -> dict[str, list[tuple[str, Column]]]:
        found = {
            role: [(layout.describe(at), cells.column(at)) for at in positions] for role, positions in roles.items()
        }
        if "label" in found and reading.label_kind != "classes":
            found["label"] = [(what, compact_label(column, notation)) for what, column in found["label"]]
        return _attached(cells, reading) | found

    request = Request(columns, text, keeps_empty_rows=only_features)
    return table.read(request, lambda cells: _piece(cells, columns_of, notation, reading.config, encode))


def sparse_pieces(file: SparseFile, reading: Reading, encode: Callable[[Entries], Any]) -> Iterator[Piece]:
    config, notation = reading.config, Notation(None, reading.config.missing)
    most_classes = _MOST_CLASSES.get(reading.label_kind, 0) if "label" in reading.roles else 0
    return file.read(
        most_classes, lambda entries: _piece(entries, lambda rows: _attached(rows, reading), notation, config, encode)
    )


def _attached(rows: Cells | Entries, reading: Reading) -> dict[str, list[tuple[str, Column]]]:
    found = {role: column for role, column in rows.attached.items() if role in reading.roles}
    return {
        role: [(f"the {role}", part) for part in ([column] if isinstance(column, Words) else np.atleast_2d(column))]
        for role, column in found.items()
    }


def _may_hold_classes(table: Table, column: int, notation: Notation, reading: Reading) -> bool:
    """Classes keep their spelling. Reading other labels as numbers is only faster."""
    if reading.label_kind in ("number", "classes"):
        return reading.label_kind == "classes"
    values = {notation.key(row[column]) for row in table.sample if column < len(row)} - {None}
    return bool(table.sample) and len(values) <= 2


def compact_label(column: Column, notation: Notation) -> Column:
    """Many different labels that are all numbers are no classes, and need not keep their spelling."""
    has_many = isinstance(column, Words) and len(column.spellings) > _MOST_SPELLED_LABELS
    numbers = numbers_if_all(as_words(column), notation) if has_many else None
    return column if numbers is None else numbers


def _piece(
    rows: Rows,
    columns_of: Callable[[Rows], dict[str, list[tuple[str, Column]]]],
    notation: Notation,
    config: Config,
    encode: Callable[[Rows], Any],
) -> Piece:
    labelled = None
    labels = [column for role, found in columns_of(rows).items() if role in ("label", *BOUNDS) for column in found]
    for what, column in labels:
        if (absent := _is_missing(column, notation)).any():
            if config.missing_label != "drop":
                message = f"the label is missing{'' if what == 'the label' else f' in {what}'}"
                raise DataError(f"{message}. missing_label=drop skips such rows.", rows.lines.at(absent.argmax()))
            labelled = ~absent if labelled is None else labelled & ~absent
    if labelled is not None:
        rows = rows.take(np.flatnonzero(labelled))
        if not rows.rows:
            return Piece(None, rows.lines, {}, notation, labelled)
    roles = {role: _checked(role, found, rows.lines, notation) for role, found in columns_of(rows).items()}
    return Piece(encode(rows), rows.lines, roles, notation, labelled)


def _is_missing(column: Column, notation: Notation) -> np.ndarray:
    sentinels = np.setdiff1d(notation.missing_numbers, _ALWAYS_LABELS) if notation.missing_numbers.size else None
    if isinstance(column, Words):
        values, is_word = column.read(notation)
        return (_is_missing(values, notation) & ~is_word)[column.codes]
    return np.isnan(column) if sentinels is None else np.isnan(column) | np.isin(to_float32(column), sentinels)


def _checked(role: str, found: Sequence[tuple[str, Column]], lines: Lines, notation: Notation) -> Column:
    what, column = found[0]
    if role == "label":
        return column if isinstance(column, Words) else checked_float32(column, what, lines)
    if role in _NAMED_ROLES:
        if not isinstance(column, Words) and column.dtype == np.int64:
            return column
        _refuse(_is_missing(column, Notation()), f"{what} is missing a value, and is the {role}", lines)
        return as_words(column)
    numbers = [
        role_numbers(role, strict_numbers(column, what, lines, notation), what, lines, notation)
        for what, column in found
    ]
    return np.array(numbers) if role == "base_margin" else numbers[0]


def role_numbers(role: str, numbers: np.ndarray, what: str, lines: Lines, notation: Notation) -> np.ndarray:
    """The values of a weight, base_margin, exposure, time or bound, checked and in their final type."""
    within = "" if what == f"the {role}" else f" in {what}"
    _refuse(_is_missing(numbers, notation), f"the {role} is missing{within}", lines)
    if role in BOUNDS:
        checked_float32(np.where(np.isinf(numbers), 0, numbers), what, lines)
        return to_float32(numbers)
    narrowed = checked_float32(numbers, what, lines)
    if role == "weight":
        _refuse(narrowed < 0, f"the weight is negative{within}", lines)
    if role == "exposure":
        _refuse(narrowed <= 0, f"the exposure must be above 0{within}", lines)
    return numbers.astype(np.float64) if role == "time" else narrowed


def _refuse(bad: np.ndarray, message: str, lines: Lines) -> None:
    if bad.any():
        raise DataError(message, lines.at(bad.argmax()))
