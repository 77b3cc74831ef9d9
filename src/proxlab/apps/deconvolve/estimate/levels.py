"""Activity that switches between two levels, as in a block design.

Edges of one height are much easier to place than steps of any height, and cost less to describe.
"""

import numpy as np
from numpy import ndarray

from proxlab.ops.jit import helper, jit

REACH = 4
"""An edge moves by at most this many frames at a time."""
ROUNDS = 20
SPLITS = 3
"""Rounds of two-means clustering."""
DROP, DROP_PAIR = -1, -2

_FASTMATH = {"reassoc", "contract", "nsz"}


def rough_edges(activity: ndarray) -> ndarray:
    """+1 and −1 where each row of a smooth estimate passes the middle between its two levels."""
    total, high = activity.sum(1), activity > activity.mean(1, keepdims=True)
    for _ in range(SPLITS):
        count, upper = high.sum(1), np.vecdot(activity, high)
        middle = (upper / np.maximum(count, 1) + (total - upper) / np.maximum(high.shape[1] - count, 1)) / 2
        high = activity > middle[:, None]
    return np.diff(high.view(np.int8), prepend=high.view(np.int8)[:, :1]).astype(float)


@helper(fastmath=_FASTMATH)
def _put(gram: ndarray, overlap: ndarray, signs: ndarray, onset: int, sign: float) -> None:
    signs[onset] += sign
    for j in range(len(overlap)):
        overlap[j] += sign * gram[onset, j]


@jit(nogil=True, error_model="numpy", fastmath=_FASTMATH, _nrt=False)
def polish(
    gram: ndarray, matches: ndarray, misfits: ndarray, costs: ndarray, edges: ndarray, overlap: ndarray
) -> None:
    """Moves and drops the `edges` of each row while that pays, and then multiplies them by their height.

    The first four arguments are those of `best_steps`. `overlap` is room for the product of the edges'
    response with every step.
    """
    k = len(gram)
    for series in range(len(matches)):
        given, signs, size, height = matches[series], edges[series], 0, 0.0
        for j in range(k):
            overlap[j] = 0.0
        for j in range(k):
            sign, signs[j] = signs[j], 0.0
            if sign != 0.0 and gram[j, j] > 0.0 and size < len(costs):
                _put(gram, overlap, signs, j, sign)
                size += 1

        for _ in range(ROUNDS):
            product = norm = 0.0
            for j in range(k):
                product, norm = product + signs[j] * given[j], norm + signs[j] * overlap[j]
            height = product / norm if size and product > 0.0 and norm > 0.0 else 0.0
            if height == 0.0:
                break
            # Gains are in units of height².
            noise, before, changed = max(misfits[series] - product * height, 0.0) / height**2, -1, False
            for j in range(k):
                sign = signs[j]
                if sign == 0.0:
                    continue
                pull = 2 * sign * (given[j] / height - overlap[j])
                dropped = noise * costs[size - 1] - pull - gram[j, j]
                best, choice = (dropped, DROP) if dropped > 0.0 else (0.0, j)
                for to in range(max(j - REACH, 0), min(j + REACH + 1, k)):
                    gain = 2 * sign * (given[to] / height - overlap[to]) - pull
                    gain -= gram[to, to] + gram[j, j] - 2 * gram[j, to]
                    if gain > best and signs[to] == 0.0 and gram[to, to] > 0.0:
                        best, choice = gain, to
                if before >= 0:
                    gain = dropped + noise * costs[size - 2] - gram[before, before]
                    gain -= (
                        2
                        * signs[before]
                        * (given[before] / height - overlap[before] + sign * gram[j, before])
                    )
                    if gain > best:
                        choice = DROP_PAIR
                if choice != j:
                    _put(gram, overlap, signs, j, -sign)
                    size, changed = size - 1, True
                    if choice >= 0:
                        _put(gram, overlap, signs, choice, sign)
                        size += 1
                    elif choice == DROP_PAIR:
                        _put(gram, overlap, signs, before, -signs[before])
                        size -= 1
                before = choice if 0 <= choice <= j else -1
            if not changed:
                break
        for j in range(k):
            signs[j] *= height
