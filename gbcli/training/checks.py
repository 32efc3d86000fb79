"""What can be said about a training config before any data is read."""

from gbcli.config.parameters import DART, LINEAR, PARAMETERS, TREES, Config, keys_of
from gbcli.gpu.support import require_device
from gbcli.metrics.table import check_metric_names
from gbcli.runtime import ranks
from gbcli.runtime.notices import notice
from gbcli.trees.panels import MOST_SPARSE_BINS

_TREE_UPDATERS = {"refresh", "prune"}
_LINEAR_UPDATERS = {"shotgun", "coord_descent"}


def check_training_config(config: Config) -> None:
    if not config.data:
        raise config.error("data", "no training data: set data=FILE, or name a config that does")
    check_metric_names(config)
    (_check_linear if config.booster == "gblinear" else _check_trees)(config)
    if ranks.count() > 1:
        _check_ranks(config)
    if config.refit and not config.holdout:
        raise config.error("refit", "refit trains again with the holdout put back, so it needs a holdout")
    if config.holdout and "holdout" in (config.watchlist or ()):
        raise config.error("watchlist", "the watchlist name 'holdout' is taken by the rows that holdout sets aside")
    streams = [paths for paths in {config.data, *(config.watchlist or {}).values()} if "-" in paths]
    if len(streams) + (config.model_in == "-") > 1:
        raise config.error("data", "standard input can be read only once")
    require_device(config)


def _check_ranks(config: Config) -> None:
    refused = {
        "booster": config.booster == "gblinear",
        "tree_method": config.tree_method in ("exact", "approx"),
        "process_type": config.process_type == "update",
        "objective": config.objective == "survival:cox",
        "device": config.device != "cpu",
        "max_bin": config.max_bin > MOST_SPARSE_BINS,
    }
    for key in (key for key, is_refused in refused.items() if is_refused):
        raise config.error(key, f"{key}={getattr(config, key)} does not run under MPI; run it as one process")


def _note_unused(config: Config, keys: list[str], reason: str) -> None:
    unused = [key for key in keys if getattr(config, key) != PARAMETERS[key].default]
    if unused:
        notice(f"{reason} has no use for {', '.join(unused)}")


def _check_linear(config: Config) -> None:
    for key in ("monotone_constraints", "interaction_constraints"):
        if getattr(config, key):
            raise config.error(key, f"gblinear cannot honour {key}")
    if config.process_type == "update":
        raise config.error("process_type", "process_type=update is for trees, not gblinear")
    if len(config.updater) > 1 or set(config.updater) - _LINEAR_UPDATERS:
        raise config.error("updater", "gblinear's updater is shotgun or coord_descent")
    if config.updater != ("coord_descent",) and config.feature_selector not in ("cyclic", "shuffle"):
        raise config.error(
            "feature_selector", f"feature_selector={config.feature_selector} needs updater=coord_descent"
        )
    if unused := [key for key in keys_of(TREES, DART) if config.given(key)]:
        notice(f"gblinear has no use for {', '.join(unused)}")


def _check_trees(config: Config) -> None:
    if unused := [key for key in keys_of(LINEAR) if config.given(key)]:
        notice(f"{config.booster} has no use for {', '.join(unused)}")
    if config.tree_method == "exact":
        _note_unused(config, ["max_bin", "max_leaves", "grow_policy"], "tree_method=exact")
    if set(config.updater) & _LINEAR_UPDATERS:
        raise config.error("updater", f"updater={config.updater[0]} needs booster=gblinear")
    if config.process_type == "update":
        if not config.model_in or not config.updater or set(config.updater) - _TREE_UPDATERS:
            raise config.error(
                "process_type", "process_type=update needs model_in, and updater set to refresh, prune or both"
            )
        if config.drops_trees:
            raise config.error("process_type", "process_type=update cannot drop trees")
    elif "refresh" in config.updater or config.updater == ("prune",):
        raise config.error("updater", "refresh and prune work on the trees of model_in, with process_type=update")
