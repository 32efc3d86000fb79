"""`gbcli eval`."""

import sys

import click

from gbcli.cli.arguments import split_words
from gbcli.cli.model_arguments import metric_option, model_argument, start_with_metrics, write_text
from gbcli.cli.round_log import format_score
from gbcli.cli.terminal import progress_bar
from gbcli.runtime.notices import notice


@click.command("eval")
@model_argument
@click.argument("words", nargs=-1, metavar="[DATA]... [key=value ...]")
@metric_option
def command(model_word: str, words: tuple[str, ...], metrics: tuple[str, ...]) -> None:
    """Measure a model on labelled rows.

    MODEL is a gbcli or XGBoost model, or a config that stands for its model_out and supplies test_data. DATA is
    standard input by default, and key=value words say how to read it.

    \b
    Example:
      gbcli eval model.gbm test.csv
      gbcli eval model.gbm test.csv --metric auc --metric error@0.7
    """
    from gbcli.model.file import load_model
    from gbcli.training.evaluation import evaluate

    paths, assignments = split_words(words)
    arguments = start_with_metrics(model_word, assignments, metrics)
    data = paths or arguments.config.test_data or ["-"]
    arguments.check_data(data)
    model = load_model(arguments.path)
    if not paths and (arguments.config.test_data or sys.stdin.isatty()):
        notice(f"measuring {arguments.path} on {', '.join(arguments.config.test_data) or 'standard input'}")
    scores = evaluate(model, arguments.config, data, progress_bar).scores
    write_text("-", (f"{name}\t{format_score(value)}\n" for name, value in scores))
