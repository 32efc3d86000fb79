"""From a `Config` back to the values that its file would hold."""

import os
from pathlib import Path
from typing import Any

from gbcli.config import kinds
from gbcli.config.loading import map_paths
from gbcli.config.parameters import PARAMETERS, Config


def given_values(config: Config, out: str) -> dict[str, Any]:
    """The keys that were set, with paths as a config saved at `out` must spell them.

    Standard output may be saved anywhere, so its paths are absolute.
    """

    def relocated(path: str) -> str:
        if Path(path).is_absolute():
            return path
        whole = Path(path).parent.resolve() / Path(path).name
        return str(whole) if out == "-" else os.path.relpath(whole, Path(out).parent.resolve())

    values = {name: map_paths(relocated, name, getattr(config, name)) for name in PARAMETERS if config.given(name)}
    return {name: _plain(PARAMETERS[name].kind, value) for name, value in values.items()}


def _plain(kind: kinds.Kind, value: Any) -> Any:
    if kind is kinds.WATCHLIST:
        return {name: _plain(kinds.PATHS, paths) for name, paths in value.items()}
    return value[0] if kind is kinds.PATHS and len(value) == 1 else value
