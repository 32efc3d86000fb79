"""Reading what a run needs, before its first round."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.data.loading import load_labelled_set, load_training_set
from gbcli.data.shares import of_all_rows
from gbcli.data.sources import input_files
from gbcli.model.file import load_model
from gbcli.model.model import Model
from gbcli.objectives.objective import Objective
from gbcli.objectives.table import label_rule, make_objective
from gbcli.objectives.user_code import names_function
from gbcli.runtime import ranks
from gbcli.training.checks import check_training_config
from gbcli.training.starting import with_task_of

# Given a description, a context whose value takes (done, total if it is known).
ProgressBar = Callable[[str], AbstractContextManager[Callable[[int, int | None], None]]]


def no_progress(_: str) -> AbstractContextManager[Callable[[int, int | None], None]]:
    return contextlib.nullcontext(lambda done, total: None)


class Inputs(NamedTuple):
    config: Config  # with what it inherits from `earlier`
    objective: Objective
    dataset: Dataset
    watchlist: dict[str, Dataset]  # a set with the training data's paths is `dataset` itself
    earlier: Model | None


def files_read(config: Config) -> list[str | None]:
    """All that a config names as input, but for `model_in`, which `model_out` may replace."""
    paths = [*config.data, *(path for paths in (config.watchlist or {}).values() for path in paths)]
    return [*input_files(paths), *config.test_data, *code_files(config), config.path, config.fmap]


def code_files(config: Config) -> list[str]:
    return [name.rpartition(":")[0] for name in (config.objective or "", *config.eval_metric) if names_function(name)]


def read_inputs(config: Config, progress_bar: ProgressBar = no_progress) -> Inputs:
    earlier = ranks.once(lambda: load_model(config.model_in) if config.model_in else None)
    if earlier:
        config = with_task_of(earlier, config)
    rule = label_rule(config)
    check_training_config(config)
    with progress_bar("reading the data") as progress:
        dataset = load_training_set(config, rule, progress, earlier.schema if earlier else None)
    objective = make_objective(config, dataset.schema)
    of_all_rows(objective.check, dataset.targets)

    loaded, watchlist = {file_identity(config.data): dataset}, {}
    for name, paths in ({"train": config.data} if config.watchlist is None else config.watchlist).items():
        if file_identity(paths) not in loaded:
            with progress_bar(f"reading {name}") as progress:
                loaded[file_identity(paths)] = load_labelled_set(
                    paths, config, dataset.schema, objective.label_rule, progress
                )
        watchlist[name] = loaded[file_identity(paths)]
    return Inputs(config, objective, dataset, watchlist, earlier)


def file_identity(paths: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(Path(path).resolve() for path in paths)
