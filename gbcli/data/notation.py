"""What the text of a cell means: nothing, a number or a word."""

import datetime
import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbcli.config.kinds import shorten

MISSING_WORDS = ("", *r"NA na N/A n/a #N/A <NA> NaN nan NAN NaT null Null NULL \N ?".split())  # noqa: SIM905

# Days are numbered as spreadsheets number them, so a date that one saves as a bare number keeps its value.
DAY_OF_1970 = 25569
SECONDS_PER_DAY = 86400

Key = int | float | str  # what makes two cells the same category or class

_FLAGS = {"true": 1, "false": 0}
_NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity)|[+-]nan", re.IGNORECASE)
_DATE = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?:[T ](\d.*))?")
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?")
_NARROW_SIGNS = str.maketrans("\u2212\uff0d\uff0b\uff0e\uff0c\uff05\uffe5", "--+.,%¥")
_CURRENCY = "[$€£¥₹₩₽]"


def plain_pattern(mark: str) -> str:
    """A number as programs write it. Python and Arrow read the pattern alike."""
    return rf"[+-]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


def _decorated(mark: str, separators: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<separator>[{separators}])\d{{3}}(?:(?P=separator)\d{{3}})*"
    whole = rf"\d+|{thousands}|[1-9]\d?(?:,\d\d)+,\d{{3}}|(?=[{mark}]\d)"  # the third is India's 12,34,567
    return re.compile(
        rf"(?P<sign>[+-]?)(?:{_CURRENCY} ?(?P<late_sign>-?))?(?P<whole>{whole})(?:[{mark}](?P<fraction>\d+))?"
        rf"(?: ?(?:{_CURRENCY}|(?P<percent>%)))?"
    )


_PLAIN = {mark: re.compile(plain_pattern(mark)) for mark in ".,"}
_DECORATED = {".": _decorated(".", ", '"), ",": _decorated(",", ". '"), None: _decorated(".", " '")}


def clean(text: str) -> str:
    """Without padding or the byte-order mark of a joined file, with composed accents and ordinary spaces."""
    if not text.isascii():
        text = re.sub("[\xa0\u2009\u202f]", " ", unicodedata.normalize("NFC", text)).lstrip("\ufeff")
    return text.strip()


def fold(name: str) -> str:
    return clean(name).casefold()


def quote(text: str) -> str:
    """A cell, for a message."""
    return f"'{shorten(text)}'"


def spell(number: np.floating) -> str:
    """The shortest text that reads back as `number` in its own precision."""
    return "" if np.isnan(number) else str(int(number)) if float(number).is_integer() else str(number)


@dataclass(frozen=True)
class Notation:
    """While `decimal` is unknown a point is decimal, and `1,234`, which could be either number, is a word."""

    decimal: str | None = "."
    missing: tuple[str, ...] = ()

    @property
    def mark(self) -> str:
        return self.decimal or "."

    @cached_property
    def missing_words(self) -> frozenset[str]:
        words = (clean(word) for word in self.missing)
        return frozenset(MISSING_WORDS).union(word for word in words if not _PLAIN["."].fullmatch(word))

    @cached_property
    def missing_numbers(self) -> np.ndarray:
        """They match by value, in float32."""
        return to_float32(np.array([float(word) for word in self.missing if _PLAIN["."].fullmatch(clean(word))]))

    def is_plain(self, text: str) -> bool:
        return _PLAIN[self.mark].fullmatch(text) is not None

    def number(self, text: str) -> float | None:
        """NaN for a missing word, and None for any other word. Dates and times are days, as `DAY_OF_1970` counts."""
        text = clean(text)
        if text in self.missing_words:
            return math.nan
        if text[0].isalpha():
            return math.inf if _NOT_FINITE.fullmatch(text) else _FLAGS.get(text.lower())
        if not text.isascii():
            text = text.translate(_NARROW_SIGNS)
        if self.is_plain(text) or _NOT_FINITE.fullmatch(text):
            return float(text.replace(",", "."))
        if parts := _DECORATED[self.decimal].fullmatch(text):
            sign = "-" if "-" in (parts["sign"], parts["late_sign"]) else ""
            whole = re.sub(r"\D", "", parts["whole"])
            return float(f"{sign}{whole}.{parts['fraction'] or 0}e{-2 if parts['percent'] else 0}")
        return _days(text)

    def key(self, text: str) -> Key | None:
        """None for a missing value. Plain numbers match by value, whole ones at any length."""
        text = clean(text)
        if text in self.missing_words:
            return None
        if not text[0].isalpha() and self.is_plain(text) and math.isfinite(value := float(text.replace(",", "."))):
            return int(text) if len(text) < 400 and text.lstrip("+-").isdecimal() else value
        return _FLAGS.get(text.lower(), text)

    def feature_key(self, text: str) -> Key | None:
        key = self.key(text)
        if self.missing_numbers.size and isinstance(key, int | float):
            return None if to_float32(np.array(float(key))) in self.missing_numbers else key
        return key


POINT, COMMA = Notation("."), Notation(",")


def implied_decimal(text: str) -> str | None:
    """The decimal mark, if `text` is a number with one of them and not with the other."""
    with_point, with_comma = POINT.number(text) is not None, COMMA.number(text) is not None
    return None if with_point == with_comma else "." if with_point else ","


def _days(text: str) -> float | None:
    if clock := _TIME.fullmatch(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] in "Pp") if clock[4] else int(clock[1])
        return (hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)) / SECONDS_PER_DAY
    if not (date := _DATE.fullmatch(text)):
        return None
    year, _, month, day, time = date.groups("00")
    time = ("0" * (time[1:2] == ":") + time).removesuffix(" UTC")
    try:
        moment = datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{time}")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / SECONDS_PER_DAY + DAY_OF_1970


def to_float32(numbers: np.ndarray) -> np.ndarray:
    """A value beyond float32 becomes infinite."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32, order="C")
