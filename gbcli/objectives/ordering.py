"""Sorting scores."""

import numpy as np

from gbcli.runtime.parallel import parallel_kernel, row_tasks, task_rows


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


@parallel_kernel
def _insertion_sort(task: int, _: int, margin: np.ndarray, out: np.ndarray) -> None:
    start, stop = task_rows(task, margin.shape[1])
    for row in range(start, stop):
        for output in range(margin.shape[0]):
            value, place = margin[output, row], output
            while place > 0 and out[place - 1, row] > value:
                out[place, row] = out[place - 1, row]
                place -= 1
            out[place, row] = value


def write_sorted_outputs(margin: np.ndarray, out: np.ndarray) -> None:
    """Sort each row of (outputs, rows). Quantiles that were fitted apart can cross, but are nearly in order."""
    _insertion_sort(row_tasks(margin.shape[1]), margin, out)
