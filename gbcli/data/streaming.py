"""Rows to score, in constant memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.blocks import Block
from gbcli.data.cells import Words
from gbcli.data.columns import Reference
from gbcli.data.pieces import Reading
from gbcli.data.schema import Schema
from gbcli.data.settled import SettledReader, missing_margin
from gbcli.data.shares import share_out
from gbcli.data.side_files import read_side_files
from gbcli.data.sources import Source, find_sources
from gbcli.runtime import ranks
from gbcli.runtime.errors import DataError

_ROLES = ("base_margin", "exposure")


class Batch(NamedTuple):
    block: Block
    base_margin: np.ndarray | None  # float32 (outputs, rows)
    exposure: np.ndarray | None  # float32
    kept: list[Any]  # PyArrow string arrays, exactly as the file spelled them


def stream_rows(
    paths: Iterable[str], config: Config, schema: Schema, keep: Sequence[Reference] = (), strict: bool = False
) -> Iterator[Batch]:
    """Every row in order. All that a pipe has given is yielded before it is waited on."""
    reader = SettledReader(schema, Reading(config, _ROLES), keep)
    sources, rows = find_sources(paths), 0
    share_out(sources, config.encoding, may_cut=lambda source: not Path(f"{source.path}.base_margin").exists())
    for source in sources:
        for batch in _batches(reader, source, schema) if source.is_read_here else ():
            ranks.poll()
            rows += batch.block.rows
            yield batch
    reader.encoder.report_unseen(rows, sources[0].name if len(sources) == 1 else "the data", strict)


def _batches(reader: SettledReader, source: Source, schema: Schema) -> Iterator[Batch]:
    side = read_side_files(source, _ROLES).get("base_margin")
    outputs = schema.base_margins or (len(schema.classes) if schema.label_kind == "classes" else 1)
    rows = 0
    for piece in reader.pieces(source):
        count = len(piece.lines.numbers)
        margin, exposure = (piece.roles.get(role) for role in _ROLES)
        rows += count
        if side is not None:
            if margin is not None:
                raise DataError(f"{source.name} has its own base_margins too; keep one of the two", side.name)
            if rows * outputs > side.numbers.size:
                continue  # count the rest, for the message
            margin = side.numbers[(rows - count) * outputs : rows * outputs].reshape(count, outputs).T
        if margin is None and schema.base_margins:
            raise missing_margin(schema, source.name)
        start = 0
        for block in piece.features.blocks:
            part = slice(start, start := start + block.rows)
            kept = [_strings(words, part) for words in piece.features.kept]
            yield Batch(block, _part(margin, part), _part(exposure, part), kept)
    if side is not None:
        side.margins(rows, source, outputs)


def _part(column: Any, rows: slice) -> np.ndarray | None:
    return None if column is None else column[..., rows].copy()


def _strings(words: Words, rows: slice) -> Any:
    import pyarrow as pa

    return pa.array(words.spellings, pa.string()).take(words.codes[rows])
