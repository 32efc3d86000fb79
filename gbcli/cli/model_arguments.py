"""What the commands that take a MODEL have in common."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

from gbcli.cli.arguments import start_with_config
from gbcli.config.parameters import CANONICAL_NAMES, DATA_GROUPS, Config, keys_of
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.files import atomic_write, check_output

SCORING_KEYS = (*keys_of(*DATA_GROUPS), "nthread", "verbosity", "model_out", "test_data", "pred_out")

model_argument = click.argument("model_word", metavar="MODEL")
output_option = click.option("-o", "out", metavar="FILE", help="Write here, not to standard output.")
fmap_option = click.option("--fmap", metavar="FILE", help="An XGBoost feature map that names the features.")
metric_option = click.option(
    "--metric", "metrics", multiple=True, metavar="NAME", help="May be repeated. By default, those of the training."
)


class ModelArguments(NamedTuple):
    path: str
    config: Config

    def check_data(self, data: Sequence[str]) -> None:
        if self.path == "-" and "-" in data:
            raise ConfigError("the model and the data cannot both come from standard input")

    def check_output(self, out: str, inputs: Iterable[str | None] = ()) -> None:
        """Whatever a config names as input is protected too, whether or not this command reads it."""
        config = self.config
        watched = [path for paths in (config.watchlist or {}).values() for path in paths]
        named = [config.path, config.fmap, config.model_in, *config.data, *config.test_data, *watched]
        check_output(out, [self.path, *named, *inputs])


def start_with_model(word: str, assignments: Sequence[str] = (), more_keys: Sequence[str] = ()) -> ModelArguments:
    """MODEL is a model's file, or a `.toml` config that stands for its `model_out`."""
    is_config = word.lower().endswith(".toml")
    config = start_with_config(word if is_config else None, assignments)
    for key in (assignment.partition("=")[0] for assignment in assignments):
        name = CANONICAL_NAMES.get(key.partition(".")[0])
        if name and name not in (*SCORING_KEYS, *more_keys):
            hint = "; name the file without data=" if key == "data" else ""
            raise ConfigError(f"{key} is for training, and has no effect on a saved model{hint}")
    return ModelArguments(config.model_out if is_config else word, config)


def start_with_metrics(word: str, assignments: Sequence[str], metrics: Sequence[str]) -> ModelArguments:
    return start_with_model(word, [*assignments, *(f"eval_metric={name}" for name in metrics)], ["eval_metric"])


def write_text(out: str, pieces: Iterable[str]) -> None:
    with atomic_write(out) as stream:
        stream.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
