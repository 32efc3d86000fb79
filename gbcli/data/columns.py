"""Which column of a table is the label, the weight or a feature."""

from collections.abc import Collection, Iterable, Sequence

from gbcli.config.kinds import shorten
from gbcli.config.parameters import Config
from gbcli.data.cells import Table
from gbcli.data.notation import fold, quote
from gbcli.data.schema import Layout, NameIndex, Schema
from gbcli.data.sniffing import Expected
from gbcli.data.targets import BOUNDS, ROLES
from gbcli.runtime.errors import ConfigError, DataError, did_you_mean

NOT_READ = -1  # in place of the column of a feature that had no values in training

Reference = str | int

USUAL_LABELS = ("label", "target", "class", "y")


def listing(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(name if len(name) < 200 else shorten(name) for name in names[:most]) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )


def references_of(config: Config, key: str) -> tuple[Reference, ...]:
    value = getattr(config, key)
    return value if isinstance(value, tuple) else () if value is None else (value,)


def expectation(config: Config, schema: Schema | None = None) -> Expected:
    given = [name for key in (*ROLES, "ignore", "categorical") for name in references_of(config, key)]
    names = [name for name in given if isinstance(name, str)]
    if schema is None:
        return Expected(frozenset(map(fold, names)))
    names += (schema.layout and schema.layout.header) or schema.names or ()
    values = (text for texts in (schema.classes, *schema.categories.values()) for text in texts[:1000])
    return Expected(frozenset(map(fold, names)) - {""}, frozenset(map(fold, values)), schema.layout is None)


class Columns:
    """Looks up a table's columns."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._index = NameIndex(table.header or ())

    def named(self, name: str) -> int | None:
        found = self._index.find(name)
        if len(found) > 1:
            raise DataError(f"columns {found[0]} and {found[1]} are both named '{name}'; rename one", self.table.name)
        return found[0] if found else None

    def find(self, reference: Reference) -> int | None:
        """A number is a position, unless it is too large for one and names a column, as a year can."""
        if isinstance(reference, int):
            return reference if reference < self.table.width else self.named(str(reference))
        found = self.named(reference)
        is_position = found is None and reference.isdecimal() and float(reference) < self.table.width
        return int(float(reference)) if is_position else found

    def require(self, reference: Reference, key: str) -> int:
        found = self.find(reference)
        if found is None:
            hint = did_you_mean(str(reference), (self.table.header or ())[:1000])
            raise DataError(
                f"`{key}` names '{reference}', which is not a column.{hint} {self.summary()}", self.table.name
            )
        return found

    def given(self, config: Config, key: str) -> tuple[int, ...]:
        return tuple(self.require(reference, key) for reference in references_of(config, key))

    def summary(self) -> str:
        if self.table.header and self.table.width == 1:
            return f"The only column is {quote(self.table.header[0])}; if that is several, set `delimiter`."
        if self.table.header:
            return f"The columns are {listing(self.table.header)}."
        return f"It has {self.table.width} columns and no header; if the first row is one, set header=true."

    def others(self, taken: Iterable[Iterable[int]]) -> tuple[int, ...]:
        """The columns that are not among `taken`."""
        excluded = {column for columns in taken for column in columns}
        return tuple(column for column in range(self.table.width) if column not in excluded)


def training_layout(table: Table, config: Config, needs: Collection[str]) -> Layout:
    """Every column without another job is a feature, until its values show it to be an id."""
    columns = Columns(table)
    roles = {role: found for role in ROLES if (found := columns.given(config, role))}
    if "label" not in roles and not roles.keys() & BOUNDS and not table.header and BOUNDS[0] not in needs:
        roles = {"label": (0,)} | roles
    for role in needs:
        if role not in roles:
            hint = " If the first row is data, set header=false." if table.header else ""
            raise ConfigError(f"set `{role}` to its column, as in {role}=NAME. {columns.summary()}{hint}", table.name)
    for role in ("weight", "group", "base_margin", "exposure"):
        if set(roles.get(role, ())) & set(roles.get("label", ())):
            raise config.error(role, f"`{role}` and `label` are the same column; name the label with `label`")
    features = columns.others([*roles.values(), columns.given(config, "ignore")])
    for column in features if table.header else ():
        if name := table.header and table.header[column]:
            columns.named(name)
    return Layout(table.header, table.width, features, roles)
