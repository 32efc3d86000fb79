"""Keeping compiled kernels from one run to the next."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching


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


def is_compiled(module: str) -> bool:
    """Whether an earlier run has left kernels of the module with this last name."""
    return CACHE_FOLDER is not None and any(CACHE_FOLDER.glob(f"*/*{module}.*.nbc"))


class KernelCache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import and register all that its compiler can do, which is a third of a small job.

        Loading needs none of that, as a kernel does not allocate. Compiling still does it for itself.
        """
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
