"""How much more memory this process may take: what `memory_limit` leaves, or what the machine has."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError

MB = 1 << 20

# By the controller named in /proc/self/cgroup: its folder, its limit, and what it holds that cannot be dropped.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
_MEMBERSHIPS = Path("/proc/self/cgroup")
_DOUBT = 1.25  # an estimate may be this much too high, which must not refuse a job that the user set no limit on

_limit: int | None = None


def use_memory_limit(size: int | None) -> None:
    global _limit
    _limit = size


def resident() -> int:
    return psutil.Process().memory_info().rss


def _container_room() -> Iterator[int]:
    """What each control group around this process has left. Containers and batch schedulers set their limits there."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        root, limit_file, held = _CGROUPS[controller]
        group = Path(path.lstrip("/"))
        for folder in (Path(root, part) for part in (group, *group.parents)):
            if (folder / limit_file).exists() and (limit := (folder / limit_file).read_text().strip()).isdecimal():
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int(limit) - sum(int(usage.get(name, 0)) for name in held)


def available() -> int:
    """The ranks on one host each take an even part."""
    return min((psutil.virtual_memory().available, *_container_room())) // ranks.on_this_host()


def spare() -> int:
    return available() if _limit is None else min(available(), _limit - resident())


def require(size: int, subject: str, advice: str = "") -> None:
    """Refuse to go on unless `size` more bytes can be had. `subject` is what needs them."""
    if _limit is not None and resident() + size > _limit:
        shortage = f"memory_limit is {show_size(_limit)}"
    elif size > _DOUBT * (room := available()) and size > _DOUBT * room + psutil.swap_memory().free:
        shortage = f"only {show_size(resident() + room)} is available"
    else:
        return
    # What is resident varies a little from run to run, and a limit of the size named here has to be enough.
    need = show_size(int(1.03 * (resident() + size)) + 8 * MB)
    raise ConfigError(f"{subject} needs about {need} of memory, and {shortage}. {advice}".rstrip())


def show_size(size: int) -> str:
    """Rounded up, and spelled as `memory_limit` takes it."""
    return f"{math.ceil(size / MB)}MB" if size < 10240 * MB else f"{math.ceil(10 * size / (1024 * MB)) / 10}GB"
