"""Small jobs that between them reach every kernel, with every kind of argument."""

from pathlib import Path

import numpy as np

from gbcli.data.formats import LARGE_FILE_BYTES

_ROWS = 600
_BINARY_METRICS = "logloss,error,error@0.4,precision@0.5,recall@0.5,f1@0.5,auc,aucpr,ams@0.2"
_REGRESSION_METRICS = "rmse,rmsle,mae,mape,mphe,poisson-nloglik,gamma-nloglik,gamma-deviance,tweedie-nloglik"
_RANKING = "group=query eval_metric=ndcg,map,pre@3,auc,aucpr"
_SURVIVAL = "label_lower_bound=size label_upper_bound=limit eval_metric=aft-nloglik,interval-regression-accuracy"

TASKS = (
    *(f"objective=binary:{name} label=flag eval_metric={_BINARY_METRICS}" for name in ("logistic", "logitraw")),
    "objective=binary:hinge label=flag",
    "objective=reg:logistic label=flag",
    *(f"objective=multi:{name} label=size eval_metric=mlogloss,merror,auc,aucpr" for name in ("softmax", "softprob")),
    f"objective=count:poisson label=size exposure=limit eval_metric={_REGRESSION_METRICS}",
    *(f"objective=reg:{name} label=size" for name in ("squarederror", "squaredlogerror", "pseudohubererror")),
    *(f"objective=reg:{name} label=size" for name in ("absoluteerror", "gamma", "tweedie")),
    "objective=reg:quantileerror label=size quantile_alpha=0.2,0.8 eval_metric=quantile",
    *(
        f"objective=rank:{name} label=flag lambdarank_pair_method={method} {_RANKING}"
        for name in ("pairwise", "ndcg", "map")
        for method in ("topk", "mean")
    ),
    "objective=survival:cox label=size eval_metric=cox-nloglik",
    *(f"objective=survival:aft aft_loss_distribution={name} {_SURVIVAL}" for name in ("normal", "logistic", "extreme")),
)
_BOOSTERS = (
    *(f"booster=gblinear updater=coord_descent feature_selector={name}" for name in ("cyclic", "greedy", "thrifty")),
    "tree_method=exact holdout=0.2",
    "subsample=0.5 sampling_method=gradient_based",
    "booster=dart one_drop=true",
    "subsample=0.5 colsample_bynode=0.5 max_depth=2",
)


def _write_files(folder: Path) -> tuple[str, str, str]:
    """A table, a large table, and LibSVM with common and rare features."""
    rng = np.random.default_rng(0)
    size, query = rng.integers(1, 4, _ROWS), np.arange(_ROWS) // 20
    table = np.column_stack((rng.integers(0, 2, _ROWS), size, size + 1, query, query + 1, rng.integers(0, 9, _ROWS)))
    np.savetxt(folder / "table.csv", table, "%d", ",", header="flag,size,limit,query,mass,code", comments="")
    header, _, rows = (folder / "table.csv").read_text().partition("\n")
    (folder / "large.csv").write_text(f"{header}\n{rows * (LARGE_FILE_BYTES // len(rows) + 1)}")
    lines = (f"{flag} 0:{size} {1 + row % 6}:1 {9 + row}:1\n" for row, (flag, size) in enumerate(table[:, :2]))
    (folder / "sparse.libsvm").write_text("".join(lines))
    return str(folder / "table.csv"), str(folder / "large.csv"), str(folder / "sparse.libsvm")


def rehearsals(folder: Path) -> list[list[str]]:
    """Write the data into `folder`, and give the command lines to run in order."""
    table, large, sparse = _write_files(folder)
    model, output = str(folder / "model.gbm"), str(folder / "output")

    def train(data: str, settings: str) -> list[str]:
        return ["train", f"data={data}", f"model_out={model}", "num_round=2", *settings.split()]

    def predict(data: str, *kinds: str) -> list[list[str]]:
        return [["predict", model, data, "-o", output, "--output", kind] for kind in kinds]

    runs = [train(large, "label=flag categorical=code"), *predict(table, "value", "leaf", "shap", "interactions")]
    for task in TASKS:
        runs += [train(table, task), train(table, f"{task} weight=mass"), *predict(table, "value")]
    for data, label in ((table, "label=flag"), (sparse, "")):
        for booster in _BOOSTERS:
            runs += [train(data, f"{label} {booster}"), *predict(data, "value", "shap")]
        runs.append([*train(data, f"{label} process_type=update updater=refresh,prune"), f"model_in={model}"])
    return runs
