"""`task=train`, with the old command's log and numbered model files."""

from pathlib import Path

from gbcli.boosters.tree_source import TrainingRows
from gbcli.cli.export import write_xgboost
from gbcli.cli.terminal import print_with_clock
from gbcli.config.loading import override
from gbcli.config.old_command import Script
from gbcli.data.loading import load_labelled_set
from gbcli.metrics.ranking import FormerMeanAveragePrecision, MeanAveragePrecision
from gbcli.metrics.table import make_metrics
from gbcli.model.file import save_model
from gbcli.model.limits import SizeWatch, check_trained
from gbcli.model.model import Model
from gbcli.objectives.table import make_objective
from gbcli.runtime.files import check_output
from gbcli.training.boosting import Boosting
from gbcli.training.inputs import read_inputs
from gbcli.training.job import rounds_to_add, starting_model


def run(script: Script, inputs_read: list[str | None]) -> None:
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
        print_with_clock("\t".join([f"[{number}]", *(f"{score.name}:{score.value:.17f}" for score in boosting.step())]))
        size.after_round(model)
        while files and files[0][0] == number + 1:
            _save(model, files.pop(0)[1])


def _model_files(script: Script) -> list[tuple[int, str]]:
    """The files to save, each with the rounds that are done by then."""
    rounds, period, model_out = (script.own[key] for key in ("num_round", "save_period", "model_out"))
    numbered = {*(range(period, rounds + 1, period) if period else ()), *(() if model_out else (rounds,))}
    files = [(done, str(Path(script.own["model_dir"], f"{done:04d}.model"))) for done in sorted(numbered)]
    return files if model_out in (None, "NONE") else [*files, (rounds, model_out)]


def _save(model: Model, path: str) -> None:
    if path.lower().endswith(".json"):
        check_trained(model)
        write_xgboost(model, path)
    else:
        save_model(model, path)
