"""Learning which indices a LibSVM training set uses."""

from dataclasses import replace

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.blocks import SparseBlock
from gbcli.data.cells import Entries
from gbcli.data.dataset import BlockList
from gbcli.data.encoder import SMALL_INDICES, Renumbering, present_entries
from gbcli.data.notation import Notation
from gbcli.data.schema import Schema
from gbcli.data.targets import ROLES
from gbcli.runtime import ranks


def _distinct(indices: np.ndarray) -> np.ndarray:
    ordered = np.sort(indices)
    return np.concatenate((ordered[:1], ordered[1:].compress(ordered[1:] != ordered[:-1])))


class IndexSurvey:
    """As `Survey`, for sparse rows. Cost follows the entries, however large the indices."""

    def __init__(self, config: Config, base: Schema | None) -> None:
        for key in (*ROLES, "categorical"):
            if getattr(config, key) not in (None, ()) and (key, getattr(config, key)) != ("label", 0):
                raise config.error(key, f"`{key}` names a column of a table, and the training data is LibSVM")
        words = [str(reference).removeprefix("f") for reference in config.ignore]
        if not all(word.isdecimal() for word in words):
            raise config.error("ignore", "in LibSVM data, `ignore` takes indices")
        self._ignored = np.array([float(word) for word in words])
        self._config, self._notation = config, Notation(None, config.missing)
        self.schema = base or Schema(0, missing=config.missing, index_base=config.indexing_mode)
        self._indices = [np.empty(0, np.uint32) if base is None or base.indices is None else base.indices]
        self._seen = np.zeros(SMALL_INDICES, bool)
        self._has_zeros = self.schema.written_zeros
        self._blocks = BlockList()

    def examine(self, entries: Entries) -> tuple[SparseBlock, np.ndarray, bool]:
        block = present_entries(entries, self._notation, self._config.indexing_mode)
        block = block.where(~np.isnan(block.values))
        if self._ignored.size:
            block = block.where(~np.isin(block.features, self._ignored))
        if block.features.max(initial=0) < SMALL_INDICES:
            self._seen[block.features.astype(np.intp)] = True  # threads only ever set flags, so they cannot conflict
            return block, np.empty(0, np.uint32), not block.values.all()
        return block, _distinct(block.features), not block.values.all()

    def add(self, findings: tuple[SparseBlock, np.ndarray, bool]) -> None:
        block, indices, has_zeros = findings
        self._blocks.append(block)
        self._has_zeros |= has_zeros
        self._indices.append(indices)
        if sum(part.size for part in self._indices) > 4 * self._indices[0].size:
            self._indices = [_distinct(np.concatenate(self._indices))]

    def finish(self) -> tuple[Schema, BlockList]:
        indices = _distinct(np.concatenate([*self._indices, np.flatnonzero(self._seen).astype(np.uint32)]))
        indices, has_zeros = _distinct(np.concatenate(ranks.gather(indices))), bool(ranks.total(self._has_zeros))
        schema = replace(self.schema, feature_count=indices.size, indices=indices, written_zeros=has_zeros)
        if indices.size and indices[-1] != indices.size - 1:
            self._blocks.transform(Renumbering(indices))
        return schema, self._blocks
