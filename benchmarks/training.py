"""Train each workload with gbcli and with its peers, in turn, and print medians and their ratios.

python -m benchmarks.training [WORKLOAD ...] [--repeats N] [--threads N] [--seed N] [--peers NAME,NAME]
"""

import argparse
import io
import json
import math
import shutil
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.environment import GBCLI, peer_python, print_header, print_row, run
from benchmarks.workloads import LARGE, METHODS, WORKLOADS, Workload
from gbcli.runtime.threads import available_cores

COMMAND = "xgboost-1.7"  # the old command line, as Debian packages it
PEERS = ("xgboost", "lightgbm", "lightgbm-quantized", "hessboost", COMMAND)


class Result(NamedTuple):
    fit: float  # NaN for the old command, which does not tell reading from training
    whole: float
    megabytes: float


def gbcli_settings(workload: Workload, folder: Path, threads: int) -> list[str]:
    settings = workload.parameters | {"num_round": workload.rounds, "nthread": threads, "verbosity": 0}
    return [f"data={folder / 'train'}", "watchlist={}", *(f"{key}={value}" for key, value in settings.items())]


def _model_path(contestant: str, folder: Path) -> Path:
    endings = {"xgboost": "ubj", COMMAND: "json"}  # the command's only format that today's XGBoost reads
    return folder / f"{contestant}.{endings.get(contestant, 'model')}"


def train(contestant: str, workload: Workload, folder: Path, threads: int, limit: float) -> Result:
    model, parameters = _model_path(contestant, folder), workload.parameters | {"nthread": threads}
    if contestant == "gbcli":
        settings = gbcli_settings(workload, folder, threads)
        whole = run([*GBCLI, "train", *settings, f"model_out={model}"], threads)
        fit = float(run([sys.executable, "-m", "benchmarks.fit", *settings], threads).output)
    elif contestant == COMMAND:
        options = "csv&label_column=0" if workload.data.format == "csv" else "libsvm"
        parameters = {"tree_method": "hist", "num_round": workload.rounds, "model_out": model} | parameters
        lines = [f'data = "{folder / "train"}?format={options}"', *(f'{k} = "{v}"' for k, v in parameters.items())]
        (folder / "xgboost.conf").write_text("\n".join(lines) + "\n")
        whole, fit = run(["xgboost", folder / "xgboost.conf"], threads, limit), math.nan
    else:
        job = [contestant, "train", folder, model, workload.rounds, json.dumps(parameters)]
        whole = run([peer_python(), "-m", "benchmarks.peer", *job], threads, limit)
        fit = float(whole.output.split()[-1])
    return Result(fit, whole.seconds, whole.megabytes)


def held_out_loss(contestant: str, workload: Workload, folder: Path, threads: int) -> float:
    """Log loss, root mean squared error, or one less the mean NDCG of the top ten."""
    model, label = _model_path(contestant, folder), np.load(folder / "test-labels.npy")
    if contestant == "gbcli":
        predicted = np.loadtxt(
            io.StringIO(run([*GBCLI, "predict", model, folder / "test"], threads).output), delimiter=","
        )
    else:
        run(
            [peer_python(), "-m", "benchmarks.peer", contestant, "score", folder, model, folder / "scores.npy"], threads
        )
        predicted = np.load(folder / "scores.npy").astype(np.float64)
    task = workload.parameters["objective"].partition(":")[0]
    if task == "reg":
        return float(np.sqrt(np.mean((predicted - label) ** 2)))
    if task == "rank":
        ends = np.cumsum(json.loads((folder / "about.json").read_text())["test_groups"])[:-1]
        return 1 - statistics.mean(map(_ndcg, np.split(label, ends), np.split(predicted, ends)))
    chance = predicted[np.arange(label.size), label] if task == "multi" else np.where(label, predicted, 1 - predicted)
    return float(-np.log(chance.clip(1e-16)).mean())


def _ndcg(label: np.ndarray, predicted: np.ndarray) -> float:
    gains, discounts = 2.0**label - 1, 1 / np.log2(np.arange(2, 12))
    ideal = np.sort(gains)[::-1][:10] @ discounts
    return float(gains[np.argsort(-predicted, kind="stable")[:10]] @ discounts / ideal) if ideal else 1.0


def race(name: str, options: argparse.Namespace) -> dict[str, tuple[Result, float]]:
    """Each contestant's medians and loss. A peer that is behind is not run again, and one far behind is stopped."""
    workload = WORKLOADS[name]
    folder = workload.data.folder(options.seed)
    peers = ["xgboost"] if name in METHODS else options.peers.split(",")
    if not shutil.which("xgboost") or "categories" in json.loads((folder / "about.json").read_text()):
        peers = [peer for peer in peers if peer != COMMAND]
    run([*GBCLI, "train", *gbcli_settings(workload, folder, options.threads), "num_round=2", "model_out=/dev/null"], 1)
    results: dict[str, list[Result]] = {contestant: [] for contestant in ("gbcli", *peers)}
    for repeat in range(options.repeats):
        for contestant, runs in list(results.items()):
            fastest = min((results[peer][0].whole for peer in peers if results.get(peer)), default=0)
            limit = 0 if repeat or not fastest else 5 + 1.5 * fastest
            if not repeat or contestant in ("gbcli", "xgboost") or runs[0].whole < 1.2 * fastest:
                try:
                    runs.append(train(contestant, workload, folder, options.threads, limit))
                except TimeoutError:
                    print_row(name, contestant, "", f"over {limit:.0f}", "", "")
                    del results[contestant]
    return {
        contestant: (
            Result(*np.median(runs, axis=0).tolist()),
            held_out_loss(contestant, workload, folder, options.threads),
        )
        for contestant, runs in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(LARGE), help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--seed", type=int, default=0, help="another seed makes other data of the same shapes")
    parser.add_argument("--peers", default=",".join(PEERS))
    options = parser.parse_args()

    print_header("Workload", "Program", "Fit (s)", "Whole (s)", "Peak (MB)", "Held-out loss")
    ratios = {}
    for name in options.workloads:
        results = race(name, options)
        for contestant, (result, loss) in results.items():
            print_row(name, contestant, result.fit, result.whole, round(result.megabytes), f"{loss:.5f}")
        ours, our_loss = results.pop("gbcli")
        reference, reference_loss = results.get("xgboost") or next(iter(results.values()))
        best = np.nanmin([result for result, _ in results.values()], axis=0)
        ratios[name] = (reference.fit / ours.fit, *(best / ours).tolist(), f"{our_loss / reference_loss - 1:+.2%}")

    titles = (
        "Fit, to XGBoost",
        "Fit, to the fastest",
        "Whole, to the fastest",
        "Memory, to the leanest",
        "Loss, to XGBoost",
    )
    print_header("Workload", *titles)
    for name, row in ratios.items():
        print_row(name, *row)
    print_row("geometric mean", *map(statistics.geometric_mean, list(zip(*ratios.values(), strict=True))[:4]), "")


if __name__ == "__main__":
    main()
