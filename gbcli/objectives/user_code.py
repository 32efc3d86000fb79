"""Loading and calling a function that the user named as `file.py:function`."""

import functools
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.targets import Targets
from gbcli.runtime.errors import ConfigError, did_you_mean


class UserData(NamedTuple):
    """The `data` argument: read-only vectors with a value for each row."""

    label: np.ndarray
    weight: np.ndarray  # ones where the data has none
    group: np.ndarray | None
    label_upper_bound: np.ndarray | None


def user_data(targets: Targets) -> UserData:
    def read_only(values: Any) -> Any:
        return None if values is None else np.broadcast_to(values, targets.rows)

    weight = np.float32(1) if targets.weight is None else targets.weight
    return UserData(*map(read_only, (targets.label, weight, targets.group, targets.label_upper_bound)))


def user_layout(values: np.ndarray) -> np.ndarray:
    """A copy of (outputs, rows) in the shape that XGBoost gives such functions: (rows,) or (rows, outputs)."""
    return (values[0] if len(values) == 1 else values.T).copy()


def names_function(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


class UserFunction:
    def __init__(self, config: Config, key: str, text: str) -> None:
        self.path, _, self.name = text.rpartition(":")
        if text.endswith(".py") or not self.name:
            raise config.error(key, f"{key} must name a function in the file, as in {text.rstrip(':')}:my_function")
        if not Path(self.path).is_file():
            raise config.error(key, f"{key} names a function in {self.path}, and there is no such file")
        with self._reporting("loading it"):
            members = _run_file(Path(self.path).resolve(), Path(self.path).read_bytes())
        if not callable(members.get(self.name)):
            hint = did_you_mean(self.name, (name for name, member in members.items() if callable(member)))
            raise config.error(key, f"{self.path} has no function '{self.name}'.{hint}")
        self._function = members[self.name]

    def __call__(self, values: np.ndarray, data: UserData) -> Any:
        with self._reporting(self.name):
            return self._function(user_layout(values), data)

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.name} {message}", self.path)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        """Turn an exception into one message, with the last line of the user's file that it passed through."""
        try:
            yield
        except (Exception, SystemExit) as error:
            source = str(Path(self.path).resolve())
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
            where = f"{self.path}:{lines[-1]}" if lines else self.path
            raise ConfigError(f"{action} raised {type(error).__name__}: {error}", where) from None


@functools.cache
def _run_file(path: Path, content: bytes) -> dict[str, Any]:
    """A file runs once, however many of its functions are named. It can import the modules beside it."""
    sys.path.append(str(path.parent))
    return runpy.run_path(str(path), run_name=f"gbcli_user_{path.stem}")
