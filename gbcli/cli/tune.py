"""`gbcli tune`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.model_arguments import write_text
from gbcli.cli.round_log import format_scores
from gbcli.cli.tables import table_lines
from gbcli.cli.terminal import progress_bar
from gbcli.config.kinds import show
from gbcli.config.search_space import search_space
from gbcli.config.writing import given_values
from gbcli.runtime.extras import require_extra
from gbcli.runtime.files import check_output
from gbcli.runtime.notices import notice

if TYPE_CHECKING:
    from gbcli.training.search import Search, Trial


@click.command("tune")
@click.argument("words", nargs=-1, metavar="[CONFIG] [key=value ...]")
@click.option(
    "-o", "out", metavar="BEST.toml", help="Where the best config goes.  [default: CONFIG's name, .best.toml]"
)
def command(words: tuple[str, ...], out: str | None) -> None:
    """Search for the best settings, and write them as a config.

    The tune table lists the values or ranges to try. Trials are scored on the holdout or the last watched set if there
    is one, and by cross-validation if there is none or nfold is set. After an interruption, the same command goes on.

    \b
    Example:
      gbcli tune config.toml 'tune.max_depth=[4,6,8]' 'tune.subsample=[0.7,1]' -o best.toml
      gbcli tune config.toml 'tune.eta={low=0.01,high=0.3,log=true}' trials=40 nfold=5
    """
    paths, assignments = split_words(words, most_paths=1)
    config = start_with_config(paths[0] if paths else None, assignments)
    space = search_space(config)
    out = out or (str(Path(paths[0]).with_suffix(".best.toml")) if paths else "best.toml")

    from gbcli.training.inputs import files_read
    from gbcli.training.proposals import has_ranges
    from gbcli.training.search import Search, describe

    if has_ranges(space):
        require_extra("tune", "optuna", "a range in the tune table")
    is_stream = out == "-" or (Path(out).exists() and not Path(out).is_file())
    journal = None if is_stream else f"{out.removesuffix('.toml')}.checkpoint.jsonl"
    for path in filter(None, (out, journal)):
        check_output(path, [*files_read(config), config.model_in, config.model_out])
    search, best = Search(config, space, journal, progress_bar), None
    try:
        for trial in search.run():
            if best is None or trial.loss < best.loss:
                best = trial
                if not is_stream:
                    write_text(out, _config_lines(search, best, out))
            score = f"{trial.result.metric}:{_score(search, trial)} after {trial.result.rounds} rounds"
            notice(f"trial {trial.number} of {search.count}: {score} with {describe(trial.settings)}")
    finally:
        if search.trials:
            write_text(out, _config_lines(search, search.ranking()[0], "-" if is_stream else out))
            notice(f"the best of {len(search.trials)} trials is in {'standard output' if out == '-' else out}")
            _print_leaderboard(search, "# " * (out == "-"))


def _score(search: "Search", trial: "Trial") -> str:
    result = trial.result
    return format_scores((result.score, result.deviation) if search.uses_folds else (result.score,))


def _config_lines(search: "Search", trial: "Trial", out: str) -> list[str]:
    heading = f"# The best trial of gbcli tune, with {trial.result.metric}:{_score(search, trial)}.\n"
    return [
        heading,
        *(f"{key} = {show(value)}\n" for key, value in given_values(search.config_for(trial), out).items()),
    ]


def _print_leaderboard(search: "Search", prefix: str) -> None:
    trials = search.ranking()
    rows = [["rank", "trial", trials[0].result.metric, "rounds", *trials[0].settings]]
    for rank, trial in enumerate(trials, 1):
        cells = rank, trial.number, _score(search, trial), trial.result.rounds, *map(show, trial.settings.values())
        rows.append(list(map(str, cells)))
    write_text("-", (prefix + line for line in table_lines(rows)))
