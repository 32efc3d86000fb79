"""`gbcli warmup`."""

import tempfile
from pathlib import Path

import click

from gbcli.cli.terminal import progress_bar, set_verbosity
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.notices import notice


@click.command("warmup")
@click.pass_context
def command(context: click.Context) -> None:
    """Compile every kernel now, so that no later run has to.

    The result suits this kind of processor only. GBCLI_CACHE_DIR chooses the folder that holds it.

    \b
    Example:
      GBCLI_CACHE_DIR=/opt/gbcli-cache gbcli warmup
    """
    from gbcli.cli.rehearsal import rehearsals
    from gbcli.runtime.cache import CACHE_FOLDER

    if CACHE_FOLDER is None:
        raise ConfigError("there is nowhere to keep the compiled code; set GBCLI_CACHE_DIR to a writable folder")
    with tempfile.TemporaryDirectory() as folder, progress_bar("compiling") as progress:
        runs = rehearsals(Path(folder))
        for done, words in enumerate(runs):
            progress(done, len(runs))
            context.find_root().command.main([*words, "verbosity=0"], standalone_mode=False)
    set_verbosity(1)
    notice(f"the compiled code is in {CACHE_FOLDER}")
