from itertools import combinations
from math import factorial

import numpy as np
import pytest
from naive_trees import as_block, leaves_of, model_of, next_node, random_rows, random_tree

from gbcli.model import shap
from gbcli.model.shap import Explainer

pytestmark = pytest.mark.kernels


def expectation(tree, row, known, at=0):
    node = tree.nodes[at]
    if node["left"] < 0:
        return float(node["value"])
    if node["feature"] in known:
        return expectation(tree, row, known, next_node(tree, node, row))
    children = [node["left"], node["right"]]
    return np.average(
        [expectation(tree, row, known, child) for child in children], weights=tree.nodes["cover"][children]
    )


def shapley_index(worth, players, group):
    """The definition: the weighted mean, over coalitions of the others, of what `group` adds only together."""
    others = [player for player in range(players) if player not in group]
    total = 0
    for size in range(len(others) + 1):
        weight = factorial(size) * factorial(len(others) - size) / factorial(len(others) + 1)
        for coalition in combinations(others, size):
            for count in range(len(group) + 1):
                for part in combinations(group, count):
                    total += weight * (-1) ** (len(group) - count) * worth[frozenset(coalition + part)]
    return total


@pytest.mark.parametrize("sparse", [False, True])
def test_values_and_interactions_match_the_definition(sparse):
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, splits, 5, {2: 6}, chain) for splits, chain in ((0, False), (20, False), (14, True))]
    table = random_rows(rng, 4, 5, {2: 6})
    explainer, start = Explainer(model_of(trees, 5)), np.full((1, 4), 0.5, np.float32)
    singles = explainer.contributions(as_block(table, sparse), start)[0]
    pairs = explainer.interactions(as_block(table, sparse), start)[0]
    np.testing.assert_allclose(pairs.sum(axis=1), singles, atol=1e-6)
    coalitions = [frozenset(known) for size in range(6) for known in combinations(range(5), size)]
    for at, row in enumerate(table):
        worth = {known: sum(expectation(tree, row, known) for tree in trees) for known in coalitions}
        expected = [*(shapley_index(worth, 5, (feature,)) for feature in range(5)), worth[frozenset()] + 0.5]
        np.testing.assert_allclose(singles[:, at], expected, atol=2e-6)
        for i, j in combinations(range(5), 2):
            assert pairs[i, j, at] == pairs[j, i, at] == pytest.approx(shapley_index(worth, 5, (i, j)) / 2, abs=2e-6)


def test_deep_trees_need_few_points_and_survive_empty_nodes(monkeypatch):
    rng = np.random.default_rng(1)
    tree = random_tree(rng, 500, 400, chain=True)
    tree.nodes["cover"] = np.where(tree.nodes["left"] < 0, rng.choice([0, 1e-3, 1], 1001), 100)
    tree.nodes["cover"][-2:] = 0
    table = np.full((200, 400), np.nan, np.float32)  # missing values follow the long path, and the few others leave it
    splits = tree.nodes["left"] >= 0
    tree.nodes["default_left"][splits] = splits[tree.nodes["left"][splits]]
    table[rng.random(table.shape) < 0.01] = 0
    block, start = as_block(table), np.zeros((1, 200), np.float32)
    values = Explainer(model_of([tree], 400)).contributions(block, start)[0]
    np.testing.assert_allclose(values.sum(axis=0), tree.nodes["value"][leaves_of([tree], table)[0]], atol=1e-4)

    points, weights = np.polynomial.legendre.leggauss(200)
    monkeypatch.setattr(shap, "_quadrature", lambda _: ((points + 1) / 2, np.float32(weights / 2)))
    np.testing.assert_allclose(values, Explainer(model_of([tree], 400)).contributions(block, start)[0], atol=2e-5)
