"""Which settings a search tries next: the points of a grid, or Optuna's suggestions."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gbcli.config.parameters import Config
from gbcli.config.search_space import Range, Space

DEFAULT_TRIALS = 30
_BINNING_KEYS = ("tree_method", "max_bin")


class Proposal(NamedTuple):
    settings: dict[str, Any]
    tell: Callable[[float], object] = lambda loss: None  # lower is better, and NaN is a failure


def has_ranges(space: Space) -> bool:
    return any(isinstance(values, Range) for values in space.values())


def propose(space: Space, config: Config) -> tuple[int, Iterator[Proposal]]:
    """How many there will be, and the proposals. The same seed and the same losses give the same ones."""
    if has_ranges(space):
        count = config.trials or DEFAULT_TRIALS
        return count, _suggested(space, count, config.seed)
    size = math.prod(map(len, space.values()))
    count = min(size, config.trials or size)
    points = range(size) if count == size else sorted(random.Random(config.seed).sample(range(size), count))
    return count, (Proposal(_grid_point(space, point)) for point in points)


def _grid_point(space: Space, point: int) -> dict[str, Any]:
    """What decides the bins changes most slowly, so that the rows are binned once for each of its values."""
    settings = dict.fromkeys(space)
    for name in sorted(space, key=lambda name: name not in _BINNING_KEYS)[::-1]:
        point, position = divmod(point, len(space[name]))
        settings[name] = space[name][position]
    return settings


def _suggested(space: Space, count: int, seed: int) -> Iterator[Proposal]:
    import optuna

    def suggest(trial: optuna.Trial, name: str, values: list[Any] | Range) -> Any:
        if not isinstance(values, Range):
            return values[trial.suggest_categorical(name, range(len(values)))]
        low, high, log, step = values
        if isinstance(low, int):
            return trial.suggest_int(name, low, high, log=log, step=step or 1)
        # Enough digits for ten thousand steps, and few enough to read in a config.
        digits = 10 if step else 4 + max(0, round(math.log10(max(-low, high) / (high - low))))
        return min(high, max(low, float(f"{trial.suggest_float(name, low, high, log=log, step=step):.{digits}g}")))

    def teller(trial: optuna.Trial) -> Callable[[float], object]:
        return lambda loss: study.tell(trial, math.inf if math.isnan(loss) else loss)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    for _ in range(count):
        trial = study.ask()
        yield Proposal({name: suggest(trial, name, values) for name, values in space.items()}, teller(trial))
