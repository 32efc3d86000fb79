"""What a model remembers of its training data's columns. It needs neither Numba nor PyArrow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np

from gbcli.data.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS, MAX_INDEX
from gbcli.data.notation import fold
from gbcli.data.targets import ROLES, LabelKind


class Layout(NamedTuple):
    """What a table's columns are for. Columns are given by their position from 0."""

    header: tuple[str, ...] | None
    width: int
    features: tuple[int, ...]
    roles: dict[str, tuple[int, ...]]  # only base_margin can have several columns

    def describe(self, column: int) -> str:
        return f"column '{self.header[column]}'" if self.header and self.header[column] else f"column {column}"


class NameIndex:
    """Finds names as they are spelled, or else ignoring case and padding."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(self._names):
            self._folded.setdefault(fold(name), []).append(position)

    def find(self, name: str) -> list[int]:
        """Every position that `name` could mean. More than one is ambiguous."""
        near = self._folded.get(fold(name), [])
        return [position for position in near if self._names[position] == name] or near


@dataclass(frozen=True, eq=False)
class Schema:
    """Features are numbered by position from 0, in blocks and in trees."""

    feature_count: int
    names: tuple[str, ...] | None = None  # where the table had a header
    indices: np.ndarray | None = None  # LibSVM: each feature's index, ascending uint32. Unused indices are left out.
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by feature; a code is a position here
    label_kind: LabelKind = "number"
    label_name: str | None = None
    classes: tuple[str, ...] = ()  # how binary and multi-class labels were spelled, by code
    layout: Layout | None = None  # of the training table
    empty_features: tuple[int, ...] = ()  # had no value in the training table, so their type is unknown
    missing: tuple[str, ...] = ()  # the user's further words and numbers for a missing value
    decimal: str = "."
    index_base: int = 0  # what was subtracted from LibSVM indices
    written_zeros: bool = False  # the LibSVM training data had an `index:0`, so a table's 0 is a value
    weighted: bool = False
    base_margins: int = 0  # how many each training row had

    def feature_name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"f{self.feature_index(feature)}"

    def feature_index(self, feature: int) -> int:
        """The number by which XGBoost would know the feature."""
        return feature if self.indices is None else int(self.indices[feature])

    @property
    def has_exposure(self) -> bool:
        return self.layout is not None and "exposure" in self.layout.roles

    def find_feature(self, feature: str | int) -> int | None:
        """The position of a feature given by name, or by XGBoost's index as in `3`, `"3"` or `"f3"`."""
        if isinstance(feature, str):
            if found := self._name_index.find(feature):
                return found[0] if len(found) == 1 else None
            if not feature.removeprefix("f").isdecimal():
                return None
            feature = int(feature.removeprefix("f"))
        if not 0 <= feature <= MAX_INDEX:
            return None
        position = feature if self.indices is None else int(self.indices.searchsorted(np.uint32(feature)))
        return position if position < self.feature_count and self.feature_index(position) == feature else None

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self.names or ())

    def positions_of(self, base: "Schema") -> np.ndarray:
        """Where each feature of `base` is in this schema, which extends it."""
        if self.indices is None or base.indices is None:
            return np.arange(base.feature_count)
        return self.indices.searchsorted(base.indices)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON values and arrays, for `from_stored`."""
        meta = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        meta |= {name: list(getattr(self, name)) for name in ("classes", "missing", "empty_features")}
        meta["names"] = None if self.names is None else list(self.names)
        meta["categories"] = [[feature, list(words)] for feature, words in sorted(self.categories.items())]
        meta["layout"] = self.layout and {
            "header": self.layout.header and list(self.layout.header),
            "width": self.layout.width,
            "features": list(self.layout.features),
            "roles": {role: list(columns) for role, columns in self.layout.roles.items()},
        }
        return meta, {} if self.indices is None else {"indices": self.indices}

    @classmethod
    def from_stored(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Schema":
        """Raises ValueError on anything that `to_stored` could not have given."""
        try:
            plain = {name: meta[name] for name in _PLAIN_FIELDS}
            for name, accepts in _PLAIN_FIELDS.items():
                _require(accepts(plain[name]), name)
            count = plain["feature_count"]
            names = None if meta["names"] is None else _texts(meta["names"], MAX_COLUMNS, "names")
            _require(names is None or len(names) == count, "names")
            categories = {feature: _texts(words, MAX_CATEGORIES, "categories") for feature, words in meta["categories"]}
            _positions(list(categories), count, "categories")
            return cls(
                names=names,
                indices=_indices(arrays["indices"], count) if "indices" in arrays else None,
                categories=categories,
                classes=_texts(meta["classes"], MAX_CLASSES, "classes"),
                layout=None if meta["layout"] is None else _layout(meta["layout"], count),
                empty_features=_positions(meta["empty_features"], count, "empty features"),
                missing=_texts(meta["missing"], MAX_CATEGORIES, "missing words"),
                **plain,
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the schema is malformed ({error!r})") from None


def _is_below(value: Any, limit: int) -> bool:
    return type(value) is int and 0 <= value < limit


_PLAIN_FIELDS = {
    "feature_count": lambda value: _is_below(value, 2**31),
    "label_kind": lambda value: value in get_args(LabelKind),
    "label_name": lambda value: value is None or isinstance(value, str),
    "decimal": lambda value: value in (".", ","),
    "index_base": lambda value: _is_below(value, 2),
    "written_zeros": lambda value: isinstance(value, bool),
    "weighted": lambda value: isinstance(value, bool),
    "base_margins": lambda value: _is_below(value, MAX_CLASSES + 1),
}


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"the schema has invalid {part}")


def _texts(items: Any, most: int, part: str) -> tuple[str, ...]:
    _require(isinstance(items, list) and len(items) <= most and all(isinstance(item, str) for item in items), part)
    return tuple(items)


def _positions(items: Any, limit: int, part: str) -> tuple[int, ...]:
    _require(isinstance(items, list) and all(_is_below(item, limit) for item in items), part)
    return tuple(items)


def _indices(indices: np.ndarray, count: int) -> np.ndarray:
    _require(indices.dtype == np.uint32 and indices.shape == (count,), "indices")
    _require(bool((indices[1:] > indices[:-1]).all()), "indices")
    return indices


def _layout(stored: Mapping[str, Any], count: int) -> Layout:
    width = stored["width"]
    _require(_is_below(width, MAX_COLUMNS + 1), "columns")
    header = None if stored["header"] is None else _texts(stored["header"], width, "columns")
    features = _positions(stored["features"], width, "columns")
    roles = {role: _positions(columns, width, "columns") for role, columns in stored["roles"].items()}
    _require((header is None or len(header) == width) and len(features) == count, "columns")
    _require(all(role in ROLES and columns for role, columns in roles.items()), "columns")
    return Layout(header, width, features, roles)
