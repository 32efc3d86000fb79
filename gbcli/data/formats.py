"""Opening a source in whichever format it has."""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from gbcli.config.parameters import Config
from gbcli.data import binary
from gbcli.data.cells import SparseFile, Table
from gbcli.data.chunks import CHUNK_BYTES, Chunk, join, text_chunks
from gbcli.data.delimited import DelimitedTable
from gbcli.data.sniffing import SAMPLE_LINES, Expected, is_libsvm, sniff
from gbcli.data.sources import PARQUET_MAGIC, Source
from gbcli.runtime.errors import DataError

LARGE_FILE_BYTES = 8 << 20  # from here on, a table repays loading or compiling a kernel
_WIDE_TABLE = 10_000


@contextmanager
def open_data(source: Source, config: Config, expected: Expected) -> Iterator[Table | SparseFile | None]:
    """None for a file with nothing in it. A format's libraries are imported only when it turns up."""
    with source.open() as file:
        if binary.is_archive(file):
            with binary.open_binary(source, file) as opened:
                yield opened
        elif file.peek(4).startswith(PARQUET_MAGIC) and not file.peek(5)[4:5].isalnum():
            from gbcli.data.parquet import ParquetTable

            yield ParquetTable(source, file)
        elif config.format == "parquet":
            raise DataError("this is not a Parquet file", source.name)
        else:
            yield _open_text(source, file, config, expected)


def _open_text(
    source: Source, file: io.BufferedReader, config: Config, expected: Expected
) -> Table | SparseFile | None:
    first_line = (config.skip_rows or 0) + 1
    chunks = _from_line(text_chunks(source, file, config.encoding), first_line)
    missing, dialect = config.missing, None

    def rows_from(top: Chunk, line: int) -> Iterator[Chunk]:
        """Ranks that share a file all judge it by its top, and then read their own spans."""
        if source.span:
            return _from_line(text_chunks(source, file, config.encoding, source.span), line)
        return _from_line(itertools.chain([top], chunks), line)

    for top in _growing_top(chunks):
        if config.format == "libsvm" or (config.format is None and not config.delimiter and is_libsvm(top, expected)):
            from gbcli.data.libsvm import LibsvmFile

            return LibsvmFile(source.name, rows_from(top, first_line), missing)
        dialect = sniff(top, source.name, config, expected)
        if not top.pauses or (dialect and dialect.sample):
            break
    if dialect is None:
        return None
    if dialect.table_line:
        source.notice(f"the table starts on line {dialect.table_line}; skip_rows sets what is skipped above it")
    if dialect.decimal == "," and not config.given("decimal"):
        source.notice("numbers have a decimal comma")
    is_large = len(top.data) > CHUNK_BYTES // 2 if source.size is None else source.size >= LARGE_FILE_BYTES
    is_large |= dialect.width > _WIDE_TABLE
    return DelimitedTable(source.name, dialect, rows_from(top, dialect.data_line), missing, is_large)


def _growing_top(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The start of the text, once it has enough lines to judge by, and before that whenever a pipe pauses."""
    parts: list[Chunk] = []
    for chunk in chunks:
        if parts or chunk.data.strip():
            parts.append(chunk)
            if chunk.pauses or sum(part.lines for part in parts) >= SAMPLE_LINES:
                yield join(parts)
    if parts:
        yield join(parts)


def _from_line(chunks: Iterator[Chunk], line: int) -> Iterator[Chunk]:
    for chunk in chunks:
        if chunk.first_line >= line:
            yield chunk
        elif chunk.first_line + chunk.lines > line:
            rest = chunk.data.split(b"\n", line - chunk.first_line)[-1]
            yield Chunk(rest, line, chunk.first_line + chunk.lines - line, chunk.pauses)
