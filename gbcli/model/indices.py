"""Features as XGBoost counts them: every index from 0 to the largest, though a LibSVM schema leaves out unused ones."""

import numpy as np

from gbcli.data.schema import Schema


def index_count(schema: Schema) -> int:
    return schema.feature_index(schema.feature_count - 1) + 1 if schema.feature_count else 0


def feature_indices(schema: Schema) -> np.ndarray:
    return np.arange(schema.feature_count) if schema.indices is None else schema.indices.astype(np.int64)


def spread_by_index(values: np.ndarray, schema: Schema) -> np.ndarray:
    """From a row for each feature to a row for each index, with zeros at the unused ones."""
    spread = np.zeros((index_count(schema), *values.shape[1:]), values.dtype)
    spread[feature_indices(schema)] = values
    return spread
