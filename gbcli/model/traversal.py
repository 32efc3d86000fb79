"""The kernel that takes rows to their leaves, a tile at a time. `packing` describes the layout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, int32, types, uint32, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gbcli.model.packing import SIGN_BIT, TEST, TILE_ROWS
from gbcli.runtime.intrinsics import bits_of_float, element_address, float_from_bits, stack_array, use_widest_vectors
from gbcli.runtime.jit import inlined
from gbcli.runtime.parallel import parallel_kernel

TASK_ROWS = 16 * TILE_ROWS

_INT32, _FLOAT = ir.IntType(32), ir.FloatType()


def _lanes(element: Any) -> Any:
    return ir.VectorType(element, TILE_ROWS)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_lanes(value.type)(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, _lanes(_INT32)(None))


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


@intrinsic
def _settle_top(_: Any, tile: Any, tests: Any, first: Any, first_right: Any, end: Any, step: Any, places: Any) -> Any:
    """Write each row's exit, counted from `step`, to `places`. The bits of all rows stay in vector registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        tile_value, tests_value, *bounds, step_value, places_value = values
        remaining = cgutils.alloca_once_value(builder, _lanes(_INT32)([-1] * TILE_ROWS))
        for start, stop, compare in zip(
            bounds[:2], bounds[1:], (builder.fcmp_ordered, builder.fcmp_unordered), strict=True
        ):
            with cgutils.for_range(builder, stop, start, ir.IntType(64)) as loop:
                test = builder.bitcast(
                    element_address(context, builder, tests, tests_value, loop.index), cgutils.voidptr_t
                )
                column, threshold, keep = (
                    _load(builder, builder.gep(test, [_INT32(TEST.fields[name][1])]), kind)
                    for name, kind in (("column", _INT32), ("threshold", _FLOAT), ("keep", _INT32))
                )
                address = element_address(context, builder, tile, tile_value, builder.zext(column, ir.IntType(64)))
                right = compare(">=", _load(builder, address, _lanes(_FLOAT)), _broadcast(builder, threshold))
                bits = builder.load(remaining)
                builder.store(builder.select(right, builder.and_(bits, _broadcast(builder, keep)), bits), remaining)
        kind = ir.FunctionType(_lanes(_INT32), [_lanes(_INT32), cgutils.bool_t])
        lowest_bit = cgutils.get_or_insert_function(builder.module, kind, f"llvm.cttz.v{TILE_ROWS}i32")
        exits = builder.call(lowest_bit, [builder.load(remaining), cgutils.true_bit])
        address = element_address(context, builder, places, places_value, _INT32(0))
        builder.store(
            builder.add(exits, _broadcast(builder, step_value)), builder.bitcast(address, exits.type.as_pointer()), 4
        )

    return types.void(tile, tests, types.int64, types.int64, types.int64, types.uint32, places), generate


@inlined
def _walk(tile: np.ndarray, steps: np.ndarray, places: np.ndarray) -> int:
    """Move each row one step down. Returns 0 if all were at leaves."""
    moved = uint32(0)
    for row in range(uint64(TILE_ROWS)):
        step = steps[places[row]]
        value = float_from_bits(bits_of_float(tile[uint64(step.column) + row]) ^ int32(step.mode))
        place = uint32(step.child + uint32(value >= step.threshold))
        moved = uint32(moved | (place ^ places[row]))
        places[row] = place
    return moved


@inlined
def _walk_with_categories(tile: np.ndarray, steps: np.ndarray, sets: np.ndarray, places: np.ndarray) -> int:
    """As `_walk`. Each row takes both kinds of test, since a branch would be mispredicted; the wrong one gives 0."""
    moved = uint32(0)
    for row in range(uint64(TILE_ROWS)):
        step = steps[places[row]]
        start = uint32(step.mode & (SIGN_BIT - 1))
        value = float_from_bits(bits_of_float(tile[uint64(step.column) + row]) ^ int32(step.mode & SIGN_BIT))
        # As unsigned integers, negative values and NaN are above every code.
        code = float_from_bits(
            int32(min(uint32(bits_of_float(value + float32(0))), uint32(bits_of_float(step.threshold))))
        )
        bit = uint32(int32(code) + 1) & -uint32((start != 0) & (value == value))
        in_set = (sets[start + uint32(bit >> 3)] >> (bit & 7)) & 1
        place = uint32(step.child + (uint32(in_set) | uint32((start == 0) & (value >= step.threshold))))
        moved = uint32(moved | (place ^ places[row]))
        places[row] = place
    return moved


@parallel_kernel
def score_rows(
    task: int,
    worker: int,
    rows: int,
    dense: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    tiles: np.ndarray,
    packed: tuple,
    outputs: np.ndarray,
    offset: int,
    margin: np.ndarray,
    leaves: np.ndarray,
) -> None:
    use_widest_vectors()
    plans, tests, steps, leaf_values, node_ids, sets, used = packed
    tile, places = tiles[worker], stack_array(TILE_ROWS, np.uint32)
    for first in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows), TILE_ROWS):
        count = uint64(min(TILE_ROWS, rows - first))
        if starts.size:
            for row in range(count):
                for entry in range(
                    uint64(starts[uint64(first) + row]), uint64(starts[uint64(first) + row + uint64(1)])
                ):
                    tile[uint64(columns[features[entry]]) + row] = values[entry]
        else:
            for column in range(used.size):
                for row in range(count):
                    tile[uint64(column * TILE_ROWS) + row] = dense[uint64(used[column]), uint64(first) + row]
        for tree in range(plans.size):
            plan = plans[tree]
            _settle_top(tile, tests, plan.first_test, plan.first_right, plan.end_test, plan.first_step, places)
            for _ in range(plan.levels):
                if not (
                    _walk_with_categories(tile, steps, sets, places)
                    if plan.has_categories
                    else _walk(tile, steps, places)
                ):
                    break
            output, at = uint64(outputs[tree]), uint64(offset + first)
            if leaves.size:
                for row in range(count):
                    leaves[output, at + row] = node_ids[places[row]]
            else:
                for row in range(count):
                    margin[output, at + row] += leaf_values[places[row]]
        if starts.size:
            for row in range(count):
                for entry in range(
                    uint64(starts[uint64(first) + row]), uint64(starts[uint64(first) + row + uint64(1)])
                ):
                    tile[uint64(columns[features[entry]]) + row] = np.nan
