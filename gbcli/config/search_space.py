"""The `tune` table: for each parameter, a list of values or a range."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gbcli.config import kinds
from gbcli.config.parameters import CANONICAL_NAMES, LEARNING_GROUPS, PARAMETERS, Config, keys_of
from gbcli.runtime.errors import did_you_mean

# These change the labels, the folds or the meaning of the score, so trials that differ in them cannot be compared.
_FIXED = {
    "objective", "link", "eval_metric", "disable_default_eval_metric", "num_class", "seed", "quantile_alpha",
    "process_type", "ndcg_exp_gain",
}  # fmt: skip
_TUNABLE = {"num_round", *keys_of(*LEARNING_GROUPS)} - _FIXED


class Range(NamedTuple):
    """Both ends are included. They are whole numbers if the parameter is."""

    low: Any
    high: Any
    log: bool
    step: Any


Space = dict[str, list[Any] | Range]


def search_space(config: Config) -> Space:
    """The table by canonical names, with every value checked."""
    if not config.tune:
        raise config.error("tune", "there is nothing to tune; list some values, as in 'tune.max_depth=[4,6,8]'")
    space: Space = {}
    for key, value in config.tune.items():
        name = CANONICAL_NAMES.get(key)
        try:
            if name is None:
                raise kinds.Invalid(f"is not a parameter.{did_you_mean(key, CANONICAL_NAMES)}")
            if name not in _TUNABLE:
                raise kinds.Invalid("cannot be tuned: all trials must have the same data, folds and metric")
            if name in space:
                raise kinds.Invalid(f"is another name for {name}, which is already in the table")
            if _shapes_the_metric(name, config):
                raise kinds.Invalid("changes the metric as well; end eval_metric with one that it does not change")
            kind = PARAMETERS[name].kind
            space[name] = _range(kind, value) if isinstance(value, Mapping) else _choices(kind, value)
        except kinds.Invalid as problem:
            raise config.error("tune", f"tune.{key} {problem}") from None
    return space


def _shapes_the_metric(name: str, config: Config) -> bool:
    if name == "huber_slope":
        return config.eval_metric[-1:] in ((), ("mphe",))
    return name == "tweedie_variance_power" and not config.eval_metric


def _choices(kind: kinds.Kind, value: Any) -> list[Any]:
    choices = {kinds.show(item): item for item in map(kind.parse, kinds.items(value))}
    if not choices:
        raise kinds.Invalid("has no values")
    return list(choices.values())


def _range(kind: kinds.Kind, table: Mapping[str, Any]) -> Range:
    if not {"low", "high"} <= table.keys() <= set(Range._fields):
        raise kinds.Invalid("must be a list, or a range with low and high, and optionally log or step")
    low, high, log = kind.parse(table["low"]), kind.parse(table["high"]), kinds.FLAG.parse(table.get("log", False))
    if type(low) not in (int, float):
        raise kinds.Invalid("takes a list of values, not a range")
    step = (
        (kinds.integer(1) if isinstance(low, int) else kinds.POSITIVE).parse(table["step"]) if "step" in table else None
    )
    if low >= high:
        raise kinds.Invalid("must have low below high")
    if log and (low <= 0 or step):
        raise kinds.Invalid("with log = true needs low above 0, and no step")
    return Range(low, high, log, step)
