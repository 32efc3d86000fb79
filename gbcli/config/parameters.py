"""The one declaration of each parameter. Validation, `gbcli params` and the reference page all come from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gbcli.config import kinds
from gbcli.config.kinds import Kind, choice, integer, real, several
from gbcli.runtime.errors import ConfigError

Column = str | int

RUN, COLUMNS, LABELS, READING, SEARCH = "Run", "Columns", "Labels", "Reading", "Search"
TASK, BOOSTER, TREES, DART, LINEAR, RANKING = "Task", "Booster", "Trees", "DART", "Linear", "Ranking"

DATA_GROUPS = (COLUMNS, LABELS, READING)
LEARNING_GROUPS = (TASK, BOOSTER, TREES, DART, LINEAR, RANKING)

# Keys of other XGBoost versions and wrappers that have nothing to act on here.
MEANINGLESS_KEYS = frozenset({
    "sketch_eps", "sparse_threshold", "max_conflict_rate", "max_search_group", "enable_feature_grouping",
    "debug_verbose", "boost_memory", "colmat_dtype", "clean_mem", "predictor", "seed_per_iteration",
    "validate_parameters", "enable_categorical", "use_label_encoder", "max_cached_hist_node", "use_rmm",
    "single_precision_histogram", "importance_type",
})  # fmt: skip


@dataclass(frozen=True)
class Parameter:
    name: str
    group: str
    kind: Kind
    default: Any
    help: str
    aliases: tuple[str, ...]


def _declare(group: str, kind: Kind, default: Any, help: str, aliases: str = "") -> Any:
    return field(default=default, metadata={"declared": (group, kind, default, help, tuple(aliases.split()))})


_SEED = integer(-(2**63), 2**63 - 1, "a whole number")
_NUMBERS = several(kinds.NUMBER, "a number or a list of them")
_PROBABILITIES = several(kinds.PROBABILITY, "one or more numbers from 0 to 1")
_NAMES = several(kinds.TEXT, "a name or a list of them")
_OPEN_SHARE = real("a number of at least 0 and below 1", lambda number: 0 <= number < 1)
_UPDATER = choice(
    "shotgun", "coord_descent", "refresh", "prune", "grow_colmaker", "grow_histmaker", "grow_quantile_histmaker"
)


@dataclass(frozen=True, eq=False, repr=False)
class Config:
    """Settled values. `origins` has each key that the user gave, with its `file:line` if it came from a file."""

    origins: Mapping[str, str | None] = field(default_factory=dict)
    path: str | None = None

    # fmt: off
    data: tuple[str, ...] = _declare(RUN, kinds.PATHS, (),
        "The training data. `-` is standard input.")
    watchlist: Mapping[str, tuple[str, ...]] | None = _declare(RUN, kinds.WATCHLIST, None,
        "Sets to score after each round. By default the training set is watched; `{}` watches nothing.")
    holdout: float = _declare(RUN, _OPEN_SHARE, 0.0,
        "The share of rows to set aside and watch last, as `holdout`.")
    refit: bool = _declare(RUN, kinds.FLAG, False,
        "After training with a holdout, train again on all rows for the best number of rounds.")
    num_round: int = _declare(RUN, integer(0), 100,
        "Boosting rounds. With `model_in`, the rounds to add.",
        "n_estimators nround nrounds num_boost_round iteration_max")
    early_stopping_rounds: int = _declare(RUN, integer(0), 0,
        "Stop after this many rounds without a better last metric on the last set that is not the training data, "
        "and keep the best round. 0 is off.", "iteration_stop")
    maximize: bool | None = _declare(RUN, kinds.FLAG, None,
        "Whether a higher value of the stopping metric is better. By default the metric decides.")
    time_limit: float | None = _declare(RUN, kinds.POSITIVE, None,
        "Start no new round after this many seconds. In `gbcli tune`, start no new trial.")
    print_every: int = _declare(RUN, integer(0), 1,
        "Print metrics every so many rounds, and for the last. 0 prints none.", "verbose_iterations")
    verbosity: int = _declare(RUN, integer(0, 3), 1,
        "0 prints only errors; 2 adds the size of each tree and the time of each phase. `silent = 1` means 0.",
        "verbose silent")
    nthread: int = _declare(RUN, integer(-1), 0,
        "Threads. 0 means the cores that this process may use. The model does not depend on it.",
        "n_jobs learn_threads")
    device: str = _declare(RUN, kinds.DEVICE, "cpu",
        "Where trees are grown. cuda, or gpu, is the first NVIDIA GPU, and needs the `cuda` extra.")
    memory_limit: int | None = _declare(RUN, kinds.SIZE, None,
        "The most resident memory that training may use; past it, the rows stream from disk. By default, what the "
        "machine or container has available. The model does not depend on it.")
    scratch_dir: str | None = _declare(RUN, kinds.PATH, None,
        "The folder for scratch files. By default the system's temporary folder, or `/var/tmp` if that one is memory.")
    model_in: str | None = _declare(RUN, kinds.PATH, None,
        "A model to add rounds to.")
    model_out: str = _declare(RUN, kinds.PATH, "model.gbm",
        "Where the model is saved.")
    save_period: int = _declare(RUN, integer(0), 0,
        "Write a checkpoint beside `model_out` every so many rounds, for `--resume`. 0 is off.")
    test_data: tuple[str, ...] = _declare(RUN, kinds.PATHS, (),
        "What `gbcli predict`, `eval` and `report` read when they are given a config and no data.")
    pred_out: str | None = _declare(RUN, kinds.PATH, None,
        "Where `gbcli predict CONFIG` writes.")

    label: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "The column to predict. Required with a header; column 0 without one.")
    weight: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "Row weights, none negative.")
    group: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "The query that each row belongs to, for ranking.")
    base_margin: tuple[Column, ...] = _declare(COLUMNS, kinds.COLUMNS, (),
        "Each row's starting margin, in place of `base_score`: one column for each output.")
    exposure: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "Time or size at risk. Its logarithm is added to the margin of a log-link objective.")
    label_lower_bound: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "The earliest survival time, for survival:aft.")
    label_upper_bound: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "The latest survival time, for survival:aft. It may be inf.")
    split_by: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "Rows that share a value here stay on the same side of a holdout or fold.")
    time: Column | None = _declare(COLUMNS, kinds.COLUMN, None,
        "Orders the rows, so that a holdout or fold is later than what it was trained on.")
    ignore: tuple[Column, ...] = _declare(COLUMNS, kinds.COLUMNS, (),
        "Columns to leave out.")
    categorical: tuple[Column, ...] = _declare(COLUMNS, kinds.COLUMNS, (),
        "Columns to treat as categories whatever they hold.")

    positive_label: str | None = _declare(LABELS, kinds.SPELLING, None,
        "The positive class of a two-valued label. By default, the later in sorted order.")
    missing_label: str = _declare(LABELS, choice("error", "drop"), "error",
        "What to do with a row that has no label.")

    format: str | None = _declare(READING, choice("libsvm", "csv", "parquet"), None,
        "By default it is recognised from the content. csv covers every separator.")
    header: bool | None = _declare(READING, kinds.FLAG, None,
        "Whether a table's first row names its columns. By default this is worked out.")
    delimiter: str | None = _declare(READING, kinds.DELIMITER, None,
        "A table's separator. By default this is worked out.")
    decimal: str | None = _declare(READING, choice(".", ","), None,
        "The decimal mark. By default this is worked out.")
    encoding: str = _declare(READING, kinds.ENCODING, "utf-8",
        "The encoding of text files.")
    skip_rows: int | None = _declare(READING, integer(0), None,
        "Lines to skip at the top of each file. By default a title is recognised.")
    missing: tuple[str, ...] = _declare(READING, several(kinds.SPELLING, "a list of words or numbers"), (),
        "What else means missing, besides an empty cell, NA, N/A, NaN, null and `?`.")
    indexing_mode: int = _declare(READING, integer(0, 1), 0,
        "1 subtracts one from LibSVM indices.")
    fmap: str | None = _declare(READING, kinds.PATH, None,
        "An XGBoost feature map that names the features in dumps.")

    nfold: int = _declare(SEARCH, integer(2), 5,
        "The folds of cross-validation. Setting it makes `gbcli tune` cross-validate even if there is a watched set.")
    oof_out: str | None = _declare(SEARCH, kinds.PATH, None,
        "Where `gbcli cv` writes each row's prediction from the fold that held it out.")
    tune: Mapping[str, Any] | None = _declare(SEARCH, kinds.TABLE, None,
        "What `gbcli tune` tries: lists, as in `tune.max_depth = [4, 6]`, "
        "and ranges, as in `tune.eta = {low = 0.01, high = 0.3, log = true}`.")
    trials: int | None = _declare(SEARCH, integer(1), None,
        "The most settings that `gbcli tune` tries. By default all of a grid, or 30 where there is a range.")

    objective: str | None = _declare(TASK, kinds.TEXT, None,
        "The loss, or `file.py:function`. By default it is chosen from the labels.")
    link: str | None = _declare(TASK, choice("identity", "logistic", "exp", "softmax"), None,
        "How the margin of your own objective becomes a prediction.")
    eval_metric: tuple[str, ...] = _declare(TASK, _NAMES, (),
        "Metrics to print, built in or `file.py:function`. By default, the objective's.", "metric")
    disable_default_eval_metric: bool = _declare(TASK, kinds.FLAG, False,
        "Score nothing unless `eval_metric` is given.")
    base_score: tuple[float, ...] = _declare(TASK, _NUMBERS, (),
        "The prediction before any round, or one for each output. By default it is estimated.")
    num_class: int = _declare(TASK, integer(0), 0,
        "The number of classes. By default they are counted.")
    seed: int = _declare(TASK, _SEED, 0,
        "Seeds every random draw.", "random_state")
    scale_pos_weight: float = _declare(TASK, kinds.NON_NEGATIVE, 1.0,
        "Multiplies the weight of rows whose label is 1.", "boost_weighting")
    huber_slope: float = _declare(TASK, real("a number other than 0", lambda number: number != 0), 1.0,
        "Where the pseudo-Huber loss turns from quadratic to linear.")
    tweedie_variance_power: float = _declare(TASK, real("at least 1 and below 2", lambda number: 1 <= number < 2), 1.5,
        "Near 1 is Poisson, near 2 is gamma.")
    quantile_alpha: tuple[float, ...] = _declare(TASK, _PROBABILITIES, (),
        "The quantiles that reg:quantileerror predicts, ascending.")
    aft_loss_distribution: str = _declare(TASK, choice("normal", "logistic", "extreme"), "normal",
        "The noise on the logarithm of survival time.")
    aft_loss_distribution_scale: float = _declare(TASK, kinds.POSITIVE, 1.0,
        "The scale of that noise.")

    booster: str = _declare(BOOSTER, choice("gbtree", "dart", "gblinear"), "gbtree",
        "Trees, trees with dropout, or a linear model.", "boost_method")
    eta: float = _declare(BOOSTER, kinds.NON_NEGATIVE, 0.3,
        "Shrinks each step. gblinear's default is 0.5.", "learning_rate learn_shrink")
    reg_lambda: float = _declare(BOOSTER, kinds.NON_NEGATIVE, 1.0,
        "L2 penalty on weights. gblinear's default is 0.", "lambda reg_l2")
    reg_alpha: float = _declare(BOOSTER, kinds.NON_NEGATIVE, 0.0,
        "L1 penalty on weights.", "alpha reg_l1")
    max_delta_step: float = _declare(BOOSTER, kinds.NON_NEGATIVE, 0.0,
        "The largest leaf weight, before eta. 0 is off. count:poisson's default is 0.7, and it also damps the hessian.")
    updater: tuple[str, ...] = _declare(BOOSTER, several(_UPDATER, _UPDATER.description), (),
        "For gblinear, shotgun (the default) or coord_descent. For `process_type = update`, refresh, prune or both.")

    tree_method: str = _declare(TREES, choice("auto", "hist", "approx", "exact", "gpu_hist"), "hist",
        "How splits are searched. auto is hist, and gpu_hist is hist with `device = cuda`.", "boost_tree")
    max_depth: int = _declare(TREES, integer(0), 6,
        "The deepest level of a tree. 0 is no limit.", "tree_depth")
    max_leaves: int = _declare(TREES, integer(0), 0,
        "The most leaves in a tree. 0 is no limit.", "max_leaf_nodes tree_leaves")
    grow_policy: str = _declare(TREES, choice("depthwise", "lossguide"), "depthwise",
        "Split level by level, or always the leaf with the highest gain.", "boost_grow")
    max_bin: int = _declare(TREES, integer(2, 65535), 256,
        "The most bins for a feature.", "boost_bin")
    gamma: float = _declare(TREES, kinds.NON_NEGATIVE, 0.0,
        "The least gain that a split needs.", "min_split_loss reg_loss")
    min_child_weight: float = _declare(TREES, kinds.NON_NEGATIVE, 1.0,
        "The least sum of hessians in a child.", "reg_hessian")
    subsample: float = _declare(TREES, kinds.SHARE, 1.0,
        "The share of rows that each tree sees.", "sample_row")
    sampling_method: str = _declare(TREES, choice("uniform", "gradient_based"), "uniform",
        "Draw rows evenly, or in proportion to their gradients.")
    colsample_bytree: float = _declare(TREES, kinds.SHARE, 1.0,
        "The share of features that each tree sees.", "sample_col")
    colsample_bylevel: float = _declare(TREES, kinds.SHARE, 1.0,
        "The share of the tree's features that each level sees.")
    colsample_bynode: float = _declare(TREES, kinds.SHARE, 1.0,
        "The share of the level's features that each node sees.")
    num_parallel_tree: int = _declare(TREES, integer(1), 1,
        "Trees averaged in each round, for random forests.", "iteration_trees")
    monotone_constraints: tuple[int, ...] | Mapping[str, int] = _declare(TREES, kinds.MONOTONE, (),
        "1 where the prediction may only rise with a feature, -1 where it may only fall.")
    interaction_constraints: tuple[tuple[Column, ...], ...] = _declare(TREES, kinds.COLUMN_GROUPS, (),
        "The groups of features that may share a path, by name or position.")
    max_cat_to_onehot: int = _declare(TREES, integer(1), 4,
        "A feature with fewer categories than this splits off one at a time.")
    max_cat_threshold: int = _declare(TREES, integer(1), 64,
        "The smaller side of a categorical split has fewer categories than this.")
    process_type: str = _declare(TREES, choice("default", "update"), "default",
        "update passes the trees of `model_in` through `updater` and grows none.")
    refresh_leaf: bool = _declare(TREES, kinds.FLAG, True,
        "Whether the refresh updater also sets leaf values.")

    rate_drop: float = _declare(DART, kinds.PROBABILITY, 0.0,
        "The chance that a tree is dropped in a round.", "dart_rate_drop")
    skip_drop: float = _declare(DART, kinds.PROBABILITY, 0.0,
        "The chance that a round drops nothing.", "dart_skip_drop")
    one_drop: bool = _declare(DART, kinds.FLAG, False,
        "Drop at least one tree in a round that is not skipped.", "dart_min_1")
    sample_type: str = _declare(DART, choice("uniform", "weighted"), "uniform",
        "Drop trees evenly, or in proportion to their weights.", "dart_sampling")
    normalize_type: str = _declare(DART, choice("tree", "forest"), "tree",
        "A new tree weighs as much as one dropped tree, or as all of them.", "dart_norm")

    feature_selector: str = _declare(LINEAR, choice("cyclic", "shuffle", "random", "greedy", "thrifty"), "cyclic",
        "The order in which weights are updated. shotgun takes the first two.")
    top_k: int = _declare(LINEAR, integer(0), 0,
        "The most weights that greedy and thrifty update in a round. 0 is no limit.")
    lambda_bias: float = _declare(LINEAR, kinds.NON_NEGATIVE, 0.0,
        "L2 penalty on the bias.", "reg_lambda_bias reg_l2_bias")
    tolerance: float = _declare(LINEAR, kinds.NON_NEGATIVE, 0.0,
        "Stop updating once no weight moves by more than this in a round. 0 is off.")

    lambdarank_pair_method: str = _declare(RANKING, choice("topk", "mean"), "topk",
        "Pair the top rows with all below them, or each row with random partners.")
    lambdarank_num_pair_per_sample: int | None = _declare(RANKING, integer(1), None,
        "The top rows (default 32), or the partners of each row (default 1).")
    lambdarank_normalization: bool = _declare(RANKING, kinds.FLAG, True,
        "Damp the gradients of groups with many pairs.")
    lambdarank_score_normalization: bool = _declare(RANKING, kinds.FLAG, True,
        "Divide a pair's weight by the distance between its scores.")
    ndcg_exp_gain: bool = _declare(RANKING, kinds.FLAG, True,
        "A label's gain is 2^label - 1, not the label itself.")
    # fmt: on

    def given(self, key: str) -> bool:
        return key in self.origins

    def error(self, key: str, message: str) -> ConfigError:
        """An error that points at the line where `key` was set."""
        return ConfigError(message, self.origins.get(key))

    @property
    def drops_trees(self) -> bool:
        return self.booster != "gblinear" and (self.rate_drop > 0 or self.one_drop)

    def learning_parameters(self) -> dict[str, Any]:
        """What shapes the model, by canonical name. No path, time or thread count is among them."""
        return {name: getattr(self, name) for name in keys_of(*LEARNING_GROUPS)}


PARAMETERS = {item.name: Parameter(item.name, *item.metadata["declared"]) for item in fields(Config) if item.metadata}
CANONICAL_NAMES = {name: entry.name for entry in PARAMETERS.values() for name in (entry.name, *entry.aliases)}


def keys_of(*groups: str) -> list[str]:
    return [name for name, parameter in PARAMETERS.items() if parameter.group in groups]
