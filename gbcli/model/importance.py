"""How much each feature matters, as columns of numbers with an entry for each feature that the model uses."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gbcli.model.model import Linear, Model
from gbcli.runtime.errors import DataError

if TYPE_CHECKING:
    from gbcli.data.blocks import Block

SHARES = {"gain": "total_gain", "cover": "total_cover", "frequency": "splits"}
SHAP = "mean_abs_shap"


def importance(model: Model) -> dict[str, np.ndarray]:
    """For trees, the `SHARES` and then the totals that they are shares of. For a linear model, its weights."""
    features = model.ensemble.used_features()
    if isinstance(model.ensemble, Linear):
        names = ["weight"] if model.outputs == 1 else [f"weight:{name}" for name in model.output_names()]
        return dict(zip(names, model.ensemble.weights[:, features], strict=True))
    splits = model.ensemble.splits()
    positions = features.searchsorted(splits["feature"])
    totals = {
        "total_gain": np.bincount(positions, splits["gain"]),
        "total_cover": np.bincount(positions, splits["cover"]),
        "splits": np.bincount(positions),
    }
    with np.errstate(invalid="ignore"):
        return {share: totals[total] / (totals[total].sum() or 1) for share, total in SHARES.items()} | totals


def ranking_scores(columns: dict[str, np.ndarray]) -> np.ndarray:
    """What orders the features: SHAP values if there are any, and else gain or the size of the weights."""
    return columns.get(SHAP, columns.get("gain", np.abs(list(columns.values())).sum(axis=0, dtype=np.float64)))


def mean_absolute_shap(model: Model, blocks: Iterable["Block"]) -> np.ndarray:
    """The mean over rows, summed over the outputs."""
    from gbcli.model.shap import Explainer

    explainer = Explainer(model)
    total, rows = np.zeros(explainer.features.size), 0
    for block in blocks:
        rows += block.rows
        total += explainer.total_sizes(block).sum(axis=0)
    if not rows:
        raise DataError("the data has no rows")
    return total / rows
