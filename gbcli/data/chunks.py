"""Cutting text into runs of whole lines, and working through them on threads."""

import codecs
import io
import os
import select
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from gbcli.data.limits import MAX_LINE_BYTES
from gbcli.data.sources import Source, Span
from gbcli.runtime.errors import DataError
from gbcli.runtime.threads import map_in_order

Rows = TypeVar("Rows")
Result = TypeVar("Result")

NOT_TEXT = (
    "not UTF-8 text. If it is text, name its encoding, as in encoding=cp1252 or encoding=utf-16; "
    "if not, save it as CSV or Parquet."
)
CHUNK_BYTES = 1 << 20
_PIPE_PATIENCE = 0.002  # seconds to wait for more of a pipe before answering what has come


class Chunk(NamedTuple):
    """Whole lines of valid UTF-8, each ended by a line feed."""

    data: bytes
    first_line: int
    lines: int
    pauses: bool = False  # the pipe had nothing more to give, so its writer may be waiting for an answer

    def line_at(self, offset: int) -> int:
        return self.first_line + self.data.count(b"\n", 0, offset)

    def split(self, offset: int) -> tuple["Chunk", "Chunk"]:
        """The lines before `offset`, which starts a line, and the rest."""
        rest = self.data.count(b"\n", offset)
        head = Chunk(self.data[:offset], self.first_line, self.lines - rest, self.pauses)
        return head, Chunk(self.data[offset:], self.first_line + head.lines, rest, self.pauses)


def join(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    data = b"".join(chunk.data for chunk in chunks)
    return Chunk(data, chunks[0].first_line, sum(chunk.lines for chunk in chunks), chunks[-1].pauses)


def _count_lines(data: bytes) -> int:
    """Several times as fast as `bytes.count`, and without the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def text_chunks(source: Source, file: io.BufferedReader, encoding: str, span: Span | None = None) -> Iterator[Chunk]:
    """The text of `file`, or of its `span`, without its byte-order mark, whatever its compression and line ends."""
    decoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementaldecoder(encoding)()
    line, rest, after_return = span.first_line if span else 1, b"", False
    for data, pauses in _span_reads(file, span) if span else _reads(source, file):
        at_end = not data
        try:
            if decoder:
                data = decoder.decode(data, at_end).encode()
        except UnicodeError:
            raise DataError(f"not {encoding} text; set `encoding` to the file's own", source.name) from None
        if after_return:
            data = data.removeprefix(b"\n")
        after_return = data.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if at_end and (rest or data):
            data += b"\n"
        end = data.rfind(b"\n") + 1
        if len(rest) + (data.find(b"\n") if end else len(data)) > MAX_LINE_BYTES:
            raise DataError(f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB", f"{source.name}:{line}")
        if end:
            lines, rest = b"".join((rest, memoryview(data)[:end])), data[end:]
            chunk = Chunk(
                lines.removeprefix(codecs.BOM_UTF8) if line == 1 else lines, line, _count_lines(lines), pauses
            )
            _check_utf8(chunk, source.name)
            line += chunk.lines
            yield chunk
        else:
            rest += data
            if pauses:
                yield Chunk(b"", line, 0, pauses)


def _check_utf8(chunk: Chunk, name: str) -> None:
    try:
        if not chunk.data.isascii():
            chunk.data.decode()
    except UnicodeDecodeError as error:
        raise DataError(NOT_TEXT, f"{name}:{chunk.line_at(error.start)}") from None


def _reads(source: Source, file: io.BufferedReader) -> Iterator[tuple[bytes, bool]]:
    """Runs of bytes, each with whether the input paused after it. Only the last is empty."""
    stream = source.decompress(file)
    while True:
        with source.unpacking():
            data, pauses = (
                _read_pipe(file) if stream is file and not file.seekable() else (stream.read(CHUNK_BYTES), False)
            )
        source.report_progress()
        yield data, pauses
        if not data:
            return


def _span_reads(file: io.BufferedReader, span: Span) -> Iterator[tuple[bytes, bool]]:
    file.seek(span.start)
    for offset in range(span.start, span.stop, CHUNK_BYTES):
        yield file.read(min(CHUNK_BYTES, span.stop - offset)), False
    yield b"", False


def _read_pipe(pipe: io.BufferedReader) -> tuple[bytes, bool]:
    data = bytearray()
    while len(data) < CHUNK_BYTES and (part := pipe.read1(CHUNK_BYTES)):
        data += part
        if os.name == "nt" or not select.select([pipe], [], [], _PIPE_PATIENCE)[0]:  # Windows cannot poll a pipe
            return bytes(data), True
    return bytes(data), False


def map_chunks(
    parse: Callable[[Chunk], Rows | None], finish: Callable[[Rows], Result], chunks: Iterable[Chunk]
) -> Iterator[Result]:
    """`finish` of each chunk that has rows, in order. All that precede a pause are given before more is read."""
    remaining = iter(chunks)

    def work(chunk: Chunk) -> Result | None:
        rows = parse(chunk)
        return None if rows is None else finish(rows)

    def until_pause(chunk: Chunk | None) -> Iterator[Chunk]:
        while chunk is not None:
            if chunk.lines:
                yield chunk
            chunk = None if chunk.pauses else next(remaining, None)

    for burst in map(until_pause, remaining):
        yield from (result for result in map_in_order(work, burst) if result is not None)
