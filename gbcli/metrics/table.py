"""Metrics by name. A number rides in the name after `@`, as in `error@0.7`."""

import math

from gbcli.config.parameters import Config
from gbcli.metrics import curves, decisions, losses, multiclass, ranking, survival
from gbcli.metrics.custom import CustomMetric
from gbcli.metrics.metric import Metric
from gbcli.objectives.objective import Objective
from gbcli.objectives.user_code import UserFunction, names_function
from gbcli.runtime.errors import did_you_mean

METRICS: dict[str, type[Metric]] = {
    "rmse": losses.RootMeanSquaredError,
    "rmsle": losses.RootMeanSquaredLogError,
    "mae": losses.MeanAbsoluteError,
    "mape": losses.MeanAbsolutePercentageError,
    "mphe": losses.MeanPseudoHuberError,
    "quantile": losses.QuantileLoss,
    "poisson-nloglik": losses.PoissonLikelihood,
    "gamma-nloglik": losses.GammaLikelihood,
    "gamma-deviance": losses.GammaDeviance,
    "tweedie-nloglik": losses.TweedieLikelihood,
    "logloss": losses.LogLoss,
    "error": decisions.Error,
    "precision": decisions.Precision,
    "recall": decisions.Recall,
    "f1": decisions.F1,
    "auc": curves.RocArea,
    "aucpr": curves.PrecisionArea,
    "ams": curves.MedianSignificance,
    "mlogloss": multiclass.ClassLogLoss,
    "merror": multiclass.ClassError,
    "ndcg": ranking.Ndcg,
    "ndcg-": ranking.Ndcg,
    "map": ranking.MeanAveragePrecision,
    "map-": ranking.MeanAveragePrecision,
    "pre": ranking.PrecisionAtCutoff,
    "pre-": ranking.PrecisionAtCutoff,
    "cox-nloglik": survival.CoxLikelihood,
    "aft-nloglik": survival.FailureTimeLikelihood,
    "interval-regression-accuracy": survival.IntervalAccuracy,
}


def check_metric_names(config: Config) -> None:
    for name in config.eval_metric:
        if names_function(name):
            UserFunction(config, "eval_metric", name)
        else:
            _parse(name, config)


def make_metrics(config: Config, objective: Objective) -> list[Metric]:
    """The metrics that `config` names, or else the objective's own."""
    names = config.eval_metric
    if not names and objective.default_metric and not config.disable_default_eval_metric:
        names = (objective.default_metric,)
    metrics = [_build(name, config, objective) for name in dict.fromkeys(names)]
    if len({metric.name for metric in metrics}) < len(metrics):
        raise config.error("eval_metric", "two metrics have the same name; rename your function")
    return metrics


def _parse(name: str, config: Config) -> tuple[type[Metric], float | None]:
    """`ndcg@5-` is the entry `ndcg-` with the argument 5."""
    stem, at, text = name.removesuffix("-").partition("@")
    kind = METRICS.get(stem + "-" * name.endswith("-"))
    if kind is None:
        hint = did_you_mean(stem, METRICS)
        raise config.error(
            "eval_metric", f"unknown metric '{name}'.{hint} The choices are {', '.join(METRICS)} and file.py:function."
        )
    if not at and not (kind.takes and kind.takes.required):
        return kind, None
    if kind.takes is None:
        raise config.error("eval_metric", f"the metric {stem} takes nothing after @")
    try:
        argument = float(text)
    except ValueError:
        argument = math.nan
    if not (abs(argument) < 3.4e38 and kind.takes.accepts(argument)):
        raise config.error("eval_metric", f"in the metric '{name}', {stem} needs @ and then {kind.takes.description}")
    return kind, argument


def _build(name: str, config: Config, objective: Objective) -> Metric:
    if names_function(name):
        return CustomMetric(UserFunction(config, "eval_metric", name), objective)
    kind, argument = _parse(name, config)
    metric = kind(name, argument, objective)
    reason = _misfit(metric, objective)
    if reason:
        suggestion = f"; its own metric is {objective.default_metric}" if objective.default_metric else ""
        raise config.error(
            "eval_metric", f"the metric {name} does not fit the objective {objective.name}: {reason}{suggestion}"
        )
    return metric


def _misfit(metric: Metric, objective: Objective) -> str | None:
    labels = objective.label_rule.kind
    if metric.needs_bounds != (labels == "bounds"):
        return "it needs the two bounds of a survival time" if metric.needs_bounds else "it needs a single label"
    if metric.outputs == "classes" and labels != "classes":
        return "it needs a prediction for each class"
    if objective.outputs > 1 and (metric.outputs == "one" or (metric.outputs != "any" and labels != "classes")):
        return f"it needs one prediction a row, not {objective.outputs}"
    if metric.needs_probabilities:
        wanted = "softmax" if labels == "classes" else "logistic"
        if objective.name == "custom" and objective.link != wanted:
            return f"it needs probabilities, so set link={wanted}"
        if objective.name.startswith(("rank:", "survival:")):
            return "it needs probabilities"
    return None
