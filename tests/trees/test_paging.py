"""Bins on disk give the trees that bins in memory do."""

import numpy as np
import pytest
from fitting import SAMPLING, as_bytes, fit, make_dataset, mixed_rows

from gbcli.training import boosting
from gbcli.trees import paging

pytestmark = pytest.mark.kernels


@pytest.fixture
def confine(monkeypatch):
    """Gives later runs so many bytes, with granules small enough that small data needs many runs."""

    def give(room):
        mapped, empty = [], paging.empty
        monkeypatch.setattr(paging, "GRANULE", 4096)
        monkeypatch.setattr(paging, "empty", lambda *args: mapped.append(args[2] > 0) or empty(*args))
        monkeypatch.setattr(boosting, "make_room", lambda *_: room)
        return mapped

    return give


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("room", "parameters"),
    [
        (0, {}),
        (0, {"max_bin": 1000, "max_depth": 9}),
        (1_500_000, SAMPLING),
        (2_500_000, {"subsample": 0.4, "sampling_method": "gradient_based", "nthread": 1}),
        (1_500_000, {"grow_policy": "lossguide", "max_leaves": 50, "max_depth": 0, **SAMPLING}),
        (2_500_000, {"booster": "dart", "rate_drop": 0.5, "nthread": 5}),
        (1_500_000, {"tree_method": "approx", "objective": "reg:pseudohubererror"}),
    ],
    ids=["least", "wide", "sampled", "gradient_based", "lossguide", "dart", "approx"],
)
def test_the_room_does_not_change_the_trees(confine, room, parameters, sparse):
    x, label = mixed_rows(40_001)
    x = np.hstack([x, *(np.roll(x, shift, axis=0) for shift in (1, 2, 3))])
    weight = np.random.default_rng(0).integers(0, 4, len(x))
    dataset = make_dataset(x, label, weight, sparse=sparse, categorical=(4, 16), block_rows=3000)
    expected, expected_margin = fit(dataset, 3, **parameters)
    mapped = confine(room)
    model, margin = fit(dataset, 3, **parameters)
    assert any(mapped)
    assert as_bytes(model) == as_bytes(expected)
    np.testing.assert_array_equal(margin, expected_margin)


@pytest.mark.parametrize("seed", range(5))
def test_runs_cover_the_spans_within_the_window(monkeypatch, seed):
    monkeypatch.setattr(paging, "GRANULE", 10)
    starts, stops = np.cumsum(np.random.default_rng(seed).integers(0, 25, 400)).reshape(-1, 2).T
    runs = paging.divide(80, starts, stops)

    def granules(first, last):
        spans = zip(starts[first:last], stops[first:last], strict=True)
        return len({granule for start, stop in spans for granule in range(start // 10, -(-stop // 10))})

    assert [span for run in runs for span in range(run.start, run.stop)] == list(range(200))
    assert all(granules(run.start, run.stop) <= 8 for run in runs)
    assert all(granules(run.start, run.stop + 1) > 8 for run in runs[:-1])
