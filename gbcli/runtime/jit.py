"""The decorators that compile kernels.

Kernels run without the GIL, check no bounds, divide as NumPy does and use no fast-math, so a vector lane and a loop's
remainder agree. They also run without Numba's reference counting, which makes them compile faster and keeps threads
from contending for counts; in return they cannot allocate, and the caller passes scratch space in.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from gbcli.runtime.cache import CACHE_FOLDER, KernelCache
from gbcli.runtime.notices import notice

Kernel = Callable[..., Any]


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Kernel) -> Kernel:
    """A cached kernel that Python calls, and that runs on the calling thread."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if CACHE_FOLDER:
        dispatcher._cache = KernelCache(function)
    return dispatcher


def subroutine(function: Kernel) -> Kernel:
    """A function that only kernels call, compiled once for each signature. It is cached as part of its callers."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """A subroutine that LLVM always expands in place, so that the loop around it can vectorise."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def template(function: Kernel) -> Kernel:
    """A loop that takes a subroutine as an argument. Expanding it before typing keeps its callers cacheable."""
    return numba.njit(no_cpython_wrapper=True, inline="always", **_OPTIONS)(function)


@functools.cache
def _announce_compiling() -> None:
    if CACHE_FOLDER:
        notice("compiling for this machine; later runs reuse the result")
    else:
        notice("compiling for this machine; set GBCLI_CACHE_DIR to a writable folder to keep the result")


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
