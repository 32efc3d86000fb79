"""Numbers and users' names as the dumps and tables write them."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# JSON has no infinity. These are valid, and become infinite when they are rounded to float32.
_JSON_NUMBERS = {"inf": "1e39", "-inf": "-1e39", "nan": "null"}


def shortest(values: np.ndarray) -> list[str]:
    """The shortest text that reads back as each float32."""
    with np.errstate(over="ignore"):  # a total beyond float32 shows as inf
        return [text.removesuffix(".0") for text in values.astype(np.float32).astype(str).tolist()]


def json_number(text: str) -> str:
    return _JSON_NUMBERS.get(text, text)


def json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def plain_or_quoted(name: str, reserved: str = "") -> str:
    """The name, as a JSON string if it could be mistaken for the text around it or would act on a terminal."""
    is_plain = name and name.isprintable() and name == name.strip() and not set(name) & set(f'"{reserved}')
    return name if is_plain else json_text(name)


def json_records(keys: list[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """An array of objects, one to a line. Each row is a name and then numbers."""
    yield "["
    for at, (name, *numbers) in enumerate(rows):
        members = zip(keys, [json_text(name), *map(json_number, numbers)], strict=True)
        yield "," * bool(at) + "\n  {" + ", ".join(f"{json_text(key)}: {value}" for key, value in members) + "}"
    yield "\n]\n"


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
