"""Metrics of a probability for each class."""

import numpy as np

from gbcli.metrics.metric import Metric, Score, ScoredSet
from gbcli.objectives.elementary import ONE, TINY, ZERO, at_least, log
from gbcli.objectives.softmax import tile_rows, tile_tasks
from gbcli.runtime.intrinsics import use_widest_vectors
from gbcli.runtime.jit import Kernel
from gbcli.runtime.parallel import parallel_kernel


@parallel_kernel
def _write_log_losses(task: int, _: int, probability: np.ndarray, label: np.ndarray, out: np.ndarray) -> None:
    use_widest_vectors()
    start, count = tile_rows(task, label.size)
    for row in range(start, start + count):
        out[row] = probability[np.uint32(label[row]), row]
    for row in range(start, start + count):
        out[row] = -log(at_least(out[row], TINY))


@parallel_kernel
def _write_mistakes(task: int, _: int, probability: np.ndarray, label: np.ndarray, out: np.ndarray) -> None:
    """A row is wrong once another class beats its label's probability, or an earlier class equals it.

    Until then `out` holds that probability, and afterwards NaN.
    """
    use_widest_vectors()
    start, count = tile_rows(task, label.size)
    for row in range(start, start + count):
        out[row] = probability[np.uint32(label[row]), row]
    for output in range(probability.shape[0]):
        for row in range(start, start + count):
            rival, own = probability[output, row], out[row]
            is_beaten = (rival > own) | ((rival == own) & (np.float32(output) < label[row]))
            out[row] = np.float32(np.nan) if is_beaten else own
    for row in range(start, start + count):
        out[row] = ZERO if out[row] == out[row] else ONE


class _ClassLoss(Metric):
    outputs = "classes"
    write_losses: Kernel  # (tasks, float32 (classes, rows), labels that are valid class codes, out)

    def prepare(self, scored: ScoredSet) -> Score:
        def score(probability: np.ndarray) -> float:
            self.write_losses(tile_tasks(scored.targets.rows), probability, scored.targets.label, scored.terms)
            return scored.mean(scored.terms)

        return score


class ClassLogLoss(_ClassLoss):
    write_losses = staticmethod(_write_log_losses)
    needs_probabilities = True


class ClassError(_ClassLoss):
    write_losses = staticmethod(_write_mistakes)
