"""Running a kernel's tasks on Numba's thread pool.

`parallel=True` optimises a loop's body three more times, which would triple the first run. This module compiles the
body once and hands it to the same pool through the entry point that `prange` uses, with tasks taken from a counter.
"""

import functools
import os
import types as python_types
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.extending import intrinsic

from gbcli.runtime.jit import Kernel, inlined, kernel
from gbcli.runtime.threads import thread_count

ROWS_PER_TASK = 16384

_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
_NEXT_TASK, _TASKS, _FAILED, _ARGUMENTS = range(4)  # the fields of the frame that the workers share


def parallel_kernel(body: Kernel) -> Kernel:
    """Turn `body(task, worker, *arguments)` into `launch(tasks, *arguments)`, which runs each task once.

    `worker` is below `thread_count()` and no two running tasks share it, so it can index scratch space.
    Launch from one Python thread at a time.
    """

    def driver(tasks: int, workers: int, *arguments: Any) -> bool:
        return fork(tasks, workers, arguments)  # type: ignore[name-defined]  # noqa: F821

    # Numba would pickle a closure into its cache key, differently in each process. A global is left out of the key.
    named = python_types.FunctionType(driver.__code__, {"fork": forked(body), "__name__": body.__module__})
    named.__qualname__ = f"{body.__module__}.{body.__qualname__}"
    compiled = kernel(named)

    @functools.wraps(body)
    def launch(tasks: int, *arguments: Any) -> None:
        if tasks and compiled(tasks, min(tasks, worker_count()), *arguments):
            raise RuntimeError(f"{body.__qualname__} raised an exception")

    return launch


def worker_count() -> int:
    """The most threads that a launch can have."""
    return min(thread_count(), _pool_size())


def row_tasks(rows: int) -> int:
    """How many tasks cover `rows` rows; `task_rows` gives each its share."""
    return -(-rows // ROWS_PER_TASK)


@inlined
def task_rows(task: int, rows: int) -> tuple[int, int]:
    """Unsigned, so that indexing with the range needs no test for negative positions."""
    return numba.uint64(task * ROWS_PER_TASK), numba.uint64(min((task + 1) * ROWS_PER_TASK, rows))


def share_tasks(items: int) -> int:
    """How many even shares of `items` keep the threads busy; `share_of` gives each its range."""
    return min(items, 4 * thread_count())


@inlined
def share_of(items: int, share: int, shares: int) -> tuple[int, int]:
    return items * share // shares, items * (share + 1) // shares


@functools.cache
def _pool_size() -> int:
    """Asking also starts the pool, which has to precede loading any kernel that refers to it."""
    # An idle OpenMP thread spins for milliseconds by default, which starves another process on the same cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    return numba.get_num_threads()


def forked(body: Kernel) -> Any:
    """`parallel_kernel` for a kernel to call, as `fork(tasks, workers, arguments)`, with the arguments in a tuple.

    `workers` is from 1 to the lesser of `tasks` and `worker_count()`, and is 1 unless the caller runs alone.
    """

    @intrinsic
    def fork(_: Any, tasks: Any, workers: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            task_count, worker_count, packed = values
            frame = cgutils.alloca_once_value(
                builder, cgutils.make_anonymous_struct(builder, [worker_count, task_count, _WORD(0), packed])
            )
            _run_on_pool(
                builder, _define_worker(context, builder.module, body, arguments, frame.type), frame, worker_count
            )
            return builder.icmp_unsigned("!=", builder.load(_field(builder, frame, _FAILED)), _WORD(0))

        return types.boolean(types.int64, types.int64, arguments), generate

    return fork


def _field(builder: Any, frame: Any, position: int) -> Any:
    return cgutils.gep_inbounds(builder, frame, 0, position)


def _compile_body(context: Any, body: Kernel, signature: Any) -> Any:
    """Compile into the library that is being built, so that LLVM optimises the body only once."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    library = context.active_code_library
    return compiler.compile_internal(
        context.typing_context, context, library, body, signature.args, signature.return_type, flags, {}
    ).fndesc


def _define_worker(context: Any, module: Any, body: Kernel, argument_types: Any, frame_type: Any) -> Any:
    """A ufunc loop over one worker, whose number arrives as the address of its only operand.

    A worker starts with the task of its own number, so that equal launches find their data in the same core's cache.
    """
    signature = types.void(types.int64, types.int64, *argument_types)
    compiled = _compile_body(context, body, signature)
    kind = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer(), _BYTES, _BYTES, frame_type])
    function = ir.Function(module, kind, module.get_unique_name("worker"))
    function.linkage = "internal"
    operands, _, _, frame = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    worker = builder.load(operands)
    arguments = cgutils.unpack_tuple(builder, builder.load(_field(builder, frame, _ARGUMENTS)), len(argument_types))
    entry, loop, done = builder.block, function.append_basic_block(), function.append_basic_block()
    builder.branch(loop)

    builder.position_at_end(loop)
    task = builder.phi(_WORD)
    task.add_incoming(worker, entry)
    status, _ = context.call_internal_no_propagate(builder, compiled, signature, [task, worker, *arguments])
    with builder.if_then(status.is_error, likely=False):
        builder.store(_WORD(1), _field(builder, frame, _FAILED))
    following = builder.atomic_rmw("add", _field(builder, frame, _NEXT_TASK), _WORD(1), "monotonic")
    task.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, builder.load(_field(builder, frame, _TASKS))), loop, done)

    builder.position_at_end(done)
    builder.ret_void()
    return function


def _run_on_pool(builder: Any, worker: Any, frame: Any, worker_count: Any) -> None:
    """Run a ufunc over `worker_count` items, one to a thread. The operand starts at address 0 with a stride of 1."""
    operands, sizes, strides = (cgutils.alloca_once_value(builder, word) for word in (_WORD(0), worker_count, _WORD(1)))
    with builder.if_else(builder.icmp_signed("==", worker_count, _WORD(1))) as (alone, together):
        with alone:
            builder.call(worker, [operands, _BYTES(None), _BYTES(None), frame])
        with together:
            pointers = [builder.bitcast(pointer, _BYTES) for pointer in (worker, operands, sizes, strides, frame)]
            values = [*pointers, _WORD(0), _WORD(1), builder.trunc(worker_count, ir.IntType(32))]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "numba_parallel_for"), values)
