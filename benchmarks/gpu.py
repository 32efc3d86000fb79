"""Time the fit on a GPU, against gbcli on all cores and XGBoost's CUDA build. It needs no network.

python -m benchmarks.gpu [ROWSxFEATURES ...] [--depths N,N] [--rounds N] [--repeats N] [--xgboost PYTHON]
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from pyarrow import parquet

from benchmarks.environment import GBCLI, print_header, print_row, run
from benchmarks.training import gbcli_settings
from benchmarks.workloads import BINARY, Data, Workload, signal, table_of
from gbcli.runtime.threads import available_cores

SHAPES = ("10000000x28", "500000x1000")

# Without a GPU, or in a build without CUDA, XGBoost goes on with the CPU. Its config then says so.
_HAS_CUDA = """
import json, numpy, xgboost
booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(numpy.eye(2), [0, 1]), 1)
assert xgboost.build_info()["USE_CUDA"]
assert json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda")
"""
# From rows in the host's memory, one kind of matrix takes its cuts on the CPU and the other on the GPU.
_XGBOOST_FIT = """
import json, sys, time, numpy, xgboost
x, label = numpy.load(f"{sys.argv[1]}/x.npy"), numpy.load(f"{sys.argv[1]}/label.npy")
def fit(make, rows, rounds):
    started = time.perf_counter()
    xgboost.train(json.loads(sys.argv[3]), make(x[:rows], label[:rows]), rounds)
    return time.perf_counter() - started
fit(xgboost.DMatrix, 5000, 2)
print(min(fit(make, len(x), int(sys.argv[2])) for make in (xgboost.DMatrix, xgboost.QuantileDMatrix)))
"""


def data_of(shape: str) -> Data:
    """Like the workload `dense`, but in files that take seconds to write: Parquet, and NumPy's for XGBoost."""
    rows, features = map(int, shape.split("x"))

    def make(folder: Path, rng: np.random.Generator) -> dict:
        x = rng.standard_normal((features, rows), dtype=np.float32)
        label = (rng.random(rows) < 1 / (1 + np.exp(-2 * signal(x, rng)))).astype(np.int8)
        parquet.write_table(table_of(label, x), folder / "train", compression="none", use_dictionary=False)
        np.save(folder / "x.npy", np.ascontiguousarray(x.T))
        np.save(folder / "label.npy", label)
        return {"columns": features + 1}

    return Data(f"gpu-{shape}", make, "parquet")


def race(workload: Workload, repeats: int, xgboost: str | None) -> tuple[list[float], bool]:
    """Median seconds on the GPU, on the CPU and for XGBoost, and whether the first two agree on the first rounds."""
    folder, threads = workload.data.folder(), available_cores()
    settings = [*gbcli_settings(workload, folder, threads), "label=c0"]
    commands, models = [], set()
    for device in ("cuda", "cpu"):
        model, rounds = folder / f"{device}.gbm", min(workload.rounds, 5)
        run([*GBCLI, "train", *settings, f"device={device}", f"num_round={rounds}", f"model_out={model}"], threads)
        models.add(model.read_bytes())
        commands.append([sys.executable, "-m", "benchmarks.fit", *settings, f"device={device}"])
    if xgboost:
        parameters = json.dumps(workload.parameters | {"device": "cuda", "nthread": threads})
        commands.append([xgboost, "-c", _XGBOOST_FIT, folder, workload.rounds, parameters])
    seconds = [[float(run(command, threads).output.split()[-1]) for command in commands] for _ in range(repeats)]
    return [*map(statistics.median, zip(*seconds, strict=True)), math.nan][:3], len(models) == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=" ".join(SHAPES))
    parser.add_argument("--depths", default="6,10")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--xgboost", default=sys.executable, metavar="PYTHON", help="one that has the CUDA build")
    options = parser.parse_args()

    trial = gbcli_settings(Workload(small := data_of("20x2"), 1, BINARY | {"max_depth": 1}), small.folder(), 1)
    run([*GBCLI, "train", *trial, "label=c0", "device=cuda", f"model_out={os.devnull}"], 1)  # before the large files
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        print("This is the simulator, so the times mean nothing.")
    has_peer = not subprocess.run([options.xgboost, "-c", _HAS_CUDA], capture_output=True, check=False).returncode
    if not has_peer:
        print(f"XGBoost is left out: {options.xgboost} has no build of it that uses the GPU.")

    times = "GPU (s)", f"{available_cores()} cores (s)", "XGBoost (s)"
    print_header("Data", "Depth", *times, "Speed, to the cores", "Speed, to XGBoost", "The CPU's model")
    for shape in options.shapes:
        for depth in map(int, options.depths.split(",")):
            workload = Workload(data_of(shape), options.rounds, BINARY | {"max_depth": depth})
            (gpu, cpu, peer), is_same = race(workload, options.repeats, options.xgboost if has_peer else None)
            print_row(shape, depth, gpu, cpu, peer, cpu / gpu, peer / gpu, "yes" if is_same else "NO")


if __name__ == "__main__":
    main()
