"""All that the package asks of numba-cuda: compiling, launching and memory, on a GPU or in Numba's simulator.

Work goes to one stream, so the host runs ahead of the device until it downloads something.
"""

import functools
import math
from typing import Any

import numpy as np
import numpy.typing as npt

from gbcli.runtime.errors import DeviceError
from gbcli.runtime.jit import CACHE_FOLDER, Kernel, kernel

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped this alias, and numba-cuda 0.30 still looks it up

from numba import config, cuda  # noqa: E402
from numba.cuda.cudadrv import driver, nvvm  # noqa: E402

DeviceArray = Any

SIMULATED = bool(config.ENABLE_CUDASIM)
# The simulator starts a Python thread for each of a block's. Small blocks also make tiny inputs span several.
THREADS = 4 if SIMULATED else 256
WARP = 2 if SIMULATED else 32
MOST_BLOCKS = 3 if SIMULATED else 4096  # several waves on the largest GPUs

_OUT_OF_MEMORY = 2  # the driver's code
_OPTIONS: dict[str, Any] = {}
if not SIMULATED:
    # A fused multiply-add rounds once where the CPU rounds twice, which would change gains and gradients. `cuda.jit`
    # has no option against it, so the compiler gets one here. Optimising at link time would compile without it.
    nvvm.compile_ir = functools.partial(nvvm.compile_ir, fma=False)
    _OPTIONS = {"lto": False, "cache": CACHE_FOLDER is not None}
    config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # the top of a tree has little to search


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


@functools.cache
def _stream() -> Any:
    return cuda.stream()


def launch(function: Any, blocks: int, threads: int, *arguments: Any) -> None:
    if blocks:
        function[int(blocks), threads, _stream()](*arguments)


def launch_over(function: Kernel, items: int, *arguments: Any) -> None:
    """Launch a kernel whose threads stride over `items` by the size of the grid."""
    launch(function, min(-(-items // THREADS), MOST_BLOCKS), THREADS, *arguments)


def free_bytes() -> float:
    return cuda.current_context().get_memory_info().free


def allocate(shape: tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
    """Uninitialised. A length of 0 becomes 1, so that every array has an address to pass to a kernel."""
    try:
        return cuda.device_array(tuple(max(int(length), 1) for length in shape), dtype)
    except driver.CudaAPIError as error:
        if error.code != _OUT_OF_MEMORY:
            raise
        raise DeviceError(
            f"too little GPU memory: {math.prod(shape) * np.dtype(dtype).itemsize / 1e6:,.0f} MB more are needed and "
            f"{free_bytes() / 1e6:,.0f} MB are free. Lower max_bin, use fewer rows, features or watched sets, or set "
            "device=cpu"
        ) from None


def upload(array: np.ndarray, into: DeviceArray = None) -> DeviceArray:
    into = allocate(array.shape, array.dtype) if into is None else into
    if array.size:
        into.copy_to_device(np.ascontiguousarray(array), stream=_stream())
        _stream().synchronize()
    return into


def download(array: DeviceArray, into: np.ndarray) -> np.ndarray:
    array.copy_to_host(into, stream=_stream())
    _stream().synchronize()
    return into


class Mailbox:
    """Room on both sides for a small array that changes at every step, since allocating on a GPU is slow.

    Lengths are rounded up to a power of two, so a kernel must be told the true one. Sending does not wait, so
    something must be downloaded before the next array is sent.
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
            on_device.copy_to_device(on_host, stream=_stream())
        return on_device

    def expect(self, length: int) -> DeviceArray:
        """Where a kernel writes what `receive(length)` will bring."""
        return self._room(length)[1]

    def receive(self, length: int) -> np.ndarray:
        on_host, on_device = self._room(length)
        return download(on_device, on_host)[:length]


@gpu_kernel
def _trial(flag: DeviceArray) -> None:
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
        raise DeviceError(
            f"cuda:{number} cannot run a kernel. The cuda extra needs compute capability 7.5 or later and a driver for "
            f"CUDA 13; or set device=cpu. CUDA says: {error}"
        ) from None
