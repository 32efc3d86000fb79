"""`gbcli CONF [key=value ...]`: the three tasks of XGBoost's former command, with its file names and layouts."""

import importlib

import click

from gbcli.cli.arguments import apply_to_process
from gbcli.config.old_command import read_script, split_uri
from gbcli.runtime.errors import ConfigError


@click.command("CONF", options_metavar="")
@click.argument("words", nargs=-1, metavar="[key=value ...]")
def command(words: tuple[str, ...]) -> None:
    """Run a config that was written for the command line of XGBoost 1.7 or earlier.

    \b
    Example:
      gbcli mushroom.conf num_round=2
      gbcli mushroom.conf task=pred model_in=0002.model
    """
    path = words[0]
    try:
        script = read_script(path, words[1:])
        apply_to_process(script.config)
        uris = filter(None, (script.own["data"], script.own["test:data"], *script.watchlist.values()))

        from gbcli.data.sources import side_files

        data = [split_uri(uri)[0] for uri in uris]
        inputs = [path, script.own["fmap"], *data, *(side for file in data for side in side_files(file))]
        importlib.import_module(f"{__name__}.{script.own['task']}").run(script, inputs)
    except ConfigError as error:
        error.exit_status = 1  # the old command had one status for every failure
        raise
