"""How many threads this process works with. Results never depend on the number."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_numbers() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def available_cores() -> int:
    return len(core_numbers())


_threads = available_cores()
_sharers = 1


def share_cores(processes: int) -> None:
    """So many processes, this one included, run on its cores."""
    global _sharers
    _sharers = processes


def use_threads(count: int) -> None:
    """Zero or less means this process's part of its cores. A few threads a core is the most that is taken."""
    global _threads
    _threads = min(count, 4 * available_cores()) if count > 0 else max(1, available_cores() // _sharers)


def thread_count() -> int:
    return _threads


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on a pool of threads, with few items in flight. `function` must not launch a parallel kernel."""
    if _threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
