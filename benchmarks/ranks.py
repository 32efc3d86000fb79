"""Train with several single-threaded MPI ranks and with one, in turn, and print the medians and their ratios.

python -m benchmarks.ranks [WORKLOAD ...] [--ranks N] [--repeats N]    needs the mpi extra, and an mpiexec
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.environment import GBCLI, print_header, print_row, run
from benchmarks.training import gbcli_settings
from benchmarks.workloads import WORKLOADS


def time_job(launcher: list[str], settings: list[str], model: Path) -> tuple[float, float]:
    """The seconds of the fit, and of the whole job."""
    fit = run([*launcher, sys.executable, "-m", "benchmarks.fit", *settings], 1)
    return float(fit.output), run([*launcher, *GBCLI, "train", *settings, f"model_out={model}"], 1).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["dense"], help=", ".join(WORKLOADS))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    launcher = [mpiexec or sys.exit("there is no mpiexec: pip install mpich"), "-n", str(options.ranks)]

    many = f"{options.ranks} ranks"
    print_header("Workload", "Fit, 1 rank (s)", many, "Ratio", "Whole, 1 rank (s)", many, "Ratio")
    for name in options.workloads:
        folder = WORKLOADS[name].data.folder()
        settings, models = gbcli_settings(WORKLOADS[name], folder, 1), (folder / "alone.gbm", folder / "ranks.gbm")
        run([*launcher, *GBCLI, "train", *settings, "num_round=2", "model_out=/dev/null"], 1)
        runs = [
            (time_job([], settings, models[0]), time_job(launcher, settings, models[1])) for _ in range(options.repeats)
        ]
        if models[0].read_bytes() != models[1].read_bytes():
            sys.exit(f"{name}: the models differ")
        fit, whole = np.median(runs, axis=0).T.tolist()
        print_row(name, *fit, fit[0] / fit[1], *whole, whole[0] / whole[1])


if __name__ == "__main__":
    main()
