"""The decorators that compile kernels, and the cache that keeps them.

Kernels run without the GIL, check no bounds, divide as NumPy does and use no fast-math, so a vector lane and a loop's
remainder agree. They also run without Numba's reference counting, which makes them compile faster and keeps threads
from contending for counts; in return they cannot allocate, and the caller passes scratch space in.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

# An idle OpenMP thread spins for milliseconds by default, which starves another process on the same cores.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

import numba
from numba.core import caching, event

from gbcli.runtime.notices import notice

Kernel = Callable[..., Any]


def _cache_folder() -> Path | None:
    """Numba notices no change to a callee in another file, or to bounds checking, so both name the folder."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("GBCLI_CACHE_DIR") or platformdirs.user_cache_dir("gbcli")) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


CACHE_FOLDER = _cache_folder()
if CACHE_FOLDER:
    os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(CACHE_FOLDER)


def _save_under_new_name(files: Any, key: Any, code: Any) -> None:
    """Numba numbers a kernel's files from 1, so two first runs at once could each list the other's code as their own.

    With names that never repeat, the worst that a race does is to drop an entry, which is then compiled again.
    """
    name = files._data_name(int.from_bytes(os.urandom(7)))
    files._save_data(name, code)
    files._save_index(files._load_index() | {key: name})


caching.IndexDataCacheFile.save = _save_under_new_name

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def is_compiled(module: str) -> bool:
    """Whether an earlier run has left kernels of the module with this last name."""
    return CACHE_FOLDER is not None and any(CACHE_FOLDER.glob(f"*/*{module}.*.nbc"))


def kernel(function: Kernel) -> Kernel:
    """A cached kernel that Python calls, and that runs on the calling thread."""
    return numba.njit(cache=CACHE_FOLDER is not None, **_OPTIONS)(function)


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
