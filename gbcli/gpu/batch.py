"""The nodes that the device works on together: the root alone, or pairs of siblings at places 2k and 2k + 1.

The host sends one record for each, and launches everything before it learns how the rows divided. So kernels take a
node's rows from its parent's span and from `counts`, int64 by place, which the partition fills.
"""

from typing import Any, NamedTuple

from gbcli.gpu.device import DeviceArray, aligned, device_function
from gbcli.gpu.rows import ROUTE
from gbcli.trees.nodes import GROWING_NODE

NO_SLOT = -1

PLACE = aligned(
    [
        ("start", "i8"),  # the parent's span of the row lists, or the root's own
        ("stop", "i8"),
        ("first_tile", "i8"),  # the tiles that divide the parent's rows belong to its left child
        ("first_piece", "i8"),  # of those in which its histogram would be built
        ("slot", "i4"),  # of its histogram in the pool
        ("parent_slot", "i4"),  # or NO_SLOT
    ],
    GROWING_NODE.descr,
    ROUTE,  # the parent's split
)


class Batch(NamedTuple):
    """The first arguments of every kernel that works on a batch."""

    places: DeviceArray
    size: int
    counts: DeviceArray


@device_function
def span_of(node: Any, place: int, counts: DeviceArray) -> tuple[int, int]:
    if node.depth == 0:
        return node.start, node.stop
    if place & 1:
        return node.stop - counts[place], node.stop
    return node.start, node.start + counts[place]


@device_function
def is_built(node: Any, place: int, counts: DeviceArray) -> bool:
    """Whether the node's histogram comes from its rows. That of the larger sibling is the parent's less the other's."""
    if node.parent_slot == NO_SLOT:
        return node.searchable != 0
    return 2 * counts[place] + (place & 1) <= 2 * counts[place ^ 1]


@device_function
def owner(places: DeviceArray, size: int, number: int, is_tile: bool) -> int:
    """The place that the tile, or else the piece, of this number belongs to."""
    low, high = 0, size - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if (places[middle].first_tile if is_tile else places[middle].first_piece) <= number:
            low = middle
        else:
            high = middle - 1
    return low
