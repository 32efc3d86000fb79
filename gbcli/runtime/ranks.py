"""The processes of one MPI job. Until `join` there is one rank, and each function here hands its argument back.

Every rank must make the same calls in the same order. Each call opens with a roll call, which a rank that has failed
answers too: that is how its error reaches the others, and why none of them is left waiting.
"""

import array
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from gbcli.runtime.errors import GbcliError
from gbcli.runtime.threads import core_numbers, share_cores

if TYPE_CHECKING:
    import numpy as np

Part = TypeVar("Part")
Result = TypeVar("Result")

_EAGER_SECONDS = 0.05  # a rank that has waited longer sleeps, and leaves its core to those still at work
_yield_core = getattr(os, "sched_yield", lambda: None)  # Windows has none


class _World:
    def __init__(self) -> None:
        from mpi4py import MPI
        from mpi4py.util import pkl5

        self.mpi, self.comm = MPI, pkl5.Intracomm(MPI.COMM_WORLD)  # pkl5 lifts the limit of 2 GB on a message
        self.alarms = MPI.COMM_WORLD.Dup()
        self.rank, self.size, self.on_this_host = self.comm.rank, self.comm.size, 1
        self.signalled = self.interrupted = False
        self.all_know = False  # the latest roll call raised an exception, and so on every rank

    def reduce(self, values: Any, operation: Any) -> None:
        request, started = self.comm.Iallreduce(self.mpi.IN_PLACE, values, operation), time.monotonic()
        while not request.Test():
            if time.monotonic() - started < _EAGER_SECONDS or len(values) > 2:
                _yield_core()
            else:
                time.sleep(0.0005)

    def roll_call(self, error: BaseException | None = None) -> Any:
        """Returns the communicator, unless some rank has failed or been interrupted."""
        alarms = [self.alarms.isend(None, rank) for rank in range(self.size if error else 0)]
        answers = array.array("q", (error is not None, self.signalled and not self.interrupted))
        self.reduce(answers, self.mpi.SUM)
        failures, signals = answers
        self.all_know = bool(failures or signals)
        if failures:
            for _ in range(failures):
                self.alarms.recv()
            self.mpi.Request.waitall(alarms)
            raise self._first_failure(error)
        if signals:
            self.interrupted = True
            raise KeyboardInterrupt
        return self.comm

    def _first_failure(self, error: BaseException | None) -> BaseException:
        """That of the lowest rank. One that is not the user's to mend travels as text."""
        report: Any = error
        if error is not None and not isinstance(error, GbcliError | OSError | MemoryError):
            report = f"rank {self.rank} failed:\n{''.join(traceback.format_exception(error))}"
        first = next(filter(None, self.comm.allgather(report)))
        return error or GbcliError(first) if isinstance(first, str) else first


_world: _World | None = None


def join() -> None:
    """Start MPI, and take an even part of the cores that other ranks on this host may also use."""
    global _world
    _world = world = _World()
    # An interrupt waits for the next roll call, so that it finds all ranks at the same step.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(world, "signalled", True))
    host, cores = world.mpi.Get_processor_name(), core_numbers()
    neighbours = [theirs for name, theirs in world.comm.allgather((host, cores)) if name == host]
    world.on_this_host = len(neighbours)
    share_cores(sum(bool(cores & theirs) for theirs in neighbours))


def count() -> int:
    return _world.size if _world else 1


def on_this_host() -> int:
    return _world.on_this_host if _world else 1


def number() -> int:
    return _world.rank if _world else 0


@contextmanager
def failing_together() -> Iterator[None]:
    """An exception that leaves this block on one rank leaves it on all."""
    check()
    try:
        yield
    except BaseException as error:
        if _world and not _world.all_know:
            _world.roll_call(error)
        raise
    check()


def check() -> None:
    """Wait for the other ranks, and raise if one has failed."""
    if _world:
        _world.roll_call()


def poll() -> None:
    """`check`, but only if it is sure to raise. For long work that ranks do at their own pace."""
    if _world and ((_world.signalled and not _world.interrupted) or _world.alarms.iprobe()):
        _world.roll_call()


def gather(part: Part) -> list[Part]:
    """Every rank's part, on every rank."""
    return _world.roll_call().allgather(part) if _world else [part]


def total(part: int) -> int:
    return sum(gather(part))


def preceding(part: int) -> int:
    """The total over the ranks before this one. Ranks hold rows in order, so rows give the first row's number."""
    return sum(gather(part)[: number()])


def add_up(values: "np.ndarray") -> None:
    """Replace contiguous integers by their sums over the ranks."""
    if _world:
        _world.roll_call()
        _world.reduce(values.reshape(-1), _world.mpi.SUM)


def exchange(parts: Sequence[Part]) -> list[Part]:
    """Send `parts[r]` to rank r, and return what each rank sent to this one."""
    return _world.roll_call().alltoall(parts) if _world else list(parts)


def deal(function: Callable[[list[Part]], Sequence[Result]], part: Part) -> Result:
    """Rank 0 runs `function` on all the parts, and rank r gets item r of the result."""
    results = _run_on_first(function, part)
    return _world.roll_call().scatter(results) if _world else results[0]


def decide(function: Callable[[list[Part]], Result], part: Part) -> Result:
    """Rank 0 runs `function` on all the parts, and every rank gets the result."""
    result = _run_on_first(function, part)
    return _world.roll_call().bcast(result) if _world else result


def once(function: Callable[[], Result]) -> Result:
    """Only rank 0 runs `function`, and every rank gets the result."""
    return decide(lambda _: function(), None)


def _run_on_first(function: Callable[[list[Part]], Any], part: Part) -> Any:
    """While `function` runs there is one rank, so that it can call code that would otherwise wait for the others."""
    global _world
    if not _world:
        return function([part])
    parts = _world.roll_call().gather(part)
    if _world.rank:
        return None
    world, _world = _world, None
    try:
        return function(parts)
    finally:
        _world = world
