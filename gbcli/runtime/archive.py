"""The container of gbcli's binary files: an uncompressed NumPy `.npz` archive with a JSON member, and no pickle.

Equal contents give equal bytes. Zip's CRC-32 covers each member, and since none is compressed, reading a file never
takes more memory than twice its size.
"""

import functools
import io
import json
import math
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gbcli.runtime.errors import GbcliError
from gbcli.runtime.files import atomic_write

ZIP_MAGIC = b"PK\x03\x04"
_METADATA = "metadata.json"

# What zipfile, json and NumPy raise on damaged bytes, and what code that trusts the metadata's shape raises.
MALFORMED = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, RuntimeError, OSError,
    SyntaxError, tokenize.TokenError, zipfile.BadZipFile,
)  # fmt: skip


class Format(NamedTuple):
    name: str  # as messages call it, such as "gbcli model"
    version: int  # the one written, and the newest that is read
    error: type[GbcliError]


def write_archive(path: str, kind: Format, metadata: Any, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write atomically. `arrays` may be a generator, of which one array is held at a time."""
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        document = {"format": kind.name, "version": kind.version, "content": metadata}
        archive.writestr(_member(_METADATA), json.dumps(document, separators=(",", ":")))
        for name, array in arrays:
            with archive.open(_member(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # dated 1980
    member.create_system = 3  # Unix, whichever system writes it
    return member


@functools.lru_cache(256)
def _array_header(header: bytes) -> tuple[tuple[int, ...], np.dtype]:
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError("an array holds objects, which need allow_pickle")
    if is_fortran or min(shape, default=0) < 0:
        raise ValueError("an array has the wrong layout")
    return shape, dtype


class Archive(Mapping[str, np.ndarray]):
    """The arrays by name, each read and checked when it is asked for."""

    def __init__(self, archive: zipfile.ZipFile, metadata: Any) -> None:
        self._archive = archive
        self.metadata = metadata

    def __iter__(self) -> Iterator[str]:
        return (name.removesuffix(".npy") for name in self._archive.namelist() if name != _METADATA)

    def __len__(self) -> int:
        return len(self._archive.namelist()) - 1

    def __getitem__(self, name: str) -> np.ndarray:
        content = self._archive.read(f"{name}.npy")
        start = 10 + int.from_bytes(content[8:10], "little")  # after the magic, the header's length and the header
        shape, dtype = _array_header(content[:start])
        if math.prod(shape) * dtype.itemsize != len(content) - start:
            raise ValueError(f"the array {name} has the wrong size")
        return np.frombuffer(content, dtype, offset=start).reshape(shape).copy()

    def typed(self, name: str, dtype: Any, dimensions: int = 1) -> np.ndarray:
        array = self[name]
        if array.dtype != dtype or array.ndim != dimensions:
            raise ValueError(f"the array {name} has the wrong type")
        return array


@contextmanager
def read_archive(stream: BinaryIO, kind: Format, where: str) -> Iterator[Archive]:
    """Open a seekable stream. A `MALFORMED` exception inside the block is reported as damage to the file."""
    with reporting_damage(kind, where):
        size = stream.seek(0, 2)
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            if _METADATA not in archive.namelist():
                raise kind.error(f"this is not a {kind.name}", where)
            if any(member.compress_type for member in members) or sum(member.file_size for member in members) > size:
                raise ValueError("its members are compressed or larger than the file")
            for member in members:  # no checksum covers the names, but opening compares each with its second copy
                archive.open(member).close()
            document = json.loads(archive.read(_METADATA))
            if document["format"] != kind.name:
                raise kind.error(f"this is a {str(document['format'])[:40]}, not a {kind.name}", where)
            if document["version"] > kind.version:
                raise kind.error(f"this {kind.name} has format version {document['version']}; upgrade gbcli", where)
            yield Archive(archive, document["content"])


@contextmanager
def reporting_damage(kind: Format, where: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise kind.error(f"this {kind.name} is damaged or cut short ({str(error)[:200]})", where) from None
