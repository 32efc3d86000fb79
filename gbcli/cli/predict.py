"""`gbcli predict`."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gbcli.cli.arguments import split_words
from gbcli.cli.model_arguments import model_argument, output_option, start_with_model
from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.notices import notice
from gbcli.runtime.threads import map_in_order

if TYPE_CHECKING:
    from gbcli.data.streaming import Batch
    from gbcli.model.model import Model
    from gbcli.model.outputs import Output

_KINDS = ("value", "margin", "class", "leaf", "shap", "interactions")


class _Options(NamedTuple):
    out: str | None
    kind: str | None
    rounds: str | None
    threshold: float | None
    keep: tuple[str, ...]
    names: bool
    heading: str | None
    used_features: bool
    strict: bool


@click.command("predict")
@model_argument
@click.argument("words", nargs=-1, metavar="[DATA]... [key=value ...]")
@output_option
@click.option("--output", "kind", type=click.Choice(_KINDS), help="What to print for each row.  [default: value]")
@click.option("--rounds", metavar="A:B", help="Use rounds A to B - 1, counted from 0. Either may be left out.")
@click.option("--threshold", type=float, metavar="T", help="Print the positive class where the value is above T.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy an input column in front. May be repeated.")
@click.option("--names", is_flag=True, help="Begin with a header line.")
@click.option("--as", "heading", metavar="NAME", help="The header's name for the prediction. Implies --names.")
@click.option("--used-features", is_flag=True, help="Print SHAP values only for the features that the model uses.")
@click.option("--strict", is_flag=True, help="Fail if many categories are ones that the model has not seen.")
def command(model_word: str, words: tuple[str, ...], **given: Any) -> None:
    """Score rows with a model: one line for each, in order.

    MODEL is a gbcli or XGBoost model. It may also be a config, which stands for its model_out and supplies test_data
    and pred_out. DATA is standard input by default, and key=value words say how to read it.

    \b
    Example:
      gbcli predict model.gbm tomorrow.csv
      gbcli predict model.gbm test.csv --keep id --output class --names -o submission.csv
    """
    from gbcli.data.sources import input_files
    from gbcli.model.file import load_model

    options = _Options(**given)
    paths, assignments = split_words(words)
    arguments = start_with_model(model_word, assignments)
    config = arguments.config
    data = paths or list(config.test_data) or ["-"]
    out = options.out or (None if paths and config.origins.get("pred_out") else config.pred_out) or "-"
    arguments.check_data(data)
    files = input_files(data)
    ranks.once(lambda: arguments.check_output(out, files))
    model = _with_rounds(ranks.once(lambda: load_model(arguments.path)), options.rounds)
    output = _choose_output(model, options)
    if not paths and (config.test_data or config.pred_out or sys.stdin.isatty()):
        source = "standard input" if data == ["-"] else ", ".join(data)
        notice(f"scoring {source} with {arguments.path}" + ("" if out == "-" else f", into {out}"))

    from gbcli.cli.lines import format_header
    from gbcli.cli.ordered_output import ordered_write
    from gbcli.data.streaming import stream_rows

    batches = stream_rows(data, config, model.schema, options.keep, options.strict)
    may_lag = all(file != "-" and Path(file).is_file() for file in files)
    with ordered_write(out) as stream:
        if (options.names or options.heading) and ranks.number() == 0:
            stream.write(format_header([*options.keep, *output.names]))
        for lines in _lines(batches, model, output, may_lag):
            stream.write(lines)
            stream.flush()


def _with_rounds(model: "Model", rounds: str | None) -> "Model":
    if rounds is None:
        return model
    found = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})", rounds)
    if not found:
        raise ConfigError(f"--rounds must be A:B, as in 0:10 for the first ten, not '{rounds}'")
    return model.with_rounds(int(found[1] or 0), int(found[2]) if found[2] else None)


def _choose_output(model: "Model", options: _Options) -> "Output":
    from gbcli.model import outputs

    kind = options.kind or ("value" if options.threshold is None else "class")
    name = options.heading or model.schema.label_name or "prediction"
    if options.threshold is not None and kind != "class":
        raise ConfigError(f"--threshold chooses a class, so it does not go with --output {kind}")
    if kind in ("shap", "interactions"):
        return outputs.explanations(model, kind == "interactions", options.used_features)
    if options.used_features:
        raise ConfigError("--used-features goes with --output shap or interactions")
    if kind == "class":
        return outputs.classes(model, name, options.threshold)
    if kind == "leaf":
        return outputs.leaves(model)
    return outputs.margins(model, name) if kind == "margin" else outputs.values(model, name)


def _lines(batches: Iterable["Batch"], model: "Model", output: "Output", may_lag: bool) -> Iterator[memoryview]:
    """With `may_lag`, other threads format while the next batches are read. A pipe cannot have that, since the program
    at its other end may want its answer before it sends more.
    """
    from gbcli.cli.lines import as_cells, format_lines
    from gbcli.model.outputs import batch_values

    results = batch_values(batches, model, output)
    spellings = as_cells(output.spellings) if output.spellings else None
    return (map_in_order if may_lag else map)(lambda result: format_lines(*result, spellings=spellings), results)
