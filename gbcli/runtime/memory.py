"""Arrays laid out for the cache."""

import math

import numpy as np
import numpy.typing as npt

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """An array that starts on a cache line. NumPy aligns to 16 bytes, so rows and vectors would straddle lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
