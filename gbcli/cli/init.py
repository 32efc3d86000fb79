"""`gbcli init`."""

import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.terminal import progress_bar
from gbcli.config.kinds import PATH, show
from gbcli.config.loading import override
from gbcli.config.parameters import PARAMETERS, Config
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import atomic_write, check_output
from gbcli.runtime.notices import notice

if TYPE_CHECKING:
    from gbcli.data.dataset import Dataset

_OBJECTIVES = {
    "number": "reg:squarederror",
    "binary": "binary:logistic",
    "classes": "multi:softprob",
    "bounds": "survival:aft",
}
_ROWS_FOR_A_HOLDOUT = 50


@click.command("init")
@click.argument("words", nargs=-1, metavar="DATA... [label=NAME] [key=value ...]")
@click.option("-o", "out", default="-", metavar="FILE", help="Write to a new file, not to standard output.")
def command(words: tuple[str, ...], out: str) -> None:
    """Write a commented starter config for a data file.

    \b
    Example:
      gbcli init churn.csv label=churned > churn.toml
      gbcli train churn.toml
    """
    from gbcli.data.exploring import glance
    from gbcli.data.loading import survey_sources
    from gbcli.data.sources import find_sources, input_files

    paths, assignments = split_words(words)
    config = start_with_config(None, assignments)
    config = override(config, data=tuple(paths) or config.data)
    check_output(out, input_files(config.data))
    if out != "-" and Path(out).is_file():
        raise ConfigError("this file exists; remove it or choose another name", out)
    with progress_bar("reading") as progress:
        sources = find_sources(config.data, progress, repeatable=True)
        top = glance(sources, config)
        if not top.names_label and (guess := top.likely_label()):
            notice(f"taking '{guess}' as the label; label=NAME chooses another column")
            config = override(config, label=guess)
            top = top._replace(config=override(top.config, label=guess))
        dataset = survey_sources(sources, top.reading(labelled=True)).dataset(None, None)
    with atomic_write(out) as stream:
        stream.write(_starter(config, dataset, None if out == "-" else Path(out).parent).encode())


def _starter(config: Config, dataset: "Dataset", folder: Path | None) -> str:
    """What the user gave, then suggestions for the rest. Paths are made relative to `folder`."""

    def relocated(path: str) -> str:
        return path if folder is None or path == "-" or Path(path).is_absolute() else os.path.relpath(path, folder)

    schema, data = dataset.schema, [relocated(path) for path in config.data]
    given = {key: getattr(config, key) for key in PARAMETERS if config.given(key)}
    given |= {key: relocated(value) for key, value in given.items() if PARAMETERS[key].kind is PATH}
    given["data"] = data[0] if len(data) == 1 else data
    is_ranking = dataset.targets.group is not None and schema.label_kind in ("number", "binary")
    suggested = {"objective": "rank:ndcg" if is_ranking else _OBJECTIVES[schema.label_kind], "eta": 0.1, "max_depth": 6}
    if dataset.rows >= _ROWS_FOR_A_HOLDOUT and not config.given("watchlist"):
        suggested |= {"holdout": 0.2, "num_round": 1000, "early_stopping_rounds": 20}
    else:
        suggested["num_round"] = 100
    suggested["model_out"] = "model.gbm"
    lines = [
        f"# {dataset.rows:,} rows and {schema.feature_count:,} features ({len(schema.categories):,} categorical).",
        "# Run it with `gbcli train FILE`. Paths are relative to this file, and `gbcli params` lists every key.",
    ]
    for key, value in (given | suggested | given).items():
        lines += [
            "",
            textwrap.fill(PARAMETERS[key].help, 100, initial_indent="# ", subsequent_indent="# "),
            f"{key} = {show(value)}",
        ]
    return "\n".join(lines) + "\n"
