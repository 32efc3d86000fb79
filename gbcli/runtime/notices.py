"""Things a user should know that are not errors. The command line decides whether and how to show them."""

import logging

LOGGER = logging.getLogger("gbcli")


def notice(message: str) -> None:
    LOGGER.info("%s", message)


def detail(message: str) -> None:
    """Shown from verbosity 2."""
    LOGGER.debug("%s", message)
