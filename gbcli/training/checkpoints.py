"""A checkpoint is a model that also holds what a run needs to go on, and what it must find unchanged."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.blocks import DenseBlock
from gbcli.data.dataset import Dataset
from gbcli.data.targets import Targets
from gbcli.model.file import load_model, save_model
from gbcli.model.model import Forest, Linear, Model
from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError, ModelError

_RUN_KEYS = ("holdout", "refit", "early_stopping_rounds", "maximize")
_SPREAD = np.uint32(2 * 0x4F1BBCDD)  # twice an odd number, so that features get different odd factors


class Best(NamedTuple):
    """The best round so far, with what later rounds overwrite: DART's weights, or a linear model's."""

    rounds: int
    value: float
    weights: np.ndarray | None

    @staticmethod
    def of(ensemble: Forest | Linear, value: float) -> "Best":
        if isinstance(ensemble, Linear):
            return Best(ensemble.rounds, value, np.column_stack((ensemble.weights, ensemble.bias)))
        return Best(ensemble.rounds, value, ensemble.weights)

    def restore(self, model: Model) -> Model:
        """`model` as it stood at this round."""
        ensemble = model.ensemble.first_rounds(self.rounds)
        if self.weights is not None and isinstance(ensemble, Linear):
            ensemble.weights, ensemble.bias = self.weights[:, :-1].copy(), self.weights[:, -1].copy()
        elif self.weights is not None:
            ensemble.weights = self.weights
        history = {name: values[: self.rounds] for name, values in model.history.items()}
        return replace(model, ensemble=ensemble, history=history)


class Checkpoint(NamedTuple):
    model: Model
    best: Best | None
    refit_rounds: int | None  # set once the run has gone on to refit for so many rounds


def checkpoint_path(config: Config) -> str:
    """`churn.gbm` has `churn.checkpoint.gbm`. A model sent to a stream has its checkpoint in the working folder."""
    path = Path(config.model_out)
    if config.model_out == "-" or (path.exists() and not path.is_file()):
        path = Path("model.gbm")
    return str(path.with_name(f"{path.name.removesuffix('.gbm')}.checkpoint.gbm"))


class Checkpoints:
    def __init__(self, config: Config, start: Model, datasets: Iterable[Dataset]) -> None:
        """`start` is the model before this run's first round."""
        self.path = checkpoint_path(config)
        settings = start.parameters | {key: getattr(config, key) for key in _RUN_KEYS}
        settings |= {
            "watchlist": list(config.watchlist or ()),
            "model_in": fingerprint_model(start) if config.model_in else None,
        }
        self._identity: dict[str, Any] = {
            "settings": settings,
            "data": [fingerprint_data(dataset) for dataset in datasets],
        }

    def write(self, checkpoint: Checkpoint) -> None:
        best = checkpoint.best
        stored_best = best and [best.rounds, best.value, None if best.weights is None else best.weights.tolist()]
        resume = self._identity | {"best": stored_best, "refit_rounds": checkpoint.refit_rounds}
        ranks.once(lambda: save_model(replace(checkpoint.model, resume=resume), self.path))

    def read(self) -> Checkpoint | None:
        """None if there is none. One from other data or parameters is an error."""
        if not Path(self.path).exists():
            return None
        model = load_model(self.path)
        try:
            state: Any = model.resume
            self._refuse_changes(state["settings"], state["data"])
            best = None
            if state["best"]:
                rounds, value, weights = state["best"]
                best = Best(int(rounds), float(value), None if weights is None else np.array(weights, np.float32))
            return Checkpoint(replace(model, resume=None), best, state["refit_rounds"] and int(state["refit_rounds"]))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ModelError("this model is not a checkpoint that training can resume from", self.path) from None

    def _refuse_changes(self, settings: dict[str, Any], data: list[str]) -> None:
        changed = [key for key, value in self._identity["settings"].items() if settings.get(key) != value]
        if changed or data != self._identity["data"]:
            what = ", ".join(changed) or "the data"
            message = f"cannot resume: {what} changed since this checkpoint. Run without --resume to start again."
            raise ConfigError(message, self.path)


def fingerprint_model(model: Model) -> int:
    ensemble = model.ensemble
    checksum = 0
    for array in [ensemble.weights] if isinstance(ensemble, Linear) else (tree.nodes for tree in ensemble.trees):
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def fingerprint_data(dataset: Dataset) -> str:
    """A digest that does not depend on how the rows fall into blocks or ranks.

    Every run pays for it, since any may be interrupted. So values enter through sums of their bits, by row and, if
    they are dense, by column, which any edit short of a contrived one changes.
    """
    row_sums, column_sums = [np.empty(0, np.uint32)], np.zeros(dataset.schema.feature_count, np.uint32)
    for block in dataset.blocks:
        bits = block.values.view(np.uint32)
        if isinstance(block, DenseBlock):
            column_sums += bits.sum(axis=1, dtype=np.uint32)
            row_sums.append(bits.sum(axis=0, dtype=np.uint32))
        else:
            mixed = np.zeros(bits.size + 1, np.uint32)  # a last 0 gives `reduceat` a start for trailing empty rows
            np.multiply(bits + block.features, block.features * _SPREAD | np.uint32(1), out=mixed[:-1])
            row_sums.append(np.add.reduceat(mixed, block.starts[:-1], dtype=np.uint32) * (np.diff(block.starts) > 0))
    ranks.add_up(column_sums)
    checksums = ranks.decide(_checksums, (np.concatenate(row_sums), dataset.targets))
    digest = hashlib.blake2b(json.dumps(dataset.schema.to_stored()[0], sort_keys=True).encode(), digest_size=16)
    digest.update(column_sums.tobytes() + repr(checksums).encode())
    return digest.hexdigest()


def _checksums(by_rank: list[tuple[np.ndarray, Targets]]) -> list[int]:
    row_sums, targets = np.concatenate([part[0] for part in by_rank]), Targets.join([part[1] for part in by_rank])
    columns = (row_sums, *(getattr(targets, item.name) for item in fields(targets)))
    return [0 if column is None else zlib.crc32(np.ascontiguousarray(column).data) for column in columns]
