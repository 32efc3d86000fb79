"""The memory that a run needs beside its binned rows, and so the room that is left for them.

The sizes are bytes a row, of the arrays that each part keeps or makes in passing.
"""

from collections.abc import Mapping, Sequence

from gbcli.config.parameters import Config
from gbcli.data.dataset import HELD_BLOCK_BYTES, Dataset
from gbcli.metrics.metric import Metric
from gbcli.model.tree import NODE
from gbcli.objectives.objective import Objective
from gbcli.runtime import budget
from gbcli.runtime.budget import MB
from gbcli.runtime.cache import is_compiled
from gbcli.runtime.threads import thread_count
from gbcli.trees.room import Sizes

_KERNELS = 32 * MB  # loaded code, blocks being read, and what the allocator keeps of freed arrays
_COMPILER = 200 * MB
_THREAD = 2 * MB
_MODEL_COPIES = 3  # while it is saved


def _training_row(config: Config, objective: Objective, dataset: Dataset) -> int:
    size = 12 * objective.outputs + objective.row_bytes + 4 * (config.scale_pos_weight != 1)
    if config.booster == "gblinear":
        return size + 12 * objective.outputs + 4
    size += 8 + 7 * (dataset.blocks.is_sparse or config.tree_method == "exact")
    if config.subsample < 1:
        size += 25 if config.sampling_method == "gradient_based" else 1
    return size + 12 * (config.tree_method == "approx")


def row_bytes(
    config: Config, objective: Objective, metrics: Sequence[Metric], training: Dataset, watched: Sequence[Dataset]
) -> int:
    """Margins, gradients, row lists and the metrics' scratch space, for all rows."""
    outputs, other_rows = objective.outputs, sum(dataset.rows for dataset in watched if dataset is not training)
    links = {metric.link for metric in metrics} - {"identity"}
    scored_row = 4 + 4 * outputs * len(links) + sum(metric.row_bytes for metric in metrics) * max(1, outputs * 3 // 4)
    any_row = outputs * (28 if config.drops_trees else 4 if config.booster == "gblinear" else 0)
    return (
        training.rows * _training_row(config, objective, training)
        + other_rows * 4 * outputs
        + (training.rows + other_rows) * any_row
        + sum(dataset.rows for dataset in watched) * scored_row
    )


def _model_bytes(config: Config, outputs: int, rows: int) -> int:
    """With every tree full. Few are, and a run may stop early, so this is kept from deciding whether a job runs."""
    leaves = min(2 ** min(config.max_depth or 31, 31), config.max_leaves or rows, rows)
    trees = config.num_round * outputs * config.num_parallel_tree
    return 0 if config.booster == "gblinear" else _MODEL_COPIES * trees * 2 * leaves * NODE.itemsize


def _sizes(config: Config, dataset: Dataset) -> Sizes:
    """Before the values have been counted by feature, so with all those of sparse rows as entries."""
    schema, blocks = dataset.schema, dataset.blocks
    if blocks.is_sparse or config.tree_method == "exact" or config.booster == "gblinear":
        values = (blocks.nbytes - 8 * dataset.rows) // 8 if blocks.is_sparse else blocks.nbytes // 4
        return Sizes.of(schema, dataset.rows, config.max_bin, 0, values)
    return Sizes.of(schema, dataset.rows, config.max_bin, schema.feature_count, 0)


def make_room(
    config: Config,
    objective: Objective,
    metrics: Sequence[Metric],
    training: Dataset,
    watchlist: Mapping[str, Dataset],
    runs: int,
) -> int:
    """The bytes that each of so many like runs can give to its bins and raw rows. Refuses runs that cannot fit."""
    is_linear, sizes = config.booster == "gblinear", _sizes(config, training)
    shared, advice = _KERNELS + _THREAD * thread_count(), ""
    if not is_compiled("linear_descent" if is_linear else "histogram_search"):
        shared += _COMPILER
        advice = f" After `gbcli warmup` it needs {budget.show_size(_COMPILER)} less."
    own = row_bytes(config, objective, metrics, training, list(watchlist.values()) if metrics else [])
    if is_linear:
        copies = 1 if training.blocks.is_held else 2  # by row and by column
        subject, least = "booster=gblinear", sizes.tables + copies * training.blocks.nbytes
    elif config.tree_method == "exact":
        subject, least = "tree_method=exact", sizes.tables + sizes.bins
    else:
        subject, least = "training", sizes.least
    cannot = "Margins, gradients and labels cannot stream from disk."
    cannot = cannot if subject == "training" else "It cannot stream from disk, as trees with tree_method=hist can."
    budget.require(shared + runs * (own + least), subject, cannot + advice)
    room = max(least, (budget.spare() - shared) // runs - own)
    return room - min(_model_bytes(config, objective.outputs, training.rows), (room - least) // 4)


def hold_what_fits(config: Config, training: Dataset, reread: Sequence[Dataset], room: int) -> int:
    """Bring into memory those of the sets read in every round that the bins leave room for. Returns the room left."""
    is_linear = config.booster == "gblinear"
    wanted = training.blocks.nbytes if is_linear else _sizes(config, training).comfortable
    for dataset in reread:
        size = 0 if dataset.blocks.is_held else dataset.blocks.nbytes
        if room - size - min(size, HELD_BLOCK_BYTES) >= wanted:
            dataset.blocks.hold()
            room -= size
    return room
