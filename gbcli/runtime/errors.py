"""Failures that are the user's to mend. The command line prints them as one message, without a traceback."""

import difflib
from collections.abc import Iterable
from typing import Any


class GbcliError(Exception):
    """`where` is a file, or `file:line`."""

    exit_status = 1

    def __init__(self, message: str, where: str | None = None) -> None:
        super().__init__(f"{where}: {message}" if where else message)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as it stands, whatever a subclass's constructor takes, to go from one rank to the others."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class DataError(GbcliError):
    """Bad data, or a file that cannot be read or written."""


class ModelError(GbcliError):
    """A damaged or unsupported model."""


class DeviceError(GbcliError):
    """A GPU that is absent, unusable or too small."""


class ConfigError(GbcliError):
    """Bad usage or a bad config."""

    exit_status = 2


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
