"""Where scratch files go."""

import os
import tempfile
from pathlib import Path

import psutil

_ON_DISK = "/var/tmp"  # by convention it outlives a restart, so it is not held in memory

_chosen: str | None = None


def use_scratch_folder(folder: str | None) -> None:
    global _chosen
    _chosen = folder


def scratch_folder() -> str:
    """The user's choice, or else the system's temporary folder, unless that is memory and a disk can be had."""
    if _chosen is not None:
        return _chosen
    usual = tempfile.gettempdir()
    return _ON_DISK if is_memory(usual) and os.access(_ON_DISK, os.W_OK) and not is_memory(_ON_DISK) else usual


def is_memory(folder: str) -> bool:
    path = Path(folder).resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[part] for part in (path, *path.parents) if part in kinds), None) in ("tmpfs", "ramfs")


def scratch_is_memory_by_default() -> bool:
    return _chosen is None and is_memory(scratch_folder())
