"""Cross-validate with `gbcli cv` and with `xgboost.cv`, in turn, and print the medians of the whole processes.

python -m benchmarks.validation [WORKLOAD ...] [--rounds N] [--folds N] [--repeats N] [--threads N] [--seed N]

Both score every fold's training and test rows after each round.
"""

import argparse
import json
import statistics
from dataclasses import replace

from benchmarks.environment import GBCLI, Run, peer_python, print_header, print_row, run
from benchmarks.training import gbcli_settings
from benchmarks.workloads import WORKLOADS
from gbcli.runtime.threads import available_cores

CHOICES = ("dense", "deep", "leafwise", "sampled", "sparse", "small")


def race(name: str, options: argparse.Namespace) -> dict[str, list[Run]]:
    workload, threads = replace(WORKLOADS[name], rounds=options.rounds), options.threads
    folder, parameters = workload.data.folder(options.seed), json.dumps(workload.parameters | {"nthread": threads})
    ours = [*GBCLI, "cv", *gbcli_settings(workload, folder, threads), f"nfold={options.folds}", "verbosity=1"]
    theirs = [
        peer_python(),
        "-m",
        "benchmarks.peer",
        "xgboost",
        "cv",
        folder,
        options.folds,
        options.rounds,
        parameters,
    ]
    run([*ours, "num_round=1", "nfold=2"], threads)  # compiles the kernels
    pairs = [(run(ours, threads), run(theirs, threads)) for _ in range(options.repeats)]
    return {"gbcli": [pair[0] for pair in pairs], "xgboost": [pair[1] for pair in pairs]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["dense"], help=", ".join(CHOICES))
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--seed", type=int, default=0, help="another seed makes other data of the same shapes")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(CHOICES):
        parser.error(f"there is no workload {unknown.pop()} here")

    print_header("Workload", "Program", "Whole (s)", "Peak (MB)", "Mean test loss", "Speed, to XGBoost")
    for name in options.workloads:
        results = race(name, options)
        seconds = {program: statistics.median(one.seconds for one in runs) for program, runs in results.items()}
        for program, runs in results.items():
            loss = float(runs[0].output.split()[-1].rpartition(":")[2].partition("+")[0])
            megabytes = round(statistics.median(one.megabytes for one in runs))
            print_row(name, program, seconds[program], megabytes, f"{loss:.5f}", seconds["xgboost"] / seconds[program])


if __name__ == "__main__":
    main()
