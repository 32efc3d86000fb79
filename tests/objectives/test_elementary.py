import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from gbcli.objectives import elementary
from gbcli.objectives.links import LINKS, transform
from gbcli.objectives.rowwise import write_values

NEAR_ZERO = np.geomspace(1e-30, 0.999, 100_000)


def apply(function, values):
    values = np.float32(values)
    out = np.empty_like(values)
    write_values(function, values, out)
    return out


@pytest.mark.parametrize(
    ("function", "exact", "values", "ulps"),
    [
        (elementary.exp, np.exp, np.r_[np.linspace(-86, 88.7, 500_000), NEAR_ZERO], 1.1),
        (elementary.log, np.log, np.r_[np.geomspace(2e-38, 3e38, 200_000), np.linspace(0.5, 2, 200_000)], 1.1),
        (elementary.log1p, np.log1p, np.r_[NEAR_ZERO, -NEAR_ZERO, np.geomspace(1, 1e30, 1000)], 2),
        (elementary.sigmoid, special.expit, np.linspace(-80, 80, 200_000), 3),
        (elementary.tanh_ratio, lambda x: np.tanh(x) / x, np.r_[NEAR_ZERO, np.linspace(-60, 60, 100_000)], 4),
    ],
    ids=["exp", "log", "log1p", "sigmoid", "tanh_ratio"],
)
def test_accuracy(function, exact, values, ulps):
    expected = exact(np.float32(values).astype(np.float64))
    assert (np.abs(apply(function, values) - expected) / np.spacing(np.float32(np.abs(expected)))).max() <= ulps


def test_special_values():
    inf, nan = np.inf, np.nan
    np.testing.assert_array_equal(apply(elementary.exp, [0, -200, 89, -inf, inf, nan]), [1, 0, inf, 0, inf, nan])
    np.testing.assert_array_equal(apply(elementary.log, [1, 0, -1, inf, nan]), [0, -inf, nan, inf, nan])
    np.testing.assert_array_equal(apply(elementary.sigmoid, [0, -1e30, 1e30]), [0.5, 0, 1])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rows", [0, 1, 2500])
def test_links(link, rows):
    margin = np.float32(np.random.default_rng(0).normal(0, 3, (7, rows)))
    expected = {
        "identity": lambda values: values,
        "logistic": special.expit,
        "exp": np.exp,
        "softmax": lambda values: special.softmax(values, axis=0),
        "step": lambda values: values > 0,
        "sorted": lambda values: np.sort(values, axis=0),
    }[link](margin.astype(np.float64))
    actual = transform(link, margin)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=2e-6)


def test_naming_the_links_imports_no_numba():
    code = "import sys, gbcli.objectives.links; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=False).returncode == 0
