"""What a pass over the files found, and how it becomes a data set."""

import itertools
from dataclasses import replace

import numpy as np

from gbcli.data.dataset import BlockList, Dataset
from gbcli.data.gathering import Gathering
from gbcli.data.labels import Labels
from gbcli.data.pieces import Piece, Reading
from gbcli.data.schema import Schema
from gbcli.data.settled import missing_margin
from gbcli.data.shares import divide_targets, move_rows
from gbcli.data.sources import Source
from gbcli.data.targets import BOUNDS, LabelRule, Targets
from gbcli.runtime import ranks
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice


class Found:
    """The features of a data set, encoded, and the rest of its rows as they were read.

    In an MPI job the features stay on the rank that read them. The rest is small, and rank 0 alone makes sense of it.
    """

    def __init__(self, sources: list[Source], reading: Reading) -> None:
        self._pieces: dict[Source, list[Piece]] = {source: [] for source in sources}
        self.rows_read = 0  # by this rank
        self.name = sources[0].name + (" and the other shards" if len(sources) > 1 else "")
        self.config, self.gathering = reading.config, Gathering(reading.roles)
        self.schema, self.blocks = Schema(0), BlockList()
        self.label_is_categorical = False

    def add(self, source: Source, piece: Piece) -> None:
        ranks.poll()
        self._pieces[source].append(piece._replace(features=None))
        self.rows_read += len(piece.lines.numbers)

    def end_reading(self) -> None:
        ranks.decide(self._gather, list(self._pieces.values()))
        self._pieces.clear()

    def _gather(self, by_rank: list[list[list[Piece]]]) -> None:
        for source, *runs in zip(self._pieces, *by_rank, strict=True):
            for piece in itertools.chain.from_iterable(runs):
                self.gathering.add(piece)
            self.gathering.end_file(source)
        if not self.gathering.rows:
            raise DataError("no row has a label" if self.gathering.dropped else "there are no rows of data", self.name)

    def report_dropped(self) -> None:
        if count := self.gathering.dropped:
            notice(f"{self.name}: dropped {count:,} row{'s' * (count > 1)} without a label")

    def dataset(self, rule: LabelRule | None, trained: Schema | None) -> Dataset:
        def divided(rows_read: list[int]) -> list[tuple[Schema, Targets]]:
            schema, targets = self._labelled(rule, trained)
            return [(schema, part) for part in divide_targets(targets, rows_read, self.gathering.locate)]

        schema, targets = ranks.deal(divided, self.rows_read)
        blocks, gaps = move_rows(self.blocks, self.rows_read, targets.rows), self.gathering.gaps
        return Dataset(schema, blocks, targets, np.concatenate(gaps) if gaps else None)

    def _labelled(self, rule: LabelRule | None, trained: Schema | None) -> tuple[Schema, Targets]:
        gathering, upper = self.gathering, None
        self.report_dropped()
        if gathering.has(BOUNDS[0]):
            lower, upper = gathering.bounds(rule)
            labels = Labels(lower, "bounds")
        elif trained is None:
            labels = gathering.label_column().for_training(rule, self.config, self.label_is_categorical)
        else:
            labels = gathering.label_column().as_trained(trained, rule)
        targets = gathering.targets(labels.values, upper, (self.config.objective or "").startswith("rank:"))
        margins = 0 if targets.base_margin is None else len(targets.base_margin)
        if trained is not None and trained.base_margins and not margins:
            raise missing_margin(trained, self.name)
        weighted = targets.weight is not None
        schema = replace(
            self.schema, label_kind=labels.kind, classes=labels.classes, weighted=weighted, base_margins=margins
        )
        return schema, targets
