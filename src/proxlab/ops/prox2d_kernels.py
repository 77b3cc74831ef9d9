"""Compiled steps of the 2-D prox, on the `active` images of a float64 stack (n, h, w).

With y − u = p + q split into what the rows' and the columns' variation take from y, one iteration is
v = prox along rows of y − q̄, u = prox along columns of v + q̄, q = v + q̄ − u, where q̄ is q with momentum.
`state` has shape (n, 5, h, w) and holds q, the q before it, v, u, and u averaged over its regions.
"""

import numpy as np
from numba import njit, prange
from numpy import ndarray

from proxlab.ops.prox_kernels import kernel, prox_row, threaded

STRIP = 16
"""Lines in one task. Columns are gathered this many at a time, which uses whole cache lines."""

summing = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def prox_line(y: ndarray, mu: float, u: ndarray, work: ndarray) -> None:
    prox_row(y, mu, u, work)


@kernel
def sweep_rows(y: ndarray, mu: float, push: float, state: ndarray, first: int) -> None:
    q, q_before, v = state[0], state[1], state[2]
    h, w = y.shape
    line, work = np.empty(w), np.empty((w, 4))
    for i in range(first, min(first + STRIP, h)):
        for j in range(w):
            line[j] = y[i, j] - (q[i, j] + push * (q[i, j] - q_before[i, j]))
        prox_line(line, mu, v[i], work)


@summing
def sweep_columns(mu: float, push: float, state: ndarray, first: int) -> float:
    """Returns ⟨q̄ − q, q − q_before⟩ on this strip: positive where momentum points uphill."""
    h, width = state.shape[1], min(STRIP, state.shape[2] - first)
    # The padding keeps the lines of a power-of-two image out of each other's cache sets.
    lines, levels, work = np.empty((width, h + 8)), np.empty((width, h + 8)), np.empty((h, 4))
    q, q_before, v, u = state[0], state[1], state[2], state[3]
    for i in range(h):
        for line in range(width):
            j = np.uintp(first + line)
            lines[line, i] = v[i, j] + (q[i, j] + push * (q[i, j] - q_before[i, j]))
    for line in range(width):
        prox_line(lines[line, :h], mu, levels[line, :h], work)
    uphill = 0.0
    for i in range(h):
        for line in range(width):
            j = np.uintp(first + line)
            u[i, j], q_before[i, j] = levels[line, i], q[i, j]
            q[i, j] = lines[line, i] - levels[line, i]
            uphill += (u[i, j] - v[i, j]) * (q[i, j] - q_before[i, j])
    return uphill


@kernel
def sweep(
    y: ndarray, mu: ndarray, push: ndarray, state: ndarray, uphill: ndarray, active: ndarray,
    axis: int, thread: int, threads: int,
) -> None:  # fmt: skip
    """This thread's share of the strips: of rows for `axis` 1, of columns for 2."""
    strips = -(-y.shape[axis] // STRIP)
    tasks = len(active) * strips
    for task in range(tasks * thread // threads, tasks * (thread + 1) // threads):
        image, strip = active[task // strips], task % strips
        if axis == 1:
            sweep_rows(y[image], mu[image], push[image], state[image], strip * STRIP)
        else:
            uphill[image, strip] = sweep_columns(mu[image], push[image], state[image], strip * STRIP)


@threaded
def sweep_threaded(
    y: ndarray, mu: ndarray, push: ndarray, state: ndarray, uphill: ndarray, active: ndarray,
    axis: int, threads: int,
) -> None:  # fmt: skip
    for thread in prange(threads):
        sweep(y, mu, push, state, uphill, active, axis, np.intp(thread), threads)  # type: ignore[arg-type]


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
    """The estimate's duality gap at the dual point y − u, less `tol` of the dual value."""
    h, w = y.shape
    misfit = slack = variation = 0.0
    for i in range(h):
        row, above = estimate[i], estimate[max(i - 1, 0)]
        for j in range(w):
            misfit += 0.5 * (y[i, j] - row[j]) ** 2
            slack += 0.5 * (u[i, j] - row[j]) ** 2 - row[j] * (y[i, j] - u[i, j])
            variation += abs(row[j] - above[j])
        for j in range(w - 1):
            variation += abs(row[j + 1] - row[j])
    return slack + mu * variation - tol * (misfit - slack)


@kernel
def certify(y: ndarray, mu: ndarray, state: ndarray, active: ndarray, tol: float, out: ndarray) -> None:
    """Average u over the regions that the two sweeps found flat, and give the `excess` of that and of u.

    Once the regions are right the average is far better than u; until then it is worse.
    """
    for image in active:
        v, u, flat = state[image, 2], state[image, 3], state[image, 4]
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
