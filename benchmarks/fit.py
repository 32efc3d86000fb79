"""gbcli's fit: binning and boosting, with the data read and the kernels loaded, as the peers' libraries are.

python -m benchmarks.fit KEY=VALUE ...    prints the seconds
"""

import sys
import time

import numpy as np

from gbcli.boosters.tree_source import TrainingRows
from gbcli.cli.arguments import start_with_config
from gbcli.cli.launcher import join_launched_job
from gbcli.training.boosting import Boosting
from gbcli.training.inputs import Inputs, read_inputs
from gbcli.training.starting import new_model


def fit(inputs: Inputs, rounds: int) -> float:
    started = time.perf_counter()
    model = new_model(inputs.config, inputs.objective, inputs.dataset)
    boosting = Boosting(inputs.config, model, inputs.objective, TrainingRows(inputs.dataset), inputs.watchlist)
    for _ in range(rounds):
        boosting.step()
    return time.perf_counter() - started


if __name__ == "__main__":
    join_launched_job()
    loaded = read_inputs(start_with_config(None, sys.argv[1:]))
    fit(loaded._replace(dataset=loaded.dataset.select(np.arange(loaded.dataset.rows) < 5000)), 2)
    print(fit(loaded, loaded.config.num_round))
