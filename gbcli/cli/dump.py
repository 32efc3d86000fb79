"""`gbcli dump`."""

import click

from gbcli.cli.model_arguments import fmap_option, model_argument, output_option, start_with_model, write_text


@click.command("dump")
@model_argument
@output_option
@click.option("--no-stats", is_flag=True, help="Leave out gain and cover.")
@click.option(
    "--format", "layout", type=click.Choice(["text", "json", "dot", "csv"]), default="text", help="[default: text]"
)
@fmap_option
def command(model_word: str, out: str | None, no_stats: bool, layout: str, fmap: str | None) -> None:
    """Print a model's trees or weights.

    MODEL is a gbcli or XGBoost model, or a config that stands for its model_out.

    \b
    Example:
      gbcli dump model.gbm
      gbcli dump model.gbm --format json -o trees.json
    """
    from gbcli.model.dump import dump_model
    from gbcli.model.feature_map import describe_features
    from gbcli.model.file import load_model

    arguments = start_with_model(model_word)
    arguments.check_output(out or "-", [fmap])
    model = load_model(arguments.path)
    features = describe_features(model, fmap or arguments.config.fmap)
    write_text(out or "-", dump_model(model, features, layout, not no_stats))
