"""Sorting rows by descending score, ties in file order."""

import numpy as np


def descending_keys(score: np.ndarray, low_bits: np.ndarray | int | None = None) -> np.ndarray:
    """uint64 keys that ascend as the float32 `score` descends. The low half is the row's position, or `low_bits`.

    NumPy sorts plain integers several times as fast as it finds a stable order.
    """
    bits = (np.float32(0) - score).view(np.int32)  # which also makes -0 and 0 one value
    keys = (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32).astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= np.arange(score.size, dtype=np.uint64) if low_bits is None else low_bits
    return keys


def positions_of(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.uint32)
