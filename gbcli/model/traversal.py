"""The kernel that takes rows to their leaves, a tile at a time. `packing` describes the layout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int32, int64, types, uint32, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gbcli.model.packing import CATEGORY, FALLING, TILE_ROWS, rising_key
from gbcli.runtime.intrinsics import element_address, stack_array, use_widest_vectors
from gbcli.runtime.jit import inlined, template
from gbcli.runtime.parallel import parallel_kernel

TASK_ROWS = 16 * TILE_ROWS

_ROWS_IN_STEP = 8  # enough to hide the latency of a step's loads, and few enough to stay in registers
_LEVELS_UNCHECKED = 5  # how far rows walk between looks at whether all have arrived

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)
_LANES = ir.VectorType(_WORD, TILE_ROWS)


def _broadcast(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_LANES(None), word, _WORD(0))
    return builder.shuffle_vector(first, first, _LANES(None))


@intrinsic
def _settle_top(_: Any, tile: Any, tests: Any, first: Any, end: Any, first_step: Any, places: Any) -> Any:
    """Run `tests[first:end]` and write each row's exit to `places`. The rows' bits stay in vector registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(argument: int, index: Any, kind: Any) -> Any:
            found = element_address(context, builder, signature.args[argument], values[argument], index)
            return builder.bitcast(found, kind.as_pointer())

        remaining = cgutils.alloca_once_value(builder, _broadcast(builder, _WORD(-1)))
        with cgutils.for_range(builder, values[3], values[2], _INDEX) as loop:
            test = address(1, loop.index, _WORD)
            column, bound, keep = (builder.load(builder.gep(test, [_WORD(field)])) for field in range(3))
            keys = builder.load(address(0, builder.zext(column, _INDEX), _LANES), align=4)
            above = builder.icmp_unsigned(">", keys, _broadcast(builder, bound))
            bits = builder.load(remaining)
            builder.store(builder.select(above, builder.and_(bits, _broadcast(builder, keep)), bits), remaining)
        kind = ir.FunctionType(_LANES, [_LANES, cgutils.bool_t])
        lowest_bit = cgutils.get_or_insert_function(builder.module, kind, f"llvm.cttz.v{TILE_ROWS}i32")
        exits = builder.call(lowest_bit, [builder.load(remaining), cgutils.true_bit])
        builder.store(builder.add(exits, _broadcast(builder, values[4])), address(5, _INDEX(0), _LANES), align=4)

    return types.void(tile, tests, types.int64, types.int64, types.uint32, places), generate


@inlined
def _step(key: int, step: np.record, sets: np.ndarray) -> int:
    """1 for the second child."""
    return uint32(uint32(key + step.addend) < key)


@inlined
def _step_with_categories(key: int, step: np.record, sets: np.ndarray) -> int:
    """One formula for both kinds of split: at a numeric one the shift leaves only the carry, to pick bit 0 or 1."""
    bit = (uint64(key) + uint64(step.addend)) >> uint64(step.column & 63)
    return uint32((sets[bit >> uint64(6)] >> (bit & uint64(63))) & uint64(1))


@template
def _walk(
    choose: Any, levels: int, tile: np.ndarray, steps: np.ndarray, children: np.ndarray, sets: np.ndarray, places: Any
) -> None:
    """Move each row's entry of `places` down by `levels`."""
    held = stack_array(_ROWS_IN_STEP, np.uint32)
    for first in range(uint64(0), uint64(TILE_ROWS), uint64(_ROWS_IN_STEP)):
        for row in range(uint64(_ROWS_IN_STEP)):
            held[row] = places[first + row]
        for _ in range(levels):
            for row in range(uint64(_ROWS_IN_STEP)):
                step = steps[held[row]]
                held[row] = children[held[row]] + choose(tile[first + row + uint64(step.column)], step, sets)
        for row in range(uint64(_ROWS_IN_STEP)):
            places[first + row] = held[row]


@inlined
def _arrived(children: np.ndarray, places: np.ndarray) -> bool:
    row = uint64(0)
    while row < TILE_ROWS and children[places[row]] == places[row]:
        row += uint64(1)
    return row == TILE_ROWS


@inlined
def _fill_column(tile: np.ndarray, column: np.record, source: np.ndarray, line: int, first: int, count: int) -> None:
    """Write the keys of `source[line, first:first + count]`."""
    start, limit = uint64(column.start), column.limit
    if column.kind == CATEGORY:
        for row in range(count):
            value = source[line, first + row]
            code = int32(value if (value >= 0) & (value < limit) else limit)
            tile[start + row] = uint32(code + 1) if value == value else uint32(0)
    else:
        flip = uint32(0xFFFFFFFF if column.kind == FALLING else 0)
        for row in range(count):
            value = source[line, first + row]
            tile[start + row] = uint32(rising_key(value) ^ flip) if value == value else uint32(0)


@inlined
def _fill_from_sparse(
    tile: np.ndarray, columns: np.ndarray, sparse: tuple, scattered: np.ndarray, first: int, count: int
) -> None:
    """Scatter rows into `scattered`, which is all NaN before and after, except for its line 0."""
    starts, features, entries, lines = sparse
    for row in range(count):
        for entry in range(uint64(starts[first + row]), uint64(starts[first + row + uint64(1)])):
            scattered[lines[features[entry]], row] = entries[entry]
    for at in range(columns.size):
        _fill_column(tile, columns[at], scattered, lines[columns[at].feature], uint64(0), count)
    for at in range(columns.size):
        line = lines[columns[at].feature]
        for row in range(uint64(TILE_ROWS)):
            scattered[line, row] = np.nan


@parallel_kernel
def score_rows(
    task: int,
    worker: int,
    rows: int,
    dense: np.ndarray,
    sparse: tuple,
    scattered: np.ndarray,
    tiles: np.ndarray,
    packed: tuple,
    outputs: np.ndarray,
    offset: int,
    margin: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Add to `margin[outputs[tree], offset + row]`, or, if `leaves` is not empty, write the node ids there instead.

    One of `dense` and `sparse` is empty, so that one compiled kernel serves both. `sparse` is a block's three arrays
    and each feature's line in `scattered`, float32 (workers, lines, TILE_ROWS). Unused features share line 0.
    """
    use_widest_vectors()
    plans, tests, steps, children, values, node_ids, sets, columns = packed
    tile, places = tiles[worker], stack_array(TILE_ROWS, np.uint32)
    for first in range(uint64(task * TASK_ROWS), uint64(min((task + 1) * TASK_ROWS, rows)), uint64(TILE_ROWS)):
        count = uint64(min(TILE_ROWS, rows - int64(first)))
        if count < TILE_ROWS:  # the whole tile is walked, so its spare rows need valid keys
            for key in range(uint64(tile.size)):
                tile[key] = 0
        if scattered.size:
            _fill_from_sparse(tile, columns, sparse, scattered[worker], first, count)
        else:
            for at in range(columns.size):
                _fill_column(tile, columns[at], dense, columns[at].feature, first, count)
        for tree in range(plans.size):
            plan = plans[tree]
            _settle_top(tile, tests, plan.first_test, plan.end_test, plan.first_step, places)
            remaining = int64(plan.levels)
            while remaining and not _arrived(children, places):
                levels = min(remaining, _LEVELS_UNCHECKED)
                if plan.has_categories:
                    _walk(_step_with_categories, levels, tile, steps, children, sets, places)
                else:
                    _walk(_step, levels, tile, steps, children, sets, places)
                remaining -= levels
            output, to = uint64(outputs[tree]), uint64(offset) + first
            if leaves.size:
                for row in range(count):
                    leaves[output, to + row] = node_ids[places[row]]
            else:
                for row in range(count):
                    margin[output, to + row] += values[places[row]]
