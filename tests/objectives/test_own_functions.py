"""A user's own objective and metrics."""

import numpy as np
import pytest
from objective_cases import build_objective, gradients_of, make_problem, random_margin, score

from gbcli.metrics.scoring import SetScorer
from gbcli.metrics.table import make_metrics
from gbcli.runtime.errors import ConfigError

GOOD = """
import numpy as np

def logistic(margin, data):
    p = 1 / (1 + np.exp(-margin))
    margin[:] = 0
    return (p - data.label) * data.weight, p * (1 - p) * data.weight

def softmax(margin, data):
    p = np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True)
    weight = data.weight[:, None]
    return (p - np.eye(4)[data.label.astype(int)]) * weight, 2 * p * (1 - p) * weight

def error_rate(prediction, data):
    return np.average((prediction > 0.5) != data.label, weights=data.weight)

def named(prediction, data):
    return "largest", prediction.max()
"""


@pytest.fixture
def source(tmp_path):
    def write(text):
        (tmp_path / "own.py").write_text(text)
        return str(tmp_path / "own.py")

    return write


@pytest.mark.parametrize(("link", "name"), [("logistic", "binary:logistic"), ("softmax", "multi:softprob")])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_own_objective_equals_the_built_in_one(source, link, name, weighted):
    own, built_in = build_objective(objective=f"{source(GOOD)}:{link}", link=link), build_objective(objective=name)
    targets = make_problem(name, weighted).targets
    margin = random_margin(own, targets.rows)
    np.testing.assert_allclose(gradients_of(own, margin, targets), gradients_of(built_in, margin, targets), atol=1e-6)
    assert own.name == "custom"
    assert not own.intercept(own.base_score(targets)).any()
    assert score(own, targets, margin) == score(built_in, targets, margin)


def test_own_metrics_mix_with_built_in_ones(source):
    names = ["error", f"{source(GOOD)}:error_rate", f"{source(GOOD)}:named"]
    objective = build_objective(objective="binary:logistic", eval_metric=names)
    targets = make_problem(objective.name, weighted=True).targets
    margin = random_margin(objective, targets.rows)
    values = dict(SetScorer(make_metrics(objective.config, objective), objective, targets, "test").score(margin))
    largest = 1 / (1 + np.exp(-margin.max()))
    assert values == pytest.approx({"error": values["error"], "error_rate": values["error"], "largest": largest})


def test_without_a_link_error_cuts_at_zero_and_logloss_is_refused(source):
    targets, name = make_problem("binary:logistic").targets, f"{source(GOOD)}:logistic"
    margin = 0.2 * (targets.label - 0.5)
    assert score(build_objective(objective=name, eval_metric="error"), targets, margin) == 0
    with pytest.raises(ConfigError, match="set link=logistic"):
        score(build_objective(objective=name, eval_metric="logloss"), targets, margin)


def test_a_saved_models_objective_scores_but_does_not_train():
    objective, targets = build_objective(objective="custom", link="logistic"), make_problem("binary:logistic").targets
    assert score(objective, targets, np.zeros(targets.rows)) == pytest.approx(np.log(2))
    with pytest.raises(ConfigError, match=r"file\.py:function"):
        objective.check(targets)


@pytest.mark.parametrize(
    ("key", "body", "message"),
    [
        ("objective", "return m", "must return a pair"),
        ("objective", "return m[:5], m", r"grad of shape \(5,\), where the margin has shape \(600,\)"),
        ("objective", "return m, 'a'", "hess that is not an array of numbers"),
        ("objective", "return m, m + float('nan')", "hess of nan at index 0"),
        ("objective", "return m.astype(float) + 1e300, m", "not a finite float32"),
        ("objective", "return 1 / 0", r"own\.py:2: f raised ZeroDivisionError"),
        ("objective", "data.label[0] = 5", "read-only"),
        ("objective", "raise SystemExit(0)", "raised SystemExit"),
        ("objective", "return (", "loading it raised SyntaxError"),
        ("eval_metric", "return float('nan')", "returned NaN on the set 'test'"),
        ("eval_metric", "return m", "must return a number"),
        ("eval_metric", "return 'a\\tb', 1", "cannot be printed"),
        ("eval_metric", "return data.labels", r"own\.py:2: f raised AttributeError"),
    ],
)
def test_a_faulty_function_is_one_clear_error(source, key, body, message):
    settings = {"objective": "reg:squarederror", key: source(f"def f(m, data):\n    {body}\n") + ":f"}
    targets, margin = make_problem("reg:squarederror").targets, np.zeros((1, 600))
    with pytest.raises(ConfigError, match=message):
        objective = build_objective(**settings)
        gradients_of(objective, margin, targets)
        score(objective, targets, margin)


@pytest.mark.parametrize(
    ("ending", "message"),
    [("", "must name a function"), (":logistc", "Did you mean 'logistic'"), (".py:f", "no such file")],
)
def test_a_function_that_is_not_there(source, ending, message):
    with pytest.raises(ConfigError, match=message):
        build_objective(objective=source(GOOD) + ending)
