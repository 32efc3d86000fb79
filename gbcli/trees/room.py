"""Dividing `room`, the bytes of memory that growing may take, between the binned rows and the kept histograms."""

from typing import NamedTuple

from gbcli.data.schema import Schema
from gbcli.runtime import budget, ranks
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.folders import scratch_folder, scratch_is_memory_by_default
from gbcli.runtime.threads import thread_count
from gbcli.trees import paging

POOL_BYTES = 192 << 20  # for histograms kept until their node is split. Past it, both children are built from rows.
_EXCHANGED_ENTRY = 40  # bytes, while the ranks exchange entries


def entries_may_page() -> bool:
    """Not in an MPI job, whose ranks exchange all their entries for the cuts and then turn them into rows."""
    return ranks.count() == 1


class Sizes(NamedTuple):
    """Estimates in bytes, from before the rows are binned."""

    rows: int
    bins: int  # columns, panels, entries and the entries' gradients: all that can go to disk
    tables: int  # what is kept for each feature, which cannot

    @staticmethod
    def of(schema: Schema, rows: int, max_bin: int, coded: int, entries: int) -> "Sizes":
        """For so many `coded` features, and `entries` of listed ones."""
        width = coded + (coded if max_bin > 256 else sum(len(names) > 255 for names in schema.categories.values()))
        padding = min(width, 32)  # of the last panel's rows
        tables = (160 + 32 * thread_count()) * schema.feature_count + coded * (600 + 8 * min(max_bin, rows))
        paged, held = (16 * entries, 0) if entries_may_page() else (0, _EXCHANGED_ENTRY * entries)
        return Sizes(rows, rows * (2 * width + padding) + paged, tables + held)

    @property
    def least_window(self) -> int:
        """A panel of one word a row, and the granules at the ends of what is touched."""
        return 8 * self.rows + 6 * paging.GRANULE

    @property
    def least(self) -> int:
        return self.tables + min(self.bins, self.least_window)

    @property
    def comfortable(self) -> int:
        """Enough to keep the bins in memory, with some histograms."""
        return self.tables + self.bins + min(POOL_BYTES, self.bins // 8)


def _require(room: int, size: int, subject: str, advice: str) -> None:
    if size > room:
        budget.require(budget.spare() + size - room, subject, advice)


def binning_window(sizes: Sizes, exact: bool, room: int) -> int:
    """0 if the bins stay in memory."""
    if exact:
        _require(room, sizes.tables + sizes.bins, "tree_method=exact", "It cannot stream from disk, as hist can.")
    if exact or sizes.comfortable <= room or sizes.bins <= sizes.least_window:
        return 0
    if scratch_is_memory_by_default():
        message = "the bins do not fit in memory, and this folder is memory too; set scratch_dir to one on a disk"
        raise ConfigError(message, scratch_folder())
    return max(sizes.least_window, (room - sizes.tables) // 2)  # the other half is for the cuts of listed features


def with_cuts(sizes: Sizes, cuts: int, room: int) -> Sizes:
    """Count so many more cuts of listed features. Joining them makes a second copy."""
    sizes = sizes._replace(tables=sizes.tables + 8 * cuts)
    _require(room, sizes.least, "training with the cuts of so many features", "A lower max_bin needs less.")
    return sizes


def window_and_pool(sizes: Sizes, is_paged: bool, room: int) -> tuple[int, int]:
    """For growing. Subtracting histograms saves more than wide panels do, so the pool gets up to half."""
    spare = room - sizes.tables
    if not is_paged:
        return 0, max(0, spare - sizes.bins)
    pool = max(0, min(POOL_BYTES, spare // 2, spare - sizes.least_window))
    return max(sizes.least_window, spare - pool), pool
