"""What dumps and importance tables call each feature: the model's own names, or an XGBoost feature map's."""

from pathlib import Path
from typing import NamedTuple

from gbcli.model.indices import index_count
from gbcli.model.model import Forest, Model
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice

KINDS = ("q", "float", "int", "i", "c")  # a quantity (twice), a whole number, an indicator, a category


class Feature(NamedTuple):
    name: str
    kind: str = "q"


def describe_features(model: Model, map_path: str | None = None, any_length: bool = False) -> dict[int, Feature]:
    """An entry for each feature that the model uses, by its position in the schema.

    With `any_length`, a map of the wrong length gets only a notice, as long as it reaches all of those features.
    """
    schema, used = model.schema, model.ensemble.used_features().tolist()
    if map_path is None:
        return {feature: Feature(schema.feature_name(feature)) for feature in used}
    entries = _read_map(map_path)
    if len(entries) < index_count(schema) or (schema.indices is None and len(entries) > index_count(schema)):
        one_based = schema.indices is not None and len(entries) + 1 == index_count(schema)
        hint = ". If the LibSVM file counts from 1, train with indexing_mode=1" if one_based else ""
        misfit = DataError(
            f"the map has {len(entries)} features and the model has {index_count(schema)}{hint}", map_path
        )
        if not any_length or (used and schema.feature_index(used[-1]) >= len(entries)):
            raise misfit
        notice(str(misfit))
    features = {feature: entries[schema.feature_index(feature)] for feature in used}
    if isinstance(model.ensemble, Forest):
        splits = model.ensemble.splits()
        categorical = set(splits["feature"][splits["category_words"] > 0].tolist())
        for feature, entry in features.items():
            if (entry.kind == "c") != (feature in categorical):
                actual = "a category" if feature in categorical else "a number"
                raise DataError(f"'{entry.name}' has the type {entry.kind}, but the model has {actual}", map_path)
    return features


def _read_map(path: str) -> list[Feature]:
    entries: list[Feature] = []
    try:
        with Path(path).open(encoding="utf-8-sig") as stream:
            for number, line in enumerate(stream, 1):
                if words := line.split():
                    if len(words) < 3 or words[0] != str(len(entries)) or words[-1] not in KINDS:
                        expected = f"expected '{len(entries)} NAME TYPE', with one of the types {', '.join(KINDS)}"
                        raise DataError(expected, f"{path}:{number}")
                    entries.append(Feature(" ".join(words[1:-1]), words[-1]))
    except UnicodeDecodeError:
        raise DataError("a feature map must be UTF-8 text", path) from None
    return entries
