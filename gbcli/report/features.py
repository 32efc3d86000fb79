"""Charts of what the model makes of each feature."""

from collections.abc import Iterator

import numpy as np
from matplotlib.cm import ScalarMappable

from gbcli.data.dataset import Dataset
from gbcli.model.importance import importance, ranking_scores
from gbcli.model.model import Model
from gbcli.model.shap import Explainer, feature_columns
from gbcli.report.markup import BLUE, GREY, chart, label, row_axes
from gbcli.report.sampling import sample_mask, sample_note
from gbcli.runtime import draws

_MOST_FEATURES = 15
_MOST_COLOURS = 10


def feature_charts(model: Model, names: list[str], dataset: Dataset | None) -> Iterator[str]:
    """`names` are those of the features that the model uses."""
    if names:
        yield _importance(model, names)
    if names and dataset:
        yield _shap_summary(model, names, dataset)


def _top(scores: np.ndarray) -> tuple[np.ndarray, str]:
    note = f" The top {_MOST_FEATURES} of {scores.size:,} features." * (scores.size > _MOST_FEATURES)
    return np.argsort(-scores, kind="stable")[:_MOST_FEATURES], note


def _importance(model: Model, names: list[str]) -> str:
    columns = importance(model)
    if "gain" in columns:
        values, measure, caption = columns["gain"], "share of gain", "How much the splits on a feature cut the loss."
    else:
        values = columns["weight"] if "weight" in columns else ranking_scores(columns)
        measure = "weight" if "weight" in columns else "absolute weights, summed over the outputs"
        caption = "A weight depends on its feature's unit."
    top, note = _top(np.abs(values))
    axes = row_axes(measure, [names[at] for at in top])
    axes.barh(range(top.size), np.nan_to_num(values[top], posinf=0, neginf=0), color=BLUE, height=0.65)
    return chart("Importance", caption + note, axes)


def _shap_summary(model: Model, names: list[str], dataset: Dataset) -> str:
    explainer, sample = Explainer(model), dataset.select(sample_mask(dataset.rows))
    sizes = sum(map(explainer.total_sizes, sample.blocks), np.zeros(1)) / sample.rows
    top, note = _top(sizes.sum(axis=0))
    note += sample_note(dataset.rows)
    if model.outputs > 1:
        return _sizes_by_output(model, [names[at] for at in top], sizes[:, top], note)
    axes = row_axes("SHAP value", [names[at] for at in top])
    axes.axvline(0, color=GREY, linewidth=0.8)
    colours = ScalarMappable(cmap="plasma")
    ascending = np.sort(top)
    effects = np.hstack([explainer.effects(block, ascending) for block in sample.blocks])
    values = np.hstack([feature_columns(block, explainer.features[ascending]) for block in sample.blocks])
    for place, (at, row) in enumerate(zip(top, ascending.searchsorted(top), strict=True)):
        effect, value = effects[row], values[row]
        shade = np.full(value.size, np.nan) if explainer.features[at] in model.schema.categories else _quantiles(value)
        palette = colours.get_cmap().with_extremes(bad=GREY)
        axes.scatter(effect, place + _swarm(effect), s=7, c=palette(shade), linewidths=0, rasterized=True)
    bar = axes.figure.colorbar(colours, ax=axes, ticks=[0, 1], aspect=40, label="feature value")
    bar.set_ticklabels(["low", "high"])
    caption = "What a feature adds to each row's margin. Grey is a category or a gap."
    return chart("SHAP summary", caption + note, axes)


def _sizes_by_output(model: Model, names: list[str], sizes: np.ndarray, note: str) -> str:
    axes = row_axes("mean absolute SHAP value", names)
    if model.outputs > _MOST_COLOURS:
        axes.barh(range(len(names)), sizes.sum(axis=0), color=BLUE, height=0.65)
    else:
        stacked = zip(sizes, sizes.cumsum(axis=0) - sizes, strict=True)
        bars = [axes.barh(range(len(names)), size, left=left, height=0.65) for size, left in stacked]
        axes.legend(bars, list(map(label, model.output_names())), loc="lower right")
    axes.set_xlim(0, 1.05 * sizes.sum(axis=0).max() or 1)
    return chart("SHAP summary", "How far a feature moves the margins, summed over the outputs." + note, axes)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Each value's middle rank among those present, from 0 to 1."""
    present = np.sort(values[~np.isnan(values)])
    ranks = (present.searchsorted(values, "left") + present.searchsorted(values, "right")) / max(1, 2 * present.size)
    return np.where(np.isnan(values), np.nan, ranks)


def _swarm(effect: np.ndarray) -> np.ndarray:
    """Vertical offsets that spread the points more where they are denser."""
    bins = np.nan_to_num((effect - effect.min()) / (np.ptp(effect) or 1) * 40).astype(np.int64)
    counts = np.bincount(bins)
    return (draws.uniforms(draws.stream(0, "swarm"), effect.size) - 0.5) * 0.75 * np.sqrt(counts[bins] / counts.max())
