"""What a model remembers of its training data's columns. It needs neither Numba nor PyArrow."""

from dataclasses import dataclass, field

import numpy as np

from gbcli.data.targets import LabelKind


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

    def feature_name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"f{self.feature_index(feature)}"

    def feature_index(self, feature: int) -> int:
        """The number by which XGBoost would know the feature."""
        return feature if self.indices is None else int(self.indices[feature])
