"""`gbcli init`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.terminal import progress_bar
from gbcli.config.kinds import show
from gbcli.config.loading import override
from gbcli.config.parameters import PARAMETERS, Config
from gbcli.config.writing import given_values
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
        stream.write(_starter(config, dataset, out).encode())


def _starter(config: Config, dataset: "Dataset", out: str) -> str:
    """What the user gave, then suggestions for the rest. Standard output is taken to go to the working folder."""
    schema, given = dataset.schema, given_values(config, "config.toml" if out == "-" else out)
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
