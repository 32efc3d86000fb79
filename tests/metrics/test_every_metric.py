"""Properties of every entry in the table of metrics."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from objective_cases import build_objective, make_problem, random_margin, score, xgboost_parameters
from sklearn import metrics as sklearn_metrics

from gbcli.metrics.table import METRICS, make_metrics
from gbcli.runtime.threads import use_threads

pytestmark = pytest.mark.kernels

RETRIEVAL = {
    "precision": sklearn_metrics.precision_score,
    "recall": sklearn_metrics.recall_score,
    "f1": sklearn_metrics.f1_score,
}
BY_OBJECTIVE = [
    ({"objective": "reg:gamma"}, "rmse rmsle mae mape gamma-nloglik gamma-deviance"),
    ({"objective": "reg:pseudohubererror", "huber_slope": 0.6}, "mphe"),
    ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.6]}, "quantile"),
    ({"objective": "count:poisson"}, "poisson-nloglik tweedie-nloglik@1.3"),
    ({"objective": "binary:logistic"}, "logloss error error@0.6 auc aucpr ams@0.15 ams@0 precision recall@0.4 f1@0.6"),
    ({"objective": "binary:logitraw"}, "auc aucpr error@-0.2"),
    ({"objective": "reg:logistic"}, "logloss error auc"),
    ({"objective": "multi:softprob"}, "mlogloss merror auc aucpr"),
    ({"objective": "multi:softmax"}, "mlogloss merror"),
    ({"objective": "rank:ndcg"}, "ndcg@32 ndcg@3 ndcg ndcg- ndcg@5- auc"),
    ({"objective": "rank:ndcg", "ndcg_exp_gain": False}, "ndcg@10-"),
    ({"objective": "rank:map"}, "map map- map@4 map@4- pre@1 pre@20 pre@5- auc aucpr"),
    ({"objective": "survival:cox"}, "cox-nloglik"),
    ({"objective": "survival:aft"}, "aft-nloglik interval-regression-accuracy"),
    ({"objective": "survival:aft", "aft_loss_distribution": "logistic"}, "aft-nloglik"),
    (
        {"objective": "survival:aft", "aft_loss_distribution": "extreme", "aft_loss_distribution_scale": 2},
        "aft-nloglik",
    ),
]
CASES = [settings | {"eval_metric": name} for settings, names in BY_OBJECTIVE for name in names.split()]
every_case = pytest.mark.parametrize("settings", CASES, ids=lambda settings: "-".join(map(str, settings.values())))


def test_the_cases_cover_the_table():
    names = [case["eval_metric"] for case in CASES]
    assert {name.removesuffix("-").partition("@")[0] + "-" * name.endswith("-") for name in names} == set(METRICS)


def xgboost_score(settings, problem, margin):
    name, matrix, log = settings["eval_metric"], problem.matrix(margin), {}
    if name.removesuffix("-") in ("ndcg", "map"):  # XGBoost would stop at 32
        name = name.removesuffix("-") + "@1000" + "-" * name.endswith("-")
    parameters = xgboost_parameters(settings | {"eval_metric": name, "eta": 0})
    xgboost.train(parameters, matrix, 1, evals=[(matrix, "a")], evals_result=log, verbose_eval=False)
    ((value,),) = log["a"].values()
    return value


@every_case
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_value_is_xgboosts(settings, weighted):
    objective, problem = build_objective(**settings), make_problem(settings["objective"], weighted)
    name, targets = settings["eval_metric"], problem.targets
    margin = np.round(random_margin(objective, targets.rows) + 0.3 * np.clip(targets.label, 0, 2), 1)
    if name.startswith("ndcg") and weighted and not name.endswith("-"):  # XGBoost does not weight the empty groups
        label = targets.label.copy()
        label[targets.groups.starts[:-1]] = 1
        problem = problem._replace(targets=replace(targets, label=label))
    if name.startswith("ams@0.") or (objective.name == "multi:softprob" and name.startswith("auc")):
        margin = random_margin(objective, targets.rows)  # without ties, which rounding or the sort would settle
    stem, _, threshold = name.partition("@")
    if stem in RETRIEVAL:
        decisions = 1 / (1 + np.exp(-margin[0])) > float(threshold or 0.5)
        expected = RETRIEVAL[stem](targets.label, decisions, sample_weight=targets.weight)
    else:
        expected = xgboost_score(settings, problem, margin)
    assert score(objective, problem.targets, margin) == pytest.approx(expected, rel=3e-6)


@every_case
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_threads_and_row_order_change_no_bit(settings, weighted):
    objective = build_objective(**settings)
    targets = make_problem(settings["objective"], weighted, rows=35_000).targets
    margin = random_margin(objective, targets.rows)
    random = np.random.default_rng(4)
    order = random.permutation(targets.rows)
    if targets.groups:  # file order settles ties within a group, so only the groups move
        order = np.argsort(order[targets.group], kind="stable")
    use_threads(1)
    expected = score(objective, targets, margin)
    use_threads(3)
    assert score(objective, targets.take(order), margin[:, order]) == expected


@every_case
def test_training_moves_it_in_its_stated_direction(settings):
    objective, problem = build_objective(**settings), make_problem(settings["objective"])
    matrix = problem.matrix()
    parameters = {key: value for key, value in xgboost_parameters(settings).items() if key != "eval_metric"}
    trained = xgboost.train(parameters, matrix, 15).predict(matrix, output_margin=True).reshape(matrix.num_row(), -1).T
    gain = score(objective, problem.targets, trained) - score(objective, problem.targets, np.roll(trained, 77, axis=1))
    (metric,) = make_metrics(objective.config, objective)
    assert gain > 0 if metric.maximize else gain < 0
