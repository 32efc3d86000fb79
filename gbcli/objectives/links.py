"""From margins to predictions. Numba is imported only by the links that need it."""

from collections.abc import Callable

import numpy as np

_SMALLEST_SCORE = np.float32(1e-6)


def _logistic(margin: np.ndarray, out: np.ndarray) -> None:
    from gbcli.objectives import elementary, rowwise

    rowwise.write_values(elementary.sigmoid, margin.reshape(-1), out.reshape(-1))


def _exp(margin: np.ndarray, out: np.ndarray) -> None:
    from gbcli.objectives import elementary, rowwise

    rowwise.write_values(elementary.exp, margin.reshape(-1), out.reshape(-1))


def _softmax(margin: np.ndarray, out: np.ndarray) -> None:
    from gbcli.objectives import softmax

    softmax.write_probabilities(margin, out)


def _step(margin: np.ndarray, out: np.ndarray) -> None:
    np.greater(margin, 0, out=out)


def _sorted(margin: np.ndarray, out: np.ndarray) -> None:
    from gbcli.objectives import ordering

    ordering.write_sorted_outputs(margin, out)


LINKS: dict[str, Callable[[np.ndarray, np.ndarray], None] | None] = {
    "identity": None,
    "logistic": _logistic,
    "exp": _exp,
    "softmax": _softmax,
    "step": _step,
    "sorted": _sorted,
}


def intercept_of(link: str, base_score: np.ndarray) -> np.ndarray:
    """The float32 margin that predicts `base_score`. For softmax the score is a margin already, as in XGBoost."""
    score = np.array(base_score, np.float32)
    if link == "logistic":
        odds_against = 1 / np.clip(score, _SMALLEST_SCORE, 1 - _SMALLEST_SCORE) - 1
        return (0 - np.log(odds_against, dtype=np.float64)).astype(np.float32)
    return np.log(score, dtype=np.float64).astype(np.float32) if link == "exp" else score


def transform(link: str, margin: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Predictions for margins, both float32 (outputs, rows). The identity returns `margin` itself and ignores `out`."""
    write = LINKS[link]
    if write is None:
        return margin
    if out is None:
        out = np.empty(margin.shape, np.float32)
    write(np.ascontiguousarray(margin, np.float32), out)
    return out
