"""Standard error: notices, errors and progress bars. Colour and animation appear only on a terminal."""

import functools
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from gbcli.runtime.notices import LOGGER

if TYPE_CHECKING:
    from rich.console import Console

Progress = Callable[[int, int | None], None]  # (done, total if it is known)


@functools.cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def discard_output(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_or_drop(line: str, stream: TextIO) -> None:
    """A line of a log. If its reader has seen enough, what the run is to save is still wanted."""
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        discard_output(stream)


def print_with_clock(line: str) -> None:
    """As XGBoost's former command logged."""
    print_or_drop(f"{time.strftime('[%H:%M:%S]')} {line}", sys.stderr)


def _say(prefix: str, message: str, style: str) -> None:
    # Messages quote users' files, whose control characters must not reach the terminal.
    message = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], message)
    if sys.stderr.isatty():
        from rich.text import Text

        _lines.flush()
        _console().print(Text.assemble((prefix, style), message))
    else:
        print_or_drop(prefix + message, sys.stderr)


def show_error(message: str) -> None:
    _say("error: ", message, "bold red")


class _NoticeHandler(logging.Handler):
    """Says each notice once, however many folds or trials give it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._said:
            _say("gbcli: ", message, "dim")
        if record.levelno == logging.INFO:
            self._said.add(message)


def set_verbosity(verbosity: int) -> None:
    LOGGER.handlers = [_NoticeHandler()]
    LOGGER.propagate = False
    LOGGER.setLevel({0: logging.ERROR, 1: logging.INFO}.get(verbosity, logging.DEBUG))


class _LinesAboveBar:
    """Drawing the bar again under each line would take longer than a round on small data, so lines go in bursts."""

    def __init__(self) -> None:
        self.bars = 0
        self._waiting: list[str] = []
        self._printed_at = 0.0

    def add(self, line: str) -> None:
        self._waiting.append(line)
        if time.monotonic() - self._printed_at > 0.05:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            lines, self._waiting, self._printed_at = self._waiting, [], time.monotonic()
            _console().print("\n".join(lines))


_lines = _LinesAboveBar()


def print_result(line: str) -> None:
    """A line on standard output that does not run into a progress bar on the same terminal."""
    if _lines.bars and sys.stdout.isatty():
        _lines.add(line)
    else:
        print_or_drop(line, sys.stdout)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar that vanishes when the work is done."""
    if not sys.stderr.isatty() or not LOGGER.isEnabledFor(logging.INFO):
        yield lambda done, total: None
        return
    from rich import progress

    # The line stops short of the edge: if the echo of Ctrl-C wrapped it, it would stay on the screen.
    clocks = [progress.TimeElapsedColumn()] * (_console().width >= 60) + [progress.TimeRemainingColumn()]
    room = _console().width - len(description) - 9 * len(clocks) - 9
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(max(1, min(40, room))),
        progress.TaskProgressColumn(),
        *clocks,
    )
    with progress.Progress(*columns, console=_console(), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        _lines.bars += 1
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            _lines.bars -= 1
            _lines.flush()
