"""Compiled steps of the 2-D prox, on the `active` images of a float64 stack (n, h, w).

With y − u = p + q split into what the rows' and the columns' variation take from y, one iteration is
v = prox along rows of y − q̄, u = prox along columns of v + q̄, q = v + q̄ − u, where q̄ is q with momentum.
`state` has shape (n, 6, h, w). The sweeps share one plane only, since whatever they share must be
transposed and moved between cores.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import jit
from proxlab.ops.tv.prox_kernels import kernel, prox_row, threaded

STRIP = 32
"""Lines in one task. Columns are gathered this many at a time, which uses whole cache lines."""

SHARED, Q, AHEAD, V, U, FLAT = range(6)
"""The planes of `state`. SHARED holds q̄ before a row sweep and v + q̄ after it. Q and AHEAD hold q and q̄,
transposed. V and U are written only to be certified, and FLAT is u averaged over its regions."""

HIGH_JUMP = 8
"""In units of mu. The prox moves a pixel by 4 at most, so it never closes a higher jump."""

summing = jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def prox_line(y: ndarray, mu: float, u: ndarray, work: ndarray) -> None:
    prox_row(y, mu, u, work)


@kernel
def sweep_rows(y: ndarray, mu: float, state: ndarray, first: int, keep: bool) -> None:
    h, w = y.shape
    line, levels, work = np.empty(w), np.empty(w), np.empty((w, 4))
    for i in range(first, min(first + STRIP, h)):
        shared, v = state[SHARED, i], state[V, i] if keep else levels
        for j in range(w):
            line[j] = y[i, j] - shared[j]
        prox_line(line, mu, v, work)
        for j in range(w):
            shared[j] += v[j]


@kernel
def scatter(lines: ndarray, plane: ndarray, first: int) -> None:
    for i in range(len(plane)):
        for line in range(len(lines)):
            plane[i, np.uintp(first + line)] = lines[line, i]


@summing
def sweep_columns(mu: float, push: float, state: ndarray, first: int, keep: bool) -> float:
    """Returns ⟨q̄ − new q, new q − q⟩ on this strip: positive where momentum pointed uphill."""
    h, w = state.shape[1:]
    shared, q, ahead = state[SHARED], state[Q].reshape(w, h), state[AHEAD].reshape(w, h)
    # The padding keeps the lines of a power-of-two image out of each other's cache sets.
    shape = min(STRIP, w - first), h + 8
    lines, u, work = np.empty(shape), np.empty(shape), np.empty((h, 4))
    for i in range(h):
        for line in range(len(lines)):
            lines[line, i] = shared[i, np.uintp(first + line)]
    uphill = 0.0
    for line in range(len(lines)):
        column, levels, j = lines[line, :h], u[line, :h], np.uintp(first + line)
        prox_line(column, mu, levels, work)
        for i in range(h):
            new = column[i] - levels[i]
            step = new - q[j, i]
            uphill += (ahead[j, i] - new) * step
            q[j, i] = new
            ahead[j, i] = column[i] = new + push * step
    scatter(lines, shared, first)
    if keep:
        scatter(u, state[U], first)
    return uphill


@kernel
def sweep(
    y: ndarray, mu: ndarray, push: ndarray, state: ndarray, uphill: ndarray, active: ndarray,
    keep: bool, axis: int, thread: int, threads: int,
) -> None:  # fmt: skip
    """This thread's share of the strips: of rows for `axis` 1, of columns for 2."""
    strips = -(-y.shape[axis] // STRIP)
    for task in range(thread, len(active) * strips, threads):  # interleaved, as neighbours cost alike
        image, strip = active[task // strips], task % strips
        if axis == 1:
            sweep_rows(y[image], mu[image], state[image], strip * STRIP, keep)
        else:
            uphill[image, strip] = sweep_columns(mu[image], push[image], state[image], strip * STRIP, keep)


@threaded
def sweep_threaded(
    y: ndarray, mu: ndarray, push: ndarray, state: ndarray, uphill: ndarray, active: ndarray,
    keep: bool, axis: int, threads: int,
) -> None:  # fmt: skip
    for thread in prange(threads):
        sweep(y, mu, push, state, uphill, active, keep, axis, np.intp(thread), threads)


@kernel
def root(parent: ndarray, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel
def average_regions(along_rows: ndarray, along_columns: ndarray, values: ndarray, out: ndarray) -> None:
    """Average `values` over connected regions, by union-find on the runs of each row.

    Neighbours in a row join where `along_rows` is equal, and in a column where `along_columns` is.
    """
    h, w = values.shape
    runs, parent = np.empty((h, w), np.uint32), np.empty(h * w, np.uint32)
    total, size = np.empty(h * w), np.empty(h * w)
    count = 0
    for i in range(h):
        running, length = 0.0, 0.0
        for j in range(w):
            goes_on = j > 0 and along_rows[i, j] == along_rows[i, j - 1]
            count += not goes_on
            running, length = running * goes_on + values[i, j], length * goes_on + 1.0
            runs[i, j] = parent[count - 1] = count - 1
            total[count - 1], size[count - 1] = running, length
    for i in range(1, h):
        last_above = last_below = -1
        for j in range(w):
            above, below = runs[i - 1, j], runs[i, j]
            if (along_columns[i, j] == along_columns[i - 1, j]) & (
                (above != last_above) | (below != last_below)
            ):
                one, other = root(parent, above), root(parent, below)
                parent[max(one, other)] = min(one, other)
                last_above, last_below = above, below
    for run in range(count):  # a parent comes before its children, so it already points at their root
        parent[run] = top = parent[parent[run]]
        if top != run:
            total[top] += total[run]
            size[top] += size[run]
    for run in range(count):
        total[run] = total[run] / size[run] if parent[run] == run else total[parent[run]]
    for i in range(h):
        for j in range(w):
            out[i, j] = total[runs[i, j]]


@summing
def excess(y: ndarray, mu: float, u: ndarray, estimate: ndarray, tol: float) -> float:
    """The estimate's duality gap at the dual point y − u, less `tol` of the dual value.

    The jumps around one hot pixel can make up nearly all of that value, and would excuse errors
    everywhere else. So where cutting high jumps down would halve it, the misfit alone stands in for it.
    """
    h, w = y.shape
    misfit = slack = variation = cut_variation = 0.0
    highest = HIGH_JUMP * mu
    for i in range(h):
        row, above = estimate[i], estimate[max(i - 1, 0)]
        for j in range(w):
            misfit += 0.5 * (y[i, j] - row[j]) ** 2
            slack += 0.5 * (u[i, j] - row[j]) ** 2 - row[j] * (y[i, j] - u[i, j])
            jump = abs(row[j] - above[j])
            variation += jump
            cut_variation += jump if jump < highest else highest
        for j in range(w - 1):
            jump = abs(row[j + 1] - row[j])
            variation += jump
            cut_variation += jump if jump < highest else highest
    dual_value = misfit - slack
    inflated = dual_value > 2 * (misfit + mu * cut_variation)
    return slack + mu * variation - tol * (misfit if inflated else dual_value)


@kernel
def certify(y: ndarray, mu: ndarray, state: ndarray, active: ndarray, tol: float, out: ndarray) -> None:
    """Average u over the regions that the two sweeps found flat, and give the `excess` of that and of u.

    Once the regions are right the average is far better than u; until then it is worse.
    """
    for image in active:
        v, u, flat = state[image, V], state[image, U], state[image, FLAT]
        average_regions(v, u, u, flat)
        out[image, 0] = excess(y[image], mu[image], u, flat, tol)
        out[image, 1] = excess(y[image], mu[image], u, u, tol)


@summing
def pull_back(u: ndarray, mu: ndarray, grad_u: ndarray, grad_y: ndarray, grad_mu: ndarray) -> None:
    """J_y averages over the regions of u, and J_mu = −J_y Dᵀ sign(Du)."""
    h, w = u.shape[1:]
    for image in range(len(u)):
        levels, mean = u[image], grad_y[image]
        average_regions(levels, levels, grad_u[image], mean)
        total = 0.0
        for i in range(h):
            up = max(i - 1, 0)
            for j in range(w):
                total += np.sign(levels[i, j] - levels[up, j]) * (mean[i, j] - mean[up, j])
            for j in range(w - 1):
                total += np.sign(levels[i, j + 1] - levels[i, j]) * (mean[i, j + 1] - mean[i, j])
        grad_mu[image] = -total
        if mu[image] == 0.0:  # the identity, even across ties
            for i in range(h):
                for j in range(w):
                    mean[i, j] = grad_u[image, i, j]
