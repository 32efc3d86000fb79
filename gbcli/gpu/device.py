"""All that the package asks of numba-cuda: compiling, launching and memory, on a GPU or in Numba's simulator.

Work goes to the default stream. A launch does not wait, while a copy waits for the launches before it and is done with
the host's array when it returns.

Two patches below are for numba-cuda 0.30, and `pyproject.toml` admits no later version until they have been checked.
"""

import functools
import gc
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import numpy.typing as npt
import psutil

from gbcli.runtime.budget import show_size
from gbcli.runtime.cache import CACHE_FOLDER
from gbcli.runtime.errors import DeviceError
from gbcli.runtime.jit import Kernel, kernel
from gbcli.runtime.notices import notice
from gbcli.trees import paging

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped this alias, and numba-cuda's compiler looks it up

from numba import config, cuda  # noqa: E402
from numba.cuda.cudadrv import driver, nvvm  # noqa: E402

DeviceArray = Any

SIMULATED = bool(config.ENABLE_CUDASIM)
# The simulator starts a Python thread for each of a block's. Small blocks also make tiny inputs span several.
THREADS = 4 if SIMULATED else 256
WARP = 2 if SIMULATED else 32
MOST_BLOCKS = 3 if SIMULATED else 4096  # several waves on the largest GPUs

_NEED_LESS = "Lower max_bin, use fewer rows, features, folds or watched sets, or set device=cpu"
_OPTIONS: dict[str, Any] = {}
if not SIMULATED:
    # A fused multiply-add rounds once where the CPU rounds twice, which would change gains and gradients. `cuda.jit`
    # has no option against it, so the compiler gets one here. Optimising at link time would compile without it.
    nvvm.compile_ir = functools.partial(nvvm.compile_ir, fma=False)
    _OPTIONS = {"lto": False, "cache": CACHE_FOLDER is not None}
    warnings.filterwarnings("ignore", ".*Grid size .* low occupancy")  # the top of a tree has little to search


def gpu_kernel(function: Kernel) -> Kernel:
    return cuda.jit(function, **_OPTIONS)  # the form that returns a decorator forgets `lto`


def device_function(function: Kernel) -> Kernel:
    return cuda.jit(device=True)(function)


def from_cpu(function: Kernel) -> Kernel:
    """One of the CPU's subroutines, for GPU kernels to call. Any float that it returns must be a float32.

    numba-cuda compiles its source for the device. The simulator would run that source as Python, which promotes and
    rounds differently, so there it is compiled for the CPU.
    """
    if not SIMULATED:
        return function
    compiled: Any = kernel(function.py_func)  # type: ignore[attr-defined]
    compiled.targetoptions["nogil"] = False  # the simulator spins on the lock, and is slow to give it back

    def call(*arguments: Any) -> Any:
        result = compiled(*(value._item._ary if hasattr(value, "_item") else value for value in arguments))
        return np.float32(result) if isinstance(result, float | tuple) else result  # type: ignore[arg-type]

    return call


def aligned(*parts: list) -> np.dtype:
    """A record of these fields. Numba reads one that is not declared aligned a byte at a time."""
    return np.dtype((np.record, np.dtype([field for part in parts for field in part], align=True)))


@contextmanager
def _driver_errors(wanted_bytes: int = 0) -> Iterator[None]:
    """Copies and launches reach the driver through different libraries, whose errors share only the code's name."""
    try:
        yield
    except Exception as error:
        if not (code := re.search(r"CUDA_ERROR_\w+", str(error))):
            raise
        if code[0] != "CUDA_ERROR_OUT_OF_MEMORY":
            raise DeviceError(f"the GPU failed with {code[0]}. Check it with nvidia-smi, or set device=cpu") from None
        lack = f"another {show_size(wanted_bytes)} is needed" if wanted_bytes else "a kernel could not start"
        free = show_size(free_bytes())
        raise DeviceError(f"too little GPU memory: {lack}, and {free} is free. {_NEED_LESS}") from None


def launch(function: Any, blocks: int, threads: int, *arguments: Any) -> None:
    if blocks:
        with _driver_errors():
            function[int(blocks), threads](*arguments)


def launch_over(function: Kernel, items: int, *arguments: Any) -> None:
    """Launch a kernel whose threads stride over `items` by the size of the grid."""
    launch(function, min(-(-items // THREADS), MOST_BLOCKS), THREADS, *arguments)


def _memory() -> tuple[int, int]:
    """Free and total bytes. The simulator's device is the host's memory, which it reports as endless."""
    return (psutil.virtual_memory().available,) * 2 if SIMULATED else cuda.current_context().get_memory_info()


def free_bytes() -> int:
    """It may be too low, since numba-cuda puts off freeing arrays until an allocation fails."""
    return _memory()[0]


def require_memory(size: int, subject: str, advice: str = "") -> None:
    """Refuse what could not fit an empty device. Some drivers would spill it into the host's memory instead."""
    if size > (total := _memory()[1]):
        lack = f"{subject} need {show_size(size)}, and the GPU has {show_size(total)}"
        raise DeviceError(f"too little GPU memory: {lack}. {advice}{_NEED_LESS}")


def allocate(shape: tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
    """Uninitialised. A length of 0 becomes 1, so that every array has an address to pass to a kernel."""
    shape = tuple(max(int(length), 1) for length in shape)
    with _driver_errors(math.prod(shape) * np.dtype(dtype).itemsize):
        with suppress(driver.CudaAPIError):
            return cuda.device_array(shape, dtype)
        gc.collect()  # the arrays of a failed trial linger in its traceback's cycles, and the collector seldom runs
        return cuda.device_array(shape, dtype)


def upload(array: np.ndarray, into: DeviceArray = None) -> DeviceArray:
    into = allocate(array.shape, array.dtype) if into is None else into
    if array.size:
        with _driver_errors():
            into.copy_to_device(np.ascontiguousarray(array))
    return into


def upload_at(array: np.ndarray, into: DeviceArray, first: int) -> int:
    """Write a stretch of a one-dimensional device array. Returns where it ends."""
    if array.size:
        upload(array, into[first : first + array.size])
    return first + array.size


def upload_paged(array: np.ndarray, window: int) -> DeviceArray:
    """An array from `paging.empty`, touching no more than its window at a time."""
    into = allocate(array.shape, array.dtype)
    step = max(1, window // 2 // array.itemsize if window else array.size)  # half, as its ends touch whole granules
    for first in paging.in_turn(range(0, array.size, step)):
        upload_at(array[first : first + step], into, first)
    return into


def download(array: DeviceArray, into: np.ndarray) -> np.ndarray:
    """`into` must be in C order."""
    with _driver_errors():
        array.copy_to_host(into)
    return into


class Mailbox:
    """Room on both sides for a small array that changes at every step, since allocating on a GPU is slow.

    Lengths are rounded up to a power of two, so a kernel must be told the true one.
    """

    def __init__(self, dtype: npt.DTypeLike, *row_shape: int) -> None:
        self._dtype, self._row_shape = dtype, row_shape
        self._rooms: dict[int, tuple[np.ndarray, DeviceArray]] = {}

    def _room(self, length: int) -> tuple[np.ndarray, DeviceArray]:
        capacity = 1 << max(length - 1, 0).bit_length()
        if capacity not in self._rooms:
            on_device = allocate((capacity, *self._row_shape), self._dtype)
            self._rooms[capacity] = np.zeros(on_device.shape, self._dtype), on_device
        return self._rooms[capacity]

    def send(self, array: np.ndarray) -> DeviceArray:
        on_host, on_device = self._room(len(array) if array.size else 0)
        if array.size:
            on_host[: len(array)] = array
            upload(on_host, on_device)
        return on_device

    def expect(self, length: int) -> DeviceArray:
        """Where a kernel writes what `receive(length)` will bring."""
        return self._room(length)[1]

    def receive(self, length: int) -> np.ndarray:
        on_host, on_device = self._room(length)
        return download(on_device, on_host)[:length]


@gpu_kernel
def _trial(flag: DeviceArray) -> None:
    """Write `flag`, int64 (1)."""
    flag[0] = 1


@functools.cache
def select_device(number: int) -> None:
    """Runs a kernel too, so that a driver or a card too old for the compiler shows before any data is read."""
    if not cuda.is_available():
        raise DeviceError(
            "no NVIDIA GPU can be used. Check that nvidia-smi lists one and that CUDA_VISIBLE_DEVICES does not hide "
            f"it, or set device=cpu. CUDA says: {' '.join(str(cuda.cuda_error() or 'its compiler is missing').split())}"
        )
    if number >= len(cuda.gpus):
        raise DeviceError(f"there is no GPU cuda:{number}: the last one is cuda:{len(cuda.gpus) - 1}")
    try:
        cuda.select_device(number)
        launch(_trial, 1, 1, flag := allocate((1,), np.int64))
        download(flag, np.empty(1, np.int64))
    except Exception as error:  # the driver, the compiler and the linker have no error type in common
        if re.search("OUT_OF_MEMORY|too little GPU memory", str(error)):
            advice = "Stop what nvidia-smi shows on it, or set device=cpu"
            raise DeviceError(f"too little GPU memory: cuda:{number} is full. {advice}") from None
        raise DeviceError(
            f"cuda:{number} cannot run a kernel. The cuda extra needs compute capability 7.5 or later and a driver for "
            f"CUDA 13; or set device=cpu. CUDA says: {error}"
        ) from None
    if not SIMULATED and _trial.stats.cache_misses:  # type: ignore[attr-defined]
        notice("compiling for this GPU")
