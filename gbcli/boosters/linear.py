"""gblinear: each round is one sweep of coordinate descent over the bias and the features.

shotgun and coord_descent are the same here: what XGBoost's give on one thread.
"""

import numpy as np

from gbcli.boosters import linear_descent
from gbcli.boosters.booster import Task
from gbcli.boosters.linear_columns import by_column
from gbcli.data.dataset import Dataset
from gbcli.model.linear import add_linear
from gbcli.model.model import Linear
from gbcli.objectives.elementary import single
from gbcli.runtime import draws
from gbcli.runtime.errors import DataError
from gbcli.runtime.memory import aligned_empty
from gbcli.runtime.parallel import row_tasks, worker_count
from gbcli.runtime.sums import total_weight

_APPLY = -1  # ends an order whose last step must reach the gradients


class LinearBooster:
    def __init__(self, task: Task, linear: Linear) -> None:
        config, objective, (dataset, margin), watched, _ = task
        _refuse_categories(dataset)
        assert linear.weights.shape == (objective.outputs, dataset.schema.feature_count)
        self.finished = False  # a round has moved no weight by more than the tolerance
        self._config, self._linear, self._objective = config, linear, objective
        self._dataset, self._margin, self._features = dataset, margin, dataset.schema.feature_count
        self._sets = [(data.blocks, values, values.copy()) for data, values in (task.training, *watched)]

        self._pairs = np.empty((*margin.shape, 2), np.float32)
        # Sparse columns reach rows at random, so a row's pair should share a cache line. Dense ones want plain vectors.
        halves = (
            np.moveaxis(self._pairs, 2, 0) if dataset.blocks.is_sparse else np.empty((2, *margin.shape), np.float32)
        )
        weight = total_weight(dataset.targets.weight, dataset.rows)
        self._descent = linear_descent.Descent(
            by_column(dataset),
            halves[0],
            halves[1],
            np.column_stack((self._linear.weights, self._linear.bias)),
            single(config.eta),
            config.reg_lambda * weight,
            config.reg_alpha * weight,
            config.lambda_bias,
        )
        self._peaks = 0.0, 0.0
        self._update_margins()

    def boost(self, round_number: int) -> None:
        self._linear.rounds += 1
        if self.finished:
            return
        weights = self._descent.weights
        before = weights.copy()
        self._load_gradients(round_number)
        if self._config.feature_selector in ("greedy", "thrifty"):
            for output in range(len(weights)):
                self._move_by_step_size(output)
        else:
            self._move(range(len(weights)), np.concatenate(([self._features], self._order(round_number))))
        if not np.isfinite(weights).all():
            raise _divergence(round_number)
        self._linear.weights[:], self._linear.bias[:] = weights[:, :-1], weights[:, -1]
        self.finished = bool(self._config.tolerance and np.abs(weights - before).max() <= self._config.tolerance)
        self._update_margins()

    def _load_gradients(self, round_number: int) -> None:
        self._objective.write_gradients(self._margin, self._dataset.targets, round_number, self._pairs)
        peaks = np.empty((row_tasks(self._dataset.rows), 2))
        linear_descent.load_pairs(len(peaks), self._pairs, self._descent, peaks)
        if not np.isfinite(peaks).all():
            raise _divergence(round_number)
        self._peaks = tuple(peaks.max(axis=0).tolist())

    def _order(self, round_number: int) -> np.ndarray:
        if self._config.feature_selector == "cyclic":
            return np.arange(self._features)
        key = draws.stream(self._config.seed, "linear features", round_number)
        if self._config.feature_selector == "shuffle":
            return np.argsort(draws.bits(key, self._features))
        return (draws.uniforms(key, self._features) * self._features).astype(np.int64)

    def _move_by_step_size(self, output: int) -> None:
        """thrifty ranks the features once a round, and greedy again after every step."""
        outputs = range(output, output + 1)
        self._move(outputs, np.array([self._features, _APPLY]))
        # XGBoost leaves out one of its columns, which include the LibSVM indices that no row uses.
        its_columns = self._dataset.schema.feature_index(self._features - 1) + 1 if self._features else 0
        moves = min(self._config.top_k or self._features, self._features, max(its_columns - 1, 1))
        if self._config.feature_selector == "thrifty":
            self._move(outputs, np.argsort(-self._step_sizes(output), kind="stable")[:moves])
            return
        for _ in range(moves):
            self._move(outputs, np.array([self._step_sizes(output).argmax(), _APPLY]))

    def _step_sizes(self, output: int) -> np.ndarray:
        steps = np.empty(self._features, np.float32)
        partials = aligned_empty((worker_count(), 1, linear_descent.PARTIAL_WORDS), np.int64)
        linear_descent.write_steps(steps.size, self._descent, output, self._peaks, partials, steps)
        return np.abs(steps)

    def _move(self, outputs: range, order: np.ndarray) -> None:
        """A thread to each output where that keeps them all busy, and otherwise all threads on one at a time."""
        workers = worker_count()
        partials = aligned_empty((workers, 1, linear_descent.PARTIAL_WORDS), np.int64)
        shared = len(outputs) // workers * workers
        linear_descent.move_weights(shared, self._descent, outputs.start, order, self._peaks, partials)
        for output in outputs[shared:]:
            linear_descent.move_weights(1, self._descent, output, order, self._peaks, partials.reshape(1, workers, -1))

    def _update_margins(self) -> None:
        for blocks, margin, start in self._sets:
            margin[:] = start
            add_linear(margin, blocks, self._linear)


def _refuse_categories(dataset: Dataset) -> None:
    if dataset.schema.categories:
        names = [dataset.schema.feature_name(feature) for feature in sorted(dataset.schema.categories)]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        raise DataError(
            f"gblinear needs numbers, and these columns hold categories: {listed}. "
            "Leave them out with ignore, encode them as numbers, or use booster=gbtree"
        )


def _divergence(round_number: int) -> DataError:
    return DataError(f"gblinear left the range of float32 in round {round_number}; lower eta, or rescale the data")
