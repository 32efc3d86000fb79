"""The kernels that turn LibSVM text and plain CSV into arrays."""

from typing import Any

import numpy as np
from numba import float32, float64, int64, uint8, uint64

from gbcli.data.limits import MAX_INDEX
from gbcli.runtime.jit import inlined, kernel

NO_QID = SKIPPED = -(2**63)
WORD_BYTES = 8

_EXACT_POWER = 22  # the highest power of ten that float64 holds exactly
_POWERS = np.array([float(f"1e{power}") for power in range(80)])
_LINE_FEED, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _E, _Q, _I, _D = b"\n #+-.0:eqid"
_ONE: Any = np.uint64(1)


@inlined
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """Append the digits from `at` to `value`, which wraps past 19 of them. Also returns where they end."""
    while uint8(text[at] - _ZERO) < 10:
        value = value * uint64(10) + uint64(uint8(text[at] - _ZERO))
        at += _ONE
    return value, at


@inlined
def scan_number(text: np.ndarray, at: int) -> tuple[float, int]:
    """A float64 that rounds to the same float32 as the exact one does, and where the number ends.

    NaN stands for what is left to Python: words, and numbers too long or too near a rounding boundary.
    """
    negative = text[at] == _MINUS
    start = at + uint64(negative | (text[at] == _PLUS))
    mantissa, at = _digits(text, start, uint64(0))
    count, power = int64(at - start), 0
    if text[at] == _POINT:
        start, is_fraction = at + _ONE, (count == 1) & (mantissa == 0)
        mantissa, at = _digits(text, start, mantissa)
        power = int64(start - at)
        count -= power
        if count > 19 and is_fraction:  # leading zeros cannot make the mantissa wrap
            while text[start] == _ZERO:
                start += _ONE
            count = max(int64(at - start), 1)
    if text[at] | 32 == _E:
        is_small = text[at + _ONE] == _MINUS
        start = at + _ONE + uint64(is_small | (text[at + _ONE] == _PLUS))
        exponent, at = _digits(text, start, uint64(0))
        power += -int64(exponent) if is_small else int64(exponent)
        if at - start - _ONE > 3:
            return np.nan, at
    if uint64(count - 1) > 18 or uint64(power + 79) > 158:
        return np.nan, at
    scale = _POWERS[uint64(abs(power))]
    value = float64(mantissa) / scale if power < 0 else float64(mantissa) * scale
    # With both operands exact the result is correctly rounded; otherwise it is within 2 ** -51 of that.
    is_inexact = (mantissa >> uint64(53) != 0) | (abs(power) > _EXACT_POWER)
    if is_inexact and float32(value * (1 - 2.0**-50)) != float32(value * (1 + 2.0**-50)):
        return np.nan, at
    return -value if negative else value, at


@kernel
def scan_libsvm(
    text: np.ndarray, heads: np.ndarray, labels: np.ndarray, qids: np.ndarray, starts: np.ndarray,
    indices: np.ndarray, values: np.ndarray, odd: np.ndarray,
) -> tuple[int, int, bool]:  # fmt: skip
    """Scan `text` (uint8), which ends with a line feed.

    For each row it writes `heads` (the offset of the label), `labels` (the label, then the weight or infinity),
    `qids` and `starts[row + 1]`; these need room for every line. For each entry it writes `indices` and `values`, and
    `odd` gets the offset of each value left as NaN; these need room for one in every three bytes.
    Returns the rows, the offset of a bad token or -1, and whether every row's indices ascend.
    """
    at, rows, entries, odds = uint64(0), uint64(0), uint64(0), uint64(0)
    previous, in_row, ascends = -1, False, True
    while at < uint64(text.size):
        byte, token = text[at], at
        if byte <= _SPACE:
            at += _ONE
            in_row &= byte != _LINE_FEED
        elif byte == _HASH:
            while text[at] != _LINE_FEED:
                at += _ONE
        elif not in_row:
            heads[rows], qids[rows] = at, NO_QID
            rows += _ONE
            starts[rows], previous, in_row = entries, -1, True
            weight = np.inf
            label, at = scan_number(text, at)
            if text[at] == _COLON:
                weight, at = scan_number(text, at + _ONE)
            while (text[at] > _SPACE) & (text[at] != _HASH):
                label = np.nan
                at += _ONE
            labels[rows - _ONE, 0], labels[rows - _ONE, 1] = label, weight
        else:
            is_qid = (
                byte == _Q and text[at + _ONE] == _I and text[at + uint64(2)] == _D and text[at + uint64(3)] == _COLON
            )
            first = at + uint64(4 * is_qid)
            index, at = _digits(text, first, uint64(0))
            if at - first - _ONE > 17:
                return int64(rows), int64(token), ascends
            if is_qid:
                if (text[at] > _SPACE) & (text[at] != _HASH) | (qids[rows - _ONE] != NO_QID):
                    return int64(rows), int64(token), ascends
                qids[rows - _ONE] = index
                continue
            if (text[at] != _COLON) | (index > MAX_INDEX):
                return int64(rows), int64(token), ascends
            first = at + _ONE
            value, at = scan_number(text, first)
            while (text[at] > _SPACE) & (text[at] != _HASH):
                value = np.nan
                at += _ONE
            if value != value:
                odd[odds] = first
                odds += _ONE
            indices[entries], values[entries] = index, value
            entries += _ONE
            starts[rows] = entries
            ascends &= int64(index) > previous
            previous = int64(index)
            at += uint64(text[at] == _SPACE)
    return int64(rows), -1, ascends


@kernel
def scan_table(
    text: np.ndarray, delimiter: int, places: np.ndarray, missing: np.ndarray, numbers: np.ndarray, words: np.ndarray
) -> bool:
    """Scan `text` (uint8), which has a line feed at its end and one for each row. False if it is anything but plain.

    Column c goes to `numbers[places[c]]` (float64), or where that is negative to `words[~places[c]]` (uint64, with a
    cell's bytes from the most significant down), unless it is SKIPPED. `missing` has words in the same form.
    """
    at, width = uint64(0), uint64(places.size)
    for row in range(uint64(numbers.shape[1])):
        for column in range(width):
            place, start = places[column], at
            ending = _LINE_FEED if column + _ONE == width else delimiter
            if place >= 0:
                value, at = scan_number(text, at)
                numbers[uint64(place), row] = value
                if (value == value) & (text[at] == ending):
                    at += _ONE
                    continue
            at, word = start, uint64(0)
            while (text[at] != delimiter) & (text[at] != _LINE_FEED):
                word = word << uint64(8) | uint64(text[at])
                at += _ONE
            if text[at] != ending or (place != SKIPPED and at - start > WORD_BYTES):
                return False
            at += _ONE
            if place >= 0:
                is_missing = False
                for position in range(uint64(missing.size)):
                    is_missing |= missing[position] == word
                if not is_missing:
                    return False
                numbers[uint64(place), row] = np.nan
            elif place != SKIPPED:
                words[uint64(~place), row] = word
    return True
