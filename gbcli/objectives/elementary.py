"""float32 functions that vectorise, as calls to the C library do not, and give the same bits on every machine.

Constants are float32 globals, because a Python literal would widen the whole expression.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import float32, int32

from gbcli.runtime.intrinsics import bits_of_float, float_from_bits
from gbcli.runtime.jit import inlined

single: Callable[[float], float] = cast(Any, np.float32)  # kernels annotate float32 values as `float`

ZERO, HALF, ONE, TWO, EPSILON, TINY = map(single, (0, 0.5, 1, 2, 1e-6, 1e-16))

_INFINITY, _NAN = single(np.inf), single(np.nan)
_LOG2_E = single(1 / math.log(2))
_LN2_HIGH = single(355 / 512)  # so few bits that its product with any exponent is exact
_LN2_LOW = single(math.log(2) - 355 / 512)
_ROUNDER = single(1.5 * 2**23)  # adding it rounds to a whole number, which is then the low bits of the float
_EXP_LOWEST, _EXP_HIGHEST = single(-86.6), single(89)
_E3, _E4, _E5, _E6, _E7 = (single(1 / math.factorial(power)) for power in range(3, 8))
_L3, _L5, _L7, _L9 = (single(2 / power) for power in (3, 5, 7, 9))
_T2, _T4, _T6, _T8 = map(single, (-1 / 3, 2 / 15, -17 / 315, 62 / 2835))
_TANH_SERIES_LIMIT = single(0.25)
_BITS_OF_ROOT_HALF = 0x3F3504F3


@inlined
def at_least(value: float, floor: float) -> float:
    """NaN stays NaN."""
    return floor if value < floor else value


@inlined
def exp(x: float) -> float:
    """e^x = 2^n e^r with |r| <= ln(2)/2, to within an ulp. What would be nearly subnormal is 0."""
    clamped = _EXP_HIGHEST if x > _EXP_HIGHEST else _EXP_LOWEST if x < _EXP_LOWEST else x
    rounded = clamped * _LOG2_E + _ROUNDER
    n = rounded - _ROUNDER
    r = clamped - n * _LN2_HIGH - n * _LN2_LOW
    z = r * r  # the terms are taken in pairs, since Horner's long chain would leave the processor waiting
    series = ONE + (r + z * ((HALF + r * _E3) + z * ((_E4 + r * _E5) + z * (_E6 + r * _E7))))
    half_power = float_from_bits(int32((bits_of_float(rounded) + 126) << 23))  # 2^128 itself is no float32
    return ZERO if x < _EXP_LOWEST else (series + series) * half_power


@inlined
def log(x: float) -> float:
    """x = 2^n (1 + f) with 1 + f within a factor √2 of 1, and ln(1 + f) = 2 atanh(f / (2 + f)). Not for subnormals."""
    n = int32(bits_of_float(x) - _BITS_OF_ROOT_HALF) >> 23
    f = float_from_bits(int32(bits_of_float(x) - (n << 23))) - ONE
    s = f / (TWO + f)
    z = s * s
    power = float32(int32(n))
    value = power * _LN2_HIGH + (f - (s * (f - z * (_L3 + z * (_L5 + z * (_L7 + z * _L9)))) - power * _LN2_LOW))
    return (value if x < _INFINITY else x) if x > ZERO else (-_INFINITY if x == ZERO else _NAN)


@inlined
def log1p(x: float) -> float:
    """The second term puts back what rounding 1 + x lost."""
    rounded = ONE + x
    return log(rounded) + (x - (rounded - ONE)) / rounded


@inlined
def sigmoid(x: float) -> float:
    return ONE / (ONE + exp(-x))


@inlined
def tanh_ratio(x: float) -> float:
    """tanh(x) / x, which is 1 at 0."""
    size, z = abs(x), x * x
    decay = exp(-TWO * size)
    series = ONE + z * (_T2 + z * (_T4 + z * (_T6 + z * _T8)))
    return series if size < _TANH_SERIES_LIMIT else (ONE - decay) / ((ONE + decay) * size)
