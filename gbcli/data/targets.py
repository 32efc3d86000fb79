"""What is known about each row besides its features."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

LabelKind = Literal["number", "binary", "classes", "bounds"]

BOUNDS = ("label_lower_bound", "label_upper_bound")
# The config keys that give a column a job other than being a feature.
ROLES = (
    "label",
    *BOUNDS,
    "weight",
    "group",
    "base_margin",
    "exposure",
    "split_by",
    "time",
)


class LabelRule(NamedTuple):
    """What an objective asks of the labels. The reader enforces it, because it knows the file and the line.

    number: numbers for which `accepts` holds. binary: two values of any spelling, which become 0 and 1, or else
    numbers from 0 to 1. classes: any values, which become 0 to K - 1 in sorted order. bounds: the two bound columns.
    """

    kind: LabelKind = "number"
    accepts: Callable[[np.ndarray], np.ndarray] | None = None
    requirement: str = ""  # as in "count:poisson needs labels of 0 or more"


class Groups(NamedTuple):
    """Group g is `rows[starts[g]:starts[g + 1]]`, in file order. Both arrays are int64, and no group is empty."""

    rows: np.ndarray
    starts: np.ndarray

    @property
    def size(self) -> int:
        return self.starts.size - 1


@dataclass(frozen=True, eq=False)
class Targets:
    """Arrays whose last axis is the rows; float32 unless stated. With survival bounds, `label` is the lower one."""

    label: np.ndarray
    weight: np.ndarray | None = None  # in ranking, every row of a group has the group's weight
    label_upper_bound: np.ndarray | None = None
    group: np.ndarray | None = None  # int64 ids
    base_margin: np.ndarray | None = None  # (outputs, rows)
    exposure: np.ndarray | None = None  # positive
    split_by: np.ndarray | None = None  # int64 ids
    time: np.ndarray | None = None  # float64

    @property
    def rows(self) -> int:
        return self.label.size

    @cached_property
    def groups(self) -> Groups | None:
        if self.group is None:
            return None
        rows = np.argsort(self.group, kind="stable")
        ids = self.group[rows]
        return Groups(rows, np.append(np.flatnonzero(np.diff(ids, prepend=ids[:1] - 1)), rows.size))

    @staticmethod
    def join(parts: "list[Targets]") -> "Targets":
        if len(parts) == 1:
            return parts[0]
        names = [item.name for item in fields(Targets) if getattr(parts[0], item.name) is not None]
        return Targets(**{name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names})

    def take(self, rows: np.ndarray) -> "Targets":
        columns = {item.name: getattr(self, item.name) for item in fields(self)}
        return Targets(**{name: column.take(rows, axis=-1) for name, column in columns.items() if column is not None})
