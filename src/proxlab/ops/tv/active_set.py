"""An active-set method for the lasso, min ½zᵀGz − cᵀz + mu‖z‖₁, for many c and one Gram matrix G.

The support's first `size` places hold its indices, signs and values, and `factor` holds U, lower
triangular, with UᵀU = G⁻¹ on the support. Unlike a Cholesky factor it is applied by products, in which
no row waits for another.
"""

import math

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import helper, jit
from proxlab.ops.threads import run_on

SINGULAR = 1e-13
"""A column is taken to depend on the support when this share of its squared norm is left."""
BATCH = 0.25
"""One pass enters each local peak that violates by this share of the worst."""
CHUNKS_A_THREAD = 8
SPARE = 3
"""The factor has this many rows and columns of zeros past the largest support, for `apply_inverse`."""
APART = 16
"""Unused entries at the end of a work array, so that no two threads write to one cache line."""

_FASTMATH = {"reassoc", "contract", "nsz"}


@helper(fastmath=_FASTMATH)
def apply_inverse(factor: ndarray, size: int, v: ndarray, out: ndarray) -> float:
    """out ← G⁻¹v on the support; returns vᵀG⁻¹v. Four rows at a time, which are zero past the diagonal."""
    for j in range((size + 3) // 4 * 4):
        out[j] = 0.0
        v[j] = v[j] if j < size else 0.0
    total = 0.0
    for first in range(0, size, 4):
        i, one = np.uintp(first), np.uintp(1)
        a, b, c, d = factor[i], factor[i + one], factor[i + one + one], factor[i + one + one + one]
        p = q = r = s = 0.0
        for j in range(first + 4):
            p, q, r, s = p + a[j] * v[j], q + b[j] * v[j], r + c[j] * v[j], s + d[j] * v[j]
        total += p * p + q * q + r * r + s * s
        for j in range(first + 4):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    return total


@helper(fastmath=_FASTMATH)
def project(
    gram: ndarray, factor: ndarray, index: ndarray, size: int, j: int, v: ndarray, out: ndarray
) -> float:
    """out ← the support's best imitation of column j. Returns the squared norm that is left, or 0."""
    for i in range(size):
        v[i] = gram[j, index[i]]
    pivot = gram[j, j] - apply_inverse(factor, size, v, out)
    return pivot if pivot > SINGULAR * gram[j, j] and size < len(factor) - SPARE else 0.0


@helper(fastmath=_FASTMATH)
def append(factor: ndarray, size: int, imitation: ndarray, pivot: float) -> None:
    factor[size, size] = scale = 1 / math.sqrt(pivot)
    for i in range(size):
        factor[size, i] = -scale * imitation[i]


@helper(fastmath=_FASTMATH)
def remove(factor: ndarray, index: ndarray, sign: ndarray, value: ndarray, size: int, place: int) -> None:
    """Drop one place of the support: Givens rotations gather its column into the last row, which goes."""
    at, one = np.uintp(place), np.uintp(1)
    for i in range(place, size - 1):
        index[i], sign[i], value[i] = index[i + 1], sign[i + 1], value[i + 1]
        upper, lower = factor[np.uintp(i)], factor[np.uintp(i + 1)]
        scale = 1 / math.sqrt(upper[at] * upper[at] + lower[at] * lower[at])
        cos, sin = lower[at] * scale, upper[at] * scale
        for j in range(i + 2):
            upper[j], lower[j] = cos * upper[j] - sin * lower[j], cos * lower[j] + sin * upper[j]
        for j in range(at, np.uintp(i + 1)):
            upper[j] = upper[j + one]
        upper[i + 1] = 0.0
    for j in range(size):
        factor[size - 1, j] = 0.0


@helper(fastmath=_FASTMATH)
def advance(sign: ndarray, value: ndarray, size: int, direction: ndarray, step: float) -> tuple[float, int]:
    """Move by `step` along `direction`, or to the first sign change. Returns the step and that place."""
    blocked = -1
    for i in range(size):
        rate = -sign[i] * direction[i]
        if rate > 0.0 and sign[i] * value[i] < step * rate:
            step, blocked = max(sign[i] * value[i] / rate, 0.0), i
    if step < math.inf:
        for i in range(size):
            value[i] += step * direction[i]
    return step, blocked


@helper(fastmath=_FASTMATH)
def correlation(gram: ndarray, c: ndarray, index: ndarray, value: ndarray, size: int, j: int) -> float:
    """(c − Gz)ⱼ."""
    total = c[j]
    for i in range(size):
        total -= gram[j, index[i]] * value[i]
    return total


@jit(nogil=True, error_model="numpy", fastmath=_FASTMATH, _nrt=False)
def solve_rows(
    thread: int,
    threads: int,
    gram: ndarray,
    c: ndarray,
    mu: ndarray,
    z: ndarray,
    warm: bool,
    factors: ndarray,
    floats: ndarray,
    integers: ndarray,
) -> None:
    """One thread's rows of `solve`. Neighbours cost alike, so it takes chunks from all over the batch."""
    k, chunk = len(gram), len(c) // (threads * CHUNKS_A_THREAD) + 1
    factor, index, peaks, work = factors[thread], integers[thread, 0], integers[thread, 1], floats[thread]
    sign, value, column, direction, pull = work[0], work[1], work[2], work[3], work[4]
    for row in range(len(c)):
        if row // chunk % threads != thread:
            continue
        target, weight, size = c[row], mu[row], 0
        if warm:
            for j in range(k):
                pivot = project(gram, factor, index, size, j, column, direction) if z[row, j] != 0.0 else 0.0
                if pivot > 0.0:
                    append(factor, size, direction, pivot)
                    index[size], sign[size], value[size] = j, math.copysign(1.0, z[row, j]), z[row, j]
                    size += 1
        largest = 0.0
        for j in range(k):
            largest = max(largest, abs(target[j]))
        limit = weight * (1 + 1e-12) + 1e-15 * largest

        stationary = size == 0
        for _ in range(4 * k + 50):  # rounding could cycle; the caller's certificate has the last word
            while not stationary:  # Newton's step on the support, back to the first sign change
                for i in range(size):
                    column[i] = correlation(gram, target, index, value, size, index[i]) - weight * sign[i]
                apply_inverse(factor, size, column, direction)
                blocked = advance(sign, value, size, direction, 1.0)[1]
                stationary = blocked < 0
                if not stationary:
                    remove(factor, index, sign, value, size, blocked)
                    size -= 1

            for j in range(k):
                pull[j + 1] = target[j]
            for i in range(size):
                amount, response = value[i], gram[index[i]]
                for j in range(k):
                    pull[j + 1] -= amount * response[j]
            drift = 0.0
            for i in range(size):
                place = index[i] + np.uintp(1)
                drift = max(drift, abs(pull[place] - weight * sign[i]))
                pull[place] = 0.0
            count, worst = 0, 0.0
            for j in range(k):
                here = abs(pull[j + 1])
                if here > limit + drift and here >= abs(pull[j]) and here >= abs(pull[j + 2]):
                    peaks[count] = j
                    if here > worst:
                        worst, peaks[0], peaks[count] = here, j, peaks[0]
                    count += 1
            if count == 0:
                if drift <= limit - weight or largest == 0.0:
                    break
                stationary, largest = False, 0.0  # refine once
                continue

            for peak in range(count):
                j = np.intp(peaks[peak])  # type: ignore[assignment]
                violation = correlation(gram, target, index, value, size, j)
                side, excess = math.copysign(1.0, violation), abs(violation) - weight
                if excess < BATCH * (worst - weight):
                    continue
                # Raise z[j] with the support kept stationary. If column j depends on the support,
                # the step is unbounded and a sign change must make room first.
                entered = 0.0
                while excess > 0.0:
                    pivot = project(gram, factor, index, size, j, column, direction)
                    for i in range(size):
                        column[i] = -side * direction[i]
                    step, blocked = advance(sign, value, size, column, excess / pivot)
                    if blocked < 0:
                        if pivot > 0.0:
                            append(factor, size, direction, pivot)
                            index[size], sign[size], value[size] = j, side, side * (entered + step)
                            size += 1
                        break
                    remove(factor, index, sign, value, size, blocked)
                    size -= 1
                    entered, excess = entered + step, max(excess - step * pivot, 1e-300)

        for j in range(k):
            z[row, j] = 0.0
        for i in range(size):
            z[row, index[i]] = value[i]
            for j in range(i + 1):
                factor[i, j] = 0.0


@jit(nogil=True, parallel=True)
def solve_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        solve_rows(np.intp(thread), threads, *arguments)


def solve(gram: ndarray, c: ndarray, mu: ndarray, z: ndarray, rank: int, warm: bool, threads: int) -> None:
    """Solve for each row of c into z, starting from z if `warm`. `rank` bounds the support's size.

    The work arrays are made here, since numba is slow to compile their allocation.
    """
    factors, length = np.zeros((threads, rank + SPARE, rank + SPARE)), len(gram) + APART
    floats, integers = np.zeros((threads, 5, length)), np.empty((threads, 2, length), np.uintp)
    run_on(threads, solve_rows, solve_threaded, gram, c, mu, z, warm, factors, floats, integers)
