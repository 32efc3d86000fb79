"""The line that is printed for each round."""

import json
import math
from collections.abc import Mapping

import click

from gbcli.cli.terminal import print_result
from gbcli.config.parameters import Config

log_format_option = click.option(
    "--log-format", type=click.Choice(["text", "jsonl"]), default="text", help="How each round's metrics are printed."
)


def format_score(value: float) -> str:
    """Six decimals, or scientific notation where those would show zero."""
    return f"{value:.6e}" if 0 < abs(value) <= 5e-7 else f"{value:.6f}"


def format_scores(values: tuple[float, ...]) -> str:
    """A value, or `mean+deviation`."""
    return "+".join(map(format_score, values))


class RoundLog:
    def __init__(self, config: Config, log_format: str) -> None:
        self._period = config.print_every if config.verbosity else 0
        self._as_json = log_format == "jsonl"

    def print(self, number: int, scores: Mapping[str, tuple[float, ...]], is_last: bool) -> None:
        """A score is a value, or a mean and a standard deviation."""
        if not self._period or not scores or (number % self._period and not is_last):
            return
        if self._as_json:
            fields = {
                name + suffix: value if math.isfinite(value) else None
                for name, values in scores.items()
                for suffix, value in zip(("", "-std"), values, strict=False)
            }
            line = json.dumps({"round": number} | fields, ensure_ascii=False)
        else:
            cells = (f"{name}:{format_scores(values)}" for name, values in scores.items())
            line = "\t".join((f"[{number}]", *cells))
        print_result(line)
