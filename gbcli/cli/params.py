"""`gbcli params`."""

import textwrap

import click

from gbcli.config.kinds import show
from gbcli.config.parameters import CANONICAL_NAMES, PARAMETERS, Parameter
from gbcli.runtime.errors import ConfigError, did_you_mean


@click.command("params")
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Print the reference page.")
def command(name: str | None, markdown: bool) -> None:
    """List the parameters, or describe one.

    \b
    Example:
      gbcli params eta
    """
    if name is not None:
        if name not in CANONICAL_NAMES:
            raise ConfigError(f"unknown key '{name}'.{did_you_mean(name, CANONICAL_NAMES)}")
        print(_describe(PARAMETERS[CANONICAL_NAMES[name]]))
        return
    groups: dict[str, list[Parameter]] = {}
    for parameter in PARAMETERS.values():
        groups.setdefault(parameter.group, []).append(parameter)
    if markdown:
        print("# Parameters\n\n`gbcli params --markdown` writes this page.")
    for group, parameters in groups.items():
        if markdown:
            print(f"\n## {group}\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|")
            print(*map(_table_row, parameters), sep="\n")
        else:
            print(f"# {group}", *map(_describe, parameters), "", sep="\n")


def _default(parameter: Parameter) -> str:
    return "" if parameter.default in (None, ()) else show(parameter.default)


def _describe(parameter: Parameter) -> str:
    text = f"{parameter.help} Takes {parameter.kind.description}."
    if parameter.aliases:
        text += f" Also called {', '.join(parameter.aliases)}."
    heading = f"{parameter.name} = {_default(parameter)}".removesuffix(" = ")
    return f"{heading}\n{textwrap.fill(text, 80, initial_indent='    ', subsequent_indent='    ')}"


def _table_row(parameter: Parameter) -> str:
    names = ", ".join(f"`{name}`" for name in (parameter.name, *parameter.aliases))
    return f"| {names} | {_default(parameter)} | {parameter.kind.description} | {parameter.help} |"
