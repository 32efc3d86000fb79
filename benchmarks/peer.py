"""One peer's whole job, as its users would write it. This runs in the peers' environment.

python -m benchmarks.peer NAME train FOLDER MODEL ROUNDS PARAMETERS    prints the seconds of the fit
python -m benchmarks.peer xgboost stream FOLDER CACHE ROUNDS PARAMETERS
python -m benchmarks.peer NAME score FOLDER MODEL PREDICTIONS.npy
python -m benchmarks.peer xgboost cv FOLDER FOLDS ROUNDS PARAMETERS    prints the last round's mean test score
"""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np

_LIGHTGBM_OBJECTIVES = {
    "binary:logistic": "binary",
    "reg:squarederror": "regression",
    "multi:softprob": "multiclass",
    "rank:ndcg": "lambdarank",
}


def load_table(path: Path, about: dict) -> tuple[np.ndarray, np.ndarray]:
    """Polars is the fastest CSV reader at hand. Categories become their codes."""
    import polars as pl

    categories = about.get("categories", {})
    kinds = [pl.Enum(categories[str(n)]) if str(n) in categories else pl.Float32 for n in range(about["columns"])]
    frame = pl.read_csv(path, has_header=False, schema={f"c{n}": kind for n, kind in enumerate(kinds)})
    features = frame.drop("c0").select(pl.all().to_physical().cast(pl.Float32))
    return features.to_numpy(order="c"), frame["c0"].to_numpy()


def load_libsvm(path: Path):
    """XGBoost has the fastest LibSVM parser among the peers, so it reads for them all."""
    import xgboost

    return xgboost.DMatrix(f"{path}?format=libsvm")


def _lightgbm_parameters(parameters: dict, quantized: bool) -> dict:
    depth = parameters["max_depth"]
    return {
        "objective": _LIGHTGBM_OBJECTIVES[parameters["objective"]],
        "num_class": parameters.get("num_class", 1),
        "learning_rate": parameters.get("eta", 0.3),
        "max_depth": depth or -1,
        "num_leaves": parameters.get("max_leaves", 2**depth),
        "max_bin": 255,
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "min_data_in_leaf": 1,
        "bagging_fraction": parameters.get("subsample", 1),
        "bagging_freq": int("subsample" in parameters),
        "feature_fraction": parameters.get("colsample_bytree", 1),
        "use_quantized_grad": quantized,
        "num_threads": parameters["nthread"],
        "verbosity": -1,
    }


def train(name: str, folder: Path, model: str, rounds: int, parameters: dict) -> float:
    about = json.loads((folder / "about.json").read_text())
    library = importlib.import_module(name.removesuffix("-quantized"))
    categorical = [int(column) - 1 for column in about.get("categories", ())]
    matrix = groups = None
    if about["format"] == "csv":
        x, label = load_table(folder / "train", about)
    elif name == "xgboost":
        matrix = load_libsvm(folder / "train")
    else:
        parsed = load_libsvm(folder / "train")
        x, label = parsed.get_data(), parsed.get_label()
        groups = parsed.get_group() if "test_groups" in about else None
        del parsed

    started = time.perf_counter()
    if name.startswith("lightgbm"):
        parameters = _lightgbm_parameters(parameters, name.endswith("quantized"))
        matrix = library.Dataset(x, label, group=groups, categorical_feature=categorical, params=parameters)
    elif matrix is None:
        kinds = ["c" if feature in categorical else "q" for feature in range(x.shape[1])] if categorical else None
        is_hist = parameters.get("tree_method", "hist") == "hist" and parameters.get("booster") != "gblinear"
        if name == "xgboost":
            make = library.QuantileDMatrix if is_hist else library.DMatrix
            matrix = make(x, label, feature_types=kinds, enable_categorical=True)
        else:
            matrix = library.DMatrix(x, label, feature_types=kinds, group=groups)
    booster = library.train(parameters, matrix, num_boost_round=rounds)
    seconds = time.perf_counter() - started
    booster.save_model(model)
    return seconds


def cross_validate(folder: Path, folds: int, rounds: int, parameters: dict) -> float:
    """The folds are not stratified, which would need scikit-learn and its slow import."""
    import xgboost

    about = json.loads((folder / "about.json").read_text())
    is_table = about["format"] == "csv"
    matrix = xgboost.DMatrix(*load_table(folder / "train", about)) if is_table else load_libsvm(folder / "train")
    history = xgboost.cv(parameters, matrix, rounds, nfold=folds, as_pandas=False)
    return next(values[-1] for name, values in history.items() if name.startswith("test") and name.endswith("mean"))


def train_from_disk(shards: list[Path], cache: str, rounds: int, parameters: dict) -> None:
    """XGBoost's external-memory mode, with a page for each shard."""
    import polars as pl
    import xgboost

    class Shards(xgboost.DataIter):
        def reset(self) -> None:
            self.waiting = list(shards)

        def next(self, accept) -> bool:
            if not self.waiting:
                return False
            frame = pl.read_parquet(self.waiting.pop(0))
            accept(data=frame.drop("c0").to_numpy(order="c"), label=frame["c0"].to_numpy())
            return True

    iterator = Shards(cache_prefix=cache)
    iterator.reset()
    xgboost.train(parameters, xgboost.ExtMemQuantileDMatrix(iterator), rounds)


def score(name: str, folder: Path, model: str) -> np.ndarray:
    about = json.loads((folder / "about.json").read_text())
    library = importlib.import_module(name.partition("-")[0])
    booster = library.Booster(model_file=model)
    if about["format"] == "csv":
        x = load_table(folder / "test", about)[0]
    else:
        x = load_libsvm(folder / "test").get_data()
        x.resize(x.shape[0], booster.num_feature() if name.startswith("lightgbm") else booster.num_features())
    return booster.predict(library.DMatrix(x) if name.startswith("xgboost") else x)


if __name__ == "__main__":
    peer, action, data, model_path, *rest = sys.argv[1:]
    if action == "stream":
        train_from_disk(sorted(Path(data).glob("*.parquet")), model_path, int(rest[0]), json.loads(rest[1]))
    elif action == "train":
        print(train(peer, Path(data), model_path, int(rest[0]), json.loads(rest[1])))
    elif action == "cv":
        print(cross_validate(Path(data), int(model_path), int(rest[0]), json.loads(rest[1])))
    else:
        np.save(rest[0], score(peer, Path(data), model_path))
