"""`gbcli CONF [key=value ...]`: the three tasks of XGBoost's former command, with its file names and layouts."""

import dataclasses
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gbcli.cli.arguments import apply_to_process
from gbcli.cli.export import write_xgboost
from gbcli.cli.model_arguments import write_text
from gbcli.cli.terminal import print_or_drop
from gbcli.config.loading import override
from gbcli.config.old_command import Script, read_script, split_uri
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import check_output

if TYPE_CHECKING:
    from gbcli.model.model import Model


@click.command("CONF", options_metavar="")
@click.argument("words", nargs=-1, metavar="[key=value ...]")
def command(words: tuple[str, ...]) -> None:
    """Run a config that was written for the command line of XGBoost 1.7 or earlier.

    \b
    Example:
      gbcli mushroom.conf num_round=2
      gbcli mushroom.conf task=pred model_in=0002.model
    """
    path = words[0]
    try:
        script = read_script(path, words[1:])
        apply_to_process(script.config)
        uris = filter(None, (script.own["data"], script.own["test:data"], *script.watchlist.values()))

        from gbcli.data.sources import side_files

        data = [split_uri(uri)[0] for uri in uris]
        inputs = [path, script.own["fmap"], *data, *(side for file in data for side in side_files(file))]
        {"train": _train, "pred": _predict, "dump": _dump}[script.own["task"]](script, inputs)
    except ConfigError as error:
        error.exit_status = 1  # the old command had one status for every failure
        raise


def _log(line: str) -> None:
    print_or_drop(f"{time.strftime('[%H:%M:%S]')} {line}", sys.stderr)


def _model_files(script: Script) -> list[tuple[int, str]]:
    """The files to save, each with the rounds that are done by then."""
    rounds, period, model_out = (script.own[key] for key in ("num_round", "save_period", "model_out"))
    numbered = {*(range(period, rounds + 1, period) if period else ()), *(() if model_out else (rounds,))}
    files = [(done, str(Path(script.own["model_dir"], f"{done:04d}.model"))) for done in sorted(numbered)]
    return files if model_out in (None, "NONE") else [*files, (rounds, model_out)]


def _save(model: "Model", path: str) -> None:
    from gbcli.model.file import save_model
    from gbcli.model.limits import check_trained

    if path.lower().endswith(".json"):
        check_trained(model)
        write_xgboost(model, path)
    else:
        save_model(model, path)


def _train(script: Script, inputs_read: list[str | None]) -> None:
    from gbcli.boosters.tree_source import TrainingRows
    from gbcli.data.loading import load_labelled_set
    from gbcli.metrics.ranking import FormerMeanAveragePrecision, MeanAveragePrecision
    from gbcli.metrics.table import make_metrics
    from gbcli.model.limits import SizeWatch
    from gbcli.objectives.table import make_objective
    from gbcli.training.boosting import Boosting
    from gbcli.training.inputs import read_inputs
    from gbcli.training.job import rounds_to_add, starting_model

    files = _model_files(script)
    for _, path in files:
        check_output(path, inputs_read)
    readings = {name: script.reading(uri) for name, uri in script.watchlist.items()}
    inputs = read_inputs(script.reading(script.require("data")))
    dataset = inputs.dataset
    config = override(inputs.config, **script.old_defaults(inputs.objective.name, dataset.rows))
    objective = make_objective(config, dataset.schema)
    watchlist = {
        name: dataset
        if script.watchlist[name] == script.own["data"]
        else load_labelled_set(reading.data, reading, dataset.schema, objective.label_rule)
        for name, reading in readings.items()
    } | ({"train": dataset} if script.own["eval_train"] else {})
    model, to_update = starting_model(inputs._replace(config=config, objective=objective), dataset)
    metrics = [
        FormerMeanAveragePrecision(metric.name, metric.argument, objective)
        if isinstance(metric, MeanAveragePrecision)
        else metric
        for metric in make_metrics(config, objective)
    ]
    boosting = Boosting(
        config, model, objective, TrainingRows(dataset, single_use=True), watchlist, to_update, metrics=metrics
    )
    size = SizeWatch(config.num_round)
    for number in range(rounds_to_add(config, to_update)):
        _log("\t".join([f"[{number}]", *(f"{score.name}:{score.value:.17f}" for score in boosting.step())]))
        size.after_round(model)
        while files and files[0][0] == number + 1:
            _save(model, files.pop(0)[1])


def _as_scripted(script: Script, model: "Model") -> "Model":
    """The model with the script's rounds and, as in the old command, the script's objective in place of its own."""
    from gbcli.model.model import Forest
    from gbcli.model.xgboost_objectives import STORED_OBJECTIVES
    from gbcli.objectives.links import intercept_of

    if (name := script.config.objective or "") in STORED_OBJECTIVES:
        link = STORED_OBJECTIVES[name].link
        if link == "exp" and model.base_score.min() <= 0:
            raise ConfigError(f"{name} needs a model whose base_score is above 0")
        model = dataclasses.replace(model, objective=name, link=link, intercept=intercept_of(link, model.base_score))
    first, end, trees = (script.own[key] for key in ("iteration_begin", "iteration_end", "ntree_limit"))
    if trees and isinstance(forest := model.ensemble, Forest):  # it counts the trees of one output
        end = min(forest.rounds, trees * model.outputs * forest.rounds // max(1, len(forest.trees)))
    return model.with_rounds(first, end or None) if first or end or trees else model


def _predict(script: Script, inputs_read: list[str | None]) -> None:
    from gbcli.data.streaming import stream_rows
    from gbcli.model import outputs
    from gbcli.model.file import load_model

    name = script.own["name_pred"]
    out, config = "-" if name == "stdout" else name, script.reading(script.require("test:data"))
    check_output(out, [*inputs_read, script.require("model_in")])
    model = _as_scripted(script, load_model(script.own["model_in"]))
    output = (outputs.margins if script.own["pred_margin"] else outputs.values)(model, "")
    if config.verbosity:
        _log(f"Writing prediction to {name}")
    batches = stream_rows(config.data, config, model.schema)
    pieces = (values for values, _ in outputs.batch_values(batches, model, output))
    write_text(out, ("%.9g\n" * values.size % tuple(values.T.ravel().tolist()) for values in pieces))


def _dump(script: Script, inputs_read: list[str | None]) -> None:
    from gbcli.model.dump import dump_model
    from gbcli.model.feature_map import describe_features
    from gbcli.model.file import load_model

    own = script.own
    out = "-" if own["name_dump"] == "stdout" else own["name_dump"]
    check_output(out, [*inputs_read, script.require("model_in")])
    model = load_model(own["model_in"])
    features = describe_features(model, own["fmap"], any_length=True)
    if own["dump_format"] == "json" and not own["fmap"] and not model.schema.names:
        features = {at: feature._replace(name=feature.name.removeprefix("f")) for at, feature in features.items()}
    write_text(out, dump_model(model, features, own["dump_format"], own["dump_stats"]))
