"""Writing any data as a `.gbd` data set. One pass checks it and finds the columns' types, and a second copies it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.binary import SETTINGS, write_binary
from gbcli.data.cells import Cells, Entries, Table, Words, number_slots
from gbcli.data.columns import Columns, expectation
from gbcli.data.encoder import FeatureColumns
from gbcli.data.exploring import glance
from gbcli.data.formats import open_data
from gbcli.data.found import Found
from gbcli.data.loading import survey_sources
from gbcli.data.numeric import strict_numbers
from gbcli.data.pieces import Piece, Reading, compact_label, sparse_pieces, table_notation, table_pieces
from gbcli.data.schema import Layout, Schema
from gbcli.data.sources import Progress, Source, find_sources
from gbcli.runtime.errors import ConfigError


def convert(config: Config, path: str, first: int = 0, end: int | None = None, progress: Progress | None = None) -> int:
    """Write rows `first` to `end - 1`, counted after any without a label are dropped, and return how many."""
    sources = find_sources(config.data, progress, repeatable=True)
    top = glance(sources, config)
    reading = top.reading(labelled=top.names_label or not top.is_table)
    found = survey_sources(sources, reading)
    config, schema, rows = found.config, found.schema, found.gathering.rows
    end = rows if end is None else min(end, rows)
    if first >= end:
        raise ConfigError(f"--rows selects nothing; the data has {rows:,} rows")
    found.report_dropped()
    description: dict[str, Any] = {"settings": _settings(config, schema)}
    if layout := schema.layout:
        description |= {"header": layout.header, "width": layout.width, "empty_tail": 0, "decimal": schema.decimal}
    runs = _runs(sources, reading._replace(config=config), schema)
    write_binary(path, description, _slice(runs, _row_data(found), first, end))
    return end - first


def _settings(config: Config, schema: Schema) -> dict[str, Any]:
    """What reading the file again should default to. A column with a name is given by it."""
    settings = {key: getattr(config, key) for key in SETTINGS if getattr(config, key) not in (None, ())}
    if (layout := schema.layout) and layout.header:
        for role, columns in layout.roles.items():
            names = [layout.header[column] or column for column in columns]
            settings[role] = names if role == "base_margin" else names[0]
    return settings


def _row_data(found: Found) -> dict[str, np.ndarray]:
    """What did not come from a column: side files, and LibSVM's weights and qids."""
    targets = found.gathering.targets(np.zeros(found.gathering.rows, np.float32), None, is_ranking=False)
    in_columns = found.schema.layout.roles if found.schema.layout else {}
    arrays = {role: getattr(targets, role) for role in ("weight", "group", "base_margin") if role not in in_columns}
    return {role: array for role, array in arrays.items() if array is not None}


def _runs(sources: list[Source], reading: Reading, schema: Schema) -> Iterator[Cells | Entries]:
    for source in sources:
        with open_data(source, reading.config, expectation(reading.config, schema)) as file:
            if isinstance(file, Table):
                pieces: Iterable[Piece] = _table_pieces(file, reading, schema)
            else:
                pieces = () if file is None else sparse_pieces(file, reading, lambda entries: entries)
            yield from (piece.features for piece in pieces if piece.features is not None)


def _table_pieces(table: Table, reading: Reading, schema: Schema) -> Iterator[Piece]:
    """With the columns in the first shard's order. Ids and ignored columns keep their spelling, for `--keep`."""
    stored = schema.layout
    assert stored is not None
    place = list(range(stored.width))
    if stored.header and table.header and table.header[: stored.width] != stored.header:
        columns = Columns(table)
        place = [columns.require(name, "the first shard") if name else at for at, name in enumerate(stored.header)]
    roles = {role: tuple(place[column] for column in found) for role, found in stored.roles.items()}
    layout = Layout(table.header, table.width, tuple(place[column] for column in stored.features), roles)
    numeric = {column for feature, column in enumerate(layout.features) if feature not in schema.categories}
    numeric.update(
        column for role, found in roles.items() if role not in ("label", "group", "split_by") for column in found
    )
    labels = roles.get("label", ())
    notation = table_notation(table, reading.config, schema)

    def restore(cells: Cells) -> Cells:
        found = [cells.column(column) for column in place]
        for position, column in enumerate(place):
            if column in labels:
                found[position] = compact_label(found[position], notation)
            elif column in numeric:
                found[position] = strict_numbers(found[position], layout.describe(column), cells.lines, notation)
        as_words = {position: column for position, column in enumerate(found) if isinstance(column, Words)}
        as_numbers = {position: column for position, column in enumerate(found) if not isinstance(column, Words)}
        matrix = np.array(list(as_numbers.values())).reshape(len(as_numbers), cells.rows)
        return Cells(cells.lines, matrix, number_slots(len(place), list(as_numbers)), as_words)

    return table_pieces(table, FeatureColumns(layout, notation), reading, set(place) - numeric, restore)


def _slice(
    runs: Iterator[Cells | Entries], row_data: dict[str, np.ndarray], first: int, end: int
) -> Iterator[Cells | Entries]:
    start = 0
    for run in runs:
        attached = {role: array[..., start : start + run.rows] for role, array in row_data.items()}
        whole = replace(run, attached=run.attached | attached)
        wanted = np.arange(max(first - start, 0), min(end - start, run.rows))
        start += run.rows
        if wanted.size:
            yield whole if wanted.size == run.rows else whole.take(wanted)
        if start >= end:
            return
