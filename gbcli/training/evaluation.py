"""A saved model's margins and metrics on labelled rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbcli.config.loading import make_config, override, without
from gbcli.config.parameters import LEARNING_GROUPS, Config, keys_of
from gbcli.data.dataset import Dataset
from gbcli.data.loading import load_labelled_set
from gbcli.metrics.scoring import SetScorer
from gbcli.metrics.table import make_metrics
from gbcli.model import outputs
from gbcli.model.model import Model
from gbcli.model.prediction import starting_margin
from gbcli.objectives.table import make_objective
from gbcli.objectives.user_code import names_function
from gbcli.runtime.errors import ModelError
from gbcli.training.inputs import ProgressBar
from gbcli.training.starting import with_task_of


class Evaluation(NamedTuple):
    dataset: Dataset
    margin: np.ndarray  # float32 (outputs, rows)
    scores: list[tuple[str, float]]


def evaluate(model: Model, config: Config, paths: Sequence[str], progress_bar: ProgressBar) -> Evaluation:
    """`config` says how to read the rows, and may name the metrics. The task is always the model's own."""
    objective = make_objective(_scoring_config(model, config), model.schema)
    if objective.outputs != model.outputs:
        raise ModelError(f"this model predicts {model.outputs} labels at once, and gbcli's metrics take one")
    metrics = make_metrics(objective.config, objective)
    with progress_bar("reading the data") as progress:
        dataset = load_labelled_set(paths, objective.config, model.schema, objective.label_rule, progress)
    targets = dataset.targets
    scorer = SetScorer(metrics, objective, targets, ", ".join(paths))
    margin = starting_margin(model.intercept, dataset.rows, targets.base_margin, targets.exposure)
    compute, first = outputs.margins(model, "").compute, 0
    for block in dataset.blocks:
        rows = slice(first, first := first + block.rows)
        margin[:, rows] = compute(block, margin[:, rows].copy())
    return Evaluation(dataset, margin, scorer.score(margin))


def _scoring_config(model: Model, config: Config) -> Config:
    config = with_task_of(model, without(config, set(keys_of(*LEARNING_GROUPS)) - {"eval_metric"}))
    # A model's file names only built-in metrics, and one that says otherwise must not get its code run.
    stored = make_config(eval_metric=model.parameters.get("eval_metric", ())).eval_metric
    metrics = config.eval_metric or tuple(name for name in stored if not names_function(name))
    return override(config, eval_metric=metrics, num_class=model.outputs if model.has_many_classes else 0)
