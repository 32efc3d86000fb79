"""What XGBoost's model files say about each objective. It stands apart from `objectives.table`, which needs Numba."""

from typing import NamedTuple

from gbcli.data.targets import LabelKind


class StoredObjective(NamedTuple):
    link: str = "identity"
    label_kind: LabelKind = "number"
    section: str = ""  # the member of `learner.objective` that holds its parameters
    parameters: tuple[str, ...] = ()


_SCALED = "reg_loss_param", ("scale_pos_weight",)
_CLASSES = StoredObjective("softmax", "classes", "softmax_multiclass_param", ("num_class",))
_RANKING = StoredObjective(
    section="lambdarank_param",
    parameters=(
        "lambdarank_pair_method",
        "lambdarank_num_pair_per_sample",
        "lambdarank_normalization",
        "lambdarank_score_normalization",
        "ndcg_exp_gain",
    ),
)

# The links that a user's own objective can have, each with the built-in objective that predicts in the same way.
OBJECTIVE_OF_LINK = {
    "identity": "reg:squarederror",
    "logistic": "binary:logistic",
    "exp": "count:poisson",
    "softmax": "multi:softprob",
}

STORED_OBJECTIVES = {
    "reg:squarederror": StoredObjective("identity", "number", *_SCALED),
    "reg:squaredlogerror": StoredObjective(),
    "reg:pseudohubererror": StoredObjective("identity", "number", "pseudo_huber_param", ("huber_slope",)),
    "reg:absoluteerror": StoredObjective(),
    "reg:quantileerror": StoredObjective("sorted", "number", "quantile_loss_param", ("quantile_alpha",)),
    "count:poisson": StoredObjective("exp", "number", "poisson_regression_param", ("max_delta_step",)),
    "reg:gamma": StoredObjective("exp", "number", *_SCALED),
    "reg:tweedie": StoredObjective("exp", "number", "tweedie_regression_param", ("tweedie_variance_power",)),
    "reg:logistic": StoredObjective("logistic", "number", *_SCALED),
    "binary:logistic": StoredObjective("logistic", "binary", *_SCALED),
    "binary:logitraw": StoredObjective("identity", "binary", *_SCALED),
    "binary:hinge": StoredObjective("step", "binary"),
    "multi:softprob": _CLASSES,
    "multi:softmax": _CLASSES,
    "rank:pairwise": _RANKING,
    "rank:ndcg": _RANKING,
    "rank:map": _RANKING._replace(label_kind="binary"),
    "survival:cox": StoredObjective("exp"),
    "survival:aft": StoredObjective(
        "exp", "bounds", "aft_loss_param", ("aft_loss_distribution", "aft_loss_distribution_scale")
    ),
}
