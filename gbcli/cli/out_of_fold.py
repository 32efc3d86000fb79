"""The file of out-of-fold predictions that `gbcli cv` writes."""

import numpy as np

from gbcli.cli.lines import as_cells, format_lines
from gbcli.model.model import Model
from gbcli.objectives.links import transform
from gbcli.runtime.files import atomic_write
from gbcli.runtime.notices import notice

_VALUES_AT_ONCE = 1 << 20


def write_predictions(out: str, model: Model, margin: np.ndarray) -> None:
    """As `gbcli predict` prints them. A row whose margin is NaN has `nan`."""
    classes = as_cells([*model.output_names(), "nan"]) if model.objective == "multi:softmax" else None
    size = max(1, _VALUES_AT_ONCE // model.outputs)
    with atomic_write(out) as stream:
        for first in range(0, margin.shape[1], size):
            part = margin[:, first : first + size]
            is_absent = np.isnan(part[:1])
            if classes is None:
                values = np.where(is_absent, np.float32("nan"), transform(model.link, np.nan_to_num(part)))
            else:
                values = np.where(is_absent, model.outputs, part.argmax(axis=0))
            stream.write(format_lines(values, spellings=classes))
    if absent := np.count_nonzero(np.isnan(margin[0])):
        notice(f"{absent:,} of the {margin.shape[1]:,} rows were in no test fold, and their predictions are nan")
