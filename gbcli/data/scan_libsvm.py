"""The kernel that turns LibSVM text into arrays."""

import numpy as np
from numba import int64, uint64

from gbcli.data.limits import MAX_INDEX
from gbcli.data.scan_numbers import ONE, scan_digits, scan_number
from gbcli.runtime.jit import kernel

NO_QID = -(2**63)

_LINE_FEED, _SPACE, _HASH, _POINT, _COLON, _Q, _I, _D = b"\n #.:qid"


@kernel
def scan_libsvm(
    text: np.ndarray, heads: np.ndarray, labels: np.ndarray, qids: np.ndarray, starts: np.ndarray,
    indices: np.ndarray, values: np.ndarray, odd: np.ndarray,
) -> tuple[int, int, bool]:  # fmt: skip
    """Scan `text` (uint8), which ends with a line feed.

    For each row it writes `heads` (the offset of the label), `labels` (the label, then the weight or infinity),
    `qids` and `starts[row + 1]`; these need room for every line. For each entry it writes `indices` and `values`, and
    `odd` gets the offset of each value left as NaN; these need room for one in every three bytes.
    Returns the rows, the offset of a bad token or -1, and whether every row's indices ascend.
    """
    at, rows, entries, odds = uint64(0), uint64(0), uint64(0), uint64(0)
    previous, in_row, ascends = -1, False, True
    while at < uint64(text.size):
        byte, token = text[at], at
        if byte <= _SPACE:
            at += ONE
            in_row &= byte != _LINE_FEED
        elif byte == _HASH:
            while text[at] != _LINE_FEED:
                at += ONE
        elif not in_row:
            heads[rows], qids[rows] = at, NO_QID
            rows += ONE
            starts[rows], previous, in_row = entries, -1, True
            weight = np.inf
            label, at = scan_number(text, at, _POINT)
            if text[at] == _COLON:
                weight, at = scan_number(text, at + ONE, _POINT)
            while (text[at] > _SPACE) & (text[at] != _HASH):
                label = np.nan
                at += ONE
            labels[rows - ONE, 0], labels[rows - ONE, 1] = label, weight
        else:
            is_qid = (
                byte == _Q and text[at + ONE] == _I and text[at + uint64(2)] == _D and text[at + uint64(3)] == _COLON
            )
            first = at + uint64(4 * is_qid)
            index, at = scan_digits(text, first, uint64(0))
            if at - first - ONE > 17:
                return int64(rows), int64(token), ascends
            if is_qid:
                if (text[at] > _SPACE) & (text[at] != _HASH) | (qids[rows - ONE] != NO_QID):
                    return int64(rows), int64(token), ascends
                qids[rows - ONE] = index
                continue
            if (text[at] != _COLON) | (index > MAX_INDEX):
                return int64(rows), int64(token), ascends
            first = at + ONE
            value, at = scan_number(text, first, _POINT)
            while (text[at] > _SPACE) & (text[at] != _HASH):
                value = np.nan
                at += ONE
            if value != value:
                odd[odds] = first
                odds += ONE
            indices[entries], values[entries] = index, value
            entries += ONE
            starts[rows] = entries
            ascends &= int64(index) > previous
            previous = int64(index)
            at += uint64(text[at] == _SPACE)
    return int64(rows), -1, ascends
