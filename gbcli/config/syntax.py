"""From a TOML file and `key=value` words to settings that are not yet checked."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from gbcli.config.kinds import shorten
from gbcli.config.parameters import CANONICAL_NAMES, PARAMETERS
from gbcli.runtime.errors import ConfigError

MAX_CONFIG_BYTES = 4 << 20
_MOST_LEVELS = 8  # no parameter has more than four
_TOO_COMPLEX = "a value is nested too deeply, or is too long a number"


class Setting(NamedTuple):
    key: str  # as the user spelled it
    value: Any
    where: str | None


def read_config_text(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config: {error.strerror}", path) from None
    except UnicodeDecodeError:
        raise ConfigError("a config must be UTF-8 text", path) from None
    if len(text) > MAX_CONFIG_BYTES:
        limit = f"too large for a config, whose limit is {MAX_CONFIG_BYTES >> 20} MB"
        raise ConfigError(f"{limit}. If this is the data, write data={path}", path)
    return text


def toml_settings(path: str) -> Iterator[Setting]:
    text = read_config_text(path)
    try:
        table = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise ConfigError(_explain_syntax(error, text), f"{path}:{error.lineno}") from None
    except (RecursionError, ValueError):
        raise ConfigError(_TOO_COMPLEX, path) from None
    for key, value in table.items():
        found = re.search(rf"""^[ \t\[]*+["']?{re.escape(key[:100])}["']?[ \t]*[=.\]]""", text, re.MULTILINE)
        yield _simple(Setting(key, value, f"{path}:{text.count(chr(10), 0, found.start()) + 1}" if found else path))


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
    return f"not valid TOML ({error.msg[:100]}): {line[:80]}" + (f"\n{hint}" if hint else "")


def is_assignment(word: str) -> bool:
    """Whether a command-line word is `key=value`. A file whose name looks like one, such as `day=3/a.csv`, is not."""
    key, equals, _ = word.partition("=")
    is_file = os.path.exists(word)  # noqa: PTH110 (Path raises on a word too long for a file's name)
    return bool(equals) and (key.partition(".")[0] in CANONICAL_NAMES or not is_file) and "/" not in key


def word_setting(word: str) -> Setting:
    dotted, equals, text = word.partition("=")
    if not equals:
        raise ConfigError(f"expected key=value, not '{shorten(word)}'")
    key, *inner = dotted.strip().split(".", 2 if dotted.startswith("tune.") else 1)
    is_text = key in CANONICAL_NAMES and PARAMETERS[CANONICAL_NAMES[key]].kind.is_text
    value = _word_value(text, is_text)
    for part in reversed(inner):
        value = {part: value}
    return _simple(Setting(key, value, None))


def _word_value(text: str, is_text: bool) -> Any:
    if is_text and not text.startswith(("[", "{", '"', "'")):
        return text
    try:
        value = tomli.loads(f"value = {text}")["value"]
    except (RecursionError, ValueError):
        return text
    # A column may be named `true`, `1.5` or `2024-01-01`, and the kinds of number read their own text.
    return value if type(value) in (int, str, list, dict) and "#" not in text.partition('"')[0] else text


def _simple(setting: Setting) -> Setting:
    """TOML allows values that Python will not print or walk."""

    def is_simple(value: Any, levels: int) -> bool:
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return levels > 0 and all(is_simple(item, levels - 1) for item in items)
        return not isinstance(value, int) or value.bit_length() < 1000

    if not is_simple(setting.value, _MOST_LEVELS):
        raise ConfigError(_TOO_COMPLEX, setting.where)
    return setting
