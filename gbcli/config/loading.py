"""From settings to a `Config`: checking them, and settling the defaults that depend on them."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gbcli.config import kinds
from gbcli.config.parameters import CANONICAL_NAMES, MEANINGLESS_KEYS, PARAMETERS, Config
from gbcli.config.syntax import Setting, toml_settings, word_setting
from gbcli.runtime.errors import ConfigError, did_you_mean
from gbcli.runtime.notices import notice

_METHOD_OF_UPDATER = {"grow_colmaker": "exact", "grow_histmaker": "approx", "grow_quantile_histmaker": "hist"}


def load_config(path: str | None = None, words: Sequence[str] = ()) -> Config:
    """`words` override the file. Paths in the file are relative to it, and paths in `words` are left as they are."""
    values: dict[str, Any] = {}
    origins: dict[str, str | None] = {}
    if path is not None:
        for name, value, where in _typed(toml_settings(path)):
            values[name], origins[name] = _relative_to(Path(path).parent, name, value), where
    from_words: set[str] = set()
    for name, value, _ in _typed(map(word_setting, words), repeats_allowed=True):
        if isinstance(value, dict) and value and isinstance(values.get(name), dict):
            value = _merged(values[name], value)
        elif name == "eval_metric" and name in from_words:
            value = values[name] + value
        values[name], origins[name] = value, None
        from_words.add(name)
    return _settled(values, origins, path)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def make_config(**values: Any) -> Config:
    """A config from Python values, under the same names and checks as a file's."""
    return config_of(Setting(*item, None) for item in values.items())


def config_of(settings: Iterable[Setting]) -> Config:
    """Later settings replace earlier ones, and paths are left as they are."""
    typed = list(_typed(settings, repeats_allowed=True))
    return _settled({name: value for name, value, _ in typed}, {name: where for name, _, where in typed}, None)


def override(config: Config, **values: Any) -> Config:
    """A copy with some typed values changed, and the defaults that depend on them settled again."""
    given = {name: getattr(config, name) for name in config.origins}
    return _settled(given | values, dict.fromkeys(values) | dict(config.origins), config.path)


def without(config: Config, keys: Collection[str]) -> Config:
    """A copy in which `keys` were never set."""
    origins = {name: where for name, where in config.origins.items() if name not in keys}
    return _settled({name: getattr(config, name) for name in origins}, origins, config.path)


def _settled(values: dict[str, Any], origins: Mapping[str, str | None], path: str | None) -> Config:
    defaults: dict[str, Any] = {}
    if values.get("booster") == "gblinear":
        defaults |= {"eta": 0.5, "reg_lambda": 0.0}
    if values.get("objective") == "count:poisson":
        defaults["max_delta_step"] = 0.7
    for updater in values.get("updater", ()):
        if updater in _METHOD_OF_UPDATER:  # as in XGBoost, a growing updater overrules tree_method
            values = values | {"tree_method": _METHOD_OF_UPDATER[updater]}
    if values.get("tree_method") == "auto":
        values = values | {"tree_method": "hist"}
    if values.get("tree_method") == "gpu_hist":
        if values.get("device") == "cpu":
            message = "tree_method=gpu_hist and device=cpu disagree: set tree_method=hist, and device to cpu or cuda"
            raise ConfigError(message, origins["tree_method"])
        values = {"device": "cuda"} | values | {"tree_method": "hist"}
        origins = {"device": origins["tree_method"], **origins}
    if path is not None:
        defaults["model_out"] = _relative_to(Path(path).parent, "model_out", PARAMETERS["model_out"].default)
    return Config(origins, path, **(defaults | values))


def _typed(settings: Iterable[Setting], repeats_allowed: bool = False) -> Iterator[Setting]:
    """Check each setting, and give it its canonical name."""
    spellings: dict[str, str] = {}
    for key, value, where in settings:
        if key in MEANINGLESS_KEYS:
            notice(f"{key} means nothing to gbcli and is ignored")
            continue
        if key not in CANONICAL_NAMES:
            hint = did_you_mean(key.lower(), CANONICAL_NAMES) or " `gbcli params` lists the keys."
            raise ConfigError(f"unknown key '{kinds.shorten(key)}'.{hint}", where)
        name = CANONICAL_NAMES[key]
        if spellings.setdefault(name, key) != key and not repeats_allowed:
            raise ConfigError(f"{spellings[name]} and {key} are two names of one parameter; keep one", where)
        try:
            yield Setting(name, _parse(key, name, value), where)
        except kinds.Invalid as problem:
            raise ConfigError(f"{key} {problem}", where) from None


def _parse(key: str, name: str, value: Any) -> Any:
    if key == "silent":
        return int(not kinds.FLAG.parse(value))
    if key == "verbose" and str(value).lower() in ("true", "false"):
        return int(kinds.FLAG.parse(value))
    return PARAMETERS[name].kind.parse(value)


def _relative_to(folder: Path, name: str, value: Any) -> Any:
    """`Path.expanduser` would raise on a name such as `~old.csv`."""
    return map_paths(lambda path: str(folder / os.path.expanduser(path)), name, value)  # noqa: PTH111


def map_paths(change: Callable[[str], str], name: str, value: Any) -> Any:
    """The typed `value` of the parameter `name`, with `change` applied to each file that it names."""

    def resolve(path: str) -> str:
        return path if path == "-" else change(path)

    def resolve_function(text: str) -> str:
        file, _, function = text.rpartition(":")
        return f"{resolve(file)}:{function}" if file.endswith(".py") else text

    kind = PARAMETERS[name].kind
    if kind is kinds.PATH:
        return resolve(value)
    if kind is kinds.PATHS:
        return tuple(map(resolve, value))
    if kind is kinds.WATCHLIST:
        return {set_name: tuple(map(resolve, paths)) for set_name, paths in value.items()}
    if name == "objective":
        return resolve_function(value)
    if name == "eval_metric":
        return tuple(map(resolve_function, value))
    return value
