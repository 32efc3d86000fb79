"""`task=pred`: one number to a line."""

import dataclasses

from gbcli.cli.model_arguments import write_text
from gbcli.cli.terminal import print_with_clock
from gbcli.config.old_command import Script
from gbcli.data.streaming import stream_rows
from gbcli.model import outputs
from gbcli.model.file import load_model
from gbcli.model.model import Forest, Model
from gbcli.model.xgboost_objectives import STORED_OBJECTIVES
from gbcli.objectives.links import intercept_of
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import check_output


def run(script: Script, inputs_read: list[str | None]) -> None:
    name = script.own["name_pred"]
    out, config = "-" if name == "stdout" else name, script.reading(script.require("test:data"))
    check_output(out, [*inputs_read, script.require("model_in")])
    model = _as_scripted(script, load_model(script.own["model_in"]))
    output = (outputs.margins if script.own["pred_margin"] else outputs.values)(model, "")
    if config.verbosity:
        print_with_clock(f"Writing prediction to {name}")
    batches = stream_rows(config.data, config, model.schema)
    pieces = (values for values, _ in outputs.batch_values(batches, model, output))
    write_text(out, ("%.9g\n" * values.size % tuple(values.T.ravel().tolist()) for values in pieces))


def _as_scripted(script: Script, model: Model) -> Model:
    """The model with the script's rounds and, as in the old command, the script's objective in place of its own."""
    if (name := script.config.objective or "") in STORED_OBJECTIVES:
        link = STORED_OBJECTIVES[name].link
        if link == "exp" and model.base_score.min() <= 0:
            raise ConfigError(f"{name} needs a model whose base_score is above 0")
        model = dataclasses.replace(model, objective=name, link=link, intercept=intercept_of(link, model.base_score))
    first, end, trees = (script.own[key] for key in ("iteration_begin", "iteration_end", "ntree_limit"))
    if trees and isinstance(forest := model.ensemble, Forest):  # it counts the trees of one output
        end = min(forest.rounds, trees * model.outputs * forest.rounds // max(1, len(forest.trees)))
    return model.with_rounds(first, end or None) if first or end or trees else model
