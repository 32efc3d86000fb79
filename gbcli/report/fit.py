"""Charts of predictions against labels, chosen by the task. Rows count by their weights, as in the metrics."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from gbcli.config.parameters import PARAMETERS
from gbcli.data.targets import Targets
from gbcli.model.model import Model
from gbcli.objectives.links import transform
from gbcli.report.markup import BLUE, GREY, chart, label, new_axes, panel, text
from gbcli.report.sampling import sample_mask, sample_note

_MOST_CLASSES = 12
_CALIBRATION_BINS = 10
_ROC_STEPS = 1000


def fit_charts(model: Model, targets: Targets, margin: np.ndarray) -> Iterator[str]:
    truth = targets.label.astype(np.float64)
    weight = np.ones(targets.rows) if targets.weight is None else targets.weight.astype(np.float64)
    link = "logistic" if model.objective == "binary:logitraw" else model.link
    predicted = transform(link, margin)
    if model.has_many_classes:
        yield _confusion(model.output_names(), truth.astype(np.int64), margin.argmax(axis=0), weight)
    elif model.objective.startswith("rank:"):
        yield _scores_by_grade(truth, margin[0])
    elif model.schema.label_kind == "binary" or link == "logistic":
        if 0 < truth @ weight < weight.sum():
            yield _roc(truth, margin[0], weight)
        if link == "logistic":
            yield _calibration(truth, predicted[0], weight)
        if np.isin(truth, (0, 1)).all():
            names = model.schema.classes or ("0", "1")
            yield _confusion(names, truth.astype(np.int64), (margin[0] > 0).astype(np.int64), weight)
    elif model.objective == "survival:cox" or targets.label_upper_bound is not None:
        yield _event_times(targets, predicted[0], margin[0])
    elif model.objective == "reg:quantileerror":
        levels = PARAMETERS["quantile_alpha"].kind.parse(model.parameters["quantile_alpha"])
        yield _coverage(levels, truth, predicted, weight)
    else:
        yield from _residuals(truth, predicted[0].astype(np.float64), weight)


def _unit_square(xlabel: str, ylabel: str) -> Axes:
    axes = new_axes(xlabel, ylabel)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    return axes


def _points(x: np.ndarray, y: np.ndarray, xlabel: str, ylabel: str) -> Axes:
    axes, shown = new_axes(xlabel, ylabel), sample_mask(x.size) if x.size else slice(None)
    axes.scatter(x[shown], y[shown], s=10, color=BLUE, alpha=0.5, linewidths=0, rasterized=True)
    return axes


def roc_points(truth: np.ndarray, score: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The false and the true positive rates, (2, points), with tied scores as one step."""
    step = np.unique(-score, return_inverse=True)[1] + 1
    rates = np.array([np.bincount(step, weight * share).cumsum() for share in (1 - truth, truth)])
    rates /= rates[:, -1:]
    # Keep the points on both sides of each short stretch of the curve.
    kept = rates.sum(axis=0).searchsorted(np.linspace(0, 2, _ROC_STEPS))
    return rates[:, np.unique(np.clip([*kept, *(kept - 1), step.max()], 0, step.max()))]


def _roc(truth: np.ndarray, score: np.ndarray, weight: np.ndarray) -> str:
    axes = _unit_square("false positive rate", "true positive rate")
    false, true = roc_points(truth, score, weight)
    axes.plot(false, true, color=BLUE)
    return chart("ROC curve", f"The area under it is {np.trapezoid(true, false):.3f}. The diagonal is chance.", axes)


def calibration_points(truth: np.ndarray, chance: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The mean prediction and the mean label, (2, bins), in bins of about equally many rows."""
    bins = np.quantile(chance, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS).searchsorted(chance)
    sums = np.array([np.bincount(bins, weight * values) for values in (chance, truth, 1)])
    return sums[:2, sums[2] > 0] / sums[2, sums[2] > 0]


def _calibration(truth: np.ndarray, chance: np.ndarray, weight: np.ndarray) -> str:
    axes = _unit_square("mean predicted probability", "share of positives")
    axes.plot(*calibration_points(truth, chance, weight), color=BLUE, marker="o", markersize=4)
    return chart("Calibration", "Each point is about a tenth of the rows. On the diagonal, the odds are right.", axes)


def _confusion(names: Sequence[str], truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> str:
    """Of many classes, the most common keep their own row and column."""
    if len(names) > _MOST_CLASSES:
        kept = np.sort(np.argsort(-np.bincount(truth, weight, len(names)), kind="stable")[: _MOST_CLASSES - 1])
        place = np.full(len(names), kept.size)
        place[kept] = np.arange(kept.size)
        names, truth, predicted = [*(names[at] for at in kept), "(others)"], place[truth], place[predicted]
    counts = np.bincount(truth * len(names) + predicted, weight, len(names) ** 2).reshape(len(names), -1)
    headings = [f'<th title="{text(name)}">{text(label(name))}</th>' for name in names]
    lines = [f"<tr><td></td>{''.join(headings)}</tr>"]
    for heading, row in zip(headings, counts, strict=True):
        cells = (
            f'<td style="background:{BLUE}{round(140 * count / (row.sum() or 1)):02x}">{_count(count)}</td>'
            for count in row
        )
        lines.append(f"<tr>{heading}{''.join(cells)}</tr>")
    caption = "Rows are the true classes, and columns the most likely ones by the model."
    return panel("Confusion matrix", caption, '<table class="matrix">\n' + "\n".join(lines) + "</table>")


def _count(count: float) -> str:
    return f"{count:,.0f}" if count >= 1000 else f"{count:.4g}"


def _residuals(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> Iterator[str]:
    residual = truth - predicted
    axes = _points(predicted, residual, "prediction", "label \u2212 prediction")
    axes.axhline(0, color=GREY, linestyle="--", linewidth=1)
    yield chart("Residuals", "A trend or a funnel is something that the model misses." + sample_note(truth.size), axes)
    axes, is_finite = new_axes("label \u2212 prediction", "rows"), np.isfinite(residual)
    axes.hist(residual[is_finite], 40, weights=weight[is_finite], color=BLUE)
    yield chart("Distribution of residuals", "Over all rows.", axes)


def _coverage(levels: Sequence[float], truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> str:
    axes = _unit_square("quantile", "share of labels at or below the prediction")
    axes.plot(levels, [np.average(truth <= row, weights=weight) for row in predicted], color=BLUE, marker="o")
    return chart("Coverage", "On the diagonal, each predicted quantile covers the share that it should.", axes)


def _scores_by_grade(truth: np.ndarray, score: np.ndarray) -> str:
    grades, caption = np.unique(truth), "More relevant rows should score higher."
    if grades.size > _MOST_CLASSES:
        axes, caption = _points(truth, score, "label", "score"), caption + sample_note(truth.size)
    else:
        axes, names = new_axes("label", "score"), [f"{grade:g}" for grade in grades]
        scores = [score[truth == grade] for grade in grades]
        axes.boxplot(scores, tick_labels=names, showfliers=False, medianprops={"color": BLUE, "linewidth": 2})
    return chart("Scores by relevance", caption, axes)


def _event_times(targets: Targets, predicted: np.ndarray, margin: np.ndarray) -> str:
    """Cox labels are negative where they are censored, and bounds differ."""
    if targets.label_upper_bound is None:
        observed, values, meaning = targets.label > 0, margin, "log hazard ratio"
    else:
        observed, values, meaning = targets.label == targets.label_upper_bound, predicted, "predicted time"
    axes = _points(values[observed], targets.label[observed], meaning, "observed time")
    return chart("Event times", "Censored rows are left out." + sample_note(int(observed.sum())), axes)
