"""`gbcli info`."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import split_words, start_with_config
from gbcli.cli.terminal import progress_bar
from gbcli.config.kinds import show
from gbcli.config.parameters import Config
from gbcli.runtime.files import atomic_write

if TYPE_CHECKING:
    from gbcli.data.schema import Schema
    from gbcli.data.targets import Targets

Row = Sequence[str]

_MOST_FEATURES = 100
_MODEL_START = re.compile(rb'\s*\{|PK.{28}metadata\.json\{"format":"gbcli model"', re.DOTALL)


@click.command("info")
@click.argument("words", nargs=-1, required=True, metavar="MODEL | DATA... [key=value ...]")
@click.option("--all", "every", is_flag=True, help=f"List every feature, not only the first {_MOST_FEATURES}.")
def command(words: tuple[str, ...], every: bool) -> None:
    """Describe a model, or a data file as gbcli reads it.

    \b
    Example:
      gbcli info churn.csv label=churned
      gbcli info model.gbm
    """
    paths, assignments = split_words(words)
    if len(paths) == 1 and paths[0].lower().endswith(".toml"):
        config = start_with_config(paths[0], assignments)
        paths = [config.model_out]
    else:
        config = start_with_config(None, assignments)
    most = None if every else _MOST_FEATURES
    tables = _model(paths[0], most) if len(paths) == 1 and _is_model(paths[0]) else _data(paths, config, most)
    with atomic_write("-") as stream:
        stream.write("\n".join(_aligned(list(table)) + "\n" for table in tables).encode())


def _is_model(path: str) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return path.lower().endswith(".gbm") or _MODEL_START.match(file.read(100)) is not None


def _aligned(rows: list[Row]) -> str:
    rows = [[cell if cell.isprintable() else repr(cell)[1:-1] for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in rows if column < len(row) - 1) for column in range(len(rows[0]) - 1)]
    return "\n".join("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip() for row in rows)


def _data(paths: Sequence[str], config: Config, most: int | None) -> list[Iterator[Row]]:
    from gbcli.data.exploring import glance, summarise_features
    from gbcli.data.loading import survey_sources
    from gbcli.data.notation import spell
    from gbcli.data.sources import find_sources

    with progress_bar("reading") as progress:
        sources = find_sources(paths or config.data, progress, repeatable=True)
        top = glance(sources, config)
        labelled = top.names_label or not top.header
        found = survey_sources(sources, top.reading(labelled))
    dataset = found.dataset(None, None) if labelled else None
    schema, rows = dataset.schema if dataset else found.schema, found.gathering.rows
    summary = summarise_features(found.blocks, schema.feature_count)

    def overview() -> Iterator[Row]:
        yield "rows", f"{rows:,}"
        yield from _schema_rows(schema)
        yield "values", f"{summary.present.sum():,} ({summary.present.sum() / rows / schema.feature_count:.2%} present)"
        yield from (
            _target_rows(dataset.targets, schema) if dataset else [("label", "not named; label=NAME describes it")]
        )

    def details(feature: int) -> Row:
        span = f"{spell(summary.lowest[feature])} to {spell(summary.highest[feature])}" * bool(summary.present[feature])
        return f"{rows - summary.present[feature]:,}", _categories(schema, feature) or span

    return [overview(), _feature_rows(schema, most, ("missing", "values"), details)]


def _target_rows(targets: "Targets", schema: "Schema") -> Iterator[Row]:
    import numpy as np

    from gbcli.data.columns import listing
    from gbcli.data.notation import spell

    if schema.classes:
        counts = np.bincount(targets.label.astype(np.int64), minlength=len(schema.classes))
        yield "classes", listing([f"{name} ({count:,})" for name, count in zip(schema.classes, counts, strict=True)])
    else:
        mean = targets.label.mean(dtype=np.float64)
        yield "labels", f"{spell(targets.label.min())} to {spell(targets.label.max())}, mean {mean:.6g}"
    if targets.weight is not None:
        yield "weights", f"{spell(targets.weight.min())} to {spell(targets.weight.max())}"
    if targets.groups is not None:
        yield "groups", f"{targets.groups.size:,}"


def _model(path: str, most: int | None) -> list[Iterator[Row]]:
    from gbcli.data.columns import listing
    from gbcli.model.file import load_model
    from gbcli.model.model import Forest

    model = load_model(path)
    schema, ensemble = model.schema, model.ensemble

    def overview() -> Iterator[Row]:
        yield "objective", model.objective
        if isinstance(ensemble, Forest):
            yield "booster", "gbtree" if ensemble.weights is None else "dart"
            yield "trees", f"{len(ensemble.trees):,}, with {sum(tree.nodes.size for tree in ensemble.trees):,} nodes"
        else:
            yield "booster", "gblinear"
        yield "rounds", f"{ensemble.rounds:,}"
        yield "base_score", listing([str(score) for score in model.base_score])
        yield from _schema_rows(schema)
        if schema.classes:
            yield "classes", listing(schema.classes)
        for name, value in model.unusual_parameters().items():
            if name not in ("objective", "booster", "base_score"):
                yield name, show(value)
        yield from ((name, f"{values[-1]:.6g}") for name, values in model.history.items() if values)

    return [overview(), _feature_rows(schema, most, ("values",), lambda feature: [_categories(schema, feature)])]


def _schema_rows(schema: "Schema") -> Iterator[Row]:
    from gbcli.data.columns import listing

    kinds = "sparse" if schema.indices is not None else f"{len(schema.categories):,} categorical"
    yield "features", f"{schema.feature_count:,} ({kinds})"
    if layout := schema.layout:
        for role, columns in layout.roles.items():
            yield role, listing([layout.describe(column) for column in columns])
        unused = set(range(layout.width)).difference(layout.features, *layout.roles.values())
        if unused:
            yield "left out", listing([layout.describe(column) for column in sorted(unused)])


def _categories(schema: "Schema", feature: int) -> str:
    from gbcli.data.columns import listing

    return listing(schema.categories.get(feature, ()), 5)


def _feature_rows(schema: "Schema", most: int | None, headings: Row, details: Callable[[int], Row]) -> Iterator[Row]:
    yield "feature", "type", *headings
    shown = range(schema.feature_count)[:most]
    for feature in shown:
        yield schema.feature_name(feature), "category" if feature in schema.categories else "number", *details(feature)
    if len(shown) < schema.feature_count:
        yield [f"and {schema.feature_count - len(shown):,} more, which --all lists"]
