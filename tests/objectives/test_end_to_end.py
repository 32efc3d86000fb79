"""Every objective through `gbcli train` and `gbcli predict`, against XGBoost."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xgboost
from fitting import XGBOOST_VERSION
from objective_cases import every_setting, make_problem, xgboost_parameters, xgboost_predictions

from gbcli.config.kinds import show


def write_table(problem, **more):
    """Write rows.csv, and return the words that give its columns their roles."""
    targets = problem.targets
    label_key = "label" if targets.label_upper_bound is None else "label_lower_bound"
    roles = {label_key: targets.label, "label_upper_bound": targets.label_upper_bound}
    roles |= {"weight": targets.weight, "group": targets.group, **more}
    roles = {key: values for key, values in roles.items() if values is not None}
    header = ",".join([*roles, *"abcde"])
    np.savetxt(
        "rows.csv", np.column_stack((*roles.values(), problem.features)), "%.9g", ",", header=header, comments=""
    )
    return ["data=rows.csv", *(f"{key}={key}" for key in roles)]


def train_and_predict(gbcli, words, settings):
    log = gbcli("train", *words, *(f"{key}={show(value)}" for key, value in settings.items())).out
    predictions = np.loadtxt(io.StringIO(gbcli("predict", "model.gbm", "rows.csv").out), delimiter=",", ndmin=2)
    return predictions.T, float(log.split(":")[-1])


@every_setting
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_trees_predict_what_xgboosts_do(gbcli, settings, weighted):
    problem = make_problem(settings["objective"], weighted)
    settings = settings | {"max_depth": 3, "min_child_weight": 2}
    matrix, log = problem.matrix(), {}
    booster = xgboost.train(
        xgboost_parameters(settings), matrix, 5, evals=[(matrix, "a")], evals_result=log, verbose_eval=False
    )
    predictions, last_score = train_and_predict(gbcli, write_table(problem), settings | {"num_round": 5})
    np.testing.assert_allclose(predictions, xgboost_predictions(booster, matrix), rtol=2e-5, atol=2e-5)
    ((name, history),) = log["a"].items()
    is_redefined = (weighted and name.startswith("ndcg")) or "aft_loss_distribution_scale" in settings
    if not is_redefined and settings["objective"] != "binary:logitraw":  # XGBoost takes its margins for probabilities
        assert last_score == pytest.approx(history[-1], rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("name", ["reg:squarederror", "binary:logistic", "count:poisson", "reg:gamma"])
def test_a_linear_model_predicts_what_xgboosts_does(gbcli, name):
    problem, settings = make_problem(name, weighted=True), {"objective": name, "booster": "gblinear", "alpha": 0.01}
    booster = xgboost.train(xgboost_parameters(settings), problem.matrix(), 5)
    predictions, _ = train_and_predict(gbcli, write_table(problem), settings | {"num_round": 5})
    np.testing.assert_allclose(predictions, xgboost_predictions(booster, problem.matrix()), rtol=2e-5, atol=2e-5)


def test_exposure_is_an_offset_that_keeps_the_intercept(gbcli):
    problem = make_problem("count:poisson")
    exposure = np.random.default_rng(0).uniform(0.1, 30, problem.targets.rows)
    matrix = problem.matrix(np.log(exposure * problem.targets.label.sum() / exposure.sum())[None])
    settings = {"objective": "count:poisson", "max_depth": 3}
    booster = xgboost.train(xgboost_parameters(settings), matrix, 5)
    predictions, _ = train_and_predict(gbcli, write_table(problem, exposure=exposure), settings | {"num_round": 5})
    np.testing.assert_allclose(predictions, xgboost_predictions(booster, matrix), rtol=2e-5)


def test_the_documented_functions_train_as_the_built_in_ones_and_leave_no_path(gbcli):
    page = (Path(__file__).parents[2] / "docs" / "objectives.md").read_text()
    Path("losses.py").write_text(page.partition("```python")[2].partition("```")[0])
    words, shared = write_table(make_problem("binary:logistic", weighted=True)), {"num_round": 5, "max_depth": 3}
    built_in = {"objective": "binary:logistic", "base_score": 0.5, "eval_metric": "error"}
    own = {"objective": "losses.py:logistic", "link": "logistic", "eval_metric": ["auc", "losses.py:error_rate"]}
    expected, actual = (train_and_predict(gbcli, words, shared | settings) for settings in (built_in, own))
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-6)
    assert actual[1] == expected[1]
    with zipfile.ZipFile("model.gbm") as archive:
        assert not any(b"losses.py" in archive.read(member) for member in archive.namelist())


@pytest.mark.filterwarnings("ignore:.*Text file input")
@pytest.mark.parametrize("method", ["topk", "mean"])
def test_ranking_quality_is_level_with_xgboosts(gbcli, shared_data, method):
    if method == "mean" and XGBOOST_VERSION <= (3, 2):
        pytest.skip("this XGBoost draws its pairs in another way, which ignores the seed")
    train, test = (xgboost.DMatrix(f"{shared_data}/rank.{part}?format=libsvm") for part in ("train", "test"))
    for matrix, part in ((train, "train"), (test, "test")):
        matrix.set_group(np.loadtxt(shared_data / f"rank.{part}.query", int))
    settings = {"objective": "rank:ndcg", "lambdarank_pair_method": method, "eta": 0.1, "eval_metric": "ndcg@10"}
    expected = float(xgboost.train(xgboost_parameters(settings), train, 100).eval(test).split(":")[-1])
    words = f"data={shared_data}/rank.train", f"watchlist.test={shared_data}/rank.test"
    log = gbcli("train", *words, *(f"{key}={value}" for key, value in settings.items())).out
    assert float(log.split(":")[-1]) > expected - 0.02  # 50 test queries: XGBoost's own seeds differ by as much


@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme"])
def test_survival_times_of_the_veterans_are_xgboosts(gbcli, shared_data, distribution):
    path = shared_data / "veterans_lung_cancer.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    matrix = xgboost.DMatrix(table[:, 2:], label_lower_bound=table[:, 0], label_upper_bound=table[:, 1])
    settings = {"objective": "survival:aft", "aft_loss_distribution": distribution, "eta": 0.1, "max_depth": 2}
    booster = xgboost.train(xgboost_parameters(settings), matrix, 100)
    words = f"data={path}", "label_lower_bound=0", "label_upper_bound=1"
    gbcli("train", *words, *(f"{key}={value}" for key, value in settings.items()))
    predictions = np.loadtxt(io.StringIO(gbcli("predict", "model.gbm", path).out))
    np.testing.assert_allclose(predictions, booster.predict(matrix), rtol=1e-4)
