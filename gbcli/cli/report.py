"""`gbcli report`."""

from pathlib import Path

import click

from gbcli.cli.arguments import split_words
from gbcli.cli.model_arguments import fmap_option, metric_option, model_argument, start_with_metrics, write_text
from gbcli.cli.round_log import format_score
from gbcli.cli.terminal import progress_bar
from gbcli.runtime.extras import require_extra
from gbcli.runtime.notices import notice


@click.command("report")
@model_argument
@click.argument("words", nargs=-1, metavar="[DATA]... [key=value ...]")
@click.option("-o", "out", metavar="FILE.html", required=True, help="Where to write. - is standard output.")
@metric_option
@fmap_option
def command(model_word: str, words: tuple[str, ...], out: str, metrics: tuple[str, ...], fmap: str | None) -> None:
    """Describe a model on one self-contained HTML page.

    It shows learning curves and importance. Labelled DATA, or a config's test_data, adds metrics, a SHAP summary and
    charts that suit the task.

    \b
    Example:
      gbcli report model.gbm test.csv -o report.html
    """
    require_extra("plot", "matplotlib", "gbcli report")
    from gbcli.data.sources import input_files
    from gbcli.model.feature_map import describe_features
    from gbcli.model.file import load_model
    from gbcli.report.page import Measured, make_page
    from gbcli.training.evaluation import evaluate

    paths, assignments = split_words(words)
    arguments = start_with_metrics(model_word, assignments, metrics)
    config = arguments.config
    data = paths or config.test_data
    arguments.check_data(data)
    arguments.check_output(out, [fmap, *input_files(data)])
    model = load_model(arguments.path)
    names = [feature.name for feature in describe_features(model, fmap or config.fmap).values()]
    measured = None
    if data:
        evaluation = evaluate(model, config, data, progress_bar)
        scores = {name: format_score(value) for name, value in evaluation.scores}
        measured = Measured(", ".join(map(_short_name, data)), evaluation, scores)
    else:
        notice("with labelled data after the model, the report would also show metrics, SHAP values and the fit")
    write_text(out, [make_page(_short_name(arguments.path), model, names, measured)])


def _short_name(path: str) -> str:
    """A page is made to be passed on, so it names no folders."""
    return "standard input" if path == "-" else Path(path).name
