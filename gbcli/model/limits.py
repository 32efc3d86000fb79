"""Sizes past which a model is refused, well above real use. docs/model-file.md states them."""

from gbcli.model.model import Linear, Model
from gbcli.model.validation import check_model
from gbcli.runtime.errors import ModelError
from gbcli.runtime.notices import notice

MAX_MODEL_BYTES = 16 << 30
MAX_XGBOOST_BYTES = 4 << 30  # parsing takes several times a document's size

_TREE_BYTES = 32  # at most, for a tree's entries in the arrays of starts, outputs and weights


def check_trained(model: Model) -> None:
    """Refuse a model that could not be loaded again."""
    try:
        check_model(model)
    except ValueError as problem:
        raise ModelError(f"training gave a model that cannot be used: {problem}") from None


class SizeWatch:
    """Follows a model through up to `num_round` more rounds, to say early that it will be too large to save."""

    def __init__(self, num_round: int) -> None:
        self._num_round = num_round
        self._trees = self._bytes = self._calls = 0
        self._has_warned = False

    def after_round(self, model: Model) -> None:
        ensemble = model.ensemble
        self._calls += 1
        if isinstance(ensemble, Linear):
            self._bytes = expected = ensemble.weights.nbytes
        else:
            if len(ensemble.trees) <= self._trees:  # a refit has begun
                self._trees = self._bytes = 0
            added, self._trees = ensemble.trees[self._trees :], len(ensemble.trees)
            self._bytes += sum(tree.nodes.nbytes + tree.categories.nbytes + _TREE_BYTES for tree in added)
            expected = self._bytes + self._bytes * max(0, self._num_round - self._calls) // ensemble.rounds
        if expected <= MAX_MODEL_BYTES:
            return
        limit = f"the limit of {MAX_MODEL_BYTES >> 30} GB"
        if self._bytes > MAX_MODEL_BYTES:
            raise ModelError(f"after {ensemble.rounds:,} rounds the model is past {limit}; train a smaller one")
        if not self._has_warned:
            self._has_warned = True
            rounds = ensemble.rounds * MAX_MODEL_BYTES // self._bytes
            notice(f"at this rate the model passes {limit} after about {rounds:,} rounds, and cannot be saved then")
