"""The kinds of value that a parameter can take. Each turns what the user wrote into the typed value, or objects."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gbcli.runtime.errors import did_you_mean


class Invalid(Exception):
    """Completes the sentence "<key> ..."."""


@dataclass(frozen=True)
class Kind:
    description: str
    convert: Callable[[Any], Any]  # raises on a value that does not fit the description
    choices: tuple[str, ...] = ()
    is_text: bool = False  # a bare command-line word is taken as written, even if it looks like a number

    def parse(self, value: Any) -> Any:
        try:
            return self.convert(value)
        except (ValueError, TypeError, OverflowError, LookupError):
            hint = did_you_mean(str(value), self.choices)
            raise Invalid(
                f"must be {self.description}, not {shorten(show(value))}{'.' if hint else ''}{hint}"
            ) from None


def show(value: Any) -> str:
    """A value as TOML writes it."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{show_key(key)} = {show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def shorten(text: str) -> str:
    """For a message."""
    return f"{text[:57]}..." if len(text) > 60 else text


def show_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else show(key)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _number(value: Any) -> float:
    _require(not isinstance(value, bool))
    number = float(value)
    _require(math.isfinite(number) and abs(number) < 3.4e38)
    return number


def integer(low: int, high: int = 2**31 - 1, description: str = "") -> Kind:
    def convert(value: Any) -> int:
        _require(_number(value).is_integer())
        whole = value if isinstance(value, int) else int(float(value))
        _require(low <= whole <= high)
        return whole

    limits = f"from {low} to {high}" if high < 2**31 - 1 else f"of {low} or more"
    return Kind(description or f"a whole number {limits}", convert)


def real(description: str, accepts: Callable[[float], bool]) -> Kind:
    def convert(value: Any) -> float:
        number = _number(value)
        _require(accepts(number))
        return number

    return Kind(description, convert)


def choice(*choices: str) -> Kind:
    def convert(value: Any) -> str:
        _require(value in choices)
        return str(value)

    return Kind("one of " + ", ".join(choices), convert, choices, is_text=True)


def items(value: Any) -> list[Any]:
    """A list as TOML has it, or as XGBoost's "(1,0,-1)" and the shell's `auc,error` spell it."""
    if isinstance(value, str):
        inner = re.sub(r"^\((.*)\)$|^\[(.*)\]$", r"\1\2", value.strip())
        return [item.strip() for item in inner.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def several(kind: Kind, description: str) -> Kind:
    return Kind(description, lambda value: tuple(map(kind.convert, items(value))), kind.choices, kind.is_text)


def _flag(value: Any) -> bool:
    word = str(value).lower()
    _require(word in ("true", "false", "1", "0", "yes", "no"))
    return word in ("true", "1", "yes")


def _text(value: Any) -> str:
    _require(isinstance(value, str) and value != "" and "\0" not in value)
    return value


def _spelling(value: Any) -> str:
    _require(isinstance(value, str | int | float))
    return show(value) if isinstance(value, bool) else str(value)


def _column(value: Any) -> str | int:
    if isinstance(value, int) and not isinstance(value, bool):
        _require(value >= 0)
        return value
    return _text(value)


def _paths(value: Any) -> tuple[str, ...]:
    paths = tuple(map(_text, value if isinstance(value, list | tuple) else [value]))
    _require(bool(paths))
    return paths


def _table(value: Any) -> dict[str, Any]:
    _require(isinstance(value, Mapping))
    return dict(value)


def _watchlist(value: Any) -> dict[str, tuple[str, ...]]:
    sets = {name: _paths(paths) for name, paths in _table(value).items()}
    _require(all(name and name.isprintable() for name in sets))
    return sets


def _monotone(value: Any) -> tuple[int, ...] | dict[str, int]:
    direction = integer(-1, 1).convert
    if isinstance(value, Mapping):
        return {name: direction(item) for name, item in value.items()}
    return tuple(map(direction, items(value)))


def _column_word(value: Any) -> str | int:
    return int(value) if isinstance(value, str) and value.isdecimal() else _column(value)


def _columns(value: Any) -> tuple[str | int, ...]:
    return tuple(map(_column_word if isinstance(value, str) else _column, items(value)))


def _column_groups(value: Any) -> tuple[tuple[str | int, ...], ...]:
    if isinstance(value, str):
        _require(re.fullmatch(r"\s*\[\s*(\[[^\[\]]*\]\s*,?\s*)*+\]\s*", value) is not None)
        return tuple(_columns(re.sub("[\"']", "", group)) for group in re.findall(r"\[([^\[\]]+)\]", value))
    _require(all(isinstance(group, list | tuple) for group in value))
    return tuple(map(_columns, value))


def _delimiter(value: Any) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}.get(value, value)
    _require(isinstance(character, str) and len(character) == 1 and character.isascii() and character not in '"\r\n\0')
    return character


def _encoding(value: Any) -> str:
    "a".encode(_text(value))
    return value


def _size(value: Any) -> int:
    """Bytes. As for Docker, Slurm and Java, the units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    if match is None:
        raise ValueError
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    _require(size >= 1 << 20)
    return size


def _device(value: Any) -> str:
    _require(bool(re.fullmatch(r"cpu|(cuda|gpu)(:[0-9]{1,4})?", value)))
    return str(value)


NUMBER = real("a number", lambda _: True)
NON_NEGATIVE = real("a number of 0 or more", lambda number: number >= 0)
POSITIVE = real("a number above 0", lambda number: number > 0)
PROBABILITY = real("a number from 0 to 1", lambda number: 0 <= number <= 1)
SHARE = real("a number above 0 and at most 1", lambda number: 0 < number <= 1)
FLAG = Kind("true or false", _flag)
TEXT = Kind("text", _text, is_text=True)
SPELLING = Kind("a value as the data spells it", _spelling, is_text=True)
PATH = Kind("a path", _text, is_text=True)
PATHS = Kind("a path, a glob or a list of them", _paths, is_text=True)
WATCHLIST = Kind('a table of names and paths, as in watchlist.test = "test.csv"', _watchlist, is_text=True)
COLUMN = Kind("a column's name, or its position from 0", _column)
COLUMNS = Kind("a list of column names or positions from 0", _columns)
COLUMN_GROUPS = Kind("a list of lists of features, as in [[0, 1], [2, 3]]", _column_groups)
MONOTONE = Kind("a list of -1, 0 and 1 by feature, or a table of them by name", _monotone)
DELIMITER = Kind("one character, or tab, space, comma, semicolon or pipe", _delimiter, is_text=True)
ENCODING = Kind("a text encoding, such as latin-1 or utf-16", _encoding, is_text=True)
SIZE = Kind("a size with its unit, such as 500MB or 2GB", _size, is_text=True)
TABLE = Kind("a table", _table)
DEVICE = Kind("cpu, cuda or cuda:N", _device, ("cpu", "cuda"), is_text=True)
