import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("matplotlib")

from gbcli.report.fit import calibration_points, roc_points

COMMON = ["Model", "Metrics", "Importance", "SHAP summary"]


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.texts, self.links, self._tag = {}, [], None
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.texts.setdefault(tag, [])
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if data.strip():
            self.texts[self._tag].append(data)


@pytest.fixture(autouse=True)
def table(gbcli):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    amount = np.exp(x + rng.normal(size=200) / 2)
    columns = x, z, amount, amount > 1, np.digitize(amount, [0.5, 2]), np.arange(200) // 10
    np.savetxt("a.csv", np.column_stack(columns), "%.5g", ",", header="x,z,amount,flag,grade,query", comments="")


@pytest.mark.parametrize(
    ("words", "titles"),
    [
        (["label=flag"], ["logloss", "ROC curve", "Calibration", "Confusion matrix"]),
        (["label=flag", "objective=binary:hinge"], ["error", "ROC curve", "Confusion matrix"]),
        (["label=grade", "objective=multi:softmax"], ["mlogloss", "Confusion matrix"]),
        (["label=amount", "booster=gblinear"], ["rmse", "Residuals", "Distribution of residuals"]),
        (["label=amount", "objective=reg:quantileerror", "quantile_alpha=0.1,0.9"], ["quantile", "Coverage"]),
        (
            ["label=grade", "objective=rank:ndcg", "group=query", "eval_metric=ndcg@3-"],
            ["ndcg@3-", "Scores by relevance"],
        ),
        (["label=amount", "objective=survival:cox"], ["cox-nloglik", "Event times"]),
    ],
)
def test_the_charts_suit_the_task(gbcli, words, titles):
    gbcli("train", "data=a.csv", "num_round=3", *words)
    gbcli("report", "model.gbm", "a.csv", "-o", "report.html")
    page = Page()
    assert sorted(page.texts["h3"]) == sorted(COMMON + titles)
    assert gbcli("eval", "model.gbm", "a.csv").out.split()[1] in page.texts["td"]
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_without_data_or_without_splits(gbcli):
    gbcli("train", "data=a.csv", "label=flag", "num_round=2")
    first = gbcli("report", "model.gbm", "-o", "-").out
    gbcli("report", "model.gbm", "-o", "report.html")
    assert Page().texts["h3"] == ["Model", "logloss", "Importance"]
    assert Path("report.html").read_text() == first
    gbcli("train", "data=a.csv", "label=amount", "num_round=0")
    gbcli("report", "model.gbm", "a.csv", "-o", "report.html")
    assert Page().texts["h3"] == ["Model", "Metrics", "Residuals", "Distribution of residuals"]


@pytest.mark.filterwarnings("error")
def test_names_stay_text(gbcli):
    feature, classes = r"<script>$\no{$&amp;", ["_under", "</svg><img src=x>", "$x^$ 日本"]
    Path("<i>.csv").write_text("\n".join([f"{feature},<b>y", *(f"{at % 3},{classes[at % 3]}" for at in range(60))]))
    gbcli("train", "data=<i>.csv", "label=<b>y", "num_round=2", "watchlist._my-<u>set=<i>.csv")
    gbcli("report", "model.gbm", "<i>.csv", "-o", "report.html")
    page = Page()
    assert not page.texts.keys() & {"script", "img", "b", "i", "u"}
    assert {feature, *classes, "_my-<u>set"} <= set(page.texts["text"])
    assert set(classes) <= set(page.texts["th"])
    assert page.texts["td"][-9:] == ["20", "0", "0", "0", "20", "0", "0", "0", "20"]


def test_curves_agree_with_scikit_learn():
    metrics, calibration = pytest.importorskip("sklearn.metrics"), pytest.importorskip("sklearn.calibration")
    rng = np.random.default_rng(0)
    chance, weight = rng.random((2, 20_000))
    truth = (rng.random(chance.size) < chance).astype(float)
    for score in (chance, chance.round(1)):
        false, true = roc_points(truth, score, weight)
        expected = metrics.roc_auc_score(truth, score, sample_weight=weight)
        assert np.trapezoid(true, false) == pytest.approx(expected, abs=1e-4)
    observed, predicted = calibration.calibration_curve(truth, chance, n_bins=10, strategy="quantile")
    assert calibration_points(truth, chance, np.ones(chance.size)) == pytest.approx(np.array([predicted, observed]))


def test_refusals(gbcli, monkeypatch):
    gbcli("train", "data=a.csv", "label=flag", "num_round=1")
    for name in ("a.csv", "model.gbm"):
        assert "inputs" in gbcli("report", "model.gbm", "a.csv", "-o", name, status=2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in gbcli("report", "model.gbm", "-o", "report.html", status=2).err
