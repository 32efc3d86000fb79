"""Telling a column that only names its rows from a feature."""

import itertools
import re
import zlib
from collections.abc import Iterable

import numpy as np

from gbcli.data.numeric import NEARLY_ALL

_FEWEST_ROWS = 50  # in fewer rows than this, unique values say nothing
_ID_NAME = re.compile(
    r"|(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|unnamed: ?0|row[\W_]?(names?|num|number)?|__index_level_\d+__"
    r"|(user|customer|client|passenger|patient|row|record|order|item|product|account|transaction)id)|.*[a-z\d](Id|ID)"
)


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def is_text_id(distinct: int, rows: int) -> bool:
    return rows >= _FEWEST_ROWS and distinct >= NEARLY_ALL * rows


def is_integer_id(by_rank: list[list[np.ndarray]]) -> bool:
    parts = list(itertools.chain.from_iterable(by_rank))
    if sum(map(len, parts)) < _FEWEST_ROWS or not all((part == np.floor(part)).all() for part in parts):
        return False
    exact = [part[np.abs(part) < 2**53] for part in parts]  # larger ones may have been rounded together
    return count_distinct(exact) == sum(map(len, exact))


def fingerprints(spellings: Iterable[str]) -> np.ndarray:
    """Enough to count the distinct values of a column that is too large to keep."""
    return np.fromiter(map(zlib.crc32, map(str.encode, spellings)), np.uint32)


def count_distinct(parts: list[np.ndarray]) -> int:
    values = np.concatenate(parts)
    values.sort()
    return int(np.count_nonzero(values[1:] != values[:-1])) + bool(values.size)
