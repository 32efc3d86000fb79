"""Reading files under a schema that is settled, for scoring."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gbcli.data.blocks import Block
from gbcli.data.cells import Cells, Entries, SparseFile, Table, Words, as_words
from gbcli.data.columns import NOT_READ, Columns, Reference, expectation
from gbcli.data.encoder import Encoder, FeatureColumns, present_entries
from gbcli.data.formats import open_data
from gbcli.data.matching import matched_layout
from gbcli.data.notation import Notation
from gbcli.data.pieces import Piece, Reading, sparse_pieces, table_notation, table_pieces, with_schema, with_settings
from gbcli.data.schema import Layout, Schema
from gbcli.data.sources import Source
from gbcli.data.targets import BOUNDS
from gbcli.runtime.errors import DataError

_MOST_DENSE_CELLS = 1 << 23  # in a block made from sparse rows


class Encoded(NamedTuple):
    blocks: Iterator[Block]
    kept: list[Words]


def require_roles(layout: Layout, schema: Schema, reading: Reading, table: Table) -> None:
    """The base margin is not checked here, because a side file can supply it."""
    trained = schema.layout
    needed = [*(BOUNDS if schema.label_kind == "bounds" else ["label"]), *(["exposure"] * schema.has_exposure)]
    for role in needed:
        if role in reading.roles and role not in layout.roles:
            as_trained = (
                trained and role in trained.roles and f", {trained.describe(trained.roles[role][0])} in training"
            )
            message = (
                f"the {role} is missing{as_trained or ''}; name its column with `{role}`. {Columns(table).summary()}"
            )
            raise DataError(message, table.name)


def missing_margin(schema: Schema, name: str) -> DataError:
    layout = schema.layout
    columns = layout.roles.get("base_margin") if layout else None
    origin = layout.describe(columns[0]) if layout and columns else "a .base_margin file"
    return DataError(f"the model was trained with a base_margin, from {origin}, and this data has none", name)


class SettledReader:
    def __init__(self, schema: Schema, reading: Reading, keep: Sequence[Reference] = ()) -> None:
        self._schema, self._keep = schema, keep
        self._reading = reading
        self._expected = expectation(reading.config, schema)
        self.encoder = Encoder(schema)

    def pieces(self, source: Source) -> Iterator[Piece]:
        """Each piece's features are `Encoded`."""
        with open_data(source, with_schema(self._reading.config, self._schema), self._expected) as file:
            if file is not None:
                config = with_schema(with_settings(self._reading.config, file), self._schema)
                reading = self._reading._replace(config=config)
                yield from (
                    self._table(file, source, reading)
                    if isinstance(file, Table)
                    else self._sparse(file, source, reading)
                )

    def _table(self, table: Table, source: Source, reading: Reading) -> Iterator[Piece]:
        schema = self._schema
        layout = matched_layout(table, schema, reading.config, reading.roles, self._keep)
        require_roles(layout, schema, reading, table)
        if schema.names and not table.header:
            source.notice("there is no header, so columns are taken in the training table's order")
        features = FeatureColumns(layout, table_notation(table, reading.config, schema))
        kept = [Columns(table).require(reference, "--keep") for reference in self._keep]
        as_text = {*kept, *(layout.features[feature] for feature in schema.categories)} - {NOT_READ}

        def encode(cells: Cells) -> Encoded:
            block = self.encoder.table_block(cells, features)
            return Encoded(iter([block]), [as_words(cells.column(column)) for column in kept])

        return table_pieces(table, features, reading, as_text, encode)

    def _sparse(self, file: SparseFile, source: Source, reading: Reading) -> Iterator[Piece]:
        schema, config = self._schema, reading.config
        if schema.has_exposure or (schema.label_kind == "bounds" and BOUNDS[0] in reading.roles):
            raise DataError(
                f"the model needs {'an exposure' if schema.has_exposure else 'bounds'}, which LibSVM cannot hold",
                file.name,
            )
        if unknown := [reference for reference in self._keep if str(reference) not in ("0", "label", "qid")]:
            raise DataError(f"LibSVM has no column '{unknown[0]}'; --keep takes label or qid", file.name)
        notation = Notation(None, config.missing)
        may_lack_labels = "label" not in reading.roles and not schema.weighted and config.format != "libsvm"
        step = _MOST_DENSE_CELLS // max(schema.feature_count, 1) + 1

        def encode(entries: Entries) -> Encoded:
            if may_lack_labels and "weight" in entries.attached and not file.settings:
                raise DataError(
                    "rows start with a pair that could be label:weight or a feature. Put a label, any, in front of "
                    "unlabelled rows; format=libsvm reads the pair as label:weight.",
                    entries.lines.at(0),
                )
            block = present_entries(entries, notation, config.indexing_mode)
            if schema.layout is not None and block.features.size and block.features.max() >= schema.feature_count:
                self._check_surplus(block.features, source, config.given("indexing_mode"))
            kept = [self._kept_of(entries, "group" if reference == "qid" else "label") for reference in self._keep]
            if schema.indices is not None or block.rows <= step:
                return Encoded(iter([self.encoder.entries_block(block)]), kept)
            runs = (np.arange(start, min(start + step, block.rows)) for start in range(0, block.rows, step))
            return Encoded((self.encoder.entries_block(block.take(rows)) for rows in runs), kept)

        return sparse_pieces(file, reading, encode)

    def _check_surplus(self, indices: np.ndarray, source: Source, is_base_given: bool) -> None:
        count = self._schema.feature_count
        if indices.max() == count and indices.min() > 0 and not is_base_given:
            message = f"indices run from 1 to {count}, and the model's table had features 0 to {count - 1}."
            raise DataError(
                f"{message} Set indexing_mode=1 if they count from 1, or else indexing_mode=0.", source.name
            )
        source.notice(f"indices from {count} up are not features of the model, and are ignored")

    @staticmethod
    def _kept_of(entries: Entries, role: str) -> Words:
        if role not in entries.attached:
            raise DataError("the row has no qid to keep", entries.lines.at(0))
        return as_words(entries.attached[role])
