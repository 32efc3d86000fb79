"""The distinct values of a text column, gathered from runs of rows in any order."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from gbcli.data.cells import Words
from gbcli.data.notation import Key, clean

KeyOf = Callable[[str], Key | None]

UNKNOWN = -1


class _Numbering(dict[str, int]):
    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


class Vocabulary:
    """Numbers each spelling as it is first seen, and counts its rows."""

    def __init__(self) -> None:
        self._numbers = _Numbering()
        self._counts = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def spellings(self) -> list[str]:
        return list(self._numbers)

    @property
    def counts(self) -> np.ndarray:
        return self._counts[: len(self)]

    def add(self, spellings: list[str], counts: np.ndarray) -> np.ndarray:
        """The number of each spelling."""
        known = self._numbers
        numbers = np.fromiter(map(known.__getitem__, spellings), np.int32, len(spellings))
        if len(known) > self._counts.size:
            self._counts = np.concatenate((self._counts, np.zeros(len(known), np.int64)))
        np.add.at(self._counts, numbers, counts)
        return numbers


def merge_words(parts: Iterable[Words]) -> tuple[Words, np.ndarray]:
    """One column from its runs, and the rows with each spelling."""
    vocabulary = Vocabulary()
    codes = np.concatenate([vocabulary.add(part.spellings, part.counts())[part.codes] for part in parts])
    return Words(codes, vocabulary.spellings), vocabulary.counts


def distinct_values(spellings: Iterable[str], key_of: KeyOf) -> dict[Key, str]:
    """Each value that is not missing with its shortest spelling: numbers in order, and then words."""
    shortest: dict[Key, str] = {}
    for text in map(clean, spellings):
        if (key := key_of(text)) is not None and (other := shortest.setdefault(key, text)) is not text:
            shortest[key] = min((len(text), text), (len(other), other))[1]
    numbers = sorted(key for key in shortest if not isinstance(key, str))
    words = sorted(key for key in shortest if isinstance(key, str))
    return {key: shortest[key] for key in (*numbers, *words)}


class Codes(dict[Key | None, float]):
    """The codes of known categories or classes, by key. A word matches in another case if only one could be meant."""

    def __init__(self, values: Sequence[str], key_of: KeyOf) -> None:
        super().__init__({key_of(text): code for code, text in enumerate(values)})
        self[None] = np.nan

    @cached_property
    def _folded(self) -> dict[str, float]:
        folded: dict[str, float] = {}
        for key, code in self.items():
            if isinstance(key, str):
                folded[key.casefold()] = UNKNOWN if key.casefold() in folded else code
        return folded

    def __missing__(self, key: Key) -> float:
        return self._folded.get(key.casefold(), UNKNOWN) if isinstance(key, str) else UNKNOWN


def look_up(spellings: Iterable[str], codes: Codes, key_of: KeyOf) -> np.ndarray:
    """The float32 code of each spelling, or `UNKNOWN`."""
    return np.array([codes[key_of(text)] for text in spellings], np.float32)


def case_twins(values: Iterable[str]) -> tuple[str, str] | None:
    """Two values that are probably one, typed in two ways. Single letters often do differ by case."""
    seen: dict[str, str] = {}
    for text in values:
        if len(text) > 1 and seen.setdefault(text.casefold(), text) != text:
            return seen[text.casefold()], text
    return None
