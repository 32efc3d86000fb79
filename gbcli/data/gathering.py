"""Putting together the labels, weights, groups and margins of a whole data set."""

import bisect
from collections.abc import Collection

import numpy as np

from gbcli.data.cells import Column, Lines, Words
from gbcli.data.labels import LabelColumn
from gbcli.data.notation import POINT, Notation, quote
from gbcli.data.pieces import Piece
from gbcli.data.side_files import read_side_files
from gbcli.data.sources import Source
from gbcli.data.targets import BOUNDS, LabelRule, Targets
from gbcli.data.vocabulary import distinct_values, merge_words
from gbcli.runtime import budget
from gbcli.runtime.errors import DataError

_ROWS_PER_CHECK = 1 << 18  # between checks that there is memory to join what has been gathered
_SIDE_GROUP_BITS = 40  # groups from a side file are numbered within their shard, whose number goes above these bits


class Gathering:
    """Takes each file's pieces in order, without their features, and then `end_file`."""

    def __init__(self, roles: Collection[str]) -> None:
        self._roles = roles
        self.rows = 0
        self.dropped = 0
        self.gaps: list[np.ndarray] = []  # as `Dataset.gaps`, piece by piece
        self._starts: list[int] = []
        self._lines: list[Lines] = []
        self._pieces: list[Piece] = []  # of the current file
        self._files: list[tuple[str, int, dict[str, list[Column]]]] = []  # each with its name and rows
        self._notation = Notation()

    def add(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self._starts.append(self.rows)
        self._lines.append(piece.lines)
        if piece.labelled is not None:
            self.gaps.append(self.rows + np.cumsum(piece.labelled)[~piece.labelled])
            self.dropped += self.gaps[-1].size
        self.rows += len(piece.lines.numbers)
        if self.rows // _ROWS_PER_CHECK > self._starts[-1] // _ROWS_PER_CHECK:
            advice = "Training needs 30MB or more for each million rows."
            budget.require(self.rows * (8 + 8 * len(piece.roles)), f"reading the first {self.rows:,} rows", advice)
        self._notation = piece.notation if piece.notation.decimal or not self._files else self._notation

    def locate(self, row: int | np.integer) -> str:
        piece = bisect.bisect_right(self._starts, row) - 1
        return self._lines[piece].at(row - self._starts[piece])

    def end_file(self, source: Source) -> None:
        pieces, self._pieces = self._pieces, []
        filled = [piece for piece in pieces if piece.roles]
        roles = dict.fromkeys(role for piece in filled for role in piece.roles)
        columns = {role: [_column(piece, role) for piece in filled] for role in roles}
        rows = sum(len(piece.lines.numbers) for piece in pieces)
        if sides := read_side_files(source, self._roles):
            if both := sorted(sides.keys() & columns.keys()):
                raise DataError(f"{source.name} has its own {both[0]}s too; keep one of the two", sides[both[0]].name)
            masks = [np.ones(len(p.lines.numbers), bool) if p.labelled is None else p.labelled for p in pieces]
            kept = np.concatenate(masks) if masks else np.zeros(0, bool)
            groups = _ids(columns["group"])[0] if "group" in columns and rows == kept.size else None
            if "group" in sides:
                groups = sides["group"].group_ids(kept.size, source)
                columns["group"] = [groups[kept] + (len(self._files) << _SIDE_GROUP_BITS)]
            if "weight" in sides:
                columns["weight"] = [sides["weight"].weights(kept.size, source, groups)[kept]]
            if "base_margin" in sides:
                columns["base_margin"] = [sides["base_margin"].margins(kept.size, source).compress(kept, axis=1)]
        if rows:
            self._files.append((source.name, rows, columns))

    def has(self, role: str) -> bool:
        return any(role in columns for _, _, columns in self._files)

    def _take(self, role: str) -> list[Column]:
        """The runs of a column, which are given up so that they are freed once they have been joined."""
        having = next(name for name, _, columns in self._files if role in columns)
        for name, _, columns in self._files:
            if role not in columns:
                raise DataError(f"this shard has no {role}s, and {having} has", name)
        return [part for _, _, columns in self._files for part in columns.pop(role)]

    def numbers(self, role: str) -> np.ndarray | None:
        if not self.has(role):
            return None
        parts = [part for part in self._take(role) if not isinstance(part, Words)]
        if len({part.shape[:-1] for part in parts}) > 1:
            raise DataError("the shards have different numbers of base margins for a row", self._files[0][0])
        return np.concatenate(parts, axis=-1)

    def label_column(self) -> LabelColumn:
        return LabelColumn(self._take("label"), self._notation, self.locate)

    def bounds(self, rule: LabelRule | None) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (self.numbers(role) for role in BOUNDS)
        assert lower is not None and upper is not None
        self._refuse(lower > upper, "the lower bound is above the upper")
        self._refuse((lower < 0) | np.isinf(lower), "the lower bound must be finite, and 0 or more")
        if rule is not None and rule.accepts is not None:
            self._refuse(~rule.accepts(lower), f"invalid bounds: {rule.requirement}")
        return lower, upper

    def groups(self) -> np.ndarray | None:
        """An id may be in several shards only if its rows run on across the boundaries."""
        if not self.has("group"):
            return None
        ids, names = _ids(self._take("group"))
        sizes = [rows for _, rows, _ in self._files]
        if len(sizes) > 1:
            order, shard = ids.argsort(kind="stable"), np.repeat(np.arange(len(sizes)), sizes)
            torn = (np.diff(ids[order]) == 0) & (np.diff(shard[order]) != 0) & (np.diff(order) != 1)
            if torn.any():
                earlier, row = order[torn.argmax() :][:2]
                group = quote(names[ids[row]]) if names else ids[row]
                raise DataError(
                    f"group {group} is also at {self.locate(earlier)}; keep a group in one shard", self.locate(row)
                )
        return ids

    def targets(self, label: np.ndarray, upper: np.ndarray | None, is_ranking: bool) -> Targets:
        targets = Targets(
            label,
            label_upper_bound=upper,
            group=self.groups(),
            split_by=_ids(self._take("split_by"))[0] if self.has("split_by") else None,
            **{role: self.numbers(role) for role in ("weight", "base_margin", "exposure", "time")},
        )
        if targets.weight is not None and not targets.weight.any():
            raise DataError("every weight is 0", self._files[0][0])
        if is_ranking and targets.weight is not None and (groups := targets.groups) is not None:
            differs = np.zeros(targets.rows, bool)
            firsts = np.repeat(groups.rows[groups.starts[:-1]], np.diff(groups.starts))
            differs[groups.rows] = targets.weight[groups.rows] != targets.weight[firsts]
            self._refuse(
                differs, "in ranking a weight belongs to a group, and this row's differs from its group's first"
            )
        return targets

    def _refuse(self, bad: np.ndarray, message: str) -> None:
        if bad.any():
            raise DataError(message, self.locate(bad.argmax()))


def _column(piece: Piece, role: str) -> Column:
    """LibSVM rows need not all have a weight."""
    if role not in piece.roles and role != "weight":
        raise DataError("this row has no qid, and others do", piece.lines.at(0))
    return piece.roles[role] if role in piece.roles else np.ones(len(piece.lines.numbers), np.float32)


def _ids(parts: list[Column]) -> tuple[np.ndarray, list[str]]:
    """int64 ids that order as the values do, and the spelling of each id where the values are words."""
    if not any(isinstance(part, Words) for part in parts):
        return np.concatenate([part for part in parts if not isinstance(part, Words)]), []
    words, _ = merge_words(part for part in parts if isinstance(part, Words))
    values = distinct_values(words.spellings, POINT.key)
    ids: dict[object, int] = {key: position for position, key in enumerate(values)}
    return np.array([ids[POINT.key(text)] for text in words.spellings], np.int64)[words.codes], list(values.values())
