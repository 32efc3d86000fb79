"""Shell completion, through Click's `_GBCLI_COMPLETE` variable.

Click's own scripts cannot offer files and keys together, and put a space after `key=`. With these, the shell sends the
line up to the cursor and gets back whole words.
"""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

import click
from click.shell_completion import ShellComplete, add_completion_class, split_arg_string

from gbcli.cli.model_arguments import SCORING_KEYS
from gbcli.config import kinds
from gbcli.config.parameters import CANONICAL_NAMES, PARAMETERS

_PATH_KINDS = (kinds.PATH, kinds.PATHS, kinds.WATCHLIST)


class _Completion(ShellComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        line = os.environ["COMP_LINE"]
        line = line[: int(os.environ.get("COMP_POINT", len(line)))]
        *words, last = split_arg_string(line + "\0")  # the mark makes an empty last word count
        return words[1:], last.removesuffix("\0")

    def complete(self) -> str:
        words, typed = self.get_completion_args()
        found = (word for word in self._candidates(words, typed) if word.startswith(typed) and word.isprintable())
        return "\n".join(self.spell(word, typed) for word in found)

    def spell(self, word: str, typed: str) -> str:
        return re.sub(r"[^\w/.,:=@+~-]", r"\\\g<0>", word)

    def _candidates(self, words: list[str], typed: str) -> Iterable[str]:
        assert isinstance(self.cli, click.Group)
        command = self.cli.get_command(click.Context(self.cli), words[0]) if words else self.cli
        if command is None:
            return _files(typed)
        key, equals, value = typed.partition("=")
        if typed.startswith("-") and equals:
            return [f"{key}={word}" for word in self._candidates([*words, key], value)]
        if typed.startswith("-") or not words:
            scripts = [] if words else [path for path in _files(typed) if path.endswith(".conf")]
            return [*(item.value for item in self.get_completions(words[:1], typed)), *scripts]
        for option in command.params:
            if isinstance(option, click.Option) and not option.is_flag and words[-1] in option.opts:
                if isinstance(option.type, click.Choice):
                    return option.type.choices
                is_path = str(option.metavar).startswith(("FILE", "DATA", "BEST"))
                return _values("eval_metric", typed) if option.name == "metrics" else _files(typed) if is_path else ()
        if command.name == "params":
            return PARAMETERS
        if equals and (name := CANONICAL_NAMES.get(key.partition(".")[0])):
            return [f"{key}={word}" for word in _values(name, value)]
        return [*_files(typed), *(f"{key}=" for key in _keys(command, is_first=len(words) == 1))]


def _files(start: str) -> list[str]:
    whole = os.path.expanduser(start)  # noqa: PTH111 - a Path would drop the last slash
    found = sorted(glob.glob(glob.escape(whole) + "*"))  # noqa: PTH207
    return [start + path[len(whole) :] + "/" * Path(path).is_dir() for path in found]


def _keys(command: click.Command, is_first: bool) -> Iterable[str]:
    arguments = {parameter.name for parameter in command.params}
    if "words" not in arguments or ("model_word" in arguments and is_first):
        return ()
    return SCORING_KEYS if "model_word" in arguments else PARAMETERS


def _values(name: str, start: str) -> Iterable[str]:
    kind = PARAMETERS[name].kind
    if kind in _PATH_KINDS:
        return _files(start)
    if name == "objective":
        from gbcli.model.xgboost_objectives import STORED_OBJECTIVES

        return STORED_OBJECTIVES
    if name == "eval_metric":
        from gbcli.metrics.table import METRICS

        return METRICS
    return ("true", "false") if kind is kinds.FLAG else kind.choices


@add_completion_class
class _Bash(_Completion):
    name = "bash"
    source_template = "complete -o nospace -C '%(complete_var)s=bash_complete %(prog_name)s' %(prog_name)s"

    def source(self) -> str:
        return self.source_template % self.source_vars()

    def spell(self, word: str, typed: str) -> str:
        """Bash replaces only what follows the last = or :."""
        kept = max(typed.rfind("="), typed.rfind(":")) + 1
        return super().spell(word[kept:], typed) + ("" if word.endswith(("=", "/")) else " ")


@add_completion_class
class _Zsh(_Completion):
    name = "zsh"
    source_template = """\
#compdef %(prog_name)s
%(complete_func)s() {
    local -a found
    found=(${(f)"$(COMP_LINE=${(j: :)words[1,CURRENT]} %(complete_var)s=zsh_complete %(prog_name)s)"})
    compadd -Q -S '' -- ${(M)found:#*[=/]}
    compadd -Q -- ${found:#*[=/]}
    (( $#found ))
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    %(complete_func)s
else
    compdef %(complete_func)s %(prog_name)s
fi"""


@add_completion_class
class _Fish(_Completion):
    name = "fish"
    source_template = (
        "complete --command %(prog_name)s --no-files "
        "--arguments '(env COMP_LINE=(commandline -cp) %(complete_var)s=fish_complete %(prog_name)s)'"
    )

    def spell(self, word: str, typed: str) -> str:
        return word
