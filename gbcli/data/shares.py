"""Dividing data among the ranks of an MPI job. Taken in the order of the ranks, their rows are in file order."""

import bisect
import codecs
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from gbcli.data.blocks import Block
from gbcli.data.chunks import CHUNK_BYTES
from gbcli.data.dataset import BlockList
from gbcli.data.labels import Locate
from gbcli.data.sources import Source, Span
from gbcli.data.targets import Targets
from gbcli.runtime import ranks
from gbcli.runtime.errors import DataError

Result = TypeVar("Result")


def share_out(sources: list[Source], encoding: str, may_cut: Callable[[Source], bool] = lambda source: True) -> None:
    """Give this rank an even part of all the bytes, by setting each source's `is_read_here` and `span`."""
    if ranks.count() == 1:
        return
    sizes = [source.size for source in sources]
    if any(theirs != sizes for theirs in ranks.gather(sizes)):
        raise DataError("the ranks do not all see the same files; put the data on a shared disk", sources[0].name)
    ends = list(itertools.accumulate(size or 0 for size in sizes))
    # Only rank 0 is connected to a pipe. To keep the order, it then takes every file.
    bounds = [ends[-1] * rank // ranks.count() for rank in range(ranks.count() + 1)]
    if None in sizes:
        bounds[1:] = [ends[-1] + 1] * ranks.count()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    for source, end in zip(sources, ends, strict=True):
        size = source.size or 0
        cuts = [min(max(bound - (end - size), 0), size) for bound in bounds]
        if any(0 < cut < size for cut in cuts) and is_utf8 and may_cut(source) and source.is_plain_text():
            source.span = _span(source, *cuts[ranks.number() : ranks.number() + 2])
        if source.span:
            source.is_read_here = source.span.start < source.span.stop
            continue
        source.is_read_here = ranks.number() == min(bisect.bisect_right(bounds, end - size / 2), ranks.count()) - 1
        if size > 1.5 * bounds[1]:
            source.notice("this file cannot be split, so one rank reads all of it")


def _span(source: Source, start: int, stop: int) -> Span | None:
    """The lines that begin from byte `start` to `stop`. None, on all ranks, if a quoted cell might run over a line."""
    with Path(source.path).open("rb") as file:

        def next_line(offset: int) -> int:
            file.seek(max(offset - 1, 0))
            while offset and file.readline(CHUNK_BYTES)[-1:] not in (b"\n", b""):
                pass
            return file.tell()

        stop, start = next_line(stop), next_line(start)
        lines, is_quoting = 0, False
        while data := file.read(min(CHUNK_BYTES, stop - file.tell())):
            ranks.poll()
            data += b"" if data.endswith(b"\n") else file.readline(CHUNK_BYTES)
            text = np.frombuffer(data, np.uint8)
            lines += int(np.count_nonzero(text == ord("\n")))
            if b"\r" in data:
                lines += data.count(b"\r") - data.count(b"\r\n")
            if b'"' in data:
                quotes, line_ends = (np.flatnonzero(text == ord(mark)) for mark in '"\n')
                is_quoting |= bool(quotes.size % 2 or (quotes.searchsorted(line_ends) % 2).any())
    first_line = 1 + ranks.preceding(lines)
    return None if ranks.total(is_quoting) else Span(start, stop, first_line)


def of_all_rows(function: Callable[[Targets], Result], targets: Targets) -> Result:
    """`function` of the targets of all the ranks' rows. It runs on rank 0."""
    return ranks.decide(lambda parts: function(Targets.join(parts)), targets)


def for_own_rows(function: Callable[[Targets], np.ndarray], targets: Targets) -> np.ndarray:
    """As `of_all_rows`, for a result with an item for each row. Each rank gets those of its own."""

    def divided(parts: list[Targets]) -> list[np.ndarray]:
        return np.split(function(Targets.join(parts)), np.cumsum([part.rows for part in parts[:-1]], dtype=np.int64))

    return ranks.deal(divided, targets)


def divide_targets(targets: Targets, rows_read: list[int], locate: Locate) -> list[Targets]:
    """Each rank's part: the rows that it read, except that a group goes whole to the rank with its first row."""
    if len(rows_read) == 1:
        return [targets]
    bounds = np.cumsum([0, *rows_read])
    if targets.groups is not None:
        rows, starts = targets.groups
        jumps = np.setdiff1d(np.flatnonzero(np.diff(rows) != 1) + 1, starts)
        if jumps.size:
            place = jumps[rows[jumps].argmin()]
            message = f"this row's group is also at {locate(rows[place - 1])}; under MPI its rows must be adjacent"
            raise DataError(message, locate(rows[place]))
        firsts = np.append(np.sort(rows[starts[:-1]]), targets.rows)
        bounds = firsts[firsts.searchsorted(bounds)]
    return [targets.take(np.arange(first, last)) for first, last in itertools.pairwise(bounds)]


def move_rows(blocks: BlockList, rows_read: int, rows_wanted: int) -> BlockList:
    """Pass rows to earlier ranks, so that this one has `rows_wanted`."""
    read, wanted = np.cumsum([(0, 0), *ranks.gather((rows_read, rows_wanted))], axis=0).T
    if np.array_equal(read, wanted):
        return blocks
    outgoing: list[list[Block]] = [[] for _ in range(ranks.count())]

    def kept() -> Iterator[Block]:
        first = read[ranks.number()]
        for block in blocks.drain():
            for rank, (start, stop) in enumerate(itertools.pairwise((wanted - first).clip(0, block.rows))):
                if start < stop:
                    part = block if stop - start == block.rows else block.take(np.arange(start, stop))
                    if rank == ranks.number():
                        yield part
                    else:
                        outgoing[rank].append(part)
            first += block.rows

    moved = BlockList(kept())
    for block in itertools.chain.from_iterable(ranks.exchange(outgoing)):
        moved.append(block)
    return moved
