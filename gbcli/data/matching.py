"""Finding a schema's features, labels and the like among the columns of a later table."""

from collections import Counter
from collections.abc import Collection, Sequence

from gbcli.config.parameters import Config
from gbcli.data.cells import Table
from gbcli.data.columns import NOT_READ, USUAL_LABELS, Columns, Reference, listing, references_of
from gbcli.data.notation import fold
from gbcli.data.schema import Layout, Schema
from gbcli.data.targets import BOUNDS, ROLES
from gbcli.runtime.errors import DataError, did_you_mean


def matched_layout(
    table: Table, schema: Schema, config: Config, wanted: Collection[str], kept: Sequence[Reference] = ()
) -> Layout:
    """Where `table` has the schema's features, and those of the `wanted` roles that it has."""
    columns = Columns(table)
    changed = {
        role: columns.given(config, role) for role in ROLES if _is_changed(role, columns, schema, config, wanted)
    }
    if table.header and (schema.names or _has_index_names(columns, schema)):
        features, roles = _by_name(columns, schema, wanted)
    else:
        as_trained = None if changed else _by_training_position(table, schema)
        features, roles = as_trained or _by_index(columns, schema, config, "label" in wanted, kept)
    empty = set(schema.empty_features)
    features = [NOT_READ if feature in empty else column for feature, column in enumerate(features)]
    roles = {role: found for role, found in (roles | changed).items() if role in wanted}
    return Layout(table.header, table.width, tuple(features), roles)


def _is_changed(role: str, columns: Columns, schema: Schema, config: Config, wanted: Collection[str]) -> bool:
    """Whether the config names a column of this table, and does not just repeat the training table's."""
    references, trained = references_of(config, role), schema.layout
    if not references or (role not in wanted and any(columns.find(reference) is None for reference in references)):
        return False
    if trained is None or role not in trained.roles:
        return True
    return any(
        fold(str(reference)) not in (str(column), fold(trained.header[column]) if trained.header else None)
        for reference, column in zip(references, trained.roles[role], strict=False)
    )


def _has_index_names(columns: Columns, schema: Schema) -> bool:
    """Whether a model without names meets a header like a dump's: f0, f1 and so on."""
    if schema.layout or schema.feature_count > columns.table.width:
        return False
    return all(columns.named(schema.feature_name(feature)) is not None for feature in range(schema.feature_count))


def _by_name(columns: Columns, schema: Schema, wanted: Collection[str]) -> tuple[list[int], dict[str, tuple[int, ...]]]:
    names = [schema.feature_name(feature) for feature in range(schema.feature_count)]
    unnamed = {f"f{column}": column for column, name in enumerate(columns.table.header or ()) if not name}
    found = [unnamed.get(name) if (column := columns.named(name)) is None else column for name in names]
    empty = set(schema.empty_features)
    if absent := [name for feature, name in enumerate(names) if found[feature] is None and feature not in empty]:
        hint = did_you_mean(absent[0], set((columns.table.header or ())[:1000]) - set(names))
        needs = f"the model needs the column{'s' * (len(absent) > 1)} {listing([repr(name) for name in absent], 10)}"
        raise DataError(f"{needs}, which this file lacks.{hint} {columns.summary()}", columns.table.name)
    used = [column for column in found if column is not None]
    if len(set(used)) < len(used):
        twice = Counter(used).most_common(1)[0][0]
        raise DataError(
            f"column {twice} could be either of two features whose names differ in case", columns.table.name
        )
    roles = {}
    if (trained := schema.layout) and trained.header:
        for role in trained.roles.keys() & wanted:
            positions = [columns.named(trained.header[column]) for column in trained.roles[role]]
            if None not in positions:
                roles[role] = tuple(position for position in positions if position is not None)
    return [NOT_READ if column is None else column for column in found], roles


def _by_training_position(table: Table, schema: Schema) -> tuple[list[int], dict[str, tuple[int, ...]]] | None:
    """The training table's columns in their order: all, all but the label, or only those that prediction needs."""
    trained = schema.layout
    if trained is None:
        return None
    labels = {column for role in ("label", *BOUNDS) for column in trained.roles.get(role, ())}
    needed = {column for role in ("base_margin", "exposure") for column in trained.roles.get(role, ())}
    widths = range(table.width, table.width - table.empty_tail - 1, -1)
    # In a few rows, an empty last cell is more likely a missing value than a separator after the row's end.
    for width in reversed(widths) if len(table.sample) >= 5 else widths:
        everything = set(range(trained.width))
        for present in (everything, everything - labels, needed.union(trained.features), set(trained.features)):
            if len(present) == width:
                place = {column: position for position, column in enumerate(sorted(present))}
                roles = {role: found for role, found in trained.roles.items() if present.issuperset(found)}
                moved = {role: tuple(place[column] for column in found) for role, found in roles.items()}
                return [place[column] for column in trained.features], moved
    return None


def _by_index(
    columns: Columns, schema: Schema, config: Config, labelled: bool, kept: Sequence[Reference]
) -> tuple[list[int], dict[str, tuple[int, ...]]]:
    """The columns without another job are the features, in the order of XGBoost's indices."""
    table = columns.table
    found = {key: [columns.find(reference) for reference in references_of(config, key)] for key in (*ROLES, "ignore")}
    roles = {key: tuple(column for column in items if column is not None) for key, items in found.items()}
    needed = schema.feature_index(schema.feature_count - 1) + 1 if schema.feature_count else 0
    rest = columns.others(roles.values())
    if len(rest) > needed + (not roles["label"]):
        rest = columns.others([*roles.values(), range(table.width - table.empty_tail, table.width)])
    if len(rest) > needed + (not roles["label"]):
        copied = set(map(columns.find, kept))
        rest = tuple(column for column in rest if column not in copied)
    if not roles["label"] and rest:
        if table.header:
            roles["label"] = tuple(column for column in rest if fold(table.header[column]) in USUAL_LABELS)[:1]
        elif labelled or (len(rest) == needed + 1 and schema.layout is None):
            roles["label"] = rest[:1]
        rest = tuple(column for column in rest if column not in roles["label"])
    from_one = schema.indices is not None and len(rest) == needed - 1 and schema.feature_index(0) > 0
    may_exceed = schema.indices is not None and bool(roles["label"])
    if len(rest) != needed and not from_one and not (len(rest) > needed and may_exceed):
        lack = f", so {schema.feature_name(schema.feature_count - 1)} is missing" if len(rest) < needed else ""
        raise DataError(
            f"the model takes {needed} feature columns in order and this file has {len(rest)}{lack}. "
            f"`label` and `ignore` name columns that are not features. {columns.summary()}",
            table.name,
        )
    features = [rest[schema.feature_index(feature) - from_one] for feature in range(schema.feature_count)]
    return features, {role: positions for role, positions in roles.items() if positions and role != "ignore"}
