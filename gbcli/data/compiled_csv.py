"""Parsing a chunk of a large table with our own kernels. They decline a chunk that is not one row to a line."""

import itertools
import re

import numpy as np

from gbcli.data.cells import Cells, Lines, Request, Words, number_slots
from gbcli.data.notation import MISSING_WORDS, Notation
from gbcli.data.scan_table import SKIPPED, WORD_BYTES, code_words, scan_table

_TRIAL_ROWS = 16


def can_scan(delimiter: str, notation: Notation) -> bool:
    """Whether no number can run on over the separator, and no word for a missing value looks like a number."""
    if any(Notation(notation.decimal).number(word) is not None for word in notation.missing_words - {*MISSING_WORDS}):
        return False
    return delimiter != notation.mark and not re.match(r"[\w.+$%-]", delimiter)


class CompiledParser:
    """As `ArrowParser`. It also takes padding, runs of spaces, and amounts such as `$1,200`."""

    def __init__(self, width: int, delimiter: str, request: Request, notation: Notation) -> None:
        self._is_read, self._is_text = np.zeros((2, width), bool)
        self._is_read[list(request.columns)] = self._is_text[list(request.as_text)] = True
        marks = ord(notation.mark), {".": ord(","), ",": ord("."), None: 0}[notation.decimal]
        words = [word.encode() for word in notation.missing_words]
        missing = np.array([int.from_bytes(word) for word in words if len(word) <= WORD_BYTES], np.uint64)
        self._syntax = ord(delimiter), marks, missing

    def parse(self, data: bytes, lines: Lines) -> Cells | None:
        rows, width = len(lines.numbers), self._is_read.size
        if rows * width > len(data) or b"\0" in data:
            return None
        text, is_text = np.frombuffer(data, np.uint8), self._is_text.copy()
        # A scan that meets words in a column of numbers is repeated. The first few rows show nearly all such columns.
        for count in (min(rows, _TRIAL_ROWS), rows, rows):
            numeric, worded = np.flatnonzero(self._is_read & ~is_text), np.flatnonzero(is_text)
            slots = number_slots(width, numeric)
            places = np.where(slots < 0, SKIPPED, slots)
            places[worded] = ~np.arange(worded.size)
            numbers, spans = np.empty((numeric.size, count)), np.empty((worded.size, count, 2), np.uint32)
            if not scan_table(text, *self._syntax, places, numbers, spans, is_text):
                return None
            if count == rows and np.count_nonzero(is_text) == worded.size:
                break
        return Cells(lines, numbers, slots, dict(zip(worded.tolist(), _words(text, spans), strict=True)))


def _words(text: np.ndarray, spans: np.ndarray) -> list[Words]:
    columns, rows, _ = spans.shape
    if not columns:
        return []
    table, joined = np.empty(2 << rows.bit_length(), np.int32), np.empty_like(text)
    codes, counts = np.empty((columns, rows), np.int32), np.empty(columns, np.int64)
    size = code_words(text, spans, table, codes, counts, joined)
    spellings = joined[:size].tobytes().decode().split("\n")
    bounds = itertools.pairwise([0, *counts.cumsum().tolist()])
    # Copies, so that a label which is kept does not keep the other columns.
    return [Words(column.copy(), spellings[start:stop]) for column, (start, stop) in zip(codes, bounds, strict=True)]
