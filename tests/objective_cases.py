"""A small learning problem for each objective, in gbcli's form and in XGBoost's."""

from typing import NamedTuple

import numpy as np
import pytest
import xgboost

from gbcli.config.loading import make_config
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets
from gbcli.metrics.scoring import SetScorer
from gbcli.metrics.table import make_metrics
from gbcli.objectives.table import OBJECTIVES, label_rule, make_objective

CLASSES = 4
XGBOOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])

_REQUIRED = {"reg:quantileerror": {"quantile_alpha": [0.1, 0.5, 0.8]}}
_VARIATIONS = [
    ("binary:logistic", {"scale_pos_weight": 3}),
    ("reg:squarederror", {"scale_pos_weight": 3}),
    ("reg:pseudohubererror", {"huber_slope": 2.5}),
    ("reg:quantileerror", {"quantile_alpha": [0.7]}),
    ("reg:tweedie", {"tweedie_variance_power": 1.2}),
    ("count:poisson", {"max_delta_step": 0.2}),
    ("survival:aft", {"aft_loss_distribution": "logistic", "aft_loss_distribution_scale": 0.7}),
    ("survival:aft", {"aft_loss_distribution": "extreme", "aft_loss_distribution_scale": 1.3}),
    ("rank:ndcg", {"lambdarank_num_pair_per_sample": 5, "ndcg_exp_gain": False}),
    ("rank:ndcg", {"lambdarank_normalization": False, "lambdarank_score_normalization": False}),
    ("rank:map", {"lambdarank_num_pair_per_sample": 1000}),
]

# Every entry of the table, and then the parameters that change one.
SETTINGS = [{"objective": name, **_REQUIRED.get(name, {})} for name in OBJECTIVES]
SETTINGS += [{"objective": name, **parameters} for name, parameters in _VARIATIONS]
every_setting = pytest.mark.parametrize(
    "settings", SETTINGS, ids=lambda settings: "-".join(map(str, settings.values()))
)


class Problem(NamedTuple):
    features: np.ndarray  # (rows, features), with few distinct values and some missing
    targets: Targets

    def matrix(self, margin=None):
        targets = self.targets
        matrix = xgboost.DMatrix(self.features, base_margin=None if margin is None else margin.T)
        if targets.label_upper_bound is None:
            matrix.set_label(targets.label)
        else:
            matrix.set_info(label_lower_bound=targets.label, label_upper_bound=targets.label_upper_bound)
        if targets.groups:
            matrix.set_group(np.diff(targets.groups.starts))
        if targets.weight is not None:
            matrix.set_weight(targets.weight[targets.groups.starts[:-1]] if targets.groups else targets.weight)
        return matrix


def make_problem(objective, weighted=False, rows=600, seed=0):
    random = np.random.default_rng(seed)
    features = np.round(random.normal(size=(rows, 5)), 1).astype(np.float32)
    signal = 0.6 * features[:, 0] - 0.4 * features[:, 1] * (features[:, 2] > 0) + 0.4 * random.normal(size=rows)
    features[random.random(features.shape) < 0.05] = np.nan
    weight = random.uniform(0.2, 2, rows).astype(np.float32) if weighted else None
    columns = {}
    if objective.startswith("rank:"):
        columns["group"] = np.cumsum((random.random(rows) < 0.03) | np.isin(np.arange(rows), (1, 3)))
        weight = weight[columns["group"]] if weighted else None
    if objective.startswith("binary:") or objective == "rank:map":
        label = signal > 0.3
    elif objective.startswith(("multi:", "rank:")):
        label = np.digitize(signal, [-0.4, 0.3, 0.9])
    elif objective == "reg:logistic":
        label = 1 / (1 + np.exp(-2 * signal))
    elif objective in ("count:poisson", "reg:tweedie", "reg:squarederror"):
        label = random.poisson(np.exp(signal))
    elif objective == "survival:cox":
        label = np.ceil(10 * np.exp(-signal)) * random.choice([1, 1, -1], rows)
    elif objective == "survival:aft":
        time, censoring = np.exp(signal), random.integers(4, size=rows)
        label = np.where(censoring == 1, 0, time)
        columns["label_upper_bound"] = np.choose(censoring, [time, time, 2 * time, np.inf]).astype(np.float32)
    else:
        label = np.exp(signal)
    return Problem(features, Targets(label.astype(np.float32), weight, **columns))


def build_objective(classes=CLASSES, **settings):
    config = make_config(**settings)
    kind = label_rule(config).kind
    spellings = tuple(map(str, range({"classes": classes, "binary": 2}.get(kind, 0))))
    return make_objective(config, Schema(5, label_kind=kind, classes=spellings))


def gradients_of(objective, margin, targets, round_number=0):
    out = np.full((*margin.shape, 2), np.nan, np.float32)
    objective.write_gradients(np.ascontiguousarray(margin, np.float32), targets, round_number, out)
    return out


def random_margin(objective, rows, seed=1):
    margin = np.random.default_rng(seed).normal(0, 0.7, (objective.outputs, rows)).astype(np.float32)
    return np.abs(margin) if objective.name == "reg:squaredlogerror" else margin


def xgboost_parameters(settings):
    """Skips the test where the installed XGBoost defines the objective differently."""
    if settings["objective"] in ("reg:absoluteerror", "reg:quantileerror") and XGBOOST_VERSION < (3, 4):
        pytest.skip("XGBoost redefined this objective in 3.4")
    classes = {"num_class": CLASSES} if settings["objective"].startswith("multi:") else {}
    return {"nthread": 1, "verbosity": 0, **classes, **settings}


def xgboost_predictions(booster, matrix, **options):
    return booster.predict(matrix, **options).reshape(matrix.num_row(), -1).T


def score(objective, targets, margin):
    """The value of the one metric that the objective's config names."""
    scorer = SetScorer(make_metrics(objective.config, objective), objective, targets, "test")
    ((_, value),) = scorer.score(np.ascontiguousarray(np.atleast_2d(margin), np.float32))
    return value
