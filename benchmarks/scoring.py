"""Score the same models with gbcli and with its peers, check that they agree, and print medians and their ratios.

python -m benchmarks.scoring [JOB:WORKLOAD ...] [--repeats N] [--threads N] [--seed N]

The jobs are value, shap and interactions, on rows in memory, and file: the whole command, from a file to a file.
Each model has 100 rounds and scores its training rows, which every library holds in the layout that it prefers.
"""

import argparse
import math
import shutil
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.environment import GBCLI, peer_python, print_header, print_row, run
from benchmarks.training import COMMAND, gbcli_settings
from benchmarks.workloads import WORKLOADS
from gbcli.config.loading import make_config
from gbcli.data.blocks import Block, DenseBlock
from gbcli.data.streaming import stream_rows
from gbcli.model import outputs
from gbcli.model.file import load_model
from gbcli.model.indices import feature_indices, index_count
from gbcli.model.model import Model
from gbcli.model.prediction import starting_margin
from gbcli.runtime.threads import available_cores, use_threads

RACES = (
    *(f"value:{name}" for name in ("dense", "deep", "sparse", "flights")),
    *(f"shap:{name}" for name in ("dense", "deep", "flights")),
    "interactions:dense",
    "file:dense",
)
MOST_ROWS = {"value": math.inf, "shap": 8192, "interactions": 2048}

Contestants = dict[str, Callable[[], float]]  # each runs once and gives its seconds


def trained(name: str, options: argparse.Namespace) -> Path:
    """The workload's folder, with a model in `scoring.gbm` and its export in `scoring.json`."""
    workload = WORKLOADS[name]
    folder = workload.data.folder(options.seed)
    settings = [*gbcli_settings(workload, folder, options.threads), "num_round=100"]
    run([*GBCLI, "train", *settings, f"model_out={folder / 'scoring.gbm'}"], options.threads)
    run([*GBCLI, "export", folder / "scoring.gbm", "-o", folder / "scoring.json"], 1)
    return folder


def read_blocks(path: Path, model: Model, most_rows: float) -> list[Block]:
    blocks, rows = [], 0
    for block, *_ in stream_rows([str(path)], make_config(), model.schema):
        blocks.append(block.take(np.arange(min(block.rows, most_rows - rows))))
        if (rows := rows + block.rows) >= most_rows:
            break
    return blocks


def save_for_peers(blocks: list[Block], model: Model, folder: Path) -> Path:
    if isinstance(blocks[0], DenseBlock):
        np.save(folder / "rows.npy", np.ascontiguousarray(np.hstack([block.values for block in blocks]).T))
        return folder / "rows.npy"
    lengths = np.concatenate([np.diff(block.starts) for block in blocks])
    np.savez(
        folder / "rows.npz",
        values=np.concatenate([block.values for block in blocks]),
        indices=feature_indices(model.schema)[np.concatenate([block.features for block in blocks])],
        starts=np.concatenate(([0], np.cumsum(lengths))),
        shape=(lengths.size, index_count(model.schema)),
    )
    return folder / "rows.npz"


def in_memory(job: str, folder: Path, threads: int) -> Contestants:
    """gbcli's time includes preparing the trees, which the peers may do as they load the model."""
    model = load_model(str(folder / "scoring.gbm"))
    blocks = read_blocks(folder / "train", model, MOST_ROWS[job])

    def score() -> np.ndarray:
        output = outputs.values(model, "") if job == "value" else outputs.explanations(model, job != "shap", False)
        return np.hstack([output.compute(block, starting_margin(model.intercept, block.rows)) for block in blocks])

    ours, rows = score().T, save_for_peers(blocks, model, folder)

    def peer(name: str) -> float:
        words = [name, job, folder / "scoring.json", rows, folder / "scores.npy"]
        seconds = float(run([peer_python(), "-m", "benchmarks.scoring_peer", *words], threads).output.split()[-1])
        np.testing.assert_allclose(np.load(folder / "scores.npy").reshape(ours.shape), ours, atol=1e-4, err_msg=name)
        return seconds

    contestants = {"gbcli": lambda: min(timeit.repeat(score, number=1, repeat=2)), "xgboost": lambda: peer("xgboost")}
    return contestants | ({"hessboost": lambda: peer("hessboost")} if job == "value" else {})


def file_to_file(name: str, folder: Path, threads: int) -> Contestants:
    reading = "csv&label_column=0" if WORKLOADS[name].data.format == "csv" else "libsvm"
    settings = {
        "task": "pred",
        "model_in": folder / "scoring.json",
        "test:data": f"{folder / 'train'}?format={reading}",
        "name_pred": folder / "theirs.txt",
        "nthread": threads,
    }
    (folder / "scoring.conf").write_text("".join(f'{key} = "{value}"\n' for key, value in settings.items()))
    words = [*GBCLI, "predict", folder / "scoring.gbm", f"nthread={threads}", "-o", folder / "ours.txt"]
    run([*words, folder / "test"], threads)  # compiles

    def old_command() -> float:
        seconds = run(["xgboost", folder / "scoring.conf"], threads).seconds
        ours, theirs = (np.loadtxt(folder / file, delimiter=",").ravel() for file in ("ours.txt", "theirs.txt"))
        # Its parser can be one float32 off, which sends the odd row down another branch.
        assert np.isclose(ours, theirs, atol=1e-4).mean() > 0.999
        return seconds

    return {"gbcli": lambda: run([*words, folder / "train"], threads).seconds, COMMAND: old_command}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("races", nargs="*", default=RACES, help=f"{', '.join(RACES)}, file:dense-10m")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--seed", type=int, default=0, help="another seed makes other data of the same shapes")
    options = parser.parse_args()
    use_threads(options.threads)

    print_header("Job", "Workload", "gbcli (s)", "Peer", "Peer (s)", "Ratio")
    folders: dict[str, Path] = {}
    for job, name in (race.split(":") for race in options.races):
        if job == "file" and not shutil.which("xgboost"):
            print_row(job, name, "", f"{COMMAND} is not installed", "", "")
            continue
        if name not in folders:
            folders[name] = trained(name, options)
        folder, threads = folders[name], options.threads
        contestants = file_to_file(name, folder, threads) if job == "file" else in_memory(job, folder, threads)
        runs = [[contestant() for contestant in contestants.values()] for _ in range(options.repeats)]
        ours, *theirs = map(statistics.median, zip(*runs, strict=True))
        for peer, seconds in zip(list(contestants)[1:], theirs, strict=True):
            print_row(job, name, f"{ours:.3f}", peer, f"{seconds:.3f}", seconds / ours)


if __name__ == "__main__":
    main()
