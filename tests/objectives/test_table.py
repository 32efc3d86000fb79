"""Choosing an objective, and what each refuses."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from objective_cases import build_objective, gradients_of, make_problem

from gbcli.config.loading import make_config
from gbcli.data.schema import Schema
from gbcli.data.targets import Targets
from gbcli.objectives.table import label_rule, make_objective
from gbcli.runtime.errors import ConfigError, DataError, GbcliError


@pytest.mark.parametrize(
    ("settings", "label_kind", "name"),
    [
        ({}, "number", "reg:squarederror"),
        ({}, "binary", "binary:logistic"),
        ({}, "classes", "multi:softprob"),
        ({"num_class": 3}, "classes", "multi:softmax"),
        ({"label_lower_bound": "a", "label_upper_bound": "b"}, "bounds", "survival:aft"),
    ],
)
def test_without_an_objective_the_labels_choose(settings, label_kind, name, caplog):
    config = make_config(**settings)
    assert (label_rule(config) is None) == (not settings)
    with caplog.at_level(logging.INFO, "gbcli"):
        assert make_objective(config, Schema(1, label_kind=label_kind, classes=("a", "b", "c"))).name == name
    assert name in caplog.text


def test_the_former_name_gives_the_present_one():
    assert build_objective(objective="reg:linear").name == "reg:squarederror"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "binary:logistc"}, "Did you mean 'binary:logistic'"),
        ({"objective": "zzz"}, "The choices are reg:squarederror, "),
        ({"objective": "reg:quantileerror"}, "needs quantile_alpha"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1]}, "ascending"),
        ({"objective": "binary:logistic", "base_score": 1.5}, "from 0 to 1"),
        ({"objective": "count:poisson", "base_score": 0}, "above 0"),
        ({"objective": "binary:logistic", "num_class": 3}, "needs multi:softprob"),
        ({"objective": "reg:squarederror", "link": "exp"}, "your own objective"),
        ({"objective": "reg:gamma", "label_lower_bound": "a"}, "are for survival:aft"),
    ],
)
def test_bad_parameters_are_refused_before_any_data(settings, message):
    with pytest.raises(ConfigError, match=message):
        label_rule(make_config(**settings))


ONES = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("name", "targets", "message"),
    [
        ("rank:ndcg", Targets(ONES), "no groups"),
        ("reg:squarederror", Targets(ONES, exposure=ONES), "log link"),
        ("multi:softmax", Targets(ONES, base_margin=ONES[None]), "each of the 4 outputs"),
        ("reg:squarederror", Targets(ONES, 0 * ONES), "weight of 0"),
        ("survival:cox", Targets(-ONES), "at least one event"),
        ("survival:aft", Targets(ONES), "label_upper_bound"),
        ("survival:aft", Targets(0 * ONES, label_upper_bound=0 * ONES), "above 0"),
    ],
)
def test_unfit_training_sets_are_refused(name, targets, message):
    with pytest.raises(GbcliError, match=message):
        build_objective(objective=name).check(targets)


def test_one_class_is_refused_by_softmax():
    with pytest.raises(DataError, match="at least two classes"):
        build_objective(1, objective="multi:softprob").check(Targets(0 * ONES))


def test_a_given_base_score_is_broadcast_or_refused():
    assert build_objective(objective="multi:softmax", base_score=2).base_score(Targets(ONES)).tolist() == [2] * 4
    with pytest.raises(ConfigError, match="each of the 4 outputs, not 2"):
        build_objective(objective="multi:softmax", base_score=[1, 2]).base_score(Targets(ONES))


@pytest.mark.parametrize("name", ["binary:logistic", "count:poisson", "reg:tweedie", "reg:absoluteerror"])
def test_labels_that_are_all_zero_give_a_finite_start(name):
    objective = build_objective(objective=name)
    intercept = objective.intercept(objective.base_score(Targets(0 * ONES)))
    assert np.isfinite(gradients_of(objective, intercept[:, None] * ONES, Targets(0 * ONES))).all()


@pytest.mark.parametrize("name", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_with_exposure_the_intercept_is_still_the_best_constant(name):
    objective, targets = build_objective(objective=name), make_problem(name, weighted=True).targets
    targets = replace(targets, exposure=np.geomspace(0.1, 50, targets.rows, dtype=np.float32))
    margin = objective.intercept(objective.base_score(targets))[:, None] + np.log(targets.exposure)
    gradient, hessian = gradients_of(objective, margin, targets)[0].sum(axis=0, dtype=np.float64)
    assert abs(gradient / hessian) < 1e-6
