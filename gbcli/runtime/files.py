"""Writing files so that a failure, a full disk or a kill leaves earlier ones whole."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gbcli.runtime.errors import ConfigError, DataError


def _is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/null or a process substitution, are written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_output(path: str, inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before any work starts, an output that cannot be written or that is one of the inputs."""
    target = Path(path)
    if path == "-" or _is_stream(target):
        return
    folder = target.resolve().parent
    if target.is_dir() or path.endswith(("/", os.sep)):
        raise ConfigError("this is a folder; give the name of a file to write", path)
    if not folder.is_dir():
        raise ConfigError(f"the folder {target.parent} does not exist", path)
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ConfigError("no permission to write here", path)
    if target.exists() and any(os.path.samestat(target.stat(), status) for status in _statuses(inputs)):
        raise ConfigError("this is one of the command's inputs, and writing would destroy it", path)


def _statuses(paths: Iterable[str | None]) -> Iterator[os.stat_result]:
    for path in paths:
        if path == "-":
            yield os.fstat(0)
        elif path and Path(path).exists():
            yield Path(path).stat()


@contextmanager
def atomic_write(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk. `-` is standard output."""
    try:
        if path == "-" or _is_stream(Path(path)):
            with open(1 if path == "-" else path, "wb", closefd=path != "-") as stream:
                yield stream
        else:
            with _replacement(Path(path).resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(
            f"cannot write: {error.strerror or error}", "standard output" if path == "-" else path
        ) from error


@contextmanager
def _replacement(target: Path) -> Iterator[BinaryIO]:
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
