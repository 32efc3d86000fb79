"""Loading data in tests, and seeing it as plain arrays."""

import numpy as np
import pytest

from gbcli.config.loading import make_config
from gbcli.data.blocks import DenseBlock
from gbcli.data.loading import load_labelled_set, load_training_set
from gbcli.data.streaming import stream_rows
from gbcli.runtime.errors import GbcliError


def load(data, rule=None, base=None, **keys):
    return load_training_set(make_config(data=data, **keys), rule, base=base)


def watch(data, schema, rule=None, **keys):
    return load_labelled_set([data], make_config(**keys), schema, rule)


def batches(data, schema, keep=(), strict=False, **keys):
    return list(stream_rows([data], make_config(**keys), schema, keep, strict))


def matrix(blocks, feature_count):
    """(rows, features), with NaN for what is missing or absent."""
    parts = []
    for block in blocks:
        assert all(array.flags.c_contiguous and array.flags.writeable for array in block)
        assert block.values.dtype == np.float32 and block.rows
        if isinstance(block, DenseBlock):
            parts.append(block.values.T)
        else:
            assert (block.starts.dtype, block.features.dtype) == (np.int64, np.uint32)
            assert np.isfinite(block.values).all()
            parts.append(np.full((block.rows, feature_count), np.nan, np.float32))
            parts[-1][block.entry_rows(), block.features] = block.values
    return np.concatenate(parts)


def features(dataset):
    return matrix(dataset.blocks, dataset.schema.feature_count)


def streamed(data, schema, **keys):
    return matrix((batch.block for batch in batches(data, schema, **keys)), schema.feature_count)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, np.float32), strict=True)


def assert_same(actual, expected):
    assert_equal(features(actual), features(expected))
    for name in ("names", "categories", "classes", "label_kind"):
        assert getattr(actual.schema, name) == getattr(expected.schema, name)
    for name in ("label", "weight", "group", "base_margin", "exposure", "label_upper_bound", "time"):
        np.testing.assert_array_equal(getattr(actual.targets, name), getattr(expected.targets, name))


def refusal(function, *arguments, **keys):
    """The message with which a call fails."""
    with pytest.raises(GbcliError) as caught:
        function(*arguments, **keys)
    return str(caught.value)


def attempt(function, *arguments, **keys):
    """The result of a call, or the error that it would show to a user. Any other exception is a fault."""
    try:
        return function(*arguments, **keys)
    except GbcliError as error:
        return error


def damaged(content, draw, insertions):
    """`content` after a few edits, each of which cuts, repeats or inserts something."""
    for _ in range(draw.choice((1, 1, 1, 2, 3, 8))):
        start = draw.randint(0, len(content))
        stop = start + draw.choice((0, 0, 1, 1, 2, 10))
        new = draw.choice((content[:0], content[start:stop] * 2, *draw.choices(insertions, k=6)))
        content = content[:start] + new + content[stop:]
    return content
