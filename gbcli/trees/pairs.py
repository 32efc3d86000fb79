"""A histogram cell: the sums of gradients and of hessians as two int64, moved and added by one vector instruction.

Gradients are scaled by a power of two and rounded before they are summed. Integer sums do not depend on their order,
and a parent's histogram less one child's is exactly the other's.
"""

import math
from typing import Any

from llvmlite import ir
from numba import int64, types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import intrinsic, models, register_model

from gbcli.runtime.intrinsics import element_address
from gbcli.runtime.jit import inlined

_VECTOR = ir.VectorType(ir.IntType(64), 2)
_LANES = (ir.IntType(32)(0), ir.IntType(32)(1))


class _PairType(types.Type):
    pass


_PAIR = _PairType("gradient_pair")


@register_model(_PairType)
class _PairModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pair_type: Any) -> None:
        super().__init__(manager, pair_type, _VECTOR)


@inlined
def to_fixed(value: float, scale: float) -> int:
    """Rounding up keeps every positive hessian above zero. Both arguments are float32."""
    return int64(math.ceil(value * scale))


@intrinsic
def make_pair(_: Any, grad: Any, hess: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half = builder.insert_element(_VECTOR(ir.Undefined), values[0], _LANES[0])
        return builder.insert_element(half, values[1], _LANES[1])

    return _PAIR(types.int64, types.int64), generate


def _cell_address(context: Any, builder: Any, array_type: Any, cells: Any, cell: Any) -> Any:
    address = element_address(context, builder, array_type, cells, builder.add(cell, cell))
    if context.enable_boundscheck:
        size = context.make_array(array_type)(context, builder, cells).nitems
        do_boundscheck(context, builder, builder.add(builder.add(cell, cell), cell.type(1)), size)
    return builder.bitcast(address, _VECTOR.as_pointer())


@intrinsic
def load_pair(_: Any, cells: Any, cell: Any) -> Any:
    """`cells` is int64 (cells, 2) in C order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_cell_address(context, builder, cells, *values), align=8)

    return _PAIR(cells, types.int64), generate


@intrinsic
def store_pair(_: Any, cells: Any, cell: Any, pair: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _cell_address(context, builder, cells, *values[:2]), align=8)

    return types.void(cells, types.int64, _PAIR), generate


@intrinsic
def add_pairs(_: Any, first: Any, second: Any) -> Any:
    return _PAIR(_PAIR, _PAIR), lambda _c, builder, _s, values: builder.add(*values)


@intrinsic
def subtract_pairs(_: Any, first: Any, second: Any) -> Any:
    return _PAIR(_PAIR, _PAIR), lambda _c, builder, _s, values: builder.sub(*values)


@intrinsic
def cell_range(_: Any, cells: Any, first: Any, count: Any) -> Any:
    """`cells[first:first + count]` without the clamping of a slice, which would outweigh a feature of few bins."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, word = context.make_array(cells)(context, builder), ir.IntType(64)
        data = builder.bitcast(_cell_address(context, builder, cells, *values[:2]), word.as_pointer())
        context.populate_array(
            view, data=data, shape=[values[2], word(2)], strides=[word(16), word(8)], itemsize=word(8), meminfo=None
        )
        return view._getvalue()

    return cells(cells, types.int64, types.int64), generate


@intrinsic
def load_fixed(_: Any, gradients: Any, row: Any, grad_scale: Any, hess_scale: Any) -> Any:
    """`to_fixed` of both halves of `gradients[row]`, which is float32 (rows, 2) in C order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), 2)
        scales = builder.insert_element(
            builder.insert_element(floats(ir.Undefined), values[2], _LANES[0]), values[3], _LANES[1]
        )
        address = builder.bitcast(_cell_address(context, builder, gradients, *values[:2]), floats.as_pointer())
        ceil = get_or_insert_function(builder.module, ir.FunctionType(floats, [floats]), "llvm.ceil.v2f32")
        return builder.fptosi(builder.call(ceil, [builder.fmul(builder.load(address, align=4), scales)]), _VECTOR)

    return _PAIR(gradients, types.int64, types.float32, types.float32), generate
