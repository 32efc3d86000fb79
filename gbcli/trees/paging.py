"""Arrays too large for memory, mapped from scratch files.

Kernels take such an array as they take any other. Only the pages that they touch become resident, so the caller works
through it in runs that fit a window of so many bytes, and after each run the pages go back to the system's file cache.
A window of 0 means that the arrays are in memory, and that one run covers them.
"""

import mmap
import weakref
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import numpy.typing as npt

from gbcli.data.scratch import ScratchFile
from gbcli.runtime.memory import aligned_empty

Item = TypeVar("Item")

GRANULE = 2 << 20  # touching one byte can make this much of a file resident

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def empty(count: int, dtype: npt.DTypeLike, window: int) -> np.ndarray:
    if not window or not count:
        return aligned_empty((count,), dtype)
    size, scratch, zeros = count * np.dtype(dtype).itemsize, ScratchFile(), memoryview(bytes(2 << 20))
    # A full disk fails a write with an error, but a store to a mapping with a signal. So the room is claimed now.
    for start in range(0, size, len(zeros)):
        scratch.write(zeros[: size - start])
    _mappings.add(mapping := mmap.mmap(scratch.file.fileno(), size))
    return np.frombuffer(mapping, dtype)


def divide(window: int, starts: np.ndarray, stops: np.ndarray) -> list[slice]:
    """Runs of ascending spans of bytes, each run within the window unless it is one span."""
    if not window:
        return [slice(0, starts.size)]
    ends = -(-stops // GRANULE)
    touched = np.cumsum(ends - np.maximum(starts // GRANULE, np.concatenate(([0], ends[:-1]))))
    runs, first = [], 0
    while first < starts.size:
        before = touched[first] - (ends[first] - starts[first] // GRANULE)
        last = max(first + 1, int(touched.searchsorted(before + window // GRANULE, side="right")))
        runs.append(slice(first, last))
        first = last
    return runs


def in_turn(runs: Iterable[Item]) -> Iterator[Item]:
    """Each run, giving up afterwards the pages that it touched. What was written to them stays in the file."""
    for run in runs:
        yield run
        if _mappings and hasattr(mmap, "MADV_DONTNEED"):  # Windows takes pages back only when it wants them
            for mapping in _mappings:
                mapping.madvise(mmap.MADV_DONTNEED)
