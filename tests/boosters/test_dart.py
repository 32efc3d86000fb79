import numpy as np
import pytest
from fitting import XGBOOST_VERSION, fit, fit_xgboost, make_dataset, make_matrix, margins, sample_rows

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
@pytest.mark.parametrize("classes", [0, 3])
def test_dropping_every_tree_matches_xgboost(normalize_type, classes):
    if classes and XGBOOST_VERSION < (3, 4):
        pytest.skip("earlier versions divide eta by the trees in a round")
    x, label = sample_rows()
    parameters = {"booster": "dart", "rate_drop": 1, "normalize_type": normalize_type, "max_depth": 3}
    if classes:
        label, parameters = (
            np.digitize(label, [-0.7, 0.7]),
            parameters | {"objective": "multi:softprob", "num_class": 3},
        )
    dataset, matrix = make_dataset(x, label, classes=classes), make_matrix(x, label)
    model, margin = fit(dataset, 5, **parameters)
    expected = fit_xgboost(matrix, 5, **parameters).predict(matrix, output_margin=True).reshape(len(x), -1).T
    np.testing.assert_allclose(margin, expected, atol=1e-5)
    np.testing.assert_allclose(margins(model, dataset), expected, atol=1e-5)


@pytest.mark.parametrize(
    "parameters", [{"rate_drop": 0.1}, {"rate_drop": 0.2, "skip_drop": 0.5, "sample_type": "weighted"}, {"one_drop": 1}]
)
def test_random_drops_reach_xgboosts_loss(parameters):
    x, noise = sample_rows(rows=400)
    label = np.nansum(np.sin(2 * x), axis=1) + noise
    dataset, matrix = make_dataset(x, label), make_matrix(x, label)
    settings = [parameters | {"booster": "dart", "max_depth": 3, "seed": seed} for seed in range(40)]
    ours = [fit(dataset, 30, **each)[1][0] for each in settings]
    theirs = [fit_xgboost(matrix, 30, **each).predict(matrix) for each in settings]
    assert np.std(ours - label) == pytest.approx(np.std(theirs - label), rel=0.03)


def test_skipping_every_drop_is_plain_boosting():
    dataset = make_dataset(*sample_rows())
    model, margin = fit(dataset, 5, booster="dart", rate_drop=0.5, skip_drop=1)
    assert model.ensemble.weights.tolist() == [1] * 5
    np.testing.assert_allclose(margin, fit(dataset, 5)[1], atol=1e-5)


@pytest.mark.parametrize("size", [1e-2, 1e12])
def test_the_fixed_point_sum_follows_the_size_of_the_labels(size):
    x, label = sample_rows()
    dataset = make_dataset(x, label * size)
    model, margin = fit(dataset, 10, booster="dart", rate_drop=0.3)
    np.testing.assert_allclose(margin, margins(model, dataset), atol=1e-5 * size)
