"""A whole data set, read and encoded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gbcli.data.blocks import Block, DenseBlock
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets


class BlockList:
    """The blocks of a data set in row order: all dense or all sparse, and none empty."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._blocks = list(blocks)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def drain(self) -> Iterator[Block]:
        """The last pass: each block's memory is given up once it has been yielded."""
        while self._blocks:
            yield self._blocks.pop(0)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self._blocks[0], DenseBlock)


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    blocks: BlockList
    targets: Targets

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
