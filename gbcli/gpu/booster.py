"""Tree boosting with the margins and gradients on the device."""

from collections.abc import Collection
from typing import Any

import numpy as np

from gbcli.boosters.booster import Booster, ScoredRows, Watched
from gbcli.boosters.dart import DartBooster
from gbcli.boosters.gbtree import TreeBooster
from gbcli.boosters.tree_source import TreeSource
from gbcli.config.parameters import Config
from gbcli.gpu.device import allocate, download, upload
from gbcli.gpu.gradients import gradient_writer
from gbcli.gpu.watched import WatchedSet
from gbcli.model.model import Forest
from gbcli.objectives.objective import Objective
from gbcli.runtime.notices import notice


def gpu_booster(
    config: Config,
    forest: Forest,
    objective: Objective,
    source: TreeSource,
    training: ScoredRows,
    scored: Collection[ScoredRows],
) -> Booster:
    """`scored` has the sets whose margins are read after each round, and may include `training`."""
    others = [watched for watched in scored if watched is not training]
    if config.drops_trees:
        notice("DART keeps its margins and gradients on the CPU; the GPU grows the trees")
        return DartBooster(config, forest, objective, source, training, others)
    return _DeviceBooster(config, forest, objective, source, training, others, len(others) < len(scored))


class _DeviceBooster(TreeBooster):
    """The host's margins are copies for the metrics, so those of a training set that is not watched go stale."""

    def __init__(
        self,
        config: Config,
        forest: Forest,
        objective: Objective,
        source: TreeSource,
        training: ScoredRows,
        watched: Watched,
        scores_training: bool,
    ) -> None:
        super().__init__(forest, objective, source, training, watched)
        self._margin, self._sets = upload(training.margin), [WatchedSet(rows) for rows in watched]
        self._margins: Any = [self._margin[output] for output in range(objective.outputs)]
        self._write_gradients = None
        if config.sampling_method == "gradient_based" and config.subsample < 1:
            notice("sampling_method=gradient_based weighs the gradients on the CPU; the GPU grows the trees")
        elif writer := gradient_writer(objective, training.dataset.targets):
            self._write_gradients, self._on_device = writer, allocate(self._gradients.shape, np.float32)
            self._pairs: Any = [self._on_device[output] for output in range(objective.outputs)]
        else:
            notice(f"the gradients of {objective.name} are computed on the CPU; the GPU grows the trees")
        self._copies_training = scores_training or not self._write_gradients

    def boost(self, round_number: int) -> None:
        dataset, margin = self._training
        if self._write_gradients:
            self._write_gradients(self._margin, self._on_device)
        else:
            self._objective.write_gradients(margin, dataset.targets, round_number, self._gradients)
        gradients = self._pairs if self._write_gradients else self._gradients
        trees, outputs = zip(*self._source.trees(round_number, gradients, self._margins), strict=True)
        for rows, on_device in zip(self._watched, self._sets, strict=True):
            on_device.add(trees, outputs)
            download(on_device.margin, rows.margin)
        if self._copies_training:
            download(self._margin, margin)
        self._forest.add_round(trees, outputs)
