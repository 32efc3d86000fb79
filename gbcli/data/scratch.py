"""Nameless temporary files, which vanish however the process ends."""

import tempfile
import threading
import weakref
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np

from gbcli.runtime.errors import DataError
from gbcli.runtime.folders import scratch_folder


class Shelved(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class ScratchFile:
    """Read back with plain reads, because a mapping would count as the process's memory."""

    def __init__(self) -> None:
        self._size = 0
        self._lock = threading.Lock()

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0, dir=scratch_folder())  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def write(self, data: Any, offset: int | None = None) -> int:
        """Write a flat buffer of bytes, by default at the end, and return its offset."""
        offset, rest = self._size if offset is None else offset, memoryview(data)
        try:
            with self._lock:
                self.file.seek(offset)
                while rest:
                    rest = rest[self.file.write(rest) :]
        except OSError as error:
            message = f"cannot write scratch data: {error.strerror}. Set scratch_dir to a folder with more room."
            raise DataError(message, scratch_folder()) from error
        self._size = max(self._size, offset + len(data))
        return offset

    def put(self, array: np.ndarray) -> Shelved:
        return Shelved(self.write(array.reshape(-1).view(np.uint8)), array.shape, array.dtype)

    def overwrite(self, shelved: Shelved, array: np.ndarray) -> None:
        assert (array.shape, array.dtype) == (shelved.shape, shelved.dtype)
        self.write(array.reshape(-1).view(np.uint8), shelved.offset)

    def get(self, shelved: Shelved) -> np.ndarray:
        with self._lock:
            self.file.seek(shelved.offset)
            return np.fromfile(self.file, shelved.dtype, int(np.prod(shelved.shape))).reshape(shelved.shape)
