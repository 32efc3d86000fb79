"""The grower's rows on a GPU.

A batch of nodes takes one upload, five launches and one download. Categories and limits by node add to those.
"""

import numpy as np

from gbcli.gpu.batch import NO_SLOT, PLACE, Batch
from gbcli.gpu.device import MOST_BLOCKS, THREADS, DeviceArray, Mailbox, allocate, free_bytes, launch, upload
from gbcli.gpu.histograms import CLEARED_PER_BLOCK, LEAST_PIECE_ROWS, add_rows, clear_slots
from gbcli.gpu.partition import TILE_ROWS, divide_rows
from gbcli.gpu.rows import GROUP, PackedRows
from gbcli.gpu.sampling import Sampler
from gbcli.gpu.search import SplitSearch
from gbcli.trees.columns import Columns
from gbcli.trees.gain import NO_FEATURE, Rules
from gbcli.trees.nodes import GROWING_NODE, NodeTable, enlarged
from gbcli.trees.row_sampling import RowDraw, Sample
from gbcli.trees.row_store import MAX_BATCH, set_words

POOL_BYTES = 16 << 30  # for histograms, and at most a quarter of the free memory, which other folds may need


class _Pool:
    """Histograms, and the node that each belongs to. Where a parent's was not kept, both children are built."""

    def __init__(self, cells: int, most_slots: int) -> None:
        slots = max(2, min(most_slots, int(min(POOL_BYTES, free_bytes() / 4)) // (16 * max(cells, 1))))
        self.histograms = allocate((slots, cells, 2), np.int64)
        self._reserve = max(2, slots // 4)  # never kept, so that batches do not shrink to a few nodes
        self._is_free, self.slots = np.ones(slots, np.bool_), np.full(1, NO_SLOT, np.int32)

    @property
    def room(self) -> int:
        return int(np.count_nonzero(self._is_free))

    def clear(self) -> None:
        self._is_free[:] = True

    def take(self, nodes: np.ndarray) -> np.ndarray:
        self.slots[nodes] = slots = np.flatnonzero(self._is_free)[: nodes.size]
        self._is_free[slots] = False
        return slots

    def release(self, nodes: np.ndarray) -> None:
        slots = self.slots[nodes]
        self._is_free[slots[slots != NO_SLOT]] = True
        self.slots[nodes] = NO_SLOT

    def keep(self, nodes: np.ndarray, is_wanted: np.ndarray) -> None:
        """Release all of `nodes` but as many of the wanted as the reserve allows."""
        self.release(nodes[~is_wanted])
        self.release(nodes[is_wanted][: max(0, self._reserve - self.room)])


class CudaStore:
    """A `RowStore` whose margins are on the device. Gradients may be on either side."""

    def __init__(self, columns: Columns, rules: Rules, monotone: np.ndarray, max_depth: int, max_leaves: int) -> None:
        words = int(set_words(columns).max(initial=0))
        self._features, self._cuts, self._max_depth = columns.features, columns.cuts, max_depth
        self._rows = PackedRows(columns, monotone, words)
        self._lists = allocate((2, columns.rows), np.uint32)
        self._counts = upload(np.zeros(MAX_BATCH, np.int64))
        self._spans = np.zeros((1, 2), np.int64)
        self._sampler, self._search = Sampler(), SplitSearch(self._rows.members, columns.features.size, words)
        self._places, self._groups, self._sets = Mailbox(PLACE), Mailbox(GROUP), Mailbox(np.uint64, words)
        self._uploaded: DeviceArray = None
        self._drawn: np.ndarray | None = None
        self._pool = _Pool(self._rows.cells, min(2 ** min(max_depth, 14), 4 * max_leaves, 2 * columns.rows, MAX_BATCH))

    def start_tree(self, gradients: DeviceArray, draw: RowDraw, features: np.ndarray) -> Sample:
        if isinstance(gradients, np.ndarray):
            gradients = self._uploaded = upload(gradients, self._uploaded)
        if features is not self._drawn:
            members = self._rows.members[features[self._rows.members["feature"]]]
            groups = self._rows.groups[np.unique(members["word"])]
            self._drawn, self._drawn_groups, self._group_count = features, self._groups.send(groups), groups.size
            self._search.use(members)
        sample = self._sampler.start(gradients, draw, self._lists)
        self._gradients, self._spans[0] = sample.gradients, (0, sample.size)
        self._pool.clear()
        return sample

    def partition(self, table: NodeTable, parents: np.ndarray) -> None:
        """The rows move in `best_splits`, which saves an upload, and only for children that are searched."""
        if len(self._spans) < table.nodes.size:
            self._spans = enlarged(self._spans, table.nodes.size)
            self._pool.slots = enlarged(self._pool.slots, table.nodes.size)

    def best_splits(self, table: NodeTable, rules: Rules, first: int, last: int, allowed: np.ndarray) -> None:
        table.splits["feature"][first:last], self._pool.slots[first:last] = NO_FEATURE, NO_SLOT
        families = np.arange(first, last).reshape(-1, 2 if first else 1)
        is_searched = table.nodes["searchable"][families].any(axis=1) & (self._group_count > 0)
        if first:
            self._pool.release(table.nodes["parent"][families[~is_searched, 0]])
        families = families[is_searched]
        while families.size:
            count = self._pool.room // 2
            nodes, families = families[:count].ravel(), families[count:]
            self._search_batch(table, rules, nodes, allowed[nodes - first] if len(allowed) else allowed)

    def add_leaves(self, table: NodeTable, values: np.ndarray, margin: DeviceArray) -> None:
        self._rows.add_leaves(table, values, margin)

    def _search_batch(self, table: NodeTable, rules: Rules, nodes: np.ndarray, allowed: np.ndarray) -> None:
        """`nodes` is the root, or pairs of siblings."""
        is_root, places = nodes.size == 1, np.zeros(nodes.size, PLACE)
        places[list(GROWING_NODE.names or ())] = table.nodes[nodes]
        parents = nodes if is_root else places["parent"]
        places["start"], places["stop"] = self._spans[parents].T
        places["parent_slot"] = NO_SLOT if is_root else self._pool.slots[parents]
        places["slot"] = self._pool.take(nodes)
        if not is_root:
            self._rows.write_routes(table.splits[parents], places, slice(None))
        tiles, pieces, piece_rows = self._plan_blocks(places)

        batch = Batch(self._places.send(places), nodes.size, self._counts)
        rows, pool, gradients = self._rows, self._pool.histograms, self._gradients
        if not is_root:
            sets = self._sets.send(table.right_sets[parents[::2]])
            launch(divide_rows, tiles, THREADS, *batch, sets, rows.words, self._lists)
        launch(clear_slots, nodes.size * -(-rows.cells // CLEARED_PER_BLOCK), THREADS, *batch, pool)
        layout = rows.words, self._drawn_groups, self._group_count, rows.members_on_device
        scales = np.float32(gradients.grad_scale), np.float32(gradients.hess_scale)
        arguments = self._lists, piece_rows, *layout, gradients.values, scales, pool
        launch(add_rows, pieces * self._group_count, THREADS, *batch, *arguments)
        chosen, right_sets = self._search.run(batch, rules, allowed, pool)

        self._write_splits(table.splits, nodes, chosen)
        if right_sets is not None:
            table.right_sets[nodes] = right_sets
        if not is_root:
            self._spans[nodes] = self._spans[parents]
            self._spans[nodes[::2], 1] = self._spans[nodes[1::2], 0] = places["start"][::2] + chosen["rows"][::2]
            self._pool.release(parents)
        self._pool.keep(nodes, (chosen["feature"] != NO_FEATURE) & (places["depth"] < self._max_depth - 1))

    def _plan_blocks(self, places: np.ndarray) -> tuple[int, int, int]:
        """Write each place's first tile and piece. Returns the numbers of tiles and pieces, and a piece's rows."""
        rows = places["stop"] - places["start"]
        tiles = -(-rows // TILE_ROWS)
        tiles[1::2] = 0
        most_built = np.where(places["parent_slot"] == NO_SLOT, rows, rows // 2)
        expected_rows = int(most_built.sum()) // min(places.size, 2)  # siblings have each counted the same rows
        piece_rows = max(LEAST_PIECE_ROWS, expected_rows * self._group_count // MOST_BLOCKS)
        pieces = -(-most_built // piece_rows)
        places["first_tile"], places["first_piece"] = np.cumsum(tiles) - tiles, np.cumsum(pieces) - pieces
        return int(tiles.sum()), int(pieces.sum()), piece_rows

    def _write_splits(self, splits: np.ndarray, nodes: np.ndarray, chosen: np.ndarray) -> None:
        is_split = chosen["feature"] != NO_FEATURE
        nodes, chosen = nodes[is_split], chosen[is_split]
        features = self._features[chosen["feature"]]
        is_cut = (features["categorical"] == 0) & (chosen["bin"] >= 0)
        chosen["threshold"] = np.where(features["categorical"], 0, -np.inf)
        chosen["threshold"][is_cut] = self._cuts[(features["cut_start"] + chosen["bin"])[is_cut]]
        splits[nodes] = chosen[list(splits.dtype.names or ())]
