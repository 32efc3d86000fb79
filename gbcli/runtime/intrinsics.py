"""Instructions that Numba does not offer, in portable LLVM."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)


def element_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """For code generators: the address `index` elements past the start of a contiguous array."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of `array.flat[index]`. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(element_address(context, builder, array, *values), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.uint64), generate


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A C-ordered array as a vector. A row length is known only at run time, and `[i, 0]` would not vectorise."""
    vector_type = array.copy(ndim=1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, vector = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(vector_type)(context, builder),
        )
        step = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(array.dtype)))
        context.populate_array(
            vector, data=source.data, shape=[source.nitems], strides=[step], itemsize=step, meminfo=None
        )
        return vector._getvalue()

    return (vector_type(array), generate) if array.layout == "C" else None


@intrinsic
def two_bytes(_: Any, array: Any, index: Any) -> Any:
    """The uint16 that begins at `array[index]`, in a uint8 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(element_address(context, builder, array, *values), ir.IntType(16).as_pointer())
        return builder.load(address, align=1)

    return types.uint16(array, types.uint64), generate


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda _c, builder, _s, values: builder.bitcast(values[0], ir.FloatType())


@intrinsic
def bits_of_float(_: Any, value: Any) -> Any:
    """Floats that are not negative order as these integers do, and a maximum of integers vectorises."""
    return types.int32(types.float32), lambda _c, builder, _s, values: builder.bitcast(values[0], _INT32)


@intrinsic
def bits_of_double(_: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _c, builder, _s, values: builder.bitcast(values[0], ir.IntType(64))


@intrinsic(prefer_literal=True)
def stack_array(_: Any, size: Any, dtype: Any) -> Any:
    """An uninitialised vector of a constant size that lives until the calling function returns."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        data.align = 64
        length, step = (
            context.get_constant(types.intp, n) for n in (size.literal_value, context.get_abi_sizeof(element))
        )
        array = context.make_array(array_type)(context, builder)
        context.populate_array(array, data=data, shape=[length], strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return array_type(size, dtype), generate


@intrinsic
def use_widest_vectors(_: Any) -> Any:
    """Let LLVM vectorise the calling function's loops at the processor's full width, which some tunings halve."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite lists no valued attributes

    return types.void(), generate
