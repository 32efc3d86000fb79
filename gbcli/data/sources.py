"""From the paths that a user gives to streams of bytes."""

import glob
import io
import lzma
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from gbcli.data.scratch import ScratchFile
from gbcli.runtime.archive import ZIP_MAGIC
from gbcli.runtime.errors import ConfigError, DataError
from gbcli.runtime.notices import notice

Progress = Callable[[int, int | None], None]

SIDE_FILES = {".weight": "weight", ".group": "group", ".query": "group", ".base_margin": "base_margin"}
PARQUET_MAGIC = b"PAR1"

_CODECS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](1AY|\x17rE)": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_XZ_MAGIC = b"\xfd7zXZ\0"


def expand(paths: Iterable[str]) -> list[str]:
    """The data files, with each glob's in the order of their names and numbers. Other paths stay as they are."""
    return [file for path in paths for file in _matches(path)]


def _matches(path: str) -> list[str]:
    if path == "-" or Path(path).exists() or not glob.has_magic(path):
        return [path]
    root = next(folder for folder in Path(path).parents if folder.is_dir())  # its own name may have brackets
    pattern = os.path.join(glob.escape(str(root)), Path(path).relative_to(root))  # noqa: PTH118
    found = {str(Path(file)) for file in glob.glob(pattern, recursive=True) if not Path(file).is_dir()}  # noqa: PTH207
    found -= {file + suffix for file in found for suffix in SIDE_FILES}
    return sorted(found, key=lambda file: (re.sub(r"\d+", lambda run: run[0].zfill(20), file), file)) or [path]


def side_files(path: str) -> list[str]:
    return [path + suffix for suffix in SIDE_FILES if path != "-" and Path(path + suffix).is_file()]


def input_files(paths: Iterable[str]) -> list[str]:
    """Every file that reading `paths` would touch."""
    return [name for file in expand(paths) for name in (file, *side_files(file))]


def _arrow_codec(magic: bytes) -> str | None:
    return next((codec for pattern, codec in _CODECS.items() if re.match(pattern, magic)), None)


class Span(NamedTuple):
    """Whole lines of a text file, by byte offsets."""

    start: int
    stop: int
    first_line: int


class Source:
    """A file or a pipe. With `repeatable`, a pipe is first copied to scratch so that it can be opened again."""

    def __init__(self, path: str, repeatable: bool = False) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        self.on_read: Callable[[int], None] = lambda position: None
        self.is_read_here = True  # in an MPI job, whether this rank has any of the rows
        self.span: Span | None = None  # which it has, if the file is shared with other ranks
        self._repeatable = repeatable
        self._noticed: set[str] = set()
        self._copy: ScratchFile | None = None
        self._file: io.BufferedReader | None = None
        try:
            status = os.fstat(0) if path == "-" else Path(path).stat()
        except OSError as error:
            reason = "no file matches this pattern" if "*" in path else f"cannot read: {error.strerror}"
            raise DataError(reason, self.name) from None
        if stat.S_ISDIR(status.st_mode):
            raise DataError(f"this is a folder; name a file, or a glob such as '{Path(path) / '*.csv'}'", self.name)
        self.size = status.st_size if stat.S_ISREG(status.st_mode) and path != "-" else None

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The bytes as they are stored. The file can seek unless it is a pipe of text."""
        with ExitStack() as stack:
            if self._copy is None:
                try:
                    file = stack.enter_context(
                        open(0 if self.path == "-" else self.path, "rb", closefd=self.path != "-")
                    )
                except OSError as error:
                    raise DataError(f"cannot read: {error.strerror}", self.name) from None
                if self.size is None and (self._repeatable or file.peek(4).startswith((ZIP_MAGIC, PARQUET_MAGIC))):
                    self._copy = ScratchFile()
                    while data := file.read(1 << 20):
                        self._copy.write(data)
            if self._copy is not None:
                self._copy.file.seek(0)
                file = stack.enter_context(open(self._copy.file.fileno(), "rb", closefd=False))
            self._file = file
            yield file

    def is_plain_text(self) -> bool:
        with self.open() as file:
            magic = file.peek(8)
        return not magic.startswith((ZIP_MAGIC, PARQUET_MAGIC, _XZ_MAGIC)) and _arrow_codec(magic) is None

    def notice(self, message: str) -> None:
        """Once, however often the file is read."""
        if message not in self._noticed:
            self._noticed.add(message)
            notice(f"{self.name}: {message}")

    def report_progress(self) -> None:
        if self.size is not None and self._file is not None and not self._file.closed:
            self.on_read(self._file.tell())

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Turns the failure of a decompressor into a message."""
        try:
            yield
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError) as error:
            raise DataError(f"cannot read; the file may be truncated or damaged ({error})", self.name) from None

    def decompress(self, file: io.BufferedReader) -> IO[bytes] | Any:
        """The text inside `file`, or `file` itself."""
        magic = file.peek(8)
        if magic.startswith(ZIP_MAGIC):
            with self.unpacking():
                return self._only_member(zipfile.ZipFile(file))
        if magic.startswith(_XZ_MAGIC):
            return lzma.LZMAFile(file)
        if codec := _arrow_codec(magic):
            import pyarrow as pa

            return pa.CompressedInputStream(file, codec)
        return file

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if "xl/workbook.xml" in names:
            raise DataError("this is an Excel workbook; save the sheet as CSV", self.name)
        if len(names) != 1:
            raise DataError(f"a zip must hold one data file, and this holds {len(names)}", self.name)
        return archive.open(names[0])


def find_sources(paths: Iterable[str], progress: Progress | None = None, repeatable: bool = False) -> list[Source]:
    sources = [Source(path, repeatable) for path in expand(paths)]
    if not sources:
        raise ConfigError("there is no data; name it, as in data=train.csv")
    if progress is not None:
        sizes = [source.size or 0 for source in sources]
        total, before = sum(sizes) or None, 0
        for source, size in zip(sources, sizes, strict=True):
            source.on_read = _offset_progress(progress, before, total)
            before += size
    return sources


def _offset_progress(progress: Progress, before: int, total: int | None) -> Callable[[int], None]:
    return lambda position: progress(before + position, total)
