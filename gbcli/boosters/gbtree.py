"""Plain tree boosting: each round's trees are added to all that came before."""

import numpy as np

from gbcli.boosters.booster import Task
from gbcli.boosters.tree_source import TreeSource
from gbcli.model.model import Forest
from gbcli.model.prediction import add_trees


class TreeBooster:
    def __init__(self, task: Task, forest: Forest, source: TreeSource) -> None:
        self._forest, self._objective, self._source = forest, task.objective, source
        self._training, self._watched = task.training, task.watched
        self._gradients = np.empty((*task.training.margin.shape, 2), np.float32)
        if forest.trees:
            for dataset, margin in (task.training, *task.watched):
                add_trees(margin, dataset.blocks, dataset.schema, forest.trees, forest.outputs, forest.weights)

    def boost(self, round_number: int) -> None:
        dataset, margin = self._training
        self._objective.write_gradients(margin, dataset.targets, round_number, self._gradients)
        trees, outputs = zip(*self._source.trees(round_number, self._gradients, margin), strict=True)
        for dataset, margin in self._watched:
            add_trees(margin, dataset.blocks, dataset.schema, trees, outputs)
        self._forest.add_round(trees, outputs)
