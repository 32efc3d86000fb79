"""Which features a tree, a level and a node may split on, and in which direction."""

from collections.abc import Mapping

import numpy as np

from gbcli.config.parameters import Column, Config
from gbcli.data.schema import Schema
from gbcli.runtime import draws
from gbcli.runtime.errors import did_you_mean
from gbcli.trees.nodes import NodeTable

_NO_LIMITS = np.empty((0, 0), np.bool_)


def _find_feature(config: Config, key: str, schema: Schema, column: Column) -> int | None:
    """None for a LibSVM index that no row uses, which a constraint may well name."""
    feature = schema.find_feature(column)
    if feature is None and (isinstance(column, str) or schema.indices is None):
        hint = did_you_mean(str(column), schema.names or ()) or f" There are {schema.feature_count} features."
        raise config.error(key, f"{key} names '{column}', which is not a feature.{hint}")
    return feature


def monotone_directions(config: Config, schema: Schema) -> np.ndarray:
    """-1, 0 or 1 for each feature, as int8."""
    key, given = "monotone_constraints", config.monotone_constraints
    directions = np.zeros(schema.feature_count, np.int8)
    for column, direction in given.items() if isinstance(given, Mapping) else enumerate(given):
        feature = _find_feature(config, key, schema, column)
        if feature is not None and direction:
            if feature in schema.categories:
                raise config.error(key, f"'{schema.feature_name(feature)}' is categorical, so it cannot be monotone")
            directions[feature] = direction
    return directions


def _draw_features(features: np.ndarray, rate: float, key: np.uint64) -> np.ndarray:
    if rate == 1:
        return features
    count = max(1, int(np.float32(rate) * np.float32(features.size)))
    return features[np.sort(draws.bits(key, features.size).argpartition(count - 1)[:count])]


class FeatureChoice:
    """Column sampling, where each draw is from the one above it, and interaction constraints."""

    def __init__(self, config: Config, schema: Schema) -> None:
        self._config = config
        self._everything = np.ones(schema.feature_count, np.bool_)
        found = (
            {_find_feature(config, "interaction_constraints", schema, column) for column in group}
            for group in config.interaction_constraints
        )
        self._groups = [{feature for feature in group if feature is not None} for group in found]
        self.varies_by_node = bool(self._groups) or config.colsample_bylevel < 1 or config.colsample_bynode < 1

    def start_tree(self, key: np.uint64) -> np.ndarray:
        """A mask of the tree's features: the same array for every tree when none is left out."""
        self._key = int(key)
        self._levels: dict[int, np.ndarray] = {}
        self._paths: dict[int, frozenset[int]] = {0: frozenset()}
        self._features = np.arange(self._everything.size)
        if self._config.colsample_bytree == 1:
            return self._everything
        self._features = _draw_features(self._features, self._config.colsample_bytree, draws.stream(self._key, "tree"))
        drawn = np.zeros_like(self._everything)
        drawn[self._features] = True
        return drawn

    def allowed(self, table: NodeTable, first: int, last: int) -> np.ndarray:
        """A mask (nodes, features) for the nodes from `first` to `last`, or no rows if the tree's draw decides."""
        if not self.varies_by_node:
            return _NO_LIMITS
        masks = np.zeros((last - first, self._everything.size), np.bool_)
        for node in (first + np.flatnonzero(table.nodes["searchable"][first:last])).tolist():
            level = self._level_features(int(table.nodes["depth"][node]))
            mask = masks[node - first]
            mask[_draw_features(level, self._config.colsample_bynode, table.nodes["path"][node])] = True
            if self._groups and node:
                parent = int(table.nodes["parent"][node])
                path = self._paths[node] = self._paths[parent] | {int(table.splits["feature"][parent])}
                partners = np.zeros_like(mask)
                partners[list(path.union(*(group for group in self._groups if path <= group)))] = True
                mask &= partners
        return masks

    def _level_features(self, depth: int) -> np.ndarray:
        if depth not in self._levels:
            key = draws.stream(self._key, "level", depth)
            self._levels[depth] = _draw_features(self._features, self._config.colsample_bylevel, key)
        return self._levels[depth]
