"""The files beside a data file that hold its weights, group sizes or base margins."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbcli.data.cells import Lines
from gbcli.data.chunks import Chunk, text_chunks
from gbcli.data.notation import Notation
from gbcli.data.numeric import NotANumber
from gbcli.data.pieces import role_numbers
from gbcli.data.sources import SIDE_FILES, Source, side_files
from gbcli.runtime.errors import DataError


class SideFile(NamedTuple):
    name: str
    numbers: np.ndarray

    def mismatch(self, found: str, rows: int, source: Source) -> DataError:
        return DataError(f"{found}, but {source.name} has {rows:,} rows", self.name)

    def group_ids(self, rows: int, source: Source) -> np.ndarray:
        if (total := int(self.numbers.sum())) != rows:
            raise self.mismatch(f"the group sizes add up to {total:,}", rows, source)
        return np.repeat(np.arange(self.numbers.size), self.numbers.astype(np.int64))

    def weights(self, rows: int, source: Source, groups: np.ndarray | None) -> np.ndarray:
        """One for each row, from one for each row or for each group in the order that groups first appear."""
        if self.numbers.size == rows:
            return self.numbers
        if groups is not None:
            _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
            if firsts.size == self.numbers.size:
                return self.numbers[firsts.argsort().argsort()[inverse]]
            raise self.mismatch(f"{self.numbers.size:,} weights for {firsts.size:,} groups", rows, source)
        raise self.mismatch(f"{self.numbers.size:,} weights", rows, source)

    def margins(self, rows: int, source: Source, outputs: int = 0) -> np.ndarray:
        """(outputs, rows), from each row's margins in turn. With `outputs` at 0, any number of them will do."""
        size = self.numbers.size
        if not rows or not size or size % rows or outputs not in (0, size // rows):
            raise self.mismatch(f"{size:,} margins", rows, source)
        return np.ascontiguousarray(self.numbers.reshape(rows, -1).T)


def read_side_files(source: Source, roles: Collection[str]) -> dict[str, SideFile]:
    found: dict[str, SideFile] = {}
    for path in side_files(source.path):
        role = SIDE_FILES[Path(path).suffix]
        if role in roles:
            side = SideFile(path, _read_numbers(path, role))
            if role in found and not np.array_equal(found[role].numbers, side.numbers):
                raise DataError(f"this and {found[role].name} give different groups; keep one", path)
            found[role] = side
            source.notice(f"reading the {role}s from {path}")
    return found


def _read_numbers(path: str, role: str) -> np.ndarray:
    source = Source(path)
    with source.open() as file:
        parts = [_chunk_numbers(chunk, path, role) for chunk in text_chunks(source, file, "utf-8")]
    return np.concatenate(parts) if parts else np.empty(0, np.float32)


def _chunk_numbers(chunk: Chunk, path: str, role: str) -> np.ndarray:
    notation = Notation(None)
    by_line = [
        line.partition("#")[0].replace(",", " " if role == "base_margin" else ",").split()
        for line in chunk.data.decode().split("\n")
    ]
    lines = Lines(path, chunk.first_line + np.repeat(np.arange(len(by_line)), list(map(len, by_line))))
    words = [word for line in by_line for word in line]
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        row = next(row for row, word in enumerate(words) if not notation.is_plain(word))
        raise NotANumber(words[row], f"the {role} file", lines.at(row), Notation()) from None
    if role != "group":
        return role_numbers(role, numbers, f"the {role}", lines, notation)
    if (bad := ~((numbers >= 0) & (numbers < 2**53) & (numbers == np.round(numbers)))).any():
        raise DataError("a group's size must be a whole number", lines.at(bad.argmax()))
    return numbers
