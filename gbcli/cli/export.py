"""`gbcli export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.model_arguments import model_argument, start_with_model, write_text
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.notices import notice

if TYPE_CHECKING:
    from gbcli.model.model import Model


@click.command("export")
@model_argument
@click.option("-o", "out", metavar="FILE.json", required=True, help="Where to write. - is standard output.")
def command(model_word: str, out: str) -> None:
    """Write a model as XGBoost's JSON, for XGBoost and the tools that read it.

    \b
    Example:
      gbcli export model.gbm -o model.json
    """
    from gbcli.model.file import load_model
    from gbcli.model.xgboost_export import left_behind

    arguments = start_with_model(model_word)
    if out.lower().endswith((".ubj", ".gbm")):
        raise ConfigError("the export is JSON, which this name would hide; end it with .json", out)
    arguments.check_output(out)
    model = load_model(arguments.path)
    write_xgboost(model, out)
    for message in left_behind(model):
        notice(message)


def write_xgboost(model: "Model", out: str) -> None:
    from gbcli.model.limits import MAX_XGBOOST_BYTES
    from gbcli.model.xgboost_export import xgboost_json

    write_text(out, xgboost_json(model))
    if Path(out).is_file() and Path(out).stat().st_size > MAX_XGBOOST_BYTES:
        notice(f"{out} is over {MAX_XGBOOST_BYTES >> 30} GB, so XGBoost can load it and gbcli cannot")
