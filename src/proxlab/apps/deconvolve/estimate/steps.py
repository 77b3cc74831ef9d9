"""The few steps of activity that explain a series best: added greedily, then moved and pruned.

The kernels keep, for the `size` chosen onsets, the inverse of their Gram matrix. For every onset they keep
`match`, its product with the residual, and in `norms` the squared length of what the chosen steps cannot
imitate of it: in row 0 of the step alone, and in each later row of a block that starts there.
"""

import math

import numpy as np
from numpy import ndarray

from proxlab.ops.jit import helper, jit

INDEPENDENT_SECONDS = 2.0
"""In the cost of a step, faster frames count as one, since they share much of their noise."""
BLOCK_SECONDS = (2, 8, 20)
"""Blocks of these lengths are tried whole, since one edge alone may explain little."""
PATIENCE = 1
"""The search goes on past this many additions that do not pay."""
ROUNDS = 4
REACH = 2
"""A step moves by at most this many frames at a time."""
DEPENDENT = 1e-7
"""A step is passed over if this share of the largest squared length is left of it."""
EXACT = 1e-10
"""The share of the misfit at which a fit counts as exact."""

_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
_helper = helper(fastmath=_FASTMATH)


def best_steps(gram: ndarray, matches: ndarray, misfits: ndarray, costs: ndarray, tr: float) -> ndarray:
    """(series, onsets): the least-squares height of each step, which is mostly 0.

    gram, matches: the products of the steps' responses with one another, and with each series.
    misfits: each series' squared norm. The search minimises log(misfit) plus `costs[i]` for the i-th step.
    """
    k, lengths = len(gram), gram.diagonal()
    widths = np.unique([0, *(min(max(round(seconds / tr), 1), k - 1) for seconds in BLOCK_SECONDS)])
    fresh = np.zeros((len(widths), k))
    fresh[0] = lengths
    for norms, width in zip(fresh[1:], widths[1:], strict=True):
        norms[:-width] = lengths[:-width] - 2 * gram.diagonal(width) + lengths[width:]
    heights, most = np.zeros(matches.shape), len(costs)
    state = np.empty(k), fresh.copy(), np.empty((most, most)), np.empty(most, np.intp), np.empty((2, k))
    least = DEPENDENT * lengths.max()
    _search(gram, widths, fresh, least, matches, misfits + np.finfo(float).tiny ** 0.5, costs, heights, state)
    return heights


@_helper
def _account(widths: ndarray, state: tuple, product: float, inverse_norm: float) -> None:
    """The direction in `work[0]` joins the model, or leaves it if `inverse_norm` is negative."""
    match, norms, _, _, work = state
    row, k = work[0], len(match)
    for j in range(k):
        match[j] -= product * inverse_norm * row[j]
        norms[0, j] -= inverse_norm * row[j] * row[j]
    for kind in range(1, len(widths)):
        ends, left = row[widths[kind] :], norms[kind]
        for j in range(len(ends)):
            left[j] -= inverse_norm * (row[j] - ends[j]) ** 2


@_helper
def _add(gram: ndarray, widths: ndarray, state: tuple, size: int, onset: int) -> float:
    """Returns by how much the misfit falls."""
    match, norms, inverse, chosen, work = state
    row, imitation, product, inverse_norm = work[0], work[1], match[onset], 1 / norms[0, onset]
    for j in range(len(row)):
        row[j] = gram[onset, j]
    for i in range(size):
        imitation[i] = _with_chosen(inverse[i], gram[onset], chosen, size)
        amount, other = imitation[i], gram[chosen[i]]
        for j in range(len(row)):
            row[j] -= amount * other[j]
    imitation[size], chosen[size] = -1.0, onset
    for i in range(size + 1):
        inverse[i, size] = inverse[size, i] = 0.0
    for i in range(size + 1):
        for j in range(size + 1):
            inverse[i, j] += inverse_norm * imitation[i] * imitation[j]
    _account(widths, state, product, inverse_norm)
    return product * product * inverse_norm


@_helper
def _remove(gram: ndarray, widths: ndarray, state: tuple, size: int, place: int, given: ndarray) -> float:
    """The last step takes its place. Returns by how much the misfit rises."""
    _, _, inverse, chosen, work = state
    row, column, norm, last = work[0], work[1], 1 / inverse[place, place], size - 1
    product = _with_chosen(inverse[place], given, chosen, size) * norm
    for j in range(len(row)):
        row[j] = 0.0
    for i in range(size):
        column[i] = inverse[place, i]
        amount, other = norm * column[i], gram[chosen[i]]
        for j in range(len(row)):
            row[j] += amount * other[j]
    for i in range(size):
        for j in range(size):
            inverse[i, j] -= norm * column[i] * column[j]
    for i in range(size):
        inverse[i, place] = inverse[i, last]
    for i in range(size):
        inverse[place, i] = inverse[last, i]
    chosen[place] = chosen[last]
    _account(widths, state, product, -1 / norm)
    return product * product / norm


@_helper
def _with_chosen(weights: ndarray, values: ndarray, chosen: ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += weights[i] * values[np.uintp(chosen[i])]
    return total


@_helper
def _best_onset(state: tuple, kind: int, width: int, least: float) -> tuple[int, float]:
    """Where a step, or a block of this width, lowers the misfit most, and by how much."""
    match, norms, _, _, work = state
    ends, end_norms, gains, closed = match[width:], norms[0, width:], work[0], 1.0 if width else 0.0
    for j in range(len(ends)):
        free = (norms[kind, j] > least) & (norms[0, j] > least) & (end_norms[j] > least)
        gains[j] = (match[j] - closed * ends[j]) ** 2 / norms[kind, j] if free else 0.0
    onset, gain = 0, 0.0
    for j in range(len(ends)):
        if gains[j] > gain:
            onset, gain = j, gains[j]
    return onset, gain


@_helper
def _best_move(gram: ndarray, state: tuple, size: int, place: int, given: ndarray, least: float) -> tuple:
    """The best onset for one chosen step, near its own, and the misfit that it then saves."""
    match, norms, inverse, chosen, _ = state
    norm, height = 1 / inverse[place, place], _with_chosen(inverse[place], given, chosen, size)
    onset, gain = chosen[place], height * height * norm
    for j in range(max(onset - REACH, 0), min(onset + REACH + 1, len(match))):
        if norms[0, j] > least:
            share = _with_chosen(inverse[place], gram[j], chosen, size)
            there = (match[j] + share * height * norm) ** 2 / (norms[0, j] + share * share * norm)
            if there > gain * (1 + DEPENDENT):
                onset, gain = j, there
    return onset, gain


@jit(nogil=True, error_model="numpy", fastmath=_FASTMATH, _nrt=False)
def _search(
    gram: ndarray, widths: ndarray, fresh: ndarray, least: float,
    matches: ndarray, misfits: ndarray, costs: ndarray, heights: ndarray, state: tuple,
) -> None:  # fmt: skip
    match, norms, inverse, chosen, _ = state
    for series in range(len(matches)):
        given, floor = matches[series], EXACT * misfits[series]
        misfit, size = misfits[series] + floor, 0
        for j in range(len(match)):
            match[j] = given[j]
        for kind in range(len(widths)):
            for j in range(len(match)):
                norms[kind, j] = fresh[kind, j]

        for _ in range(ROUNDS):
            kept, misses, profit = size, 0, 0.0
            while misses <= PATIENCE and size + 2 <= len(costs):
                onset, width, best = -1, 0, -math.inf
                for kind in range(len(widths)):
                    start, gain = _best_onset(state, kind, widths[kind], least)
                    cost = costs[size] + (costs[size + 1] if kind else 0.0)
                    worth = math.log(misfit / max(misfit - gain, floor)) - cost
                    if gain > 0.0 and worth > best:
                        onset, width, best = start, widths[kind], worth
                if onset < 0:
                    break
                for edge in range(2 if width else 1):
                    if norms[0, onset + edge * width] > least:
                        left = max(misfit - _add(gram, widths, state, size, onset + edge * width), floor)
                        profit += math.log(misfit / left) - costs[size]
                        misfit, size = left, size + 1
                kept, misses, profit = (size, 0, 0.0) if profit > 0.0 else (kept, misses + 1, profit)
            while size > kept and kept:
                misfit += _remove(gram, widths, state, size, size - 1, given)
                size -= 1
            size, changed = kept, False

            for place in range(size - 1, -1, -1):
                onset, gain = _best_move(gram, state, size, place, given, least)
                pays = math.log(1 + gain / misfit) > costs[size - 1]
                if onset != chosen[place] or not pays:
                    misfit += _remove(gram, widths, state, size, place, given)
                    size, changed = size - 1, True
                    if pays:
                        misfit = max(misfit - _add(gram, widths, state, size, onset), floor)
                        size += 1
            if not changed:
                break

        for i in range(size):
            heights[series, chosen[i]] = _with_chosen(inverse[i], given, chosen, size)
