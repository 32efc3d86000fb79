"""Random draws as hashes, so that none depends on threads, block sizes or where a run was resumed."""

import hashlib

import numpy as np
from numba import float32, uint64

from gbcli.runtime.jit import inlined, kernel

_STEP = 0x9E3779B97F4A7C15


def stream(seed: int, purpose: str, *counters: int) -> np.uint64:
    """The key of an independent stream of draws, such as `stream(seed, "rows", round, tree)`."""
    text = " ".join(map(str, (seed, purpose, *counters)))
    return np.uint64(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little"))


def advanced(key: np.uint64, positions: int) -> np.uint64:
    """The key of the same stream without its first `positions` draws."""
    return np.uint64((int(key) + positions * _STEP) % 2**64)


@inlined
def draw_bits(key: int, position: int) -> int:
    """The 64 bits at `position` in a stream (SplitMix64). They can key a further stream."""
    bits = uint64(key) + (uint64(position) + uint64(1)) * uint64(_STEP)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@inlined
def draw_uniform(key: int, position: int) -> float:
    """A float32 in [0, 1)."""
    return float32(np.int32(draw_bits(key, position) >> uint64(40))) * float32(2.0**-24)


@kernel
def _write_bits(key: int, first: int, out: np.ndarray) -> None:
    for position in range(out.size):
        out[position] = draw_bits(key, first + position)


def bits(key: np.uint64, count: int, first: int = 0) -> np.ndarray:
    """`count` uint64 draws from position `first` on. Sorting by them shuffles."""
    out = np.empty(count, np.uint64)
    _write_bits(key, first, out)
    return out


def uniforms(key: np.uint64, count: int, first: int = 0) -> np.ndarray:
    """`count` float64 draws in [0, 1)."""
    return (bits(key, count, first) >> np.uint64(11)) * 2.0**-53
