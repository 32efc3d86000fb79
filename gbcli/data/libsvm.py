"""LibSVM text: `label[:weight] [qid:n] index:value ... [# comment]`."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gbcli.data.blocks import SparseBlock
from gbcli.data.cells import Column, Entries, Lines, Result, SparseFile, Words
from gbcli.data.chunks import Chunk, map_chunks
from gbcli.data.limits import MAX_INDEX
from gbcli.data.notation import Notation, quote, to_float32
from gbcli.data.scan_libsvm import NO_QID, scan_libsvm
from gbcli.runtime.errors import DataError

_TOKEN = re.compile(rb"[^\x00- #]*")


class LibsvmFile(SparseFile):
    def __init__(self, name: str, chunks: Iterable[Chunk], missing: tuple[str, ...]) -> None:
        self.name = name
        self._chunks = chunks
        self._notation = Notation(None, missing)

    def read(self, most_classes: int, finish: Callable[[Entries], Result]) -> Iterator[Result]:
        def parse(chunk: Chunk) -> Entries | None:
            return _Scan(chunk, self.name, self._notation).entries(most_classes)

        return map_chunks(parse, finish, self._chunks)


class _Scan:
    """One chunk. The kernel does the bulk, and what it leaves is settled or explained here."""

    def __init__(self, chunk: Chunk, name: str, notation: Notation) -> None:
        self._chunk, self._name, self._notation = chunk, name, notation

    def entries(self, most_classes: int) -> Entries | None:
        text, most_rows = np.frombuffer(self._chunk.data, np.uint8), self._chunk.lines
        heads, qids = np.empty((2, most_rows), np.int64)
        labels, starts = np.empty((most_rows, 2)), np.zeros(most_rows + 1, np.int64)
        indices, values, odd = (np.empty(text.size // 3 + 1, kind) for kind in (np.uint32, np.float32, np.uint32))
        rows, bad_token, ascends = scan_libsvm(text, heads, labels, qids, starts, indices, values, odd)
        if bad_token >= 0:
            raise self._explain(bad_token)
        if not rows:
            return None
        heads, count = heads[:rows], starts[rows]
        lines = self._lines(text, heads)
        block = SparseBlock(starts[: rows + 1], indices[:count].copy(), values[:count].copy())
        self._settle_values(block, odd, lines)
        attached = self._labels(labels[:rows], heads, most_classes)
        if (has_qid := qids[:rows] != NO_QID).any():
            if not has_qid.all():
                raise DataError("this row has no qid, and others do", lines.at(has_qid.argmin()))
            attached["group"] = qids[:rows].copy()
        return Entries(lines, block if ascends else _sorted(block, lines), attached)

    def _lines(self, text: np.ndarray, heads: np.ndarray) -> Lines:
        first = self._chunk.first_line
        if heads.size == self._chunk.lines:
            return Lines(self._name, range(first, first + heads.size))
        return Lines(self._name, first + np.flatnonzero(text == ord("\n")).searchsorted(heads))

    def _token(self, offset: int) -> str:
        found = _TOKEN.match(self._chunk.data, offset)
        return found[0].decode() if found else ""

    def _error(self, message: str, offset: int) -> DataError:
        return DataError(message, f"{self._name}:{self._chunk.line_at(offset)}")

    def _number(self, text: str, what: str, offset: int) -> float:
        number = None if ":" in text or not text else self._notation.number(text)
        if number is None:
            raise self._error(f"the {what} {quote(text)} is not a number", offset)
        return number

    def _explain(self, offset: int) -> DataError:
        token = self._token(offset)
        index, colon, _ = token.partition(":")
        if not colon:
            return self._error(f"{quote(token)} has no colon; a LibSVM feature is written index:value", offset)
        if index == "qid":
            return self._error(f"{quote(token)}: a row takes one qid, a whole number of up to 18 digits", offset)
        return self._error(f"the index in {quote(token)} is not a whole number from 0 to {MAX_INDEX}", offset)

    def _settle_values(self, block: SparseBlock, odd: np.ndarray, lines: Lines) -> None:
        if np.isfinite(block.values).all():
            return
        left = np.flatnonzero(np.isnan(block.values))
        numbers = [self._number(self._token(offset), "value", offset) for offset in odd[: left.size].tolist()]
        block.values[left] = to_float32(np.array(numbers))
        if (infinite := np.isinf(block.values)).any():
            entry = int(infinite.argmax())
            message = f"the value of index {block.features[entry]} is infinite or beyond float32"
            raise DataError(message, lines.at(block.row_of(entry)))

    def _labels(self, labels: np.ndarray, heads: np.ndarray, most_classes: int) -> dict[str, Column]:
        for row in np.flatnonzero(np.isnan(labels).any(axis=1)).tolist():
            offset = int(heads[row])
            label, colon, weight = self._token(offset).partition(":")
            if label == "qid":
                raise self._error("the row has no label before its qid", offset)
            labels[row, 0] = self._number(label, "label", offset)
            labels[row, 1] = self._number(weight, "weight", offset) if colon else np.inf
            if colon and np.isinf(labels[row, 1]):
                raise self._error("the weight is infinite", offset)
        attached: dict[str, Column] = {"label": labels[:, 0].copy()}
        if most_classes:
            _, firsts, codes = np.unique(labels[:, 0], return_index=True, return_inverse=True)
            if firsts.size <= most_classes:
                spellings = [self._token(offset).partition(":")[0] for offset in heads[firsts].tolist()]
                attached["label"] = Words(codes.astype(np.int32), spellings)
        if not (unweighted := labels[:, 1] == np.inf).all():
            attached["weight"] = np.where(unweighted, 1.0, labels[:, 1])
        return attached


def _sorted(block: SparseBlock, lines: Lines) -> SparseBlock:
    keys = block.entry_rows() << 32 | block.features
    order = keys.argsort()
    keys = keys[order]
    if (repeats := np.flatnonzero(keys[1:] == keys[:-1])).size:
        row, index = divmod(int(keys[repeats[0]]), 2**32)
        raise DataError(f"index {index} appears twice in this row", lines.at(row))
    return SparseBlock(block.starts, block.features[order], block.values[order])
