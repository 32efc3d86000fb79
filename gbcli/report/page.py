"""The whole page: one file, with no scripts and nothing to fetch."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from gbcli.config.kinds import show
from gbcli.metrics.table import METRICS
from gbcli.model.model import Forest, Model
from gbcli.report.features import feature_charts
from gbcli.report.fit import fit_charts
from gbcli.report.markup import chart, chart_style, facts, label, new_axes, section, text
from gbcli.training.evaluation import Evaluation

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232a; background: #f4f5f7; margin: 0; }
main { max-width: 1120px; margin: auto; padding: 12px 20px 40px; }
h1, h3, p, .facts { overflow-wrap: anywhere; }
h2 { margin: 28px 0 10px; font-size: 19px; }
h3 { margin: 0; font-size: 16px; }
p { margin: 2px 0 10px; color: #59626c; font-size: 13px; }
.panels { display: grid; gap: 16px; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); }
figure { margin: 0; padding: 16px; background: white; border: 1px solid #dfe2e6; border-radius: 6px;
  overflow-x: auto; break-inside: avoid; }
svg { width: 100%; height: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { font-weight: normal; color: #59626c; }
.facts th, .facts td { padding: 4px 0; border-top: 1px solid #eceef0; text-align: left; vertical-align: top; }
.facts th { width: 50%; }
.matrix { table-layout: fixed; overflow-wrap: anywhere; }
.matrix td:first-child { width: 110px; }
figure:has(.matrix td:nth-child(8)) { grid-column: 1 / -1; }
.matrix:has(td:nth-child(8)) { min-width: 800px; }
.matrix th, .matrix td { padding: 8px 0; text-align: center; font-size: 12px; border: 2px solid white; }
</style>
"""
_LARGEST = 1e300  # Matplotlib cannot scale an axis to the very end of the float range
# A curve is named SET-METRIC, and either part may have hyphens of its own.
_CURVE = re.compile(rf"(.+?)-((?:{'|'.join(map(re.escape, METRICS))})(?:@.*)?|[^-]*)")


class Measured(NamedTuple):
    source: str  # what the data is called
    evaluation: Evaluation
    scores: Mapping[str, str]  # its metrics as text


def make_page(title: str, model: Model, names: list[str], measured: Measured | None) -> str:
    """`names` are those of the features that the model uses."""
    evaluation = measured.evaluation if measured else None
    with chart_style():
        sections = (
            section("Summary", _summary(model, measured)),
            section("Learning curves", _learning_curves(model)),
            section("Features", feature_charts(model, names, evaluation.dataset if evaluation else None)),
            section("Fit", fit_charts(model, evaluation.dataset.targets, evaluation.margin) if evaluation else ()),
        )
    return f"{_HEAD}<title>{text(title)}</title>\n<main>\n<h1>{text(title)}</h1>\n{''.join(sections)}</main>\n</html>\n"


def _summary(model: Model, measured: Measured | None) -> Iterator[str]:
    schema, ensemble = model.schema, model.ensemble
    rows = {
        "objective": model.objective,
        "label": schema.label_name,
        "positive class": schema.classes[-1] if schema.label_kind == "binary" and schema.classes else None,
        "rounds": f"{ensemble.rounds:,}",
        "trees": f"{len(ensemble.trees):,}" if isinstance(ensemble, Forest) else None,
        "features used": f"{ensemble.used_features().size:,} of {schema.feature_count:,}",
    }
    rows |= {
        name: value if isinstance(value, str) else show(value)
        for name, value in model.unusual_parameters().items()
        if name not in rows
    }
    yield facts("Model", "With the parameters that differ from the defaults.", ((k, v) for k, v in rows.items() if v))
    if measured:
        caption = f"On the {measured.evaluation.dataset.rows:,} rows of {measured.source}."
        yield facts("Metrics", caption, measured.scores.items())


def _learning_curves(model: Model) -> Iterator[str]:
    by_metric: dict[str, dict[str, list[float]]] = {}
    for name, values in model.history.items():
        found = _CURVE.fullmatch(name)
        set_name, metric = found.groups() if found else (name, name)
        by_metric.setdefault(metric, {})[set_name] = [value if abs(value) < _LARGEST else math.nan for value in values]
    for metric, curves in by_metric.items():
        axes = new_axes("round", label(metric), height=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        lines = [axes.plot(values, marker="." * (len(values) < 30))[0] for values in curves.values()]
        axes.legend(lines, list(map(label, curves)), loc="best")
        yield chart(metric, "On each set that was watched in training.", axes)
