"""Compiled prox-TV of each row, and its backward pass.

The kernels compute in float64 whatever the rows hold, and allocate nothing inside their loops.
A row with a NaN, an infinity or a negative mu comes back as NaN. `prox_row` and `pull_back_row`
are scalar code that also compiles for CUDA.
"""

import math

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import jit

SHORT = 32
"""Rows up to this length are solved many at a time, without branches."""
LANES = 64
RESCANS = 4
"""How often `scan` may read each entry, on average, before `funnel` takes over."""
OUTLIER = 1e6
"""In units of mu. A sum that takes in a larger step, such as to a fill value, has too few digits left."""

kernel = jit(nogil=True, error_model="numpy")
inlined = jit(nogil=True, error_model="numpy", forceinline=True)
threaded = jit(nogil=True, parallel=True)


@inlined
def emit(u: ndarray, start: int, stop: int, value: float, carry: float) -> None:
    """Write one segment. Rounding must not reverse the jump into it, whose sign the backward pass reads."""
    if carry != 0.0:
        before = np.float64(u[np.uintp(start - 1)])
        value = min(value, before) if carry > 0.0 else max(value, before)
    if stop - start <= 4 and start + 4 <= len(u):
        stop = start + 4  # a fixed count cannot be mispredicted; the next segment overwrites the excess
        for i in range(4):
            u[np.uintp(start + i)] = value
    else:
        for i in range(start, stop):
            u[np.uintp(i)] = value


@inlined
def scan(y: ndarray, mu: float, u: ndarray) -> tuple[int, float]:
    """Condat's direct method: grow a segment while some level keeps |cumsum(y − u)| ≤ mu.

    It rereads entries after each jump, which is quadratic on some smooth rows, so it stops when
    over budget. Returns the first unsolved index and cumsum(y − u) before it.
    """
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
            share = 1.0 / length
            floor, ceiling = (total - mu) * share, (total + mu) * share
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
        start, carry = stop, mu if falls else -mu
    return start, carry


@kernel
def funnel(y: ndarray, mu: float, u: ndarray, start: int, carry: float, work: ndarray) -> tuple[int, float]:
    """The taut string from `start` on, in linear time: each entry enters and leaves each hull once.

    A hull is a queue of blocks (sum, length), its newest block in locals. The levels of the `fall`
    hull decrease and those of the `rise` hull increase; a first block is final once the other hull
    crosses it. It stops at a step to or from an outlier, and returns the same as `scan`.
    """
    last, end_carry = start, 0.0
    while last < len(y) - 1:
        step = np.float64(y[np.uintp(last + 1)]) - y[np.uintp(last)]
        if abs(step) > OUTLIER * mu:
            end_carry = mu if step < 0.0 else -mu  # such a jump is sure to stay
            break
        last += 1
    base = np.float64(y[start])
    fall_head = fall_top = rise_head = rise_top = np.uintp(0)
    one = np.uintp(1)
    fall_sum, rise_sum = carry - mu, carry + mu
    fall_length = rise_length = 1.0
    for i in range(start + 1, last + 1):
        value = y[np.uintp(i)] - base - (end_carry if i == last else 0.0)
        edge = mu if i == last else 0.0

        if (value + edge) * fall_length < fall_sum:
            work[fall_top, 0], work[fall_top, 1] = fall_sum, fall_length
            fall_top += one
            fall_sum, fall_length = value + edge, 1.0
        else:
            fall_sum += value + edge
            fall_length += 1.0
            while fall_top > fall_head and (
                fall_sum * work[fall_top - one, 1] >= work[fall_top - one, 0] * fall_length
            ):
                fall_top -= one
                fall_sum += work[fall_top, 0]
                fall_length += work[fall_top, 1]

        if (value - edge) * rise_length > rise_sum:
            work[rise_top, 2], work[rise_top, 3] = rise_sum, rise_length
            rise_top += one
            rise_sum, rise_length = value - edge, 1.0
        else:
            rise_sum += value - edge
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
                emit(u, start, start + int(length), base + total / length, carry)
                start, carry = start + int(length), -mu
                fall_sum, fall_length = fall_sum - total, fall_length - length
                rise_head += one
        elif rise_top == rise_head:
            rise_top = rise_head = np.uintp(0)
            while fall_top > fall_head and rise_sum * work[fall_head, 1] < work[fall_head, 0] * rise_length:
                total, length = work[fall_head, 0], work[fall_head, 1]
                emit(u, start, start + int(length), base + total / length, carry)
                start, carry = start + int(length), mu
                rise_sum, rise_length = rise_sum - total, rise_length - length
                fall_head += one

    total = carry - end_carry
    for i in range(start, last + 1):
        total += y[np.uintp(i)] - base
    emit(u, start, last + 1, base + total / (last + 1 - start), carry)
    return last + 1, end_carry


@inlined
def settled(y: ndarray, mu: float, u: ndarray) -> bool:
    """Answer a row that is invalid or has mu = 0, and say whether it was one."""
    valid = mu >= 0.0
    for i in range(len(y)):
        valid &= abs(y[i]) < math.inf
    if valid and mu > 0.0:
        return False
    for i in range(len(y)):
        u[i] = y[i] if valid else math.nan
    return True


@inlined
def prox_row(y: ndarray, mu: float, u: ndarray, work: ndarray) -> None:
    """u ← argmin ½‖y − u‖² + mu‖Du‖₁. `work` has shape (len(y), 4)."""
    if not settled(y, mu, u):
        start, carry = scan(y, mu, u)
        while start < len(y):
            start, carry = funnel(y, mu, u, start, carry, work)


@kernel
def prox_short_rows(y: ndarray, mu: ndarray, u: ndarray) -> bool:
    """Johnson's dynamic programme with each root written as nested clamps: O(k²), but one SIMD lane a row.

    u[i] is u[i + 1] clamped to [low[i], high[i]], the roots at ∓mu of the i-th message's derivative.
    Returns whether it solved every row. One with an outlier, a bad value or mu = 0 is left starting with NaN.
    """
    n, k = y.shape
    sums, lows, highs = np.zeros((k, LANES)), np.empty((k, LANES)), np.empty((k, LANES))
    weight, level, peak = np.zeros(LANES), np.empty(LANES), np.zeros(LANES)
    solved = True
    for first in range(0, n, LANES):
        rows, out = y[first : first + LANES], u[first : first + LANES]
        for lane in range(len(rows)):
            weight[lane], peak[lane] = mu[first + lane], 0.0
            total, base = 0.0, np.float64(rows[lane, 0])
            for i in range(k):
                total += rows[lane, i] - base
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
        for lane in range(len(rows)):
            base = np.float64(rows[lane, 0])
            for i in range(k):
                out[lane, i] = base + lows[i, lane]
            if not peak[lane] + abs(through[lane]) < OUTLIER * weight[lane]:
                out[lane, 0], solved = math.nan, False
    return solved


@kernel
def prox_rows(y: ndarray, mu: ndarray, u: ndarray) -> None:
    short = y.shape[1] <= SHORT
    if short and prox_short_rows(y, mu, u):
        return
    work = np.empty((y.shape[1], 4))
    for row in range(len(y)):
        if not short or math.isnan(u[row, 0]):
            prox_row(y[row], mu[row], u[row], work)


@threaded
def prox_threaded(y: ndarray, mu: ndarray, u: ndarray, threads: int) -> None:
    for thread in prange(threads):
        start, stop = len(y) * thread // threads, len(y) * (thread + 1) // threads
        prox_rows(y[start:stop], mu[start:stop], u[start:stop])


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
def pull_back_rows(u: ndarray, mu: ndarray, grad_u: ndarray, grad_y: ndarray, grad_mu: ndarray) -> None:
    for row in range(len(u)):
        grad_mu[row] = pull_back_row(u[row], mu[row], grad_u[row], grad_y[row])


@threaded
def pull_back_threaded(
    u: ndarray, mu: ndarray, grad_u: ndarray, grad_y: ndarray, grad_mu: ndarray, threads: int
) -> None:
    for thread in prange(threads):
        a, b = len(u) * thread // threads, len(u) * (thread + 1) // threads
        pull_back_rows(u[a:b], mu[a:b], grad_u[a:b], grad_y[a:b], grad_mu[a:b])
