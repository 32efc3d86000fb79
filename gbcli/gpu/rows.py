"""The binned training rows on the device, and which side of a split each of them takes.

A row is a run of int64 words. A word holds the codes of a group of features in lanes of equal width, and one block
of threads builds that group's histogram. Where a feature has missing values, code 0 means missing and bin b is b + 1.
"""

from typing import Any

import numpy as np
from numba import cuda, int64, uint64

from gbcli.gpu.device import (
    MOST_BLOCKS,
    SIMULATED,
    THREADS,
    DeviceArray,
    Mailbox,
    aligned,
    allocate,
    device_function,
    from_cpu,
    gpu_kernel,
    launch,
    launch_over,
    require_memory,
    upload,
    upload_paged,
)
from gbcli.model.tree import NO_CHILD
from gbcli.trees import sorted_columns
from gbcli.trees.columns import LISTED, WIDE, Columns
from gbcli.trees.nodes import NodeTable

# The most cells of a group that fit in shared memory: 32 KB, which every GPU gives a block without being asked.
SHARED_CELLS = 32 if SIMULATED else 2048

_LANE = [(name, "i4") for name in ("word", "shift", "bits", "gap", "categorical")]  # `gap` is 1 if 0 means missing
MEMBER = aligned(
    [("offset", "i8"), ("start", "i8"), ("stop", "i8")],  # its first cell in a histogram; its place in `Columns`
    _LANE,
    [(name, "i4") for name in ("feature", "kind", "bins", "direction")],
)
GROUP = aligned([(name, "i8") for name in ("word", "bits", "lanes", "first_member", "gaps")])  # a gap bit a lane
ROUTE = [*_LANE, ("bin", "i4"), ("default_left", "i4")]
_STEP = aligned(ROUTE, [("left", "i4"), ("value", "f4")])

entry_key, entry_row = from_cpu(sorted_columns.entry_key), from_cpu(sorted_columns.entry_row)


class PackedRows:
    """`members` has the features that can split at all, and `words` is int64 (rows, groups) on the device."""

    def __init__(self, columns: Columns, monotone: np.ndarray, set_words: int) -> None:
        self.rows = columns.rows
        self.members = _members(columns, monotone)
        self.groups = _assign_lanes(self.members)
        self.cells = int(self.members["bins"].sum())
        self._member_of = np.zeros(columns.features.size, np.int64)
        self._member_of[self.members["feature"]] = np.arange(self.members.size)
        self._steps, self._sets = Mailbox(_STEP), Mailbox(np.uint64, set_words)

        items, entries = self.rows * self.groups.size, columns.listed.entries
        require_memory(
            8 * items + max(columns.narrow.nbytes, entries.nbytes),
            f"{self.rows:,} rows of {self.members.size:,} features",
            "A GPU keeps room for every feature in every row, even of sparse data. " if entries.size else "",
        )
        self.words = allocate((self.rows, self.groups.size), np.int64)
        self.members_on_device = members = upload(self.members)
        groups, window = upload(self.groups), columns.window
        launch_over(_pack_coded, items, upload_paged(columns.narrow, window), groups, members, self.words)
        if entries.size:
            blocks = min(self.members.size, MOST_BLOCKS)
            launch(_pack_listed, blocks, THREADS, upload_paged(entries, window), members, self.words)

    def write_routes(self, splits: np.ndarray, routes: np.ndarray, where: np.ndarray | slice) -> None:
        """Fill in the ROUTE fields of `routes[where]`."""
        members = self.members[self._member_of[splits["feature"]]]
        for name, _ in ROUTE:
            routes[name][where] = (members if name in MEMBER.fields else splits)[name]  # type: ignore[operator]

    def add_leaves(self, table: NodeTable, values: np.ndarray, margin: DeviceArray) -> None:
        """Walking every row down the tree costs one pass in row order, and serves the rows outside the sample too."""
        steps = np.zeros(values.size, _STEP)
        steps["left"], steps["value"] = table.nodes["left"][: values.size], values
        parents = np.flatnonzero(steps["left"] != NO_CHILD)
        self.write_routes(table.splits[parents], steps, parents)
        sets = self._sets.send(table.right_sets[: values.size])
        launch_over(_add_leaves, self.rows, self._steps.send(steps), sets, self.words, margin)


def _members(columns: Columns, monotone: np.ndarray) -> np.ndarray:
    """The widest codes first."""
    features, listed = columns.features, columns.features["kind"] == LISTED
    members = np.zeros(features.size, MEMBER)
    for name in ("kind", "bins", "categorical"):
        members[name] = features[name]
    members["feature"], members["direction"] = np.arange(features.size), monotone
    members["start"] = np.where(listed, columns.listed.starts, features["start"])
    members["stop"], members["gap"] = columns.listed.stops, listed | (features["codes"] > features["bins"])
    members["bits"] = np.frexp(members["bins"] + members["gap"] - 1)[1]
    members = members[members["bins"] + members["gap"] > 1]
    members = members[np.argsort(-members["bits"], kind="stable")]
    members["offset"] = np.cumsum(members["bins"], dtype=np.int64) - members["bins"]
    return members


def _assign_lanes(members: np.ndarray) -> np.ndarray:
    """Write each member's word, shift and width, and return the groups."""
    groups: list[tuple[int, ...]] = []
    first = 0
    while first < members.size:
        bits = int(members["bits"][first])
        lanes = members[first : first + min(64 // bits, SHARED_CELLS >> bits or 64)]
        lanes["word"], lanes["bits"], lanes["shift"] = len(groups), bits, bits * np.arange(lanes.size)
        gaps = (lanes["gap"].astype(np.int64) << np.arange(lanes.size)).sum()
        groups.append((len(groups), bits, lanes.size, first, gaps))
        first += lanes.size
    return np.array(groups, GROUP)


@gpu_kernel
def _pack_coded(codes: DeviceArray, groups: DeviceArray, members: DeviceArray, words: DeviceArray) -> None:
    """Write all of `words` from `codes`, the bytes of the coded columns. The lanes of listed features are left at 0."""
    rows = words.shape[0]
    for item in range(cuda.grid(1), rows * words.shape[1], cuda.gridsize(1)):
        group, row, word = groups[item // rows], item % rows, int64(0)
        for lane in range(group.lanes):
            member = members[group.first_member + lane]
            if member.kind == LISTED:
                continue
            if member.kind == WIDE:
                code = int64(codes[member.start + 2 * row]) | int64(codes[member.start + 2 * row + 1]) << 8
            else:
                code = int64(codes[member.start + row])
            if code < member.bins:
                word |= (code + member.gap) << member.shift
        words[row, group.word] = word


@gpu_kernel
def _pack_listed(entries: DeviceArray, members: DeviceArray, words: DeviceArray) -> None:
    """Add the uint64 `entries` to their empty lanes of `words`. A block takes one feature at a time."""
    for number in range(cuda.blockIdx.x, members.size, cuda.gridDim.x):
        member = members[number]
        if member.kind == LISTED:
            for position in range(member.start + cuda.threadIdx.x, member.stop, THREADS):
                row, code = int64(entry_row(entries[position])), int64(entry_key(entries[position]) + 1)
                cuda.atomic.add(words, (row, int64(member.word)), code << member.shift)


@device_function
def has_category(word: int, code: int) -> bool:
    """`word` is the uint64 of a set of categories in which `code` has its bit."""
    return word >> uint64(code & 63) & uint64(1) != 0


@device_function
def goes_left(route: Any, sets: DeviceArray, set_number: int, words: DeviceArray, row: int) -> bool:
    """`sets[set_number]` has the categories that go right, if the split is on categories."""
    code = (words[uint64(row), uint64(route.word)] >> route.shift & (1 << route.bits) - 1) - route.gap
    if code < 0:
        return route.default_left != 0
    if route.categorical:
        return not has_category(sets[set_number, code >> 6], code)
    return code <= route.bin


@gpu_kernel
def _add_leaves(steps: DeviceArray, sets: DeviceArray, words: DeviceArray, margin: DeviceArray) -> None:
    """Add to `margin`, float32 (rows). `steps` has a _STEP for each node, and `sets` is uint64 (nodes, set words)."""
    for row in range(cuda.grid(1), margin.size, cuda.gridsize(1)):
        node = 0
        while steps[node].left != NO_CHILD:
            node = steps[node].left + (0 if goes_left(steps[node], sets, node, words, row) else 1)
        margin[row] += steps[node].value
