"""The kernels that turn a table's text into arrays."""

import numpy as np
from numba import int64, uint64

from gbcli.data.scan_numbers import ONE, scan_amount, scan_number
from gbcli.runtime.jit import inlined, kernel, subroutine

SKIPPED = -(2**63)
WORD_BYTES = 8  # the longest word for a missing value that the scan knows

_LINE_FEED, _SPACE, _QUOTE = b'\n "'
_LONG_NUMBER = 16  # bytes
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio, which mixes all bits into the top ones


@inlined
def _skip_spaces(text: np.ndarray, at: int) -> int:
    while text[at] == _SPACE:
        at += ONE
    return at


@inlined
def _find_cell(text: np.ndarray, at: int, delimiter: int) -> tuple[int, int, int]:
    """Where the cell's content starts and stops, and where a separator or line feed has to follow it.

    A doubled quote, or a line feed between quotes, gives the place of a quote as the last.
    """
    first = _skip_spaces(text, at)
    if text[first] == _QUOTE:
        stop = first + ONE
        while (text[stop] != _QUOTE) & (text[stop] != _LINE_FEED):
            stop += ONE
        return first + ONE, stop, stop + ONE if text[stop] == _QUOTE else first
    stop = first
    while (text[stop] != delimiter) & (text[stop] != _LINE_FEED):
        stop += ONE
    return at, stop, stop


@subroutine
def _read_cell(
    text: np.ndarray, start: int, stop: int, marks: tuple[int, int], missing: np.ndarray
) -> tuple[float, bool, bool]:
    """The number in a cell or NaN, whether it is a word, and whether it is a number too hard for `scan_number`."""
    while start < stop and text[stop - ONE] == _SPACE:
        stop -= ONE
    start = min(_skip_spaces(text, start), stop)
    if stop - start <= WORD_BYTES:
        word = uint64(0)
        for at in range(start, stop):
            word = word << uint64(8) | uint64(text[at])
        for position in range(uint64(missing.size)):
            if missing[position] == word:
                return np.nan, False, False
    value, end = scan_number(text, start, marks[0])
    if end != stop:
        value, end = scan_amount(text, start, marks[0], marks[1])
        return value, (end != stop) | (value != value), False
    return value, value != value, (value != value) & (stop - start > _LONG_NUMBER)


@kernel
def scan_table(
    text: np.ndarray, delimiter: int, marks: tuple[int, int], missing: np.ndarray,
    places: np.ndarray, numbers: np.ndarray, spans: np.ndarray, has_words: np.ndarray,
) -> bool:  # fmt: skip
    """Scan the first rows of `text` (uint8), which has a line feed for each and no NUL. False if they are irregular.

    `marks` are the decimal mark and the thousands separator, or 0 for none. `missing` (uint64) has each word's bytes
    from the most significant down. Unless `places[c]` is SKIPPED, it writes column c to `numbers[places[c]]` (float64,
    columns by rows), and sets `has_words[c]` if a cell is no number. Where the place is negative, it writes the start
    and stop of each cell to `spans[~places[c]]` (uint32, columns by rows by 2).
    """
    at, width, mark, is_spaced = uint64(0), uint64(places.size), marks[0], delimiter == _SPACE
    for row in range(uint64(numbers.shape[1])):
        for column in range(width):
            place, ending = places[column], _LINE_FEED if column + ONE == width else delimiter
            if place >= 0:
                value, end = scan_number(text, at, mark)
                numbers[uint64(place), row] = value
                if (value == value) & (text[end] == ending):
                    at = end + ONE
                    continue
            if is_spaced:
                at = _skip_spaces(text, at)
                if text[at] == _LINE_FEED:
                    return False
            start, stop, at = _find_cell(text, at, delimiter)
            if is_spaced & (ending == _LINE_FEED):
                at = _skip_spaces(text, at)
            if text[at] != ending:
                return False
            at += ONE
            if place >= 0:
                # An amount must not run on into the next cell.
                separator = 0 if text[stop] == marks[1] else marks[1]
                value, is_word, is_hard = _read_cell(text, start, stop, (mark, separator), missing)
                numbers[uint64(place), row] = value
                has_words[column] |= is_word
                if is_hard:
                    return False
            elif place != SKIPPED:
                spans[uint64(~place), row, 0], spans[uint64(~place), row, 1] = start, stop
    return True


@kernel
def code_words(
    text: np.ndarray, spans: np.ndarray, table: np.ndarray, codes: np.ndarray, counts: np.ndarray, spellings: np.ndarray
) -> int:
    """Number the distinct cells of each column in `spans`, in the order that they appear.

    It writes `codes` (int32, columns by rows) and how many there are to `counts`. Each distinct cell and a line feed go
    to `spellings` (uint8, as long as `text`), and it returns their length. `table` (int32) is scratch for the first row
    of each, with a power of two slots, more than there are rows.
    """
    mask, size = uint64(table.size - 1), uint64(0)
    for column in range(uint64(spans.shape[0])):
        count = 0
        for slot in range(uint64(table.size)):
            table[slot] = -1
        for row in range(uint64(spans.shape[1])):
            start, stop = uint64(spans[column, row, 0]), uint64(spans[column, row, 1])
            digest = uint64(0)
            for at in range(start, stop):
                digest = (digest + uint64(text[at])) * _HASH_FACTOR
            slot = digest >> uint64(36) & mask
            while table[slot] >= 0:
                other = uint64(spans[column, uint64(table[slot]), 0])
                if uint64(spans[column, uint64(table[slot]), 1]) - other == stop - start:
                    is_same = True
                    for offset in range(stop - start):
                        is_same &= text[start + offset] == text[other + offset]
                    if is_same:
                        break
                slot = slot + ONE & mask
            if table[slot] >= 0:
                codes[column, row] = codes[column, uint64(table[slot])]
                continue
            table[slot], codes[column, row] = row, count
            count += 1
            for at in range(start, stop):
                spellings[size] = text[at]
                size += ONE
            spellings[size] = _LINE_FEED
            size += ONE
        counts[column] = count
    return int64(size)
