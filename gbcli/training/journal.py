"""The finished trials of a search, kept on disk until it ends so that running it again repeats none."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from gbcli import __version__
from gbcli.config.parameters import Config
from gbcli.training.checkpoints import fingerprint_data, fingerprint_model
from gbcli.training.inputs import Inputs, code_files

_SCORING_KEYS = ("num_round", "early_stopping_rounds", "maximize", "holdout", "nfold")


class Result(NamedTuple):
    """A trial at its best round."""

    metric: str
    score: float
    deviation: float
    rounds: int


class Journal:
    """A line for each trial. Its key digests all that decides the result, so no stale line is ever used."""

    def __init__(self, path: str | None, inputs: Inputs) -> None:
        self._path = Path(path) if path else None
        self._results: dict[str, Result] = {}
        self._shared: list[Any] = [
            __version__,
            [(name, fingerprint_data(rows)) for name, rows in [("", inputs.dataset), *inputs.watchlist.items()]],
            inputs.earlier and fingerprint_model(inputs.earlier),
            [Path(file).read_bytes().hex() for file in code_files(inputs.config)],
        ]
        if self._path and self._path.exists():
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a kill can cut the last line short
                    key, metric, score, deviation, rounds = json.loads(line)
                    self._results[key] = Result(str(metric), float(score), float(deviation), int(rounds))

    def _key(self, config: Config) -> str:
        settings = config.learning_parameters() | {key: getattr(config, key) for key in _SCORING_KEYS}
        return hashlib.blake2b(json.dumps([self._shared, settings]).encode(), digest_size=16).hexdigest()

    def find(self, config: Config) -> Result | None:
        return self._results.get(self._key(config))

    def add(self, config: Config, result: Result) -> None:
        key = self._key(config)
        self._results[key] = result
        if self._path:
            with self._path.open("a") as stream:
                stream.write("\n" + json.dumps([key, *result]))

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
