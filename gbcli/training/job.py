"""A whole training run: rounds until something ends them, with a holdout, checkpoints and a refit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.parameters import Config
from gbcli.data.dataset import Dataset
from gbcli.model.file import save_model
from gbcli.model.model import Forest, Model
from gbcli.runtime import ranks
from gbcli.runtime.files import check_output
from gbcli.runtime.notices import detail, notice, timed
from gbcli.training.boosting import Boosting, Score
from gbcli.training.checkpoints import Best, Checkpoint, Checkpoints, checkpoint_path
from gbcli.training.inputs import Inputs, ProgressBar, files_read, no_progress, read_inputs
from gbcli.training.splits import holdout_rows
from gbcli.training.starting import continued_model, new_model
from gbcli.training.stopping import BestRound, deadline
from gbcli.trees.pruning import describe_tree


@dataclass(frozen=True)
class Observer:
    """`on_round` gets the model, the round's scores, and whether the round is the last."""

    on_round: Callable[[Model, list[Score], bool], None] = lambda model, scores, is_last: None
    progress_bar: ProgressBar = no_progress


def train_to_file(config: Config, observer: Observer, resume: bool = False) -> None:
    ranks.once(lambda: _check_outputs(config))
    with timed("reading"):
        job = Job(read_inputs(config, observer.progress_bar), observer)
    model = job.run(resume)
    with timed("saving"):
        ranks.once(lambda: save_model(model, config.model_out))
    if resume and not config.save_period:
        ranks.once(lambda: Path(checkpoint_path(config)).unlink(missing_ok=True))


def _check_outputs(config: Config) -> None:
    inputs_read = files_read(config)
    check_output(config.model_out, inputs_read)
    if config.save_period or Path(checkpoint_path(config)).exists():
        check_output(checkpoint_path(config), [*inputs_read, config.model_in])


def starting_model(inputs: Inputs, training: Dataset) -> tuple[Model, Forest | None]:
    """The model before the first round and, with `process_type = update`, the trees that its rounds will come from."""
    config = inputs.config
    if inputs.earlier is None:
        return new_model(config, inputs.objective, training), None
    model = continued_model(config, inputs.objective, training.schema, inputs.earlier)
    if config.process_type != "update":
        return model, None
    assert isinstance(model.ensemble, Forest)
    if model.ensemble.weights is not None:
        raise config.error("process_type", "process_type=update cannot update a DART model")
    if config.given("num_round") and config.num_round > model.ensemble.rounds:
        raise config.error(
            "num_round", f"num_round is {config.num_round}, and model_in has {model.ensemble.rounds} to update"
        )
    return replace(model, ensemble=Forest(), history={}), model.ensemble


def rounds_to_add(config: Config, to_update: Forest | None) -> int:
    return min(config.num_round, to_update.rounds) if to_update else config.num_round


def with_holdout(inputs: Inputs) -> tuple[Dataset, dict[str, Dataset]]:
    """The rows to train on, and the sets to watch."""
    if not inputs.config.holdout:
        return inputs.dataset, inputs.watchlist
    held = holdout_rows(inputs.config, inputs.dataset)
    training = inputs.dataset.select(~held)
    watchlist = {name: training if rows is inputs.dataset else rows for name, rows in inputs.watchlist.items()}
    return training, watchlist | {"holdout": inputs.dataset.select(held)}


def stopping_set(config: Config, training: Dataset, watchlist: dict[str, Dataset], key: str) -> str:
    """The last watched set that is not the training data. `key` is the parameter that needs one."""
    others = [name for name, rows in watchlist.items() if rows is not training]
    if not others:
        message = f"{key} needs rows that are not trained on: set holdout=0.2, or watchlist.valid=FILE"
        raise config.error(key, message)
    return others[-1]


class Job:
    def __init__(self, inputs: Inputs, observer: Observer) -> None:
        self._inputs, self._config, self._observer = inputs, inputs.config, observer
        self._refit_rounds: int | None = None

    def run(self, resume: bool) -> Model:
        """The finished model. An interrupt leaves a checkpoint of the rounds so far."""
        inputs, config = self._inputs, self._config
        training, watchlist = with_holdout(inputs)
        start, to_update = starting_model(inputs, training)
        first_round = start.ensemble.rounds
        datasets = {id(rows): rows for rows in (inputs.dataset, *inputs.watchlist.values())}
        self._checkpoints = Checkpoints(config, start, datasets.values())
        resumed = ranks.once(self._checkpoints.read) if resume else None
        if resume:
            found = f"resuming after {resumed.model.ensemble.rounds} rounds from" if resumed else "starting afresh: no"
            notice(f"{found} {self._checkpoints.path}")

        self._refit_rounds = resumed.refit_rounds if resumed else None
        if self._refit_rounds is None:
            if config.holdout and not config.refit:
                for _ in inputs.dataset.blocks.drain():
                    pass
            stop_on = None
            if config.early_stopping_rounds:
                stop_on = stopping_set(config, training, watchlist, "early_stopping_rounds")
            rounds = first_round + rounds_to_add(config, to_update)
            model = self._boost(
                resumed or Checkpoint(start, None, None), training, watchlist, to_update, rounds, stop_on
            )
            if not config.refit:
                return model
            self._refit_rounds, resumed = model.ensemble.rounds, None
        all_rows = ranks.total(inputs.dataset.rows)
        notice(f"training again on all {all_rows} rows for {self._refit_rounds - first_round} rounds")
        start, to_update = starting_model(inputs, inputs.dataset)
        begin = resumed or Checkpoint(start, None, None)
        return self._boost(begin, inputs.dataset, inputs.watchlist, to_update, self._refit_rounds, None)

    def _boost(
        self,
        begin: Checkpoint,
        training: Dataset,
        watchlist: dict[str, Dataset],
        to_update: Forest | None,
        rounds: int,
        stop_on: str | None,
    ) -> Model:
        """Boost until the model has `rounds` rounds, the time is up, or the set `stop_on` has stopped improving."""
        config, model, best = self._config, begin.model, begin.best
        if model.ensemble.rounds > rounds:
            raise config.error("num_round", f"the checkpoint already has {model.ensemble.rounds} rounds")
        rows = TrainingRows(training, single_use=True)
        boosting = Boosting(config, model, self._inputs.objective, rows, watchlist, to_update)
        tracker = self._tracker(boosting, stop_on, best)
        time_is_up = deadline(None if self._refit_rounds else config.time_limit)
        first_round = model.ensemble.rounds
        is_last = first_round == rounds or bool(tracker and tracker.is_exhausted(first_round))
        # An interrupt can come in the middle of a round, so the checkpoint is made from the last whole one.
        whole = Best.of(model.ensemble, math.nan), best
        try:
            with timed("boosting"), self._observer.progress_bar("training") as progress:
                while not is_last:
                    scores = boosting.step()
                    done = model.ensemble.rounds
                    latest = Best.of(model.ensemble, math.nan)
                    if tracker and tracker.improves(done, [s.value for s in scores if s.set_name == stop_on][-1]):
                        best = latest._replace(value=tracker.value)
                    whole = latest, best
                    is_last = done == rounds or time_is_up() or bool(tracker and tracker.is_exhausted(done))
                    if config.save_period and done % config.save_period == 0:
                        self._checkpoints.write(Checkpoint(model, best, self._refit_rounds))
                    if config.verbosity > 1:
                        _describe_round(model)
                    self._observer.on_round(model, scores, is_last)
                    progress(done - first_round, rounds - first_round)
        except KeyboardInterrupt:
            if whole[0].rounds > first_round or self._refit_rounds:
                self._checkpoints.write(Checkpoint(whole[0].restore(model), whole[1], self._refit_rounds))
                notice(f"interrupted; {whole[0].rounds} rounds are in {self._checkpoints.path}, for --resume")
            raise
        if model.ensemble.rounds < rounds and not (tracker and tracker.is_exhausted(model.ensemble.rounds)):
            notice(f"time_limit reached after {model.ensemble.rounds} rounds")
        if best:
            score = f"{stop_on}-{boosting.metrics[-1].name}:{best.value:.6g}"
            notice(f"the model ends at the best round: [{best.rounds - 1}] {score}")
        elif tracker and model.ensemble.rounds > first_round:
            notice(f"{stop_on}-{boosting.metrics[-1].name} was never a number, so all rounds are kept")
        return best.restore(model) if best else model

    def _tracker(self, boosting: Boosting, stop_on: str | None, best: Best | None) -> BestRound | None:
        if stop_on is None:
            return None
        if not boosting.metrics:
            raise self._config.error("early_stopping_rounds", "early_stopping_rounds needs an eval_metric")
        tracker = BestRound.of(self._config, boosting.metrics[-1])
        if best:
            tracker.improves(best.rounds, best.value)
        change = "risen" if tracker.maximize else "fallen"
        notice(f"stopping once {stop_on}-{boosting.metrics[-1].name} has not {change} for {tracker.patience} rounds")
        return tracker


def _describe_round(model: Model) -> None:
    if isinstance(model.ensemble, Forest):
        for position in range(*model.ensemble.round_starts[-2:]):
            detail(f"tree {position}: {describe_tree(model.ensemble.trees[position])}")
