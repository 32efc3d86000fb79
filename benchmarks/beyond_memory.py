"""Train on bins that are three times `memory_limit`, against the same job in memory and XGBoost's external memory.

python -m benchmarks.beyond_memory [--rows N] [--features N] [--rounds N] [--threads N] [--patience RATIO]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from pyarrow import parquet

from benchmarks.environment import GBCLI, peer_python, print_header, print_row, run
from benchmarks.workloads import BINARY, Data, signal, table_of
from gbcli.runtime.threads import available_cores

SHARD_ROWS = 100_000


def shards(rows: int, features: int) -> Data:
    """Parquet files of measurements with two decimals, which fill all 256 bins."""

    def make(folder: Path, rng: np.random.Generator) -> dict:
        signal_seed = rng.integers(2**32)
        for first in range(0, rows, SHARD_ROWS):
            x = rng.standard_normal((features, min(SHARD_ROWS, rows - first)), dtype=np.float32).round(2)
            label = rng.random(x.shape[1]) < 1 / (1 + np.exp(-2 * signal(x, np.random.default_rng(signal_seed))))
            parquet.write_table(table_of(label.astype(np.int8), x), folder / f"{first // SHARD_ROWS:04}.parquet")
        return {"columns": features + 1}

    return Data(f"shards-{rows}x{features}", make, "parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_400_000)
    parser.add_argument("--features", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--patience", type=float, default=0, help="stop XGBoost at this multiple of gbcli's time")
    options = parser.parse_args()

    folder, limit = shards(options.rows, options.features).folder(), options.rows * options.features // 3 >> 20
    parameters = BINARY | {"nthread": options.threads}
    train = [*GBCLI, "train", "label=c0", "watchlist={}", *(f"{key}={value}" for key, value in parameters.items())]
    run([*train, f"data={folder / '0000.parquet'}", "num_round=1", "model_out=/dev/null"], options.threads)
    train += [f"data={folder / '*.parquet'}", f"num_round={options.rounds}"]

    print_header("Program", "Whole (s)", "Peak (MB)", "Time, to in memory")
    plain = run([*train, f"model_out={folder / 'plain.gbm'}"], options.threads)
    print_row("gbcli, in memory", plain.seconds, round(plain.megabytes), 1.0)
    ours = run([*train, f"model_out={folder / 'limited.gbm'}", f"memory_limit={limit}MB"], options.threads)
    print_row(f"gbcli, memory_limit={limit}MB", ours.seconds, round(ours.megabytes), ours.seconds / plain.seconds)
    if ours.megabytes > limit or (folder / "plain.gbm").read_bytes() != (folder / "limited.gbm").read_bytes():
        sys.exit("the limited run passed its limit, or gave another model")

    name, patience = "XGBoost, external memory", options.patience * ours.seconds
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        job = ["xgboost", "stream", folder, Path(cache, "page"), options.rounds, json.dumps(parameters)]
        try:
            peer = run([peer_python(), "-m", "benchmarks.peer", *job], options.threads, patience)
            print_row(name, peer.seconds, round(peer.megabytes), peer.seconds / plain.seconds)
        except TimeoutError:
            print_row(name, f"over {patience:.0f}", "", f"over {patience / plain.seconds:.2f}")


if __name__ == "__main__":
    main()
