"""Names, refusals, edges, and the values that differ from XGBoost's on purpose."""

import math

import numpy as np
import pytest
from objective_cases import build_objective, score

from gbcli.config.loading import make_config
from gbcli.data.targets import Targets
from gbcli.metrics.table import check_metric_names, make_metrics
from gbcli.runtime.errors import ConfigError, DataError

pytestmark = pytest.mark.kernels


def value(objective, metric, label, margin, weight=None, group=None):
    targets = Targets(np.float32(label), weight and np.float32(weight), group=group and np.array(group))
    return score(build_objective(objective=objective, eval_metric=metric), targets, margin)


def names(**settings):
    objective = build_objective(objective="binary:logistic", **settings)
    return [metric.name for metric in make_metrics(objective.config, objective)]


def test_defaults_and_duplicates():
    assert names() == ["logloss"]
    assert names(disable_default_eval_metric=True) == []
    assert names(eval_metric=["auc", "error@0.7", "auc"]) == ["auc", "error@0.7"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("loglos", "Did you mean 'logloss'"),
        ("auc-", "unknown metric"),
        ("rmse@3", "takes nothing"),
        ("ams", "share of rows"),
        ("ndcg@0", "cut-off"),
        ("map@2.5", "cut-off"),
        ("error@high", "a threshold"),
        ("error@nan", "a threshold"),
        ("tweedie-nloglik@2", "below 2"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(ConfigError, match=message):
        check_metric_names(make_config(eval_metric=name))


@pytest.mark.parametrize(
    ("objective", "metric", "message"),
    [
        ("multi:softmax", "logloss", "one prediction a row, not 4; its own metric is mlogloss"),
        ("binary:logistic", "merror", "for each class"),
        ("rank:ndcg", "logloss", "needs probabilities"),
        ("survival:aft", "rmse", "single label"),
        ("reg:gamma", "aft-nloglik", "two bounds"),
        ("reg:gamma", "cox-nloglik", "survival:cox"),
        ("reg:gamma", "quantile", "quantile_alpha"),
    ],
)
def test_a_metric_that_does_not_fit_the_objective(objective, metric, message):
    with pytest.raises(ConfigError, match=message):
        value(objective, metric, [1], [0])


def test_sets_that_cannot_be_scored():
    with pytest.raises(DataError, match="auc needs labels from 0 to 1, and the set 'test' has the label 3"):
        value("reg:squarederror", "auc", [0, 3], [0, 1])
    with pytest.raises(DataError, match="of a known class"):
        value("multi:softprob", "merror", [4], np.zeros((4, 1)))
    with pytest.raises(DataError, match="ndcg_exp_gain=false"):
        value("rank:pairwise", "ndcg", [0, 40], [0, 1], group=[0, 0])
    with pytest.raises(DataError, match="weight of 0"):
        value("reg:squarederror", "rmse", [0, 1], [0, 1], weight=[0, 0])
    for metric in ("ndcg", "auc"):
        with pytest.raises(DataError, match="has no groups"):
            value("rank:ndcg", metric, [0, 1], [0, 1])


@pytest.mark.parametrize("metric", ["auc", "aucpr"])
def test_areas_with_one_class_are_not_numbers(metric):
    assert math.isnan(value("binary:logistic", metric, [1, 1], [0, 1]))
    assert math.isnan(value("binary:logistic", metric, [0, 0], [0, 1]))


def test_auc_by_hand():
    assert value("binary:logitraw", "auc", [0, 1, 0, 1], [-1, -0.0, 0.0, 2]) == 3.5 / 4
    assert value("binary:logistic", "auc", [0, 1, 0, 1], [-200, -200, 200, 1]) == 1.5 / 4
    assert value("multi:softprob", "auc", [0, 2], np.eye(4)[:, [0, 2]]) == 1


def test_a_bare_ndcg_or_map_covers_the_whole_list():
    label, margin = np.arange(50) == 39, -np.arange(50)
    assert value("rank:ndcg", "ndcg", label, margin, group=[0] * 50) == pytest.approx(1 / math.log2(41))
    assert value("binary:logistic", "map", label, margin) == pytest.approx(1 / 40)


def test_ndcg_weights_a_group_with_nothing_relevant_like_the_rest():
    arguments = [0, 0, 1, 0], [0, 1, 0, 1], [3, 3, 1, 1], [7, 7, 8, 8]
    assert value("rank:ndcg", "ndcg@1", *arguments) == 0.75
    assert value("rank:ndcg", "ndcg@1-", *arguments) == 0


@pytest.mark.parametrize("metric", ["logloss", "error"])
def test_logitraw_is_scored_as_the_classifier_it_is(metric):
    arguments = metric, [0, 1, 1], [-2, 0.3, 4]
    assert value("binary:logitraw", *arguments) == value("binary:logistic", *arguments)


def test_ties_and_certainty():
    assert value("binary:logistic", "error", [0], [0]) == 0
    assert value("multi:softmax", "merror", [0, 1, 2, 3], np.zeros((4, 4))) == 0.75
    assert value("binary:logistic", "logloss", [0], [500]) == pytest.approx(-math.log(1e-16))
    assert value("binary:logistic", "precision", [1], [-1]) == 0


def test_tweedie_at_a_power_of_one_is_poissons():
    assert value("reg:tweedie", "tweedie-nloglik@1", [3], [1]) == pytest.approx(math.e - 3, rel=1e-5)
