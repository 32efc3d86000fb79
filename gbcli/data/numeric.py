"""Columns of numbers: reading them strictly, and telling one with typos from a column of text."""

import re

import numpy as np

from gbcli.data.cells import Column, Lines, Words, read_spellings
from gbcli.data.notation import COMMA, POINT, Notation, clean, implied_decimal, quote, to_float32
from gbcli.runtime.errors import DataError

NEARLY_ALL = 0.9

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DATE = re.compile(
    rf"(?:\d\d?([/.-])\d\d?\1\d{{4}}|\d{{4}}[/-]\d\d?[/-]\d\d?|\d\d?/\d\d?/\d\d|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d\d?, \d{{4}})(?:[ ,T].*)?",
    re.IGNORECASE,
)
_ACCOUNTING = re.compile(r"\(\D{0,2}\d[\d.,' ]*\D?\)|\d[\d.,' ]*-|\D{0,3}[$€£¥₹] ?-?\d[\d.,' ]*[kKMB]?")
_WITH_UNIT = re.compile(
    r"[-+]?\d[\d.,]*(?: [^\d\s]\S{0,7}|[kcm]?[gmsl]|[kKM]|[KMGT]B|lbs?|ft|h|°[CF]?)|[A-Z]{3} -?\d[\d,]*\.\d\d"
)


class NotANumber(DataError):
    """`decimal` is set where the file's mark was unknown and this cell settles it."""

    def __init__(self, text: str, what: str, where: str, notation: Notation, is_feature: bool = False) -> None:
        self.decimal = None if notation.decimal else implied_decimal(text)
        if _LOCAL_DATE.fullmatch(clean(text)):
            advice = "Dates must be written year first, as in 2024-01-31 or 2024-01-31 17:30+01:00."
        elif _is_number_elsewhere(text):
            advice = "If the whole file has a decimal comma set decimal=, and if a point, decimal=."
        elif _ACCOUNTING.fullmatch(clean(text)) or _WITH_UNIT.fullmatch(clean(text)):
            advice = "Write the number alone, or add it to `missing` if it means no value."
        else:
            advice = "If it means no value, add it to `missing`."
        if is_feature:
            advice += " If the column holds categories, list it in `categorical`; `ignore` leaves it out."
        super().__init__(f"{what} has {quote(text)}, which is not a number. {advice}", where)


def _is_number_elsewhere(text: str) -> bool:
    return POINT.number(text) is not None or COMMA.number(text) is not None


def strict_numbers(column: Column, what: str, lines: Lines, notation: Notation) -> np.ndarray:
    """A number or NaN for each row."""
    if not isinstance(column, Words):
        return column
    values, is_word = column.read(notation)
    if is_word.any():
        row = is_word[column.codes].argmax()
        raise NotANumber(column.text(row), what, lines.at(row), notation)
    return values[column.codes]


def numbers_if_all(words: Words, notation: Notation) -> np.ndarray | None:
    """A number or NaN for each row, or None if any is a word."""
    if any(notation.number(text) is None for text in words.spellings[:8]):
        return None
    values, is_word = words.read(notation)
    return None if is_word.any() else values[words.codes]


def checked_float32(numbers: np.ndarray, what: str, lines: Lines) -> np.ndarray:
    narrowed = to_float32(numbers)
    if (infinite := np.isinf(narrowed)).any():
        row = infinite.argmax()
        problem = "is infinite" if np.isinf(numbers[row]) else f"is {numbers[row]:g}, beyond the range of float32"
        raise DataError(f"the value in {what} {problem}. If it means no value, add it to `missing`.", lines.at(row))
    return narrowed


def misfits(spellings: list[str], counts: np.ndarray, notation: Notation, other_numbers: int = 0) -> np.ndarray | None:
    """If a column is meant to hold numbers, a mask of its spellings that are words. None for a column of text.

    `counts` are the rows with each spelling, and `other_numbers` further rows that are known to hold numbers.
    """
    values, is_word = read_spellings(spellings, notation)
    distinct = values[~np.isnan(values)]
    words, numbers = int(counts[is_word].sum()), int(counts[~np.isnan(values)].sum()) + other_numbers
    present, distinct_words = words + numbers, np.flatnonzero(is_word)
    if numbers >= NEARLY_ALL * present or (words <= 2 and numbers > words):
        return is_word
    # Measurements beside a word or two for "not measured", however common those are.
    if distinct_words.size <= 3 and (distinct.size > 20 or np.count_nonzero(distinct != np.round(distinct)) > 2):
        return is_word
    # Numbers in a form that is not read. A few values with a unit, such as "36 months", do well as categories.
    is_varied = distinct_words.size > min(12, words // 2)
    spare = (1 - NEARLY_ALL) * present
    for code in distinct_words.tolist():
        text = clean(spellings[code])
        is_formatted = _is_number_elsewhere(text) or _ACCOUNTING.fullmatch(text) or _LOCAL_DATE.fullmatch(text)
        if not is_formatted and not (is_varied and _WITH_UNIT.fullmatch(text)):
            spare -= counts[code]
            if spare < 0:
                return None
    return is_word
