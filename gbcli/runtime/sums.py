"""Sums in fixed point, which do not depend on the order of their terms."""

import math

import numpy as np


def fixed_point_scale(largest: float, count: int) -> float:
    """The power of two that keeps a sum of `count` terms, none above `largest` in size, within 62 bits."""
    return math.ldexp(1.0, min(62 - count.bit_length() - math.frexp(largest)[1], 1000))


def total(terms: np.ndarray) -> float:
    """The sum of a one-dimensional array, the same in any order. An infinity or a NaN carries through."""
    if not terms.size:
        return 0.0
    largest = max(float(terms.max()), -float(terms.min()))
    if not math.isfinite(largest):
        return float(terms[~np.isfinite(terms)].sum())
    scale = fixed_point_scale(largest, terms.size)
    pieces = (terms[start : start + 65536] for start in range(0, terms.size, 65536))
    return sum(int(np.rint(piece * np.float64(scale)).astype(np.int64).sum()) for piece in pieces) / scale
