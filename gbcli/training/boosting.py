"""One model being boosted, with the sets that it is scored on."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gbcli.boosters.booster import Booster, ScoredRows, Task
from gbcli.boosters.gbtree import TreeBooster
from gbcli.boosters.tree_source import GrownTrees, TrainingRows, TreeSource, UpdatedTrees
from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.gpu.support import require_device
from gbcli.metrics.metric import Metric
from gbcli.metrics.scoring import SetScorer
from gbcli.metrics.table import make_metrics
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.prediction import starting_margin
from gbcli.objectives.objective import Objective
from gbcli.training.footprint import hold_what_fits, make_room


class Score(NamedTuple):
    set_name: str
    metric: str
    value: float

    @property
    def name(self) -> str:
        return f"{self.set_name}-{self.metric}"


class Boosting:
    def __init__(
        self,
        config: Config,
        model: Model,
        objective: Objective,
        training: TrainingRows,
        watchlist: Mapping[str, Dataset],
        to_update: Forest | None = None,
        *,
        metrics: list[Metric] | None = None,
        runs: int = 1,
    ) -> None:
        """Rounds are added to `model`. A watched set that is the training set itself shares its margins.

        So many `runs`, this among them, share the memory that is left.
        """
        self.model, self.metrics = model, metrics or make_metrics(config, objective)
        room = make_room(config, objective, self.metrics, training.dataset, watchlist, runs)
        trained = self._scored(training.dataset)
        self.watched = {
            name: trained if dataset is training.dataset else self._scored(dataset)
            for name, dataset in (watchlist.items() if self.metrics else ())
        }
        self._scorers = {
            name: SetScorer(self.metrics, objective, rows.dataset.targets, name) for name, rows in self.watched.items()
        }
        others = [rows for rows in self.watched.values() if rows is not trained]
        rereads = config.booster == "gblinear" or config.drops_trees or config.tree_method == "approx" or to_update
        reread = [rows.dataset for rows in ([*others, trained] if rereads else others)]
        room = hold_what_fits(config, training.dataset, reread, room)
        task = Task(config, objective, trained, others, scores_training=len(others) < len(self.watched))
        self._booster = _make_booster(task, model.ensemble, training, to_update, room)

    def _scored(self, dataset: Dataset) -> ScoredRows:
        targets = dataset.targets
        margin = starting_margin(self.model.intercept, dataset.rows, targets.base_margin, targets.exposure)
        return ScoredRows(dataset, margin)

    def step(self) -> list[Score]:
        """Add a round, and score it: sets in watchlist order, and within each the metrics in theirs."""
        self._booster.boost(self.model.ensemble.rounds)
        scores = [
            Score(name, *result)
            for name, scorer in self._scorers.items()
            for result in scorer.score(self.watched[name].margin)
        ]
        _record(self.model, scores)
        return scores


def _record(model: Model, scores: list[Score]) -> None:
    """Add the latest round to the history. A score that `model_in` did not follow has NaN for its rounds."""
    for score in scores:
        values = model.history.setdefault(score.name, [])
        values += [math.nan] * (model.ensemble.rounds - 1 - len(values)) + [score.value]


def _make_booster(
    task: Task, ensemble: Forest | Linear, training: TrainingRows, to_update: Forest | None, room: int
) -> Booster:
    """The less usual boosters are imported only when they run, which spares the others their start-up."""
    config, constant_hessian = task.config, task.objective.constant_hessian
    require_device(config)
    if isinstance(ensemble, Linear):
        from gbcli.boosters.linear import LinearBooster

        return LinearBooster(task, ensemble)
    if config.device != "cpu":
        from gbcli.gpu.booster import gpu_booster
        from gbcli.gpu.store import CudaStore

        return gpu_booster(task, ensemble, GrownTrees(config, training, constant_hessian, room, CudaStore))
    source: TreeSource = (
        GrownTrees(config, training, constant_hessian, room)
        if to_update is None
        else UpdatedTrees(config, training.dataset, to_update)
    )
    if config.drops_trees:
        from gbcli.boosters.dart import DartBooster

        return DartBooster(task, ensemble, source)
    return TreeBooster(task, ensemble, source)
