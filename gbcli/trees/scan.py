"""Finding a numeric feature's best split of a node from its running totals, int64 (bins, 2)."""

from typing import Any

import numpy as np
from numba import float64, int32, uint64

from gbcli.runtime.intrinsics import bits_of_float, flat, use_widest_vectors
from gbcli.runtime.jit import inlined, subroutine
from gbcli.trees.gain import Rules, Sieve, least_hess, numeric_order, offer_split, passes, score_bound, score_to_match


@inlined
def any_passes(sieve: Sieve, node: Any, totals: np.ndarray) -> bool:
    """Whether any cut, with missing values on either side, is worth a closer look. Most features end here."""
    use_widest_vectors()
    sums, bins, found = flat(totals), totals.shape[0], False
    missing_grad, missing_hess = node.grad - sums[uint64(2 * bins - 2)], node.hess - sums[uint64(2 * bins - 1)]
    if missing_grad or missing_hess:
        for cut in range(bins):
            grad, hess = float64(sums[uint64(2 * cut)]), float64(sums[uint64(2 * cut + 1)])
            found |= passes(sieve, grad, hess) | passes(sieve, grad + missing_grad, hess + missing_hess)
    else:
        for cut in range(bins):
            found |= passes(sieve, float64(sums[uint64(2 * cut)]), float64(sums[uint64(2 * cut + 1)]))
    return found


@subroutine
def scan_numeric(
    rules: Rules, node: Any, best: Any, feature: int, direction: int, totals: np.ndarray, bounds: np.ndarray
) -> None:
    """Improve `best`. `bounds` is int32 scratch, one for each bin.

    A vector loop bounds the score at every cut. Only cuts whose bound reaches the best split so far are scored
    exactly, the highest bound first, which leaves very few.
    """
    use_widest_vectors()
    bins, node_grad, node_hess, lightest = totals.shape[0], node.grad, node.hess, least_hess(rules)
    sums = flat(totals)
    missing_grad, missing_hess = node_grad - totals[bins - 1, 0], node_hess - totals[bins - 1, 1]
    for default_left in range(2 if missing_grad or missing_hess else 1):
        extra_grad, extra_hess = missing_grad * default_left, missing_hess * default_left
        if default_left and offer_split(
            rules, node, best, feature, direction, numeric_order(-1, True), missing_grad, missing_hess
        ):
            best.bin, best.default_left = -1, 1
        highest = int32(-1)
        for cut in range(bins):
            grad, hess = sums[uint64(2 * cut)] + extra_grad, sums[uint64(2 * cut + 1)] + extra_hess
            score = score_bound(rules, grad, hess) + score_bound(rules, node_grad - grad, node_hess - hess)
            bound = bits_of_float(score) if (hess >= lightest) & (node_hess - hess >= lightest) else int32(-1)
            bounds[cut] = bound
            highest = bound if bound > highest else highest
        needed = bits_of_float(score_to_match(best.gain, node.score))
        if highest < needed:
            continue
        for least in (highest, int32(0)):
            for cut in range(bins):
                if bounds[cut] < least or bounds[cut] < needed:
                    continue
                # Cuts either side of an empty bin tie, and the scan that XGBoost would meet first has the other.
                twin = cut + 1 if default_left else cut - 1
                if 0 <= twin < bins and totals[twin, 0] == totals[cut, 0] and totals[twin, 1] == totals[cut, 1]:
                    continue
                bounds[cut] = -1
                grad, hess = totals[cut, 0] + extra_grad, totals[cut, 1] + extra_hess
                if offer_split(rules, node, best, feature, direction, numeric_order(cut, default_left), grad, hess):
                    best.bin, best.default_left = cut, default_left
                    needed = bits_of_float(score_to_match(best.gain, node.score))
