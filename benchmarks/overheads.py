"""Compare gbcli with itself: start-up, a watchlist, threads, and sharing its cores with a second process.

python -m benchmarks.overheads [--repeats N]
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.environment import GBCLI, print_header, print_row, run
from benchmarks.training import gbcli_settings
from benchmarks.workloads import WORKLOADS
from gbcli.runtime.threads import available_cores

Timing = Callable[[], float]


def whole(*command: object) -> Timing:
    return lambda: run(list(command), available_cores()).seconds


def fit(name: str, rounds: int, *settings: str, threads: int = 0) -> Timing:
    workload = WORKLOADS[name]
    words = [*gbcli_settings(workload, workload.data.folder(), threads), f"num_round={rounds}", *settings]
    return lambda: float(run([sys.executable, "-m", "benchmarks.fit", *words], available_cores()).output)


def twice_at_once(timing: Timing) -> float:
    with ThreadPoolExecutor(2) as pool:
        return max(pool.map(lambda _: timing(), range(2)))


def comparisons() -> dict[str, tuple[Timing, Timing]]:
    small, dense = WORKLOADS["small"].data.folder(), WORKLOADS["dense"].data.folder()
    with (dense / "train").open() as rows:
        (dense / "fifth").write_text("".join(itertools.islice(rows, 200_000)))
    model, numba = small / "gbcli.model", whole(sys.executable, "-c", "import numba")
    small_job = whole(*GBCLI, "train", f"data={small / 'train'}", "num_round=10", f"model_out={model}")
    watched = fit("dense", 50, f"watchlist.fifth={dense / 'fifth'}", "eval_metric=auc,logloss")
    small_job()  # compiles
    return {
        "The small job, to `import numba`": (small_job, numba),
        "`dump`, to `import numba`": (whole(*GBCLI, "dump", model), numba),
        "`--help`, to `import numba`": (whole(*GBCLI, "--help"), numba),
        "dense with auc and logloss on a fifth as many rows, to without": (watched, fit("dense", 50)),
        "dense on one thread, to two": (fit("dense", 200, threads=1), fit("dense", 200, threads=2)),
        "Two small-long fits at once, to one": (lambda: twice_at_once(fit("small", 1000)), fit("small", 1000)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print_header("Comparison", "First (s)", "Second (s)", "Ratio")
    for title, pair in comparisons().items():
        runs = [[timing() for timing in pair] for _ in range(repeats)]
        first, second = map(statistics.median, zip(*runs, strict=True))
        print_row(title, first, second, first / second)


if __name__ == "__main__":
    main()
