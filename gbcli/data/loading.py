"""Reading a whole data set: for training, which settles a schema, or under the schema of a model."""

import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from gbcli.config.parameters import Config
from gbcli.data.cells import SparseFile, Table
from gbcli.data.columns import NOT_READ, Columns, expectation, listing, training_layout
from gbcli.data.dataset import Dataset
from gbcli.data.encoder import FeatureColumns
from gbcli.data.formats import open_data
from gbcli.data.found import Found
from gbcli.data.index_survey import IndexSurvey
from gbcli.data.matching import matched_layout
from gbcli.data.notation import fold
from gbcli.data.numeric import NotANumber
from gbcli.data.pieces import Reading, sparse_pieces, table_notation, table_pieces, with_schema, with_settings
from gbcli.data.schema import Layout, Schema
from gbcli.data.settled import SettledReader, require_roles
from gbcli.data.shares import share_out
from gbcli.data.sources import Progress, Source, find_sources
from gbcli.data.survey import ReadAgain, Survey
from gbcli.data.targets import BOUNDS, ROLES, LabelKind, LabelRule
from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError, DataError
from gbcli.runtime.notices import notice


def load_training_set(
    config: Config, rule: LabelRule | None, progress: Progress | None = None, base: Schema | None = None
) -> Dataset:
    """Without a `rule`, the labels decide their kind. `base` is the schema of a model to add rounds to."""
    sources = find_sources(config.data, progress, repeatable=True)
    if ranks.count() > 1 and (pipes := [source for source in sources if source.size is None]):
        raise ConfigError("MPI cannot share out the training data from a pipe; save it to a file", pipes[0].name)
    share_out(sources, config.encoding)
    reading = training_reading(config, base.label_kind if base else rule and rule.kind)
    return survey_sources(sources, reading, base).dataset(rule, base)


def training_reading(config: Config, kind: LabelKind | None) -> Reading:
    if kind is None and config.label is None and config.label_lower_bound is not None:
        kind = "bounds"
    return Reading(config, [role for role in ROLES if role not in (["label"] if kind == "bounds" else BOUNDS)], kind)


def load_labelled_set(
    paths: Iterable[str], config: Config, schema: Schema, rule: LabelRule | None, progress: Progress | None = None
) -> Dataset:
    """Rows with their labels, in the layout and with the codes of `schema`."""
    sources = find_sources(paths, progress, repeatable=True)
    share_out(sources, config.encoding)
    labels = BOUNDS if schema.label_kind == "bounds" else ("label",)
    reading = Reading(config, (*labels, "weight", "group", "base_margin", "exposure"), schema.label_kind)
    found = _with_decimal_retry(reading, lambda reading: _read_settled(sources, reading, schema))
    if schema.weighted and not found.gathering.has("weight"):
        notice(f"{found.name} has no weights, so its rows count equally")
    return replace(found.dataset(rule, schema), schema=schema)


def _with_decimal_retry(reading: Reading, read: Callable[[Reading], Found]) -> Found:
    """The first number with a decimal mark may come far down a file."""
    try:
        with ranks.failing_together():
            return read(reading)
    except NotANumber as error:
        if error.decimal is None:
            raise
        reading = reading._replace(config=replace(reading.config, decimal=error.decimal))
    return read(reading)


def _read_settled(sources: list[Source], reading: Reading, schema: Schema) -> Found:
    found = Found(sources, reading)
    found.schema, reader = schema, SettledReader(schema, reading)
    for source in sources:
        for piece in reader.pieces(source) if source.is_read_here else ():
            found.add(source, piece)
            for block in piece.features.blocks if piece.features else ():
                found.blocks.append(block)
    found.end_reading()
    reader.encoder.report_unseen(found.rows_read, found.name)
    return found


def survey_sources(sources: list[Source], reading: Reading, base: Schema | None = None) -> Found:
    """Read the features and learn their schema. Rarely, that takes a second pass."""

    def read(reading: Reading) -> Found:
        spelled: set[int] = set()
        while True:
            try:
                with ranks.failing_together():
                    return _Pass(sources, reading, base, spelled).run()
            except ReadAgain as again:
                spelled.update(again.features)
            except _OtherFormat:
                assert base is not None
                return _read_settled(sources, reading, base)

    return _with_decimal_retry(reading, read)


class _OtherFormat(DataError):
    """A model of a table is given LibSVM to go on from, or the reverse, so its schema cannot grow."""


class _Pass:
    """One reading of the training shards. The first that is not empty sets the format and the columns.

    So every rank opens that one, whether or not it reads any of its rows.
    """

    def __init__(self, sources: list[Source], reading: Reading, base: Schema | None, spelled: Collection[int]) -> None:
        self._sources, self._base, self._spelled = sources, base, spelled
        self._reading = reading._replace(config=with_schema(reading.config, base)) if base else reading
        self._found = Found(sources, reading)
        self._survey: Survey | IndexSurvey | None = None

    def run(self) -> Found:
        found = self._found
        for source in self._sources:
            if self._survey and not source.is_read_here:
                continue
            expected = expectation(self._reading.config, self._survey.schema if self._survey else self._base)
            with open_data(source, self._reading.config, expected) as file:
                if file is not None:
                    self._read(source, file)
        found.end_reading()
        assert self._survey is not None
        found.schema, found.blocks = self._survey.finish()
        if not found.schema.feature_count:
            hint = "" if isinstance(self._survey, IndexSurvey) else "; check `delimiter`, `ignore` and `categorical`"
            raise DataError(f"there are no features{hint}", found.name)
        return found

    def _read(self, source: Source, file: Table | SparseFile) -> None:
        if self._survey is None:
            config = with_settings(self._reading.config, file)
            is_open = self._reading.label_kind is None and "label" in self._reading.roles
            self._reading = training_reading(config, None) if is_open else self._reading._replace(config=config)
            self._found.config = self._reading.config
        if self._base is not None and isinstance(file, Table) != (self._base.indices is None):
            raise _OtherFormat("the format is not the model's", file.name)
        if isinstance(file, Table) and not isinstance(self._survey, IndexSurvey):
            self._read_table(source, file, self._survey)
        elif isinstance(file, SparseFile) and not isinstance(self._survey, Survey):
            self._read_sparse(source, file, self._survey or IndexSurvey(self._reading.config, self._base))
        else:
            raise DataError("the shards must be all tables or all LibSVM", file.name)

    def _read_sparse(self, source: Source, file: SparseFile, survey: IndexSurvey) -> None:
        if self._reading.label_kind == "bounds":
            raise DataError("LibSVM cannot hold survival bounds; use a table", file.name)
        self._survey = survey
        for piece in sparse_pieces(file, self._reading, survey.examine) if source.is_read_here else ():
            self._found.add(source, piece)
            if piece.features is not None:
                survey.add(piece.features)

    def _read_table(self, source: Source, table: Table, survey: Survey | None) -> None:
        reading, base = self._reading, self._base
        if survey is None and base is None:
            layout = training_layout(table, reading.config, _label_roles(reading))
            survey = Survey(self._first_schema(table, layout), self._found.name, False, self._spelled)
            survey.empty_tail = table.empty_tail
        else:
            survey = survey or Survey(base or Schema(0), self._found.name, True, self._spelled)
            layout = matched_layout(table, replace(survey.schema, empty_features=()), reading.config, reading.roles)
            require_roles(layout, survey.schema, reading, table)
            if base is None:
                _refuse_more_columns(table, survey.schema)
        self._survey = survey
        features = FeatureColumns(layout, table_notation(table, reading.config, base))
        as_text = {layout.features[feature] for feature in survey.spelled} - {NOT_READ}
        examine = functools.partial(survey.examine, features=features)
        pieces = table_pieces(table, features, reading, as_text, examine)
        for piece in pieces if source.is_read_here else ():
            self._found.add(source, piece)
            if piece.features is not None:
                survey.add(piece.features, piece.lines, piece.notation)

    def _first_schema(self, table: Table, layout: Layout) -> Schema:
        config, header = self._reading.config, layout.header
        categorical = set(Columns(table).given(config, "categorical"))
        labels = layout.roles.get("label", ())
        self._found.label_is_categorical = bool(categorical.intersection(labels))
        return Schema(
            len(layout.features),
            names=header and tuple(header[column] or f"f{column}" for column in layout.features),
            categories={feature: () for feature, column in enumerate(layout.features) if column in categorical},
            label_name=header[labels[0]] if header and labels else None,
            layout=layout,
            missing=config.missing,
        )


def _label_roles(reading: Reading) -> list[str]:
    return [role for role in ("label", *BOUNDS) if role in reading.roles]


def _refuse_more_columns(table: Table, schema: Schema) -> None:
    """Which shard comes first must not decide what the features are."""
    if table.header and schema.layout and schema.layout.header:
        known = set(map(fold, schema.layout.header)) | {""}
        if more := [name for name in table.header if fold(name) not in known]:
            raise DataError(f"this shard has columns that the first lacks: {listing(more)}", table.name)
