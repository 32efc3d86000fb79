import math

import numpy as np
import pytest

from gbcli.runtime.sums import total, totals_by_key

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decades", [0, 5, 30])
@pytest.mark.parametrize("size", [1, 1000, 16384, 16385, 70_000])
def test_a_total_is_accurate_and_the_same_in_any_order(size, decades, dtype):
    random = np.random.default_rng(size)
    terms = (random.normal(size=size) * 10 ** random.uniform(-decades, decades, size)).astype(dtype)
    weight = random.random(size, np.float32)
    order = np.argsort(np.abs(terms))  # which gives each task terms of another size
    for weights, shuffled, products in ((None, None, terms), (weight, weight[order], terms.astype(float) * weight)):
        assert total(terms, weights) == total(terms[order], shuffled)
        assert abs(total(terms, weights) - math.fsum(products)) <= size * 2.0**-48 * np.abs(products).max()


@pytest.mark.parametrize("value", [0.0, 1e-250, -(2.0**47), np.nextafter(2.0**47, 0), 2.0**48, 1e300])
def test_a_task_full_of_equal_terms_does_not_overflow(value):
    assert total(np.full(40_000, value)) == pytest.approx(40_000 * value, rel=1e-13, abs=0)


def test_what_is_not_finite_carries_through_unless_it_has_no_weight():
    assert total(np.float32([])) == 0
    assert total(np.float32([1, -np.inf])) == -np.inf
    assert math.isnan(total(np.float32([np.inf, -np.inf])))
    assert math.isnan(total(np.float32([1, np.nan]), np.float32([0, 1])))
    assert total(np.float32([3, np.inf]), np.float32([2, 0])) == 6


def test_totals_by_key():
    keys = np.array([2, 0, 2])
    assert totals_by_key(keys, None, 4).tolist() == [1, 0, 2, 0]
    assert totals_by_key(keys, np.float32([0.5, 1e6, 0.25]), 4).tolist() == [1e6, 0, 0.75, 0]
