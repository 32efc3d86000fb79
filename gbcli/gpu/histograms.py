"""Summing gradients by bin, into slots of a pool, int64 (slots, cells, 2).

A block takes one piece of a node's rows and one word of each row. It sums them in shared memory and then adds its
sums to the slot. Neighbouring blocks take the other words of the same rows, and so find them in the cache.
"""

from numba import cuda, int32, int64, uint32, uint64

from gbcli.gpu.batch import is_built, owner, span_of
from gbcli.gpu.device import THREADS, DeviceArray, device_function, gpu_kernel
from gbcli.gpu.rows import SHARED_CELLS
from gbcli.gpu.sampling import to_fixed

CLEARED_PER_BLOCK = 32 * THREADS  # cells
LEAST_PIECE_ROWS = 2 * SHARED_CELLS  # in a shorter piece, clearing and emptying shared memory would weigh too much

_PLANE_WORDS = 4 * SHARED_CELLS  # the low and the high halves of the gradients' sums, then those of the hessians'


@gpu_kernel
def clear_slots(places: DeviceArray, size: int, counts: DeviceArray, pool: DeviceArray) -> None:
    """Zero the slots of `pool` that will be built. Each place has an equal number of blocks."""
    place, first = cuda.blockIdx.x % size, cuda.blockIdx.x // size * CLEARED_PER_BLOCK
    if is_built(places[place], place, counts):
        cells, thread = pool[places[place].slot], cuda.threadIdx.x
        for cell in range(first + (thread >> 1), min(first + CLEARED_PER_BLOCK, cells.shape[0]), THREADS >> 1):
            cells[cell, thread & 1] = 0


@device_function
def _add_shared(planes: DeviceArray, at: int, value: int) -> None:
    """Shared memory adds 32 bits in one instruction, but 64 only by a loop of compare-and-swap.

    So the halves are added apart, and the thread whose addition wraps the low half passes the carry on.
    """
    low = value & 0xFFFFFFFF
    high = (value >> 32) + (int64(cuda.atomic.add(planes, uint64(at), uint32(low))) + low >> 32)
    if high:
        cuda.atomic.add(planes, uint64(at + SHARED_CELLS), uint32(high & 0xFFFFFFFF))


@device_function
def _shared_sum(planes: DeviceArray, at: int) -> int:
    return int64(int32(planes[at + SHARED_CELLS])) << 32 | int64(planes[at])


@device_function
def _add_global(cells: DeviceArray, member: DeviceArray, code: int, grad: int, hess: int) -> None:
    cuda.atomic.add(cells, (member.offset + code - member.gap, 0), int64(grad))
    cuda.atomic.add(cells, (member.offset + code - member.gap, 1), int64(hess))


@gpu_kernel
def add_rows(
    places: DeviceArray,
    size: int,
    counts: DeviceArray,
    lists: DeviceArray,
    piece_rows: int,
    words: DeviceArray,
    groups: DeviceArray,
    group_count: int,
    members: DeviceArray,
    gradients: DeviceArray,
    scales: tuple[float, float],
    pool: DeviceArray,
) -> None:
    """Add `gradients`, float32 (rows, 2), to the slots of `pool` that are built. A block for each piece and group.

    `lists` is as in `partition`, and `words`, `groups` and `members` are as in `rows`. Missing values are skipped:
    they are what the node has beyond its bins.
    """
    planes = cuda.shared.array(_PLANE_WORDS, uint32)
    piece, group, thread = cuda.blockIdx.x // group_count, groups[cuda.blockIdx.x % group_count], cuda.threadIdx.x
    place = owner(places, size, piece, False)
    node = places[place]
    start, stop = span_of(node, place, counts)
    start += (piece - node.first_piece) * piece_rows
    stop = min(stop, start + piece_rows)
    if start >= stop or not is_built(node, place, counts):
        return  # with the whole block, as with every choice that has a barrier after it
    cells, rows = pool[node.slot], lists[node.depth & 1]
    word_number, bits, lanes, gaps, first_member = (
        uint64(group.word),
        group.bits,
        group.lanes,
        group.gaps,
        group.first_member,
    )
    used, mask = lanes << bits, (1 << bits) - 1
    is_shared = used <= SHARED_CELLS and 2 * (stop - start) > mask  # fewer rows would leave most cells empty
    if is_shared:
        for at in range(thread, _PLANE_WORDS, THREADS):
            planes[at] = 0
        cuda.syncthreads()

    lane = thread % lanes  # a warp's threads are in different lanes, or a common code would make them all queue
    for position in range(start + thread, stop, THREADS):
        row = rows[uint64(position)]
        word = words[row, word_number]
        grad, hess = to_fixed(gradients[row, 0], scales[0]), to_fixed(gradients[row, 1], scales[1])
        for _ in range(lanes):
            code = word >> lane * bits & mask
            if code or not gaps >> lane & 1:
                if is_shared:
                    _add_shared(planes, lane << bits | code, grad)
                    _add_shared(planes, (lane << bits | code) + 2 * SHARED_CELLS, hess)
                else:
                    _add_global(cells, members[first_member + lane], code, grad, hess)
            lane = lane + 1 if lane + 1 < lanes else 0

    if is_shared:
        cuda.syncthreads()
        for at in range(thread, used, THREADS):
            grad, hess = _shared_sum(planes, at), _shared_sum(planes, at + 2 * SHARED_CELLS)
            if grad or hess:
                _add_global(cells, members[first_member + (at >> bits)], at & mask, grad, hess)
