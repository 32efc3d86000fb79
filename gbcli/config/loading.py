"""From a TOML file and `key=value` words to a `Config`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from gbcli.config import kinds
from gbcli.config.parameters import CANONICAL_NAMES, MEANINGLESS_KEYS, PARAMETERS, Config
from gbcli.runtime.errors import ConfigError, did_you_mean
from gbcli.runtime.notices import notice

MAX_CONFIG_BYTES = 4 << 20
_METHOD_OF_UPDATER = {"grow_colmaker": "exact", "grow_histmaker": "approx", "grow_quantile_histmaker": "hist"}


class Setting(NamedTuple):
    key: str  # as the user spelled it
    value: Any
    where: str | None


def is_assignment(word: str) -> bool:
    """Whether a command-line word is `key=value`. A file whose name looks like one, such as `day=3/a.csv`, is not."""
    key, equals, _ = word.partition("=")
    return bool(equals) and (key.partition(".")[0] in CANONICAL_NAMES or not Path(word).exists()) and "/" not in key


def load_config(path: str | None = None, words: Sequence[str] = ()) -> Config:
    """`words` override the file. Paths in the file are relative to it, and paths in `words` are left as they are."""
    values: dict[str, Any] = {}
    origins: dict[str, str | None] = {}
    if path is not None:
        for name, value, where in _typed(_file_settings(path)):
            values[name], origins[name] = _relative_to(Path(path).parent, name, value), where
    from_words: set[str] = set()
    for name, value, _ in _typed(map(_word_setting, words), repeats_allowed=True):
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
            raise ConfigError(f"unknown key '{key}'.{hint}", where)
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


def _file_settings(path: str) -> Iterator[Setting]:
    text = read_config_text(path)
    try:
        table = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise ConfigError(_explain_syntax(error, text), f"{path}:{error.lineno}") from None
    for key, value in table.items():
        found = re.search(rf"""^[ \t]*\[?[ \t]*["']?{re.escape(key)}["']?[ \t]*[=.\]]""", text, re.MULTILINE)
        yield Setting(key, value, f"{path}:{text.count(chr(10), 0, found.start()) + 1}" if found else path)


def read_config_text(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config: {error.strerror}", path) from None
    except UnicodeDecodeError:
        raise ConfigError("a config must be UTF-8 text", path) from None
    if len(text) > MAX_CONFIG_BYTES:
        raise ConfigError(f"too large for a config. If this is the data, write data={path}", path)
    return text


def _explain_syntax(error: tomli.TOMLDecodeError, text: str) -> str:
    line = [*text.split("\n"), ""][error.lineno - 1].strip()
    if "=" not in text.partition("\n")[0] and error.lineno == 1:
        hint = "A config holds `key = value` lines; data is named with data=FILE."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = "Use straight quotes."
    elif "\\" in line:
        hint = "Put a path with backslashes in single quotes."
    elif "overwrite" in error.msg:
        hint = "The key is set twice."
    elif re.search(r"=\s*[A-Za-z./]", line):
        hint = "Text needs quotes, and true and false are lower case."
    else:
        hint = ""
    return f"not valid TOML ({error.msg}): {line[:80]}" + (f"\n{hint}" if hint else "")


def _word_setting(word: str) -> Setting:
    dotted, equals, text = word.partition("=")
    if not equals:
        raise ConfigError(f"expected key=value, not '{word}'")
    key, *inner = dotted.strip().split(".", 2 if dotted.startswith("tune.") else 1)
    is_text = key in CANONICAL_NAMES and PARAMETERS[CANONICAL_NAMES[key]].kind.is_text
    value = _word_value(text, is_text)
    for part in reversed(inner):
        value = {part: value}
    return Setting(key, value, None)


def _word_value(text: str, is_text: bool) -> Any:
    if is_text and not text.startswith(("[", "{", '"', "'")):
        return text
    try:
        value = tomli.loads(f"value = {text}")["value"]
    except tomli.TOMLDecodeError:
        return text
    # A column may be named `true`, `1.5` or `2024-01-01`, and the kinds of number read their own text.
    return value if type(value) in (int, str, list, dict) and "#" not in text.partition('"')[0] else text


def _relative_to(folder: Path, name: str, value: Any) -> Any:
    return map_paths(lambda path: str(folder / Path(path).expanduser()), name, value)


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
