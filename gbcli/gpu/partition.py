"""Dividing a node's rows between its children.

The row lists are uint32 (2, rows), and a node's span is in the list of its depth's parity. A block divides one tile
of the parent's span in shared memory, then claims room from the two ends of the same span in the other list. Which
tile comes first is left to chance, as no sum depends on it.
"""

from numba import cuda, int32, int64, uint32

from gbcli.gpu.batch import owner
from gbcli.gpu.device import THREADS, DeviceArray, device_function, gpu_kernel
from gbcli.gpu.rows import goes_left

ROWS_PER_THREAD = 8
TILE_ROWS = THREADS * ROWS_PER_THREAD


@device_function
def write_tile(
    held: DeviceArray, count: int, lefts: int, target: DeviceArray, counts: DeviceArray, left_place: int
) -> None:
    """Every thread of a block calls this once, with `count` rows in `held` and a bit in `lefts` for each going left.

    `target` is the span to fill from both ends. `counts` has, at `left_place` and after it, how far that has come.
    """
    tile = cuda.shared.array(TILE_ROWS, uint32)
    sizes = cuda.shared.array(2, int32)
    claimed = cuda.shared.array(2, int64)
    thread = cuda.threadIdx.x
    if thread < 2:
        sizes[thread] = 0
    cuda.syncthreads()
    left_count = cuda.popc(int32(lefts))
    front = int64(cuda.atomic.add(sizes, 0, int32(left_count)))
    back = int64(cuda.atomic.add(sizes, 1, int32(count - left_count)))
    for step in range(ROWS_PER_THREAD):
        if lefts >> step & 1:
            tile[front] = held[step]
            front += 1
        elif step < count:
            tile[TILE_ROWS - 1 - back] = held[step]
            back += 1
    cuda.syncthreads()
    if thread < 2:
        claimed[thread] = cuda.atomic.add(counts, left_place + thread, int64(sizes[thread]))
    cuda.syncthreads()
    for position in range(thread, sizes[0], THREADS):
        target[claimed[0] + position] = tile[position]
    for position in range(thread, sizes[1], THREADS):
        target[target.size - 1 - claimed[1] - position] = tile[TILE_ROWS - 1 - position]


@gpu_kernel
def divide_rows(
    places: DeviceArray, size: int, counts: DeviceArray, sets: DeviceArray, words: DeviceArray, lists: DeviceArray
) -> None:
    """A block for each tile. Writes the children's spans of `lists`, and their `counts`, which must start at 0.

    `sets` is uint64 (parents, set words), and `words` is int64 (rows, groups).
    """
    held = cuda.local.array(ROWS_PER_THREAD, uint32)
    place = owner(places, size, int64(cuda.blockIdx.x), True)
    child = places[place]
    first = child.start + (cuda.blockIdx.x - child.first_tile) * TILE_ROWS + cuda.threadIdx.x * ROWS_PER_THREAD
    count, lefts = max(0, min(ROWS_PER_THREAD, child.stop - first)), 0
    for step in range(ROWS_PER_THREAD):
        held[step] = lists[~child.depth & 1, min(first + step, child.stop - 1)]
    for step in range(ROWS_PER_THREAD):
        if goes_left(child, sets, place >> 1, words, held[step]) and step < count:
            lefts |= 1 << step
    write_tile(held, count, lefts, lists[child.depth & 1, child.start : child.stop], counts, place)
