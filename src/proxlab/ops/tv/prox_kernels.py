"""Compiled prox-TV of each row, and its backward pass.

The kernels compute in float64 whatever the rows hold, and allocate nothing inside their loops.
A row with a NaN, an infinity or a negative mu comes back as NaN. `prox_row` and `pull_back_row`
are scalar code that also compiles for CUDA.

The edge between entries i and i + 1 has the weight `weights[row, i]`. Where `weights` is None, numba compiles
a version without them. The kernels that take `thread` and `threads` are for `run_on`.
"""

import math
from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import helper, jit

SHORT = 32
"""Rows up to this length are solved many at a time, without branches."""
LANES = 64
RESCANS = 4
"""How often `scan` may read each entry, on average, before `funnel` takes over."""
OUTLIER = 1e6
"""In units of mu. A sum that takes in a larger step, such as to a fill value, has too few digits left."""

kernel = jit(nogil=True, error_model="numpy")
summing = jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
threaded = jit(nogil=True, parallel=True)
# A helper would otherwise inherit fastmath from a kernel that is `summing`.
called = helper(fastmath=False)
inlined = helper(fastmath=False, forceinline=True)


@inlined
def emit(u: ndarray, start: int, stop: int, value: float, carry: float) -> None:
    """Write one segment. Rounding must not reverse the jump into it, whose sign the backward pass reads."""
    if carry != 0.0:
        before = np.float64(u[np.uintp(start - 1)])
        lower, higher = before if before < value else value, before if before > value else value
        value = lower if carry > 0.0 else higher
    if stop - start <= 4 and start + 4 <= len(u):
        # A fixed count cannot be mispredicted; the next segment overwrites the excess.
        for i in range(4):
            u[np.uintp(start + i)] = value
    else:
        for i in range(start, stop):
            u[np.uintp(i)] = value


@inlined
def bound(mu: float, weights: Any, row: int, edge: int, most: float) -> float:
    """How large |cumsum(y − u)| may be at an edge. With weights, it is cut to `most`."""
    if weights is None:
        return mu
    weighted = mu * weights[np.uintp(row), np.uintp(edge)]
    return weighted if weighted < most else most


@inlined
def scan(y: ndarray, mu: float, weights: Any, row: int, u: ndarray) -> tuple[int, float]:
    """Condat's direct method: grow a segment while some level keeps cumsum(y − u) within its bounds.

    It rereads entries after each jump, which is quadratic on some smooth rows, so it stops when
    over budget. Returns the first unsolved index and cumsum(y − u) before it.
    """
    valid = mu >= 0.0
    for i in range(len(y)):
        valid &= abs(y[i]) < math.inf
    if not (valid and mu > 0.0):
        for i in range(len(y)):
            u[i] = y[i] if valid else math.nan
        return len(y), 0.0

    last = len(y) - 1
    start, carry, reads = 0, 0.0, 0
    while start <= last and reads <= RESCANS * start + last // 4 + 64:
        base = np.float64(y[np.uintp(start)])
        total, length = carry, 0.0
        low, high = -math.inf, math.inf
        low_end = high_end = i = start
        floor = ceiling = 0.0
        while i < last:
            total += y[np.uintp(i)] - base
            length += 1.0
            share, reach = 1.0 / length, bound(mu, weights, row, i, math.inf)
            floor, ceiling = (total - reach) * share, (total + reach) * share
            if (ceiling < low) | (floor > high):
                break
            low_end = i if floor >= low else low_end
            high_end = i if ceiling <= high else high_end
            low = floor if floor > low else low
            high = ceiling if ceiling < high else high
            i += 1
        if i == last:
            floor = ceiling = (total + (y[last] - base)) / (length + 1.0)
        falls = ceiling < low
        if not (falls | (floor > high)):
            emit(u, start, last + 1, base + floor, carry)
            return last + 1, 0.0
        stop = (low_end if falls else high_end) + 1
        emit(u, start, stop, base + (low if falls else high), carry)
        reads += i - start
        reach = bound(mu, weights, row, stop - 1, math.inf)
        start, carry = stop, reach if falls else -reach
    return start, carry


@inlined
def next_outlier(y: ndarray, mu: float, weights: Any, row: int, start: int) -> tuple[int, float]:
    """The first step from `start` on that leads to or from an outlier, or the end; and cumsum(y − u) there.

    Such a jump is sure to stay, so what lies before it can be solved alone.
    """
    edges = len(y) - 1
    for i in range(start, edges):
        step = np.float64(y[np.uintp(i + 1)]) - y[np.uintp(i)]
        here = bound(mu, weights, row, i, math.inf)
        if abs(step) > OUTLIER * here:
            before = bound(mu, weights, row, i - 1, math.inf) if i > 0 else 0.0
            after = bound(mu, weights, row, i + 1, math.inf) if i + 1 < edges else 0.0
            if abs(step) > before + 2.0 * here + after:
                return i, here if step < 0.0 else -here
    return edges, 0.0


@called
def funnel(
    y: ndarray, mu: float, weights: Any, row: int, u: ndarray, start: int, carry: float, work: ndarray
) -> tuple[int, float]:
    """The taut string from `start` on, in linear time: each entry enters and leaves each hull once.

    A hull is a queue of blocks (sum, length), its newest block in locals. The levels of the `fall`
    hull decrease and those of the `rise` hull increase; a first block is final once the other hull
    crosses it. It stops at the next outlier, and returns the same as `scan`.
    """
    last, end_carry = next_outlier(y, mu, weights, row, start)
    base, most = np.float64(y[start]), 0.0
    if weights is not None:  # bounds enter the sums, so those that can never be met must not swamp them
        for i in range(start, last + 1):
            most = max(most, abs(y[np.uintp(i)] - base))
        most = 2.0 * (last + 1 - start) * (most + abs(carry) + abs(end_carry))
    fall_head = fall_top = rise_head = rise_top = np.uintp(0)
    one = np.uintp(1)
    reach = bound(mu, weights, row, start, most) if start < last else 0.0
    fall_sum, rise_sum = carry - reach, carry + reach
    fall_length = rise_length = 1.0
    for i in range(start + 1, last + 1):
        value = y[np.uintp(i)] - base - (end_carry if i == last else 0.0)
        before, reach = reach, 0.0 if i == last else bound(mu, weights, row, i, most)
        narrowing = before - reach

        if (value + narrowing) * fall_length < fall_sum:
            work[fall_top, 0], work[fall_top, 1] = fall_sum, fall_length
            fall_top += one
            fall_sum, fall_length = value + narrowing, 1.0
        else:
            fall_sum += value + narrowing
            fall_length += 1.0
            while fall_top > fall_head and (
                fall_sum * work[fall_top - one, 1] >= work[fall_top - one, 0] * fall_length
            ):
                fall_top -= one
                fall_sum += work[fall_top, 0]
                fall_length += work[fall_top, 1]

        if (value - narrowing) * rise_length > rise_sum:
            work[rise_top, 2], work[rise_top, 3] = rise_sum, rise_length
            rise_top += one
            rise_sum, rise_length = value - narrowing, 1.0
        else:
            rise_sum += value - narrowing
            rise_length += 1.0
            while rise_top > rise_head and (
                rise_sum * work[rise_top - one, 3] <= work[rise_top - one, 2] * rise_length
            ):
                rise_top -= one
                rise_sum += work[rise_top, 2]
                rise_length += work[rise_top, 3]

        if fall_top == fall_head:
            fall_top = fall_head = np.uintp(0)
            while rise_top > rise_head and fall_sum * work[rise_head, 3] > work[rise_head, 2] * fall_length:
                total, length = work[rise_head, 2], work[rise_head, 3]
                stop = start + int(length)
                emit(u, start, stop, base + total / length, carry)
                start, carry = stop, -bound(mu, weights, row, stop - 1, most)
                fall_sum, fall_length = fall_sum - total, fall_length - length
                rise_head += one
        elif rise_top == rise_head:
            rise_top = rise_head = np.uintp(0)
            while fall_top > fall_head and rise_sum * work[fall_head, 1] < work[fall_head, 0] * rise_length:
                total, length = work[fall_head, 0], work[fall_head, 1]
                stop = start + int(length)
                emit(u, start, stop, base + total / length, carry)
                start, carry = stop, bound(mu, weights, row, stop - 1, most)
                rise_sum, rise_length = rise_sum - total, rise_length - length
                fall_head += one

    total = carry - end_carry
    for i in range(start, last + 1):
        total += y[np.uintp(i)] - base
    emit(u, start, last + 1, base + total / (last + 1 - start), carry)
    return last + 1, end_carry


@called
def prox_row(y: ndarray, mu: float, weights: Any, row: int, u: ndarray, work: ndarray) -> None:
    """u ← argmin ½‖y − u‖² + mu‖weights·Du‖₁. `work` has shape (len(y), 4)."""
    start, carry = scan(y, mu, weights, row, u)
    while start < len(y):
        start, carry = funnel(y, mu, weights, row, u, start, carry, work)


@kernel
def scan_rows(
    thread: int, threads: int, y: ndarray, mu: ndarray, weights: Any, shared: bool,
    u: ndarray, starts: ndarray, carries: ndarray,
) -> int:  # fmt: skip
    """Returns how many rows it leaves for `funnel_rows`. `shared` weights have one row for all."""
    n, k = y.shape
    left = 0
    for row in range(n * thread // threads, n * (thread + 1) // threads):
        starts[row], carries[row] = scan(y[row], mu[row], weights, 0 if shared else row, u[row])
        left += starts[row] < k
    return left


@kernel
def funnel_rows(
    thread: int, threads: int, y: ndarray, mu: ndarray, weights: Any, shared: bool,
    u: ndarray, starts: ndarray, carries: ndarray, work: ndarray,
) -> None:  # fmt: skip
    n, k = y.shape
    for row in range(n * thread // threads, n * (thread + 1) // threads):
        start, carry, own = starts[row], carries[row], 0 if shared else row
        while start < k:
            start, carry = funnel(y[row], mu[row], weights, own, u[row], start, carry, work[thread])


@kernel
def short_rows(thread: int, threads: int, y: ndarray, mu: ndarray, u: ndarray) -> int:
    """Johnson's dynamic programme with each root written as nested clamps: O(k²), but one SIMD lane a row.

    u[i] is u[i + 1] clamped to [low[i], high[i]], the roots at ∓mu of the i-th message's derivative.
    A row with an outlier, a bad value or mu = 0 is left starting with NaN. Returns how many there are.
    """
    n, k = y.shape
    sums, lows, highs = np.empty((k, LANES)), np.empty((k, LANES)), np.empty((k, LANES))
    spare = np.empty((3, LANES))
    weight, level, peak = spare[0], spare[1], spare[2]
    left, stop = 0, n * (thread + 1) // threads
    for first in range(n * thread // threads, stop, LANES):
        for lane in range(LANES):
            row = np.uintp(first + lane if first + lane < stop else first)
            weight[lane], peak[lane] = mu[row], 0.0
            total, base = 0.0, np.float64(y[row, 0])
            for i in range(k):
                total += y[row, i] - base
                sums[i, lane] = total
        for i in range(k - 1):
            low, high, through = lows[i], highs[i], sums[i]
            share = 1.0 / (i + 1)
            for lane in range(LANES):
                low[lane] = (through[lane] - weight[lane]) * share
                high[lane] = (through[lane] + weight[lane]) * share
                peak[lane] = max(peak[lane], abs(through[lane]))
            for j in range(i):
                share, before = 1.0 / (i - j), sums[j]
                for lane in range(LANES):
                    mean, reach = (through[lane] - before[lane]) * share, 2.0 * share * weight[lane]
                    low[lane] = min(max(low[lane], mean - reach), mean)
                    high[lane] = min(max(high[lane], mean), mean + reach)
        through = sums[k - 1]
        for lane in range(LANES):
            level[lane] = through[lane] / k
        for j in range(k - 1):
            share, before = 1.0 / (k - 1 - j), sums[j]
            for lane in range(LANES):
                mean, reach = (through[lane] - before[lane]) * share, share * weight[lane]
                level[lane] = min(max(level[lane], mean - reach), mean + reach)
        for lane in range(LANES):
            lows[k - 1, lane] = level[lane]
        for i in range(k - 2, -1, -1):
            low, high = lows[i], highs[i]
            for lane in range(LANES):
                level[lane] = low[lane] = min(max(level[lane], low[lane]), high[lane])
        for lane in range(LANES if first + LANES < stop else stop - first):
            row = np.uintp(first + lane)
            base = np.float64(y[row, 0])
            for i in range(k):
                u[row, i] = base + lows[i, lane]
            if not peak[lane] + abs(through[lane]) < OUTLIER * weight[lane]:
                u[row, 0] = math.nan
                left += 1
    return left


@inlined
def pull_back_row(u: ndarray, mu: float, grad_u: ndarray, grad_y: ndarray) -> float:
    """Average grad_u over each segment of u into grad_y, and return the gradient in mu.

    A segment moves with mu at the rate (sign of the jump out − sign of the jump in) / length.
    """
    k = len(u)
    start, grad_mu, sign_in = 0, 0.0, 0.0
    while start < k:
        level, total, stop = u[np.uintp(start)], np.float64(grad_u[np.uintp(start)]), start + 1
        while stop < k and u[np.uintp(stop)] == level:
            total += grad_u[np.uintp(stop)]
            stop += 1
        mean = total / (stop - start)
        emit(grad_y, start, stop, mean, 0.0)
        sign_out = math.copysign(1.0, u[np.uintp(stop)] - level) if stop < k else 0.0
        grad_mu += mean * (sign_out - sign_in)
        start, sign_in = stop, sign_out
    if mu == 0.0:  # the identity, even across ties
        for i in range(k):
            grad_y[i] = grad_u[i]
    return grad_mu


@kernel
def pull_back_rows(
    thread: int, threads: int, u: ndarray, mu: ndarray, grad_u: ndarray, grad_y: ndarray, grad_mu: ndarray
) -> None:
    for row in range(len(u) * thread // threads, len(u) * (thread + 1) // threads):
        grad_mu[row] = pull_back_row(u[row], mu[row], grad_u[row], grad_y[row])


# One loop for each kernel: numba cannot cache a loop that takes its kernel as an argument.


@threaded
def scan_threaded(threads: int, arguments: tuple) -> int:
    left = 0
    for thread in prange(threads):
        left += scan_rows(np.intp(thread), threads, *arguments)
    return left


@threaded
def funnel_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        funnel_rows(np.intp(thread), threads, *arguments)


@threaded
def short_threaded(threads: int, arguments: tuple) -> int:
    left = 0
    for thread in prange(threads):
        left += short_rows(np.intp(thread), threads, *arguments)
    return left


@threaded
def pull_back_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        pull_back_rows(np.intp(thread), threads, *arguments)
