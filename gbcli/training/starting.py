"""The model that a run starts from: an empty one, or `model_in` fitted to the new data's schema."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from gbcli.config.loading import make_config, override
from gbcli.config.parameters import PARAMETERS, RANKING, TASK, Config
from gbcli.data.dataset import Dataset
from gbcli.data.schema import Schema
from gbcli.data.shares import of_all_rows
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.tree import NO_CHILD, Tree
from gbcli.objectives.objective import Objective
from gbcli.objectives.user_code import names_function
from gbcli.runtime.notices import notice

_NOT_INHERITED = ("objective", "eval_metric", "disable_default_eval_metric", "base_score", "num_class", "seed")


def stored_parameters(config: Config, objective: Objective) -> dict[str, Any]:
    """The learning parameters as JSON values, without the paths of a user's own functions."""
    metrics = [name for name in config.eval_metric if not names_function(name)]
    return json.loads(json.dumps(config.learning_parameters() | {"objective": objective.name, "eval_metric": metrics}))


def with_task_of(model: Model, config: Config) -> Config:
    """`config`, taking the booster, the objective and its parameters from `model` where it does not set them."""
    inherited = {
        name: value
        for name, value in model.parameters.items()
        if name in PARAMETERS and PARAMETERS[name].group in (TASK, RANKING) and name not in _NOT_INHERITED
    }
    # Training never stores the path of a function, and a file that has one must not get it run.
    inherited["objective"] = "custom" if names_function(model.objective) else model.objective
    if isinstance(model.ensemble, Linear):
        inherited["booster"] = "gblinear"
    wanted = {
        name: value
        for name, value in inherited.items()
        if not config.given(name) and value not in (None, [], PARAMETERS[name].default)
    }
    checked = make_config(**wanted)
    return override(config, **{name: getattr(checked, name) for name in wanted})


def new_model(config: Config, objective: Objective, dataset: Dataset) -> Model:
    schema, outputs = dataset.schema, objective.outputs
    ensemble: Forest | Linear = Forest()
    if config.booster == "gblinear":
        ensemble = Linear(np.zeros((outputs, schema.feature_count), np.float32), np.zeros(outputs, np.float32))
    base_score = of_all_rows(objective.base_score, dataset.targets)
    intercept, parameters = objective.intercept(base_score), stored_parameters(config, objective)
    return Model(schema, ensemble, objective.name, objective.link, base_score, intercept, parameters)


def continued_model(config: Config, objective: Objective, schema: Schema, earlier: Model) -> Model:
    """A copy of `earlier` for data of `schema`, which extends its own."""
    if isinstance(earlier.ensemble, Linear) != (config.booster == "gblinear"):
        raise config.error("booster", f"model_in was not trained with booster={config.booster}")
    if (objective.link, objective.outputs) != (earlier.link, earlier.outputs):
        message = f"model_in was trained with {earlier.objective} and {earlier.outputs} output(s)"
        raise config.error("model_in", f"{message}, so {objective.name} with {objective.outputs} cannot continue it")
    if set(np.array(config.base_score, np.float32)) - set(earlier.base_score):
        notice("base_score is ignored: the model keeps that of model_in")
    positions = schema.positions_of(earlier.schema)
    ensemble = earlier.ensemble.first_rounds(earlier.ensemble.rounds)
    if isinstance(ensemble, Linear):
        weights = np.zeros((earlier.outputs, schema.feature_count), np.float32)
        weights[:, positions] = ensemble.weights
        ensemble.weights = weights
    elif schema.feature_count != earlier.schema.feature_count:
        ensemble.trees = [_renumbered(tree, positions) for tree in ensemble.trees]
    history = {name: list(values) for name, values in earlier.history.items()}
    changes: dict[str, Any] = {"objective": objective.name, "parameters": stored_parameters(config, objective)}
    return replace(earlier, schema=schema, ensemble=ensemble, history=history, resume=None, **changes)


def _renumbered(tree: Tree, positions: np.ndarray) -> Tree:
    nodes = tree.nodes.copy()
    splits = nodes["left"] != NO_CHILD
    nodes["feature"][splits] = positions[nodes["feature"][splits]]
    return Tree(nodes, tree.categories)
