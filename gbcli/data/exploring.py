"""Reading data for its own sake, with or without labels, for `convert`, `info` and `init`."""

from typing import NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.blocks import DenseBlock
from gbcli.data.cells import Table
from gbcli.data.columns import USUAL_LABELS, expectation
from gbcli.data.dataset import BlockList
from gbcli.data.formats import open_data
from gbcli.data.loading import training_reading
from gbcli.data.notation import fold
from gbcli.data.pieces import Reading, with_settings
from gbcli.data.sources import Source


class Glance(NamedTuple):
    config: Config  # with what the file brings
    is_table: bool
    header: tuple[str, ...] | None

    @property
    def names_label(self) -> bool:
        return self.config.label is not None or self.config.label_lower_bound is not None

    def likely_label(self) -> str | None:
        """A column with a label's usual name, or else the last."""
        names = [name for name in self.header or () if name]
        return next((name for name in names if fold(name) in USUAL_LABELS), names[-1] if names else None)

    def reading(self, labelled: bool) -> Reading:
        reading = training_reading(self.config, None)
        return reading if labelled else reading._replace(roles=[role for role in reading.roles if role != "label"])


def glance(sources: list[Source], config: Config) -> Glance:
    """At the top of the first file that is not empty."""
    for source in sources:
        with open_data(source, config, expectation(config)) as file:
            if file is not None:
                header = file.header if isinstance(file, Table) else None
                return Glance(with_settings(config, file), isinstance(file, Table), header)
    return Glance(config, False, None)


class FeatureSummary(NamedTuple):
    """Arrays by feature. The extremes of a feature with no values are NaN."""

    present: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


def summarise_features(blocks: BlockList, feature_count: int) -> FeatureSummary:
    present = np.zeros(feature_count, np.int64)
    lowest, highest = np.full((2, feature_count), np.nan, np.float32)
    for block in blocks:
        if isinstance(block, DenseBlock):
            present += np.count_nonzero(~np.isnan(block.values), axis=1)
            np.fmin(lowest, np.fmin.reduce(block.values, axis=1), out=lowest)
            np.fmax(highest, np.fmax.reduce(block.values, axis=1), out=highest)
        else:
            np.add.at(present, block.features, 1)
            np.fmin.at(lowest, block.features, block.values)
            np.fmax.at(highest, block.features, block.values)
    return FeatureSummary(present, lowest, highest)
