"""Packages that only some commands need."""

import importlib

from gbcli.runtime.errors import ConfigError


def require_extra(extra: str, package: str, purpose: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError:
        raise ConfigError(f'{purpose} needs {package}. In your clone of gbcli, run: pip install ".[{extra}]"') from None
