"""Tree boosting with the margins and gradients on the device."""

from typing import Any

import numpy as np

from gbcli.boosters.booster import Booster, Task
from gbcli.boosters.dart import DartBooster
from gbcli.boosters.gbtree import TreeBooster
from gbcli.boosters.tree_source import TreeSource
from gbcli.gpu.device import allocate, download, upload
from gbcli.gpu.gradients import gradient_writer
from gbcli.gpu.watched import WatchedSet
from gbcli.model.model import Forest
from gbcli.runtime.notices import notice


def gpu_booster(task: Task, forest: Forest, source: TreeSource) -> Booster:
    if task.config.drops_trees:
        notice("DART keeps its margins and gradients on the CPU; the GPU grows the trees")
        return DartBooster(task, forest, source)
    return _DeviceBooster(task, forest, source)


class _DeviceBooster(TreeBooster):
    """The host's margins are copies for the metrics, so those of a training set that is not watched go stale."""

    def __init__(self, task: Task, forest: Forest, source: TreeSource) -> None:
        super().__init__(task, forest, source)
        config, objective, training, watched, scores_training = task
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
