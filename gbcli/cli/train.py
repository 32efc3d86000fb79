"""`gbcli train`."""

from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.round_log import RoundLog, log_format_option
from gbcli.cli.terminal import progress_bar

if TYPE_CHECKING:
    from gbcli.model.model import Model
    from gbcli.training.boosting import Score


@click.command("train")
@click.argument("words", nargs=-1, metavar="[CONFIG] [key=value ...]")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint beside model_out, if there is one.")
@log_format_option
def command(words: tuple[str, ...], resume: bool, log_format: str) -> None:
    """Train a model, printing its metrics round by round.

    Settings come from a TOML config, from key=value words, or both; the words win. `gbcli params` lists the keys.

    \b
    Example:
      gbcli train config.toml eta=0.1
      gbcli train data=churn.csv label=churned holdout=0.2 early_stopping_rounds=10
    """
    paths, assignments = split_words(words, most_paths=1)
    config = start_with_config(paths[0] if paths else None, assignments)
    if config.model_out == "-" and config.print_every and config.verbosity and config.watchlist != {}:
        raise config.error("model_out", "the model and the metrics cannot share standard output; set print_every=0")

    from gbcli.model.limits import SizeWatch
    from gbcli.training.job import Observer, train_to_file

    log, size = RoundLog(config, log_format), SizeWatch(config.num_round)

    def on_round(model: "Model", scores: "list[Score]", is_last: bool) -> None:
        log.print(model.ensemble.rounds - 1, {score.name: (score.value,) for score in scores}, is_last)
        size.after_round(model)

    train_to_file(config, Observer(on_round, progress_bar), resume)
