"""`gbcli convert`."""

import re

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.terminal import progress_bar
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import check_output
from gbcli.runtime.notices import notice


@click.command("convert")
@click.argument("words", nargs=-1, metavar="[CONFIG] [key=value ...]")
@click.option("-o", "out", required=True, metavar="FILE.gbd", help="Where to write the data set.")
@click.option(
    "--rows", default=":", metavar="A:B", help="Keep rows A to B - 1, counted from 0. Either may be left out."
)
def command(words: tuple[str, ...], out: str, rows: str) -> None:
    """Write `data` as a binary data set, which every command reads without parsing.

    The file remembers the label and the other column keys.

    \b
    Example:
      gbcli convert data=churn.csv label=churned -o churn.gbd
      gbcli train data=churn.gbd
    """
    from gbcli.data.sources import input_files

    paths, assignments = split_words(words, most_paths=1)
    config = start_with_config(paths[0] if paths else None, assignments)
    span = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})", rows)
    if not span:
        raise ConfigError(f"--rows must be A:B, as in 0:1000 for the first thousand, not '{rows}'")
    check_output(out, [config.path, *input_files(config.data)])

    from gbcli.data.conversion import convert

    with progress_bar("converting") as progress:
        written = convert(config, out, int(span[1] or 0), int(span[2]) if span[2] else None, progress)
    notice(f"wrote {written:,} rows to {'standard output' if out == '-' else out}")
