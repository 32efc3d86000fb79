"""Sixteen float32 values as one, for loops that LLVM will not vectorise: short ones, and those that sum floats.

They take `+ - * /` and `abs`, with each other and with float32 scalars. LLVM splits them to suit the processor, and
the results are the same on any.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES([0] * LANES))


def _define_operator(function: Any, instruction: str) -> None:
    pairs = [(_lanes, _lanes), (_lanes, types.float32), (types.float32, _lanes)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values))

    type_callable(function)(lambda _: lambda left, right: _lanes if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *pair)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
type_callable(abs)(lambda _: lambda value: _lanes if value == _lanes else None)


@lower_builtin(abs, _lanes)
def _absolute(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f32"), values)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    element = cgutils.get_item_pointer(context, builder, signature.args[0], array, values[1:3])
    return builder.bitcast(element, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + LANES]` of a float32 table in C order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(table, types.intp, types.intp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(table, types.intp, types.intp, _lanes), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _lanes(types.float32), lambda _c, builder, _s, values: _spread(builder, values[0])


@intrinsic
def lane_numbers(_: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left < right else otherwise`, lane by lane. With no lanes among them, it is that of the scalars."""
    kinds = left, right, then, otherwise

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_spread(builder, value) for value in values] if _lanes in kinds else values
        return builder.select(builder.fcmp_ordered("<", *operands[:2]), *operands[2:])

    return (_lanes if _lanes in kinds else types.float32)(*kinds), generate


def _counter(relation: str) -> Any:
    """A function of lanes and a value: how many of the lanes stand in `relation` to it. A NaN never does."""

    @intrinsic
    def count(_: Any, lanes: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            holds = builder.fcmp_ordered(relation, values[0], _spread(builder, values[1]))
            return builder.ctpop(builder.zext(builder.bitcast(holds, ir.IntType(LANES)), ir.IntType(64)))

        return types.int64(_lanes, types.float32), generate

    return count


count_above, count_at_most = _counter(">"), _counter("<=")


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """Adds the upper half to the lower until one lane is left."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, half = values[0], LANES // 2
        while half:
            upper = builder.shuffle_vector(total, total, _INDICES([lane ^ half for lane in range(LANES)]))
            total, half = builder.fadd(total, upper), half // 2
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(_lanes), generate
