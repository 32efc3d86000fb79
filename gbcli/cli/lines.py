"""Rows of results as comma-separated lines, formatted by PyArrow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _numbers(values: np.ndarray) -> pa.Array:
    """Without `pa.array`, which imports pandas wherever that is installed."""
    flat = np.ascontiguousarray(values).reshape(-1)
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), flat.size, [None, pa.py_buffer(flat)])


def _texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


_NOTHING, _COMMA, _QUOTE, _NEWLINE = _texts(["", ",", '"', "\n"])


def _quoted_where_needed(texts: pa.Array) -> pa.Array:
    texts = texts.cast(pa.large_string()).fill_null(_NOTHING)
    needs_quotes = pc.match_substring_regex(texts, '[,"\r\n]')
    if not needs_quotes.true_count:
        return texts
    quoted = pc.binary_join_element_wise(_QUOTE, pc.replace_substring(texts, '"', '""'), _QUOTE, _NOTHING)
    return pc.if_else(needs_quotes, quoted, texts)


def as_cells(texts: Sequence[str]) -> pa.Array:
    return _quoted_where_needed(_texts(texts))


def format_header(names: Sequence[str]) -> memoryview:
    return format_lines(np.arange(len(names))[:, None], spellings=as_cells(names))


def format_lines(values: np.ndarray, kept: Sequence[pa.Array] = (), *, spellings: pa.Array | None = None) -> memoryview:
    """A line for each row of `values` (width, rows), after its `kept` cells. Values may be positions in `spellings`.

    Arrow writes a float32 as the shortest text that reads back the same.
    """
    width, rows = values.shape
    numbers = _numbers(values.T)
    cells = numbers.cast(pa.large_string()) if spellings is None else spellings.take(numbers)
    if width > 1:
        cells = pc.binary_join(pa.LargeListArray.from_arrays(_numbers(np.arange(rows + 1) * width), cells), _COMMA)
    parts = [part for column in kept for part in (_quoted_where_needed(column), _COMMA)]
    lines = pc.binary_join_element_wise(*parts, cells, _NEWLINE, _NOTHING)
    _, offsets, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(offsets, np.int64, rows + 1)[-1]]
