"""`gbcli importance`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words
from gbcli.cli.model_arguments import fmap_option, model_argument, start_with_model, write_text
from gbcli.cli.tables import table_lines

if TYPE_CHECKING:
    import numpy as np

_Columns = dict[str, "np.ndarray"]


@click.command("importance")
@model_argument
@click.argument("words", nargs=-1, metavar="[key=value ...]")
@click.option("--data", multiple=True, metavar="DATA", help="Add the mean absolute SHAP value over these rows.")
@click.option(
    "--format", "layout", type=click.Choice(["table", "csv", "json"]), default="table", help="[default: table]"
)
@fmap_option
def command(model_word: str, words: tuple[str, ...], data: tuple[str, ...], layout: str, fmap: str | None) -> None:
    """Rank the features that a model uses.

    Gain, Cover and Frequency are shares of the model's total; CSV and JSON add the totals themselves.

    \b
    Example:
      gbcli importance model.gbm
      gbcli importance model.gbm --data test.csv --format csv
    """
    import numpy as np

    from gbcli.model.feature_map import describe_features
    from gbcli.model.file import load_model
    from gbcli.model.importance import SHAP, SHARES, importance, mean_absolute_shap, ranking_scores

    path, config = start_with_model(model_word, split_words(words, most_paths=0)[1])
    model = load_model(path)
    names = [feature.name for feature in describe_features(model, fmap or config.fmap).values()]
    columns = importance(model)
    if data:
        from gbcli.data.streaming import stream_rows

        columns[SHAP] = mean_absolute_shap(model, (batch.block for batch in stream_rows(data, config, model.schema)))
    score = ranking_scores(columns)
    order = np.argsort(-score, kind="stable")
    names, columns = [names[at] for at in order], {key: column[order] for key, column in columns.items()}
    if layout != "table":
        write_text("-", _records(names, columns, layout))
        return
    shown = {key: column for key, column in columns.items() if key not in SHARES.values()}
    sizes = np.nan_to_num(score[order], posinf=0).clip(0)
    write_text("-", table_lines(_cells(names, shown), (sizes / (sizes.max(initial=0) or 1)).tolist()))


def _records(names: list[str], columns: _Columns, layout: str) -> Iterable[str]:
    from gbcli.model.text import csv_lines, json_records, shortest

    texts = [list(map(str, column)) if column.dtype.kind == "i" else shortest(column) for column in columns.values()]
    keys, rows = ["feature", *columns], zip(names, *texts, strict=True)
    return [csv_lines([keys, *rows])] if layout == "csv" else json_records(keys, rows)


def _cells(names: list[str], columns: _Columns) -> list[list[str]]:
    from gbcli.model.importance import SHAP, SHARES
    from gbcli.model.text import plain_or_quoted

    heading = ["Feature", *("SHAP" if key == SHAP else plain_or_quoted(key[0].upper() + key[1:]) for key in columns)]
    texts = [[format(value, ".6f" if key in SHARES else ".6g") for value in columns[key]] for key in columns]
    return [heading, *map(list, zip(map(plain_or_quoted, names), *texts, strict=True))]
