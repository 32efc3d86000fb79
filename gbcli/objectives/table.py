"""Objectives by name."""

from gbcli.config.parameters import Config
from gbcli.data.schema import Schema
from gbcli.data.targets import LabelRule
from gbcli.objectives import classification, cox, failure_time, quantiles, ranking, regression
from gbcli.objectives.custom import Custom
from gbcli.objectives.objective import Objective
from gbcli.objectives.user_code import names_function
from gbcli.runtime.errors import did_you_mean
from gbcli.runtime.notices import notice

OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        regression.SquaredError,
        regression.SquaredLogError,
        regression.PseudoHuber,
        quantiles.AbsoluteError,
        quantiles.QuantileError,
        regression.Poisson,
        regression.Gamma,
        regression.Tweedie,
        classification.LogisticRegression,
        classification.BinaryLogistic,
        classification.LogitRaw,
        classification.Hinge,
        classification.SoftMax,
        classification.SoftProb,
        ranking.Pairwise,
        ranking.Ndcg,
        ranking.AveragePrecision,
        cox.Cox,
        failure_time.AcceleratedFailureTime,
    )
}

_FORMER_NAMES = {"reg:linear": "reg:squarederror"}
_BY_LABEL_KIND = {
    "number": "reg:squarederror",
    "binary": "binary:logistic",
    "classes": "multi:softprob",
    "bounds": "survival:aft",
}


def label_rule(config: Config) -> LabelRule | None:
    """What the labels must be, or None if they are to choose the objective. Checks all that can be without data."""
    name = _named_or_implied(config)
    return None if name is None else _build(name, config, config.num_class).label_rule


def make_objective(config: Config, schema: Schema) -> Objective:
    objective = _build(_named_or_implied(config) or _BY_LABEL_KIND[schema.label_kind], config, len(schema.classes))
    if config.objective is None:
        notice(f"no objective is set; using {objective.name}")
    if config.scale_pos_weight != 1 and not getattr(objective, "scales_positives", False):
        notice(f"scale_pos_weight has no effect on {objective.name}; a weight column does")
    return objective


def _named_or_implied(config: Config) -> str | None:
    if config.objective is not None:
        return _FORMER_NAMES.get(config.objective, config.objective)
    if config.num_class > 1:
        return "multi:softmax"
    return "survival:aft" if _has_bounds(config) else None


def _has_bounds(config: Config) -> bool:
    return config.label_lower_bound is not None or config.label_upper_bound is not None


def _build(name: str, config: Config, classes: int) -> Objective:
    kind = Custom if name == Custom.name or names_function(name) else OBJECTIVES.get(name)
    if kind is None:
        hint = did_you_mean(name, OBJECTIVES)
        raise config.error(
            "objective",
            f"unknown objective '{name}'.{hint} The choices are {', '.join(OBJECTIVES)} and file.py:function.",
        )
    objective = kind(config, classes)
    labels = objective.label_rule.kind
    if config.link not in (None, objective.link):
        raise config.error("link", f"link is for your own objective; {name} has its own")
    if labels != "classes" and config.num_class > (2 if labels == "binary" else 1):
        raise config.error(
            "num_class", f"num_class={config.num_class} needs multi:softprob or multi:softmax, not {name}"
        )
    if labels != "bounds" and _has_bounds(config):
        raise config.error("objective", f"label_lower_bound and label_upper_bound are for survival:aft, not {name}")
    objective.check_base_score()
    return objective
