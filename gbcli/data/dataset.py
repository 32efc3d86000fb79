"""A whole data set, read and encoded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbcli.data.blocks import Block, DenseBlock, join_blocks
from gbcli.data.schema import Schema
from gbcli.data.scratch import ScratchFile, Shelved
from gbcli.data.targets import Targets
from gbcli.runtime.threads import map_in_order

RESIDENT_BYTES = 4 << 20
HELD_BLOCK_BYTES = 16 << 20


class _Spilled(NamedTuple):
    kind: Callable[..., Block]
    arrays: list[Shelved]


class BlockList:
    """The blocks of a data set in row order: all dense or all sparse, and none empty.

    Blocks past the first `RESIDENT_BYTES` wait in a scratch file, and each pass reads them into fresh arrays.
    """

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._blocks: deque[Block | _Spilled] = deque()
        self.nbytes = 0
        self._scratch = ScratchFile()
        self.is_sparse = self.is_held = False
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> None:
        self.is_sparse = not isinstance(block, DenseBlock)
        self.nbytes += sum(array.nbytes for array in block)
        spills = self.nbytes > RESIDENT_BYTES
        self._blocks.append(_Spilled(type(block), list(map(self._scratch.put, block))) if spills else block)

    def __len__(self) -> int:
        return len(self._blocks)

    def __iter__(self) -> Iterator[Block]:
        return map(self._fetch, self._blocks)

    def drain(self) -> Iterator[Block]:
        """The last pass: each block's memory is given up once it has been yielded."""
        while self._blocks:
            yield self._fetch(self._blocks.popleft())
        self._scratch = ScratchFile()

    def hold(self) -> None:
        """Bring the rows into memory, in few blocks, for a set that is passed over in every round."""
        if self.is_held:
            return
        held: deque[Block | _Spilled] = deque()
        run: list[Block] = []
        size = 0
        for block in self.drain():
            run.append(block)
            size += sum(array.nbytes for array in block)
            if size >= HELD_BLOCK_BYTES or not self._blocks:
                held.append(join_blocks(run))
                run, size = [], 0
        self._blocks, self.is_held = held, True

    def transform(self, function: Callable[[Any], Block]) -> None:
        """Replace each block by `function` of it, which has arrays of the same sizes and types."""

        def replaced(stored: Block | _Spilled) -> Block | _Spilled:
            new = function(old := self._fetch(stored))
            if not isinstance(stored, _Spilled):
                return new
            for shelved, before, after in zip(stored.arrays, old, new, strict=True):
                if after is not before:
                    self._scratch.overwrite(shelved, after)
            return stored

        self._blocks = deque(map_in_order(replaced, self._blocks))

    def _fetch(self, block: Block | _Spilled) -> Block:
        return block.kind(*map(self._scratch.get, block.arrays)) if isinstance(block, _Spilled) else block


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    blocks: BlockList
    targets: Targets
    gaps: np.ndarray | None = None  # for each row that was dropped for want of a label, the kept rows before it

    @property
    def rows(self) -> int:
        return self.targets.rows

    def select(self, keep: np.ndarray) -> "Dataset":
        """The rows where the mask `keep` holds."""

        def kept_blocks() -> Iterator[Block]:
            start = 0
            for block in self.blocks:
                rows = np.flatnonzero(keep[start : start + block.rows])
                start += block.rows
                if rows.size:
                    yield block.take(rows)

        return Dataset(self.schema, BlockList(kept_blocks()), self.targets.take(np.flatnonzero(keep)))
