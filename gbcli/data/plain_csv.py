"""A faster way through large files of plain numbers and short words. It declines any other chunk."""

from collections.abc import Collection

import numpy as np

from gbcli.data.cells import Cells, Lines, Words, number_slots
from gbcli.data.notation import Notation
from gbcli.data.scanning import SKIPPED, WORD_BYTES, scan_table


class PlainParser:
    """As `ArrowParser`, for text without quotes and with a decimal point."""

    def __init__(
        self, width: int, delimiter: str, columns: Collection[int], text: Collection[int], notation: Notation
    ) -> None:
        self._delimiter, self._text = ord(delimiter), sorted(text)
        numeric = sorted(set(columns).difference(text))
        self._count = len(numeric)
        self._slots = number_slots(width, numeric)
        self._places = np.where(self._slots < 0, SKIPPED, self._slots)
        self._places[self._text] = ~np.arange(len(text))
        words = [word.encode() for word in notation.missing_words]
        self._missing = np.array([int.from_bytes(word) for word in words if len(word) <= WORD_BYTES], np.uint64)

    def parse(self, data: bytes, lines: Lines) -> Cells | None:
        rows = len(lines.numbers)
        if rows * self._slots.size > len(data) or b'"' in data or b"\0" in data:
            return None
        numbers, packed = np.empty((self._count, rows)), np.empty((len(self._text), rows), np.uint64)
        if not scan_table(np.frombuffer(data, np.uint8), self._delimiter, self._places, self._missing, numbers, packed):
            return None
        return Cells(lines, numbers, self._slots, dict(zip(self._text, map(_unpacked, packed), strict=True)))


def _unpacked(packed: np.ndarray) -> Words:
    distinct, codes = np.unique(packed, return_inverse=True)
    spellings = [word.to_bytes(WORD_BYTES).lstrip(b"\0").decode() for word in distinct.tolist()]
    return Words(codes.astype(np.int32), spellings)
