"""The start of a tree: drawing its rows, and finding the scales and the sums of their fixed-point gradients."""

import numpy as np
from numba import cuda, int64, uint32

from gbcli.gpu.device import THREADS, DeviceArray, Mailbox, device_function, from_cpu, gpu_kernel, launch, launch_over
from gbcli.gpu.partition import ROWS_PER_THREAD, TILE_ROWS, write_tile
from gbcli.runtime import draws
from gbcli.runtime.intrinsics import bits_of_float
from gbcli.runtime.jit import inlined
from gbcli.trees import pairs
from gbcli.trees.row_sampling import RowDraw, Sample, scale_gradients

draw_uniform, to_fixed = from_cpu(draws.draw_uniform), from_cpu(pairs.to_fixed)

_DRAWN, _UNDRAWN, _LARGEST_GRAD, _LARGEST_HESS, _GRAD, _HESS = range(6)  # what the kernels find


class Sampler:
    def __init__(self) -> None:
        self._found, self._chances = Mailbox(np.int64), Mailbox(np.float32)

    def start(self, gradients: DeviceArray, draw: RowDraw, lists: DeviceArray) -> Sample:
        """Write the sampled rows at the front of `lists[0]`. `gradients` is float32 (rows, 2)."""
        rows, found = gradients.shape[0], self._found.send(np.zeros(6, np.int64))
        chances = np.full(1, draw.rate, np.float32) if draw.chances is None else draw.chances
        key = np.uint64(draw.key)
        launch(_draw_rows, -(-rows // TILE_ROWS), THREADS, gradients, key, self._chances.send(chances), lists, found)
        size, _, *largest_bits = self._found.receive(6)[:_GRAD].tolist()
        largest = np.array(largest_bits, np.int32).view(np.float32).tolist()
        scaled = scale_gradients(gradients, largest, rows)
        scales = np.float32(scaled.grad_scale), np.float32(scaled.hess_scale)
        launch_over(_sum_sample, size, gradients, *scales, lists, size, found)
        grad, hess = self._found.receive(6)[_GRAD:].tolist()
        return Sample(scaled, size, grad, hess, largest[1])


@from_cpu
@inlined
def _bits_of_size(value: float) -> int:
    """A NaN is the largest of all. The device's `abs` does not promise to clear the sign of one."""
    return bits_of_float(value) & 0x7FFFFFFF


@device_function
def _gather(grad: int, hess: int, takes_largest: bool, found: DeviceArray, at: int) -> None:
    """Combine every thread's pair with `found[at]` and the next, by their maxima or their sums."""
    halves = cuda.shared.array((2, THREADS), int64)
    thread, stride = cuda.threadIdx.x, THREADS >> 1
    halves[0, thread], halves[1, thread] = grad, hess
    cuda.syncthreads()
    while stride:
        for half in range(2 if thread < stride else 0):
            mine, other = halves[half, thread], halves[half, thread + stride]
            halves[half, thread] = max(mine, other) if takes_largest else mine + other
        cuda.syncthreads()
        stride >>= 1
    if thread < 2 and takes_largest:
        cuda.atomic.max(found, at + thread, halves[thread, 0])
    elif thread < 2:
        cuda.atomic.add(found, at + thread, halves[thread, 0])


@gpu_kernel
def _draw_rows(gradients: DeviceArray, key: int, chances: DeviceArray, lists: DeviceArray, found: DeviceArray) -> None:
    """A block for each tile. Writes `lists[0]`, and `found[:_GRAD]`, int64, which must start at 0.

    `gradients` is float32 (rows, 2), and `chances` has a float32 for each row, or one for all.
    """
    held = cuda.local.array(ROWS_PER_THREAD, uint32)
    first = int64(cuda.grid(1)) * ROWS_PER_THREAD
    count, drawn, largest_grad, largest_hess = max(0, min(ROWS_PER_THREAD, gradients.shape[0] - first)), 0, 0, 0
    for step in range(ROWS_PER_THREAD):
        row = first + step
        held[step] = row
        if step < count:
            largest_grad = max(largest_grad, _bits_of_size(gradients[row, 0]))
            largest_hess = max(largest_hess, _bits_of_size(gradients[row, 1]))
            if draw_uniform(key, row) < chances[min(row, chances.size - 1)]:
                drawn |= 1 << step
    write_tile(held, count, drawn, lists[0], found, _DRAWN)
    _gather(largest_grad, largest_hess, True, found, _LARGEST_GRAD)


@gpu_kernel
def _sum_sample(
    gradients: DeviceArray, grad_scale: float, hess_scale: float, lists: DeviceArray, size: int, found: DeviceArray
) -> None:
    """Add the fixed-point gradients of the rows `lists[0, :size]` to `found[_GRAD:]`."""
    grad = hess = 0
    for position in range(cuda.grid(1), size, cuda.gridsize(1)):
        row = lists[0, position]
        grad += to_fixed(gradients[row, 0], grad_scale)
        hess += to_fixed(gradients[row, 1], hess_scale)
    _gather(grad, hess, False, found, _GRAD)
