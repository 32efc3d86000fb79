"""Things a user should know that are not errors. The command line decides whether and how to show them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

LOGGER = logging.getLogger("gbcli")


def notice(message: str) -> None:
    LOGGER.info("%s", message)


def detail(message: str) -> None:
    """Shown from verbosity 2."""
    LOGGER.debug("%s", message)


@contextmanager
def timed(phase: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    detail(f"{phase} took {time.perf_counter() - started:.3f} s")
