import numpy as np
import pytest
from naive_trees import as_block, leaves_of, random_rows, random_tree

from gbcli.data.schema import Schema
from gbcli.model import prediction
from gbcli.model.linear import add_linear
from gbcli.model.model import Linear
from gbcli.model.prediction import add_trees, starting_margin, write_leaves
from gbcli.runtime.threads import use_threads

layouts = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])

pytestmark = pytest.mark.kernels


@layouts
@pytest.mark.parametrize("category_counts", [{}, {1: 3, 4: 8, 7: 300}], ids=["numbers", "categories"])
@pytest.mark.parametrize("group_nodes", [100, prediction.GROUP_NODES])
def test_trees_of_any_shape_agree_with_a_naive_walk(sparse, category_counts, group_nodes, monkeypatch):
    monkeypatch.setattr(prediction, "GROUP_NODES", group_nodes)
    rng = np.random.default_rng(0)
    sizes = [0, 1, 2, 30, 31, 32, 63, 0, 400]
    trees = [random_tree(rng, size, 12, category_counts, chain) for size in sizes for chain in (False, True)]
    table = random_rows(rng, 300, 14, category_counts)
    blocks = [as_block(part, sparse) for part in np.split(table, [1, 65, 193])]
    expected = leaves_of(trees, table)

    leaves = np.empty(expected.shape, np.int32)
    write_leaves(blocks, Schema(14), trees, leaves)
    np.testing.assert_array_equal(leaves, expected)

    outputs, weights = rng.integers(3, size=len(trees)), rng.random(len(trees), np.float32)
    margin = starting_margin(np.float32([0.1, 0.2, 0.3]), 300)
    total = margin.copy()
    for tree, reached, output, weight in zip(trees, expected, outputs, weights, strict=True):
        total[output] += tree.nodes["value"][reached] * weight
    add_trees(margin, blocks, Schema(14), trees, outputs, weights)
    np.testing.assert_array_equal(margin, total)


def test_a_value_that_is_no_category_goes_left():
    rng = np.random.default_rng(1)
    trees = [random_tree(rng, 5, 1, {0: 9}) for _ in range(20)]
    table = np.float32([[-1], [-0.5], [-0.0], [0.5], [8.9], [9], [2**24], [3e38], [-3e38], [np.nan]])
    leaves = np.empty((20, 10), np.int32)
    write_leaves([as_block(table)], Schema(1), trees, leaves)
    np.testing.assert_array_equal(leaves, leaves_of(trees, table))


@layouts
def test_margins_do_not_depend_on_threads_or_blocks(sparse):
    rng = np.random.default_rng(2)
    trees = [random_tree(rng, 50, 6) for _ in range(10)]
    table = random_rows(rng, 9000, 6)
    margins = []
    for threads, blocks in (1, 1), (2, 1), (3, 7):
        use_threads(threads)
        margins.append(np.zeros((1, 9000), np.float32))
        add_trees(
            margins[-1], [as_block(part, sparse) for part in np.array_split(table, blocks)], Schema(6), trees, [0] * 10
        )
    assert margins[0].any()
    assert margins[0].tobytes() == margins[1].tobytes() == margins[2].tobytes()


def test_base_margin_replaces_the_intercept_and_exposure_adds_to_it():
    intercept, exposure = np.float32([2]), np.float32([1, np.e])
    np.testing.assert_allclose(starting_margin(intercept, 2, exposure=exposure), [[2, 3]])
    np.testing.assert_allclose(starting_margin(intercept, 2, np.float32([[5, 6]]), exposure), [[5, 7]])


@layouts
def test_linear_margins_count_missing_as_zero(sparse):
    rng = np.random.default_rng(3)
    table = np.clip(random_rows(rng, 2500, 5), -9, 9)
    linear = Linear(rng.random((2, 5), np.float32), np.float32([1, -1]))
    margin = np.zeros((2, 2500), np.float32)
    add_linear(margin, [as_block(part, sparse) for part in np.split(table, [7])], linear)
    np.testing.assert_allclose(margin, linear.weights @ np.nan_to_num(table).T + linear.bias[:, None], atol=1e-5)
