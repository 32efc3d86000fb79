"""Configs and arguments for the command line that XGBoost had until 1.7, translated into gbcli's settings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gbcli.config import kinds
from gbcli.config.loading import config_of, override
from gbcli.config.parameters import CANONICAL_NAMES, LEARNING_GROUPS, Config, keys_of
from gbcli.config.syntax import Setting, read_config_text
from gbcli.runtime.errors import ConfigError, DataError, did_you_mean
from gbcli.runtime.notices import notice

# The old command's own keys, with their kinds and defaults.
_OWN_KEYS: dict[str, tuple[kinds.Kind, Any]] = {
    "task": (kinds.choice("train", "pred", "dump"), "train"),
    "data": (kinds.PATH, None),
    "test:data": (kinds.PATH, None),
    "eval_train": (kinds.FLAG, False),
    "num_round": (kinds.integer(1), 10),
    "save_period": (kinds.integer(0), 0),
    "model_in": (kinds.PATH, None),
    "model_out": (kinds.PATH, None),
    "model_dir": (kinds.PATH, "."),
    "name_pred": (kinds.PATH, "pred.txt"),
    "pred_margin": (kinds.FLAG, False),
    "iteration_begin": (kinds.integer(0), 0),
    "iteration_end": (kinds.integer(0), 0),
    "ntree_limit": (kinds.integer(0), 0),
    "name_dump": (kinds.PATH, "dump.txt"),
    "dump_format": (kinds.choice("text", "json"), "text"),
    "dump_stats": (kinds.FLAG, False),
    "fmap": (kinds.PATH, None),
    "dsplit": (kinds.choice("auto", "row", "col"), "auto"),
}
_OTHER_NAMES = {"train_path": "data", "test_path": "test:data", "name_fmap": "fmap"}
_PASSED_ON = {*keys_of(*LEARNING_GROUPS), "device", "nthread", "verbosity"}
_URI_KEYS = {"label_column": "label", "weight_column": "weight", "delimiter": "delimiter", "format": "format"}
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s#="'][^\s#{}]*)"""
_LINE = re.compile(rf"\s*(?:({_WORD.format('=')})\s*=\s*({_WORD.format('')})\s*)?(?:#.*)?")
_FEWEST_ROWS_FOR_APPROX = 1 << 22


class Script(NamedTuple):
    config: Config  # the learning parameters
    own: dict[str, Any]  # a value for each of the old command's own keys
    watchlist: dict[str, str]  # names and URIs
    tree_method_is_auto: bool

    def require(self, key: str) -> str:
        if self.own[key] is None:
            raise ConfigError(f"task={self.own['task']} needs {key}")
        return self.own[key]

    def reading(self, uri: str) -> Config:
        """The config whose `data` is the file of `path?format=csv&label_column=0#cache`."""
        path, query = split_uri(uri)
        arguments = dict(argument.partition("=")[::2] for argument in query.split("&") if argument)
        settings: dict[str, Any] = {"format": "libsvm", "data": path}
        for key, value in arguments.items():
            if key == "indexing_mode":
                settings[key] = _index_base(path) if value == "-1" else value
            elif key not in _URI_KEYS:
                raise ConfigError(f"unknown argument '{key}'.{did_you_mean(key, [*_URI_KEYS, 'indexing_mode'])}", uri)
            elif value != "-1":
                settings[_URI_KEYS[key]] = int(value) if re.fullmatch("[0-9]{1,18}", value) else value
        if settings["format"] == "csv":
            settings["header"] = False
        checked = config_of(Setting(key, value, uri) for key, value in settings.items())
        return override(self.config, **{key: getattr(checked, key) for key in settings})

    def old_defaults(self, objective: str, rows: int) -> dict[str, Any]:
        """Where XGBoost 1.7 differs from today's, given what the script leaves unset."""
        config, defaults = self.config, dict[str, Any]()
        if not config.base_score and not self.own["model_in"] and objective != "reg:absoluteerror":
            defaults["base_score"] = (0.5,)
        if self.tree_method_is_auto:
            defaults["tree_method"] = "exact" if rows < _FEWEST_ROWS_FOR_APPROX else "approx"
        if objective.startswith("rank:") and not config.eval_metric and not config.disable_default_eval_metric:
            defaults["eval_metric"] = ("map",)
        return defaults


def split_uri(uri: str) -> tuple[str, str]:
    """The path and the arguments. The name of a cache after `#` is of no use here."""
    return uri.partition("#")[0].partition("?")[::2]


def read_script(path: str, words: Sequence[str]) -> Script:
    """Words without `=` are ignored, as the old command ignored them."""
    own = {key: default for key, (_, default) in _OWN_KEYS.items()}
    watchlist: dict[str, str] = {}
    passed: dict[str, Setting] = {}
    from_words = (Setting(key, value, None) for key, equals, value in (word.partition("=") for word in words) if equals)
    for setting in (*_file_settings(path), *from_words):
        key, value, where = setting
        name = _OTHER_NAMES.get(key) or CANONICAL_NAMES.get(key, key)
        if name in _OWN_KEYS:
            kind, default = _OWN_KEYS[name]
            try:
                own[name] = default if value == "NULL" else kind.parse(value)
            except kinds.Invalid as problem:
                raise ConfigError(f"{key} {problem}", where) from None
        elif found := re.fullmatch(r"eval\[(.+)\]", key):
            watchlist[found[1]] = value
        elif name == "eval_metric" and name in passed:
            passed[name] = setting._replace(value=f"{passed[name].value},{value}")
        elif name in _PASSED_ON:
            passed[name] = setting
        else:
            notice(f"{kinds.shorten(key)} is not used.{did_you_mean(key, {*_OWN_KEYS, *_PASSED_ON})}")
    if not own["model_in"]:
        passed.setdefault("objective", Setting("objective", _default_objective(passed), None))
    config = override(config_of(passed.values()), model_in=own["model_in"], num_round=own["num_round"], watchlist={})
    is_auto = config.device == "cpu" and ("tree_method" not in passed or passed["tree_method"].value == "auto")
    return Script(config, own, watchlist, is_auto and config.booster != "gblinear" and not config.updater)


def _default_objective(passed: dict[str, Setting]) -> str:
    return "multi:softmax" if config_of(passed.values()).num_class > 1 else "reg:squarederror"


def _file_settings(path: str) -> Iterator[Setting]:
    for number, line in enumerate(read_config_text(path).split("\n"), 1):
        found = _LINE.fullmatch(line)
        if not found:
            raise ConfigError(f"expected key = value, with quotes around spaces: {line[:80]}", f"{path}:{number}")
        if found[1]:
            key, value = (word[1:-1] if word[0] in "\"'" else word for word in found.groups())
            yield Setting(key, value, f"{path}:{number}")


def _index_base(path: str) -> int:
    """For `indexing_mode=-1`: 1 unless the file has an index 0."""
    try:
        with Path(path).open("rb") as stream:
            return int(not any(re.match(rb"[^#]*\s0+:", line) for line in stream))
    except OSError as error:
        raise DataError(f"cannot read: {error.strerror}", path) from None
