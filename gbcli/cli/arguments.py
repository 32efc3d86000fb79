"""What the commands' arguments have in common."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from gbcli.cli.terminal import set_verbosity
from gbcli.config.loading import load_config
from gbcli.config.parameters import Config
from gbcli.config.syntax import is_assignment
from gbcli.runtime.budget import use_memory_limit
from gbcli.runtime.folders import use_scratch_folder
from gbcli.runtime.threads import use_threads


def split_words(words: Sequence[str], most_paths: int | None = None) -> tuple[list[str], list[str]]:
    """The paths and the `key=value` words among a command's arguments."""
    paths = [word for word in words if not is_assignment(word)]
    if most_paths is not None and len(paths) > most_paths:
        raise click.UsageError(f"unexpected argument '{paths[most_paths]}'. Settings are key=value, with no spaces.")
    return paths, [word for word in words if is_assignment(word)]


def start_with_config(path: str | None, assignments: Sequence[str]) -> Config:
    config = load_config(path, assignments)
    apply_to_process(config)
    return config


def apply_to_process(config: Config) -> None:
    set_verbosity(config.verbosity)
    use_threads(config.nthread)
    use_memory_limit(config.memory_limit)
    folder = config.scratch_dir
    if folder is not None and not (Path(folder).is_dir() and os.access(folder, os.W_OK)):
        raise config.error("scratch_dir", f"scratch_dir must be a folder that can be written to, and {folder} is not")
    use_scratch_folder(folder)
