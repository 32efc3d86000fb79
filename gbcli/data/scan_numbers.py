"""Reading numbers from bytes, for the kernels that scan LibSVM and tables."""

from typing import Any

import numpy as np
from numba import float32, float64, int64, uint8, uint64

from gbcli.runtime.jit import inlined, subroutine

ONE: Any = np.uint64(1)  # offsets are unsigned, so that indexing needs no test for negative positions

_EXACT_POWER = 22  # the highest power of ten that float64 holds exactly
_POWERS = np.array([float(f"1e{power}") for power in range(80)])
_PLUS, _MINUS, _ZERO, _E, _DOLLAR, _PERCENT = b"+-0e$%"


@inlined
def scan_digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """Append the digits from `at` to `value`, which wraps past 19 of them. Also returns where they end."""
    while uint8(text[at] - _ZERO) < 10:
        value = value * uint64(10) + uint64(uint8(text[at] - _ZERO))
        at += ONE
    return value, at


@inlined
def scan_number(text: np.ndarray, at: int, mark: int) -> tuple[float, int]:
    """A float64 that rounds to the same float32 as the exact one does, and where the number ends.

    NaN stands for what is left to Python: words, and numbers too long or too near a rounding boundary.
    """
    negative = text[at] == _MINUS
    start = at + uint64(negative | (text[at] == _PLUS))
    mantissa, at = scan_digits(text, start, uint64(0))
    count, power = int64(at - start), 0
    if text[at] == mark:
        start, is_fraction = at + ONE, (count == 1) & (mantissa == 0)
        mantissa, at = scan_digits(text, start, mantissa)
        power = int64(start - at)
        count -= power
        if count > 19 and is_fraction:  # leading zeros cannot make the mantissa wrap
            while text[start] == _ZERO:
                start += ONE
            count = max(int64(at - start), 1)
    if text[at] | 32 == _E:
        is_small = text[at + ONE] == _MINUS
        start = at + ONE + uint64(is_small | (text[at + ONE] == _PLUS))
        exponent, at = scan_digits(text, start, uint64(0))
        power += -int64(exponent) if is_small else int64(exponent)
        if at - start - ONE > 3:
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


@subroutine
def scan_amount(text: np.ndarray, at: int, mark: int, separator: int) -> tuple[float, int]:
    """As `scan_number`, for `-$1,234.50` or `12.5%`. `separator` groups the thousands."""
    negative = text[at] == _MINUS
    start = at + uint64(negative)
    start += uint64(text[start] == _DOLLAR)
    mantissa, at = scan_digits(text, start, uint64(0))
    count, power = int64(at - start), 0
    may_group = (count <= 3) & (text[start] != _ZERO)
    while (text[at] == separator) & may_group & (count > 0):
        longer, end = scan_digits(text, at + ONE, mantissa)
        if end - at != 4:
            break
        mantissa, at, count = longer, end, count + 3
    if text[at] == mark and uint8(text[at + ONE] - _ZERO) < 10:
        start = at + ONE
        mantissa, at = scan_digits(text, start, mantissa)
        power = int64(at - start)
    if not 0 < count + power <= 15:  # so few digits are exact, and the quotient is correctly rounded
        return np.nan, at
    is_percent = text[at] == _PERCENT
    value = float64(mantissa) / _POWERS[uint64(power + 2 * is_percent)]
    return -value if negative else value, at + uint64(is_percent)
