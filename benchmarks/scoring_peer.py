"""A peer's scoring of rows in memory. This runs in the peers' environment.

python -m benchmarks.scoring_peer NAME JOB MODEL.json ROWS RESULT.npy    prints the seconds of the quicker of two runs
"""

import sys
import timeit

import hessboost
import numpy as np
import xgboost
from scipy import sparse


def main(name: str, job: str, model: str, rows_path: str, result_path: str) -> None:
    booster = xgboost.Booster(model_file=model)
    if name == "hessboost":  # it reads base_score only as XGBoost 3.1 and later write it
        booster = hessboost.Booster(booster.save_raw("json"))
    rows = np.load(rows_path)
    if rows_path.endswith(".npz"):
        rows = sparse.csr_matrix((rows["values"], rows["indices"], rows["starts"]), tuple(rows["shape"]))
    options = {"value": {}, "shap": {"pred_contribs": True}, "interactions": {"pred_interactions": True}}[job]
    predict = booster.predict
    if name == "xgboost" and job == "value":
        predict = booster.inplace_predict
    elif name == "xgboost":
        rows = xgboost.DMatrix(rows, feature_types=booster.feature_types, enable_categorical=True)
    results = []
    print(min(timeit.repeat(lambda: results.append(predict(rows, **options)), number=1, repeat=2)))
    np.save(result_path, results[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
