"""`gbcli cv`."""

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.round_log import RoundLog, format_scores, log_format_option
from gbcli.cli.terminal import progress_bar
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import check_output
from gbcli.runtime.notices import notice


@click.command("cv")
@click.argument("words", nargs=-1, metavar="[CONFIG] [key=value ...]")
@log_format_option
def command(words: tuple[str, ...], log_format: str) -> None:
    """Cross-validate, printing metrics round by round.

    Each is a mean and a standard deviation over the folds. Settings are those of `gbcli train`, with nfold for the
    number of folds, and oof_out for a file of each row's prediction from the fold that held it out. No model is saved.

    \b
    Example:
      gbcli cv config.toml nfold=10
      gbcli cv data=churn.csv label=churned early_stopping_rounds=10 oof_out=oof.csv
    """
    paths, assignments = split_words(words, most_paths=1)
    config = start_with_config(paths[0] if paths else None, assignments)
    if config.pred_out and not config.origins["pred_out"]:
        raise ConfigError("pred_out is for gbcli predict; out-of-fold predictions go to oof_out")
    if config.oof_out == "-" and config.print_every and config.verbosity:
        raise config.error("oof_out", "the predictions and the metrics cannot share standard output; set print_every=0")

    from gbcli.training.cross_validation import cross_validate
    from gbcli.training.inputs import files_read

    if config.oof_out:
        check_output(config.oof_out, [*files_read(config), config.model_out])
    log = RoundLog(config, log_format)
    best, model, margin = cross_validate(
        config, lambda latest: log.print(latest.number, latest.scores, latest.is_last), progress_bar
    )
    if best:
        name, score = list(best.scores.items())[-1]
        notice(f"the best round is [{best.number}] {name}:{format_scores(score)}, which is num_round={best.number + 1}")
    if config.oof_out and margin is not None:
        from gbcli.cli.out_of_fold import write_predictions

        write_predictions(config.oof_out, model, margin)
