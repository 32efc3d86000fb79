"""The `gbcli` program: finds the command, and turns failures into a message and an exit status."""

import gc
import importlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from gbcli import __version__
from gbcli.cli.launcher import join_launched_job
from gbcli.cli.terminal import discard_output, set_verbosity, show_error
from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError, GbcliError

# Each is a module of this package that defines `command`.
COMMANDS = (
    "train",
    "predict",
    "eval",
    "cv",
    "tune",
    "dump",
    "importance",
    "report",
    "export",
    "convert",
    "init",
    "info",
    "params",
    "warmup",
)
PARALLEL_COMMANDS = ("train", "predict")
INTERRUPTED = 130


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f"gbcli.cli.{name}").command if name in COMMANDS else None

    def resolve_command(
        self, context: click.Context, words: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """A file in the place of a command is a config for XGBoost's own command line."""
        first = words[0]
        if ranks.count() > 1 and first not in PARALLEL_COMMANDS:
            raise ConfigError(f"'gbcli {first}' does not run under MPI, which covers train and predict; run it alone")
        if first.lower().endswith(".toml"):
            raise click.UsageError(f"name a command first, as in: gbcli train {first}")
        if first not in COMMANDS and (first.endswith(".conf") or (Path(first).exists() and not Path(first).is_dir())):
            return "CONF", importlib.import_module("gbcli.cli.old_command").command, words
        return super().resolve_command(context, words)

    def invoke(self, context: click.Context) -> None:
        try:
            with ranks.failing_together():
                super().invoke(context)
                sys.stdout.flush()
        except BrokenPipeError:
            discard_output(sys.stdout)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", prog_name="gbcli", message="%(prog)s %(version)s")
def gbcli() -> None:
    """Gradient boosting on LibSVM, CSV and Parquet files, with XGBoost's parameters and results.

    \b
    Example:
      gbcli train data=churn.csv label=churned
      gbcli predict model.gbm tomorrow.csv

    \b
    A script for XGBoost's former command runs as it is:
      gbcli mushroom.conf task=pred model_in=0002.model
    """


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    set_verbosity(1)
    if "_GBCLI_COMPLETE" in os.environ:
        importlib.import_module("gbcli.cli.completion")  # which registers its scripts with Click
    try:
        join_launched_job()
        return gbcli.main(arguments, prog_name="gbcli", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except GbcliError as error:
        show_error(str(error))
        return error.exit_status
    except OSError as error:
        show_error(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
        return 1
    except MemoryError:
        show_error("out of memory")
        return 1
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED


def run() -> NoReturn:
    """The entry point of the process."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses BLAS, whose idle threads spin at import
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(200_000)  # importing and compiling make millions of objects, and hardly any garbage
    status = main()
    gc.freeze()  # or the interpreter would walk them all once more on its way out
    sys.exit(status)
