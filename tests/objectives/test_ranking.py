from dataclasses import replace

import numpy as np
import pytest
from objective_cases import build_objective, gradients_of, make_problem

from gbcli.data.targets import Targets
from gbcli.objectives.lists import Lists
from gbcli.runtime.threads import use_threads

pytestmark = pytest.mark.kernels

RANKERS = ["rank:pairwise", "rank:ndcg", "rank:map"]


def quality(name, label, top):
    """The measure of a ranked list that the objective climbs."""
    positions = np.arange(1, label.size + 1)
    if name == "rank:map":
        return (label * label.cumsum() / positions).sum() / label.sum()
    gain, discount = 2**label - 1, 1 / np.log2(positions + 1)
    return gain @ discount / (np.sort(gain)[::-1][:top] @ discount[:top])


def pair_terms(name, label, margin, top):
    """For each pair of one list, by really swapping it: the rows, the first one's gradient, and the hessian."""
    order = np.argsort(-margin, kind="stable")
    for upper in range(min(top, label.size)):
        for lower in range(upper + 1, label.size):
            better, worse = sorted(order[[upper, lower]], key=lambda row: -label[row])
            if label[better] != label[worse]:
                swapped = order.copy()
                swapped[[upper, lower]] = order[[lower, upper]]
                change = abs(quality(name, label[swapped], top) - quality(name, label[order], top))
                gap = margin[better] - margin[worse]
                change = (1 if name == "rank:pairwise" else change) / (abs(gap) + 0.01 if np.ptp(margin) else 1)
                chance = 1 / (1 + np.exp(-gap))
                yield better, worse, (chance - 1) * change, 2 * chance * (1 - chance) * change


def one_list(name, size, spread):
    random = np.random.default_rng(size)
    label = np.arange(size) % (2 if name == "rank:map" else 4)
    margin = (spread * np.round(random.normal(size=size), 1)).astype(np.float32)
    return Targets(label.astype(np.float32), group=np.zeros(size, np.int64)), margin


@pytest.mark.parametrize("name", RANKERS)
@pytest.mark.parametrize(("size", "top", "spread"), [(2, 32, 1), (16, 32, 0), (17, 3, 1), (70, 40, 60), (530, 2, 1)])
def test_top_pairs_match_real_swaps(name, size, top, spread):
    targets, margin = one_list(name, size, spread)
    expected, pull = np.zeros((size, 2)), 0
    for better, worse, gradient, hessian in pair_terms(name, targets.label.astype(float), margin.astype(float), top):
        expected[better] += gradient, hessian
        expected[worse] += -gradient, hessian
        pull -= 2 * gradient
    expected *= np.log2(1 + pull) / pull
    actual = gradients_of(build_objective(objective=name, lambdarank_num_pair_per_sample=top), margin[None], targets)
    np.testing.assert_allclose(actual[0], expected, rtol=2e-4, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("name", RANKERS)
def test_sampled_pairs_average_to_their_expectation(name):
    targets, margin = one_list(name, 11, 1)
    label = targets.label.astype(float)
    partners = (label != label[:, None]).sum(axis=1)
    expected = np.zeros((11, 2))
    for better, worse, gradient, hessian in pair_terms(name, label, margin.astype(float), 11):
        frequency = 1 / partners[better] + 1 / partners[worse]
        expected[better] += frequency * gradient, frequency * hessian
        expected[worse] += -frequency * gradient, frequency * hessian
    objective = build_objective(objective=name, lambdarank_pair_method="mean", lambdarank_num_pair_per_sample=50_000)
    actual = gradients_of(objective, margin[None], targets)[0]
    np.testing.assert_allclose(actual, expected, rtol=0.02, atol=0.01 * np.abs(expected).max())


def test_sampled_pairs_depend_on_the_seed_and_round_and_not_on_threads():
    targets = make_problem("rank:ndcg", rows=9000).targets

    def draw(seed=0, round_number=0, threads=1):
        use_threads(threads)
        objective = build_objective(objective="rank:ndcg", lambdarank_pair_method="mean", seed=seed)
        return gradients_of(objective, np.zeros((1, targets.rows)), targets, round_number).tobytes()

    assert draw() == draw(threads=3)
    assert len({draw(), draw(seed=1), draw(round_number=1)}) == 3


def test_pairwise_takes_only_the_order_of_labels():
    targets, margin = one_list("rank:pairwise", 40, 1)
    objective = build_objective(objective="rank:pairwise")
    tiny = replace(targets, label=(targets.label - 2) * np.float32(1e-6))
    np.testing.assert_array_equal(*(gradients_of(objective, margin[None], each) for each in (tiny, targets)))


def test_lists_rank_scattered_groups_of_any_size_stably():
    random = np.random.default_rng(0)
    group = random.permutation(np.repeat(np.arange(9), [1, 2, 15, 16, 17, 511, 512, 513, 5000]))
    score = random.choice(np.float32([-np.inf, -2.5, -0.0, 0.0, 1e-30, 1, 3, np.inf]), group.size)
    lists = Lists(Targets(score, group=group).groups)
    np.testing.assert_array_equal(lists.rank(score), np.lexsort((-score, group)))
    score[::3] = np.nan
    np.testing.assert_array_equal(np.sort(lists.rank(score)), np.arange(group.size))
