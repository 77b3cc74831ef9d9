"""Isotropic prox-TV over several axes, by primal-dual steps whose sizes follow a schedule.

With K = weights·D, and in units of mu, an iteration is

    p = p + σ·K(y + r), shrunk into the unit ball at each pixel;  r = r − θ·(r + Kᵀp).

σ grows and θ falls as in Zhu and Chan, "An efficient primal-dual hybrid gradient algorithm for total
variation image restoration", 2008. The unknown is r = u − y, which is never large. Only differences of
neighbours in y enter, so neither an offset nor an outlier costs any digits.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import helper
from proxlab.ops.threads import run_on, threads_for
from proxlab.ops.tv.prox_edges import Edges
from proxlab.ops.tv.prox_kernels import summing, threaded
from proxlab.ops.tv.prox_method import HIGH_JUMP, LARGEST_MU, ROUNDING, Measures, Solved
from proxlab.ops.tv.prox_regions import average

STEP, CATCH_UP, MEASURE, MEASURE_AND_JOIN = range(4)
"""The passes over the images. CATCH_UP ends a STEP, at the rows where the shares of two threads meet."""
FIRST_SIGMA, SIGMA_GROWTH = 1.6, 0.5
"""For ‖K‖ = 1. Zhu and Chan's σ grows by 0.64, which takes longer to reach a tight tolerance."""
MARGIN = 0.85
"""How close σθ comes to 4 − 2θ, beyond which the iteration is unstable."""
BLOCK = 16
"""Rows in one task."""
NANOSECONDS_A_PIXEL = 2
STEEPEST = 1e60
"""In units of mu. Differences are cut to this, and a pixel's step size too, so that no square overflows."""
FLAT = 1e-8
"""A pixel counts as flat if p is inside its ball by this much, or a step of size 1 moves p by less."""

inlined = helper(forceinline=True)


class PrimalDual:
    check_every = 6  # a check costs about one iteration
    averages_from = 100  # an average costs about ten

    def __init__(self, y: ndarray, mu: ndarray, spread: ndarray, edges: Edges, out: Solved) -> None:
        tiny = np.finfo(float).tiny
        mu = np.minimum(mu, LARGEST_MU * np.maximum(spread, tiny))
        self.y, self.out, self.sigma = y, out, FIRST_SIGMA
        self.r, self.averages = out.u, out.dual
        self.mu, self.per_mu = mu.reshape(-1, *[1] * len(edges.axes)), 1 / np.maximum(mu, tiny)
        self.in_rows = edges.in_rows(_step_sizes(edges))
        n, rows, k = self.shape = len(y), y[0].size // y.shape[-1], y.shape[-1]
        self.p, self.sums = np.zeros((n, rows, len(edges.axes), k)), np.zeros((4, n, -(-rows // BLOCK)))

    def step(self, active: ndarray, checking: bool) -> None:
        self._pass(STEP, active, self.y, self.r)
        self.sigma += SIGMA_GROWTH

    def measure(self, active: ndarray, averaged: bool) -> Measures:
        self._pass(MEASURE_AND_JOIN, active, self.y, self.r)
        if averaged:
            average(self.y + self.mu * self.r, self.out.joins, active, self.averages)
            self._pass(MEASURE, active, self.averages, np.zeros(self.r.shape))
        gap, misfit, variation, cut_variation = self.sums[:, active].sum(2)
        floor = np.where(self.mu[active].ravel() > 0, ROUNDING * (misfit + cut_variation), np.inf)
        return Measures(gap, misfit + variation - gap, misfit, cut_variation, floor)

    def finish(self, averaged: ndarray) -> None:
        u = self.r
        u *= self.mu
        u += self.y
        u[averaged] = self.averages[averaged]

    def _pass(self, kind: int, active: ndarray, base: ndarray, r: ndarray) -> None:
        """The estimate is base + mu·r."""
        planes = [plane.reshape(self.shape) for plane in (self.y, base, r, self.out.joins)]
        work = NANOSECONDS_A_PIXEL * len(active) * self.y[0].size
        threads = threads_for(len(active) * self.sums.shape[2], work)
        theta = 4 * MARGIN / (self.sigma + 2 * MARGIN)
        arguments = active, self.sigma, theta, self.per_mu, *planes, self.p, *self.in_rows, self.sums
        run_on(threads, _pass_rows, _pass_threaded, kind, *arguments)
        if kind == STEP and threads > 1:
            run_on(threads, _pass_rows, _pass_threaded, CATCH_UP, *arguments)


def _step_sizes(edges: Edges) -> ndarray:
    """For each pixel, 1 over the largest absolute row sum of KKᵀ at its edges, which scales ‖K‖ to 1."""
    by_axis = list(zip(edges.axes, edges.weights, strict=True))
    at_pixel = sum(w + np.roll(w, 1, axis) for axis, w in by_axis)
    largest = np.array(1 / STEEPEST)
    for axis, w in by_axis:
        largest = np.maximum(largest, w * (at_pixel + np.roll(at_pixel, -1, axis)))
    return 1 / largest


# The kernels take one row at a time, so that each loop is over contiguous numbers. Along the last axis
# `ahead` is 0, and the next pixel is in the same row.


@inlined
def _slopes(
    base: ndarray, r: ndarray, per_mu: float, image: int, row: int,
    factors: ndarray, rows: ndarray, table: ndarray, ahead: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """K(base/mu + r)."""
    base_here, r_here = base[image, row], r[image, row]
    for axis in range(len(ahead)):
        factor, w, slope = factors[axis, image, row], table[rows[axis, image, row]], out[axis]
        next_row, shift = row + ahead[axis] if factor > 0.0 else row, 0 if ahead[axis] else 1
        base_there, r_there = base[image, next_row, shift:], r[image, next_row, shift:]
        slope[len(slope) - 1] = 0.0
        for j in range(len(r_there)):
            rise = (base_there[j] - base_here[j]) * per_mu
            rise = rise if rise < STEEPEST else STEEPEST
            rise = rise if rise > -STEEPEST else -STEEPEST
            slope[j] = factor * w[j] * (rise + (r_there[j] - r_here[j]))


@inlined
def _pull(
    p: ndarray,
    image: int,
    row: int,
    factors: ndarray,
    rows: ndarray,
    table: ndarray,
    ahead: ndarray,
    out: ndarray,
) -> None:
    """Kᵀp."""
    for axis in range(len(ahead)):
        factor, w, flow = factors[axis, image, row], table[rows[axis, image, row]], p[image, row, axis]
        for j in range(len(out)):
            out[j] = (out[j] if axis else 0.0) - factor * w[j] * flow[j]
        before = row - ahead[axis]
        if before >= 0:
            factor, w = factors[axis, image, before], table[rows[axis, image, before]]
            flow, there = p[image, before, axis], out[0 if ahead[axis] else 1 :]
            for j in range(len(there)):
                there[j] += factor * w[j] * flow[j]


@inlined
def _dots(a: ndarray, b: ndarray, out: ndarray) -> None:
    """Over the axes, at each pixel."""
    for axis in range(len(a)):
        for j in range(len(out)):
            out[j] = (out[j] if axis else 0.0) + a[axis, j] * b[axis, j]


@inlined
def _ascend(p: ndarray, sigma: float, steps: ndarray, slopes: ndarray, spare: ndarray) -> None:
    for axis in range(len(p)):
        for j in range(len(spare)):
            p[axis, j] = new = p[axis, j] + sigma * steps[j] * slopes[axis, j]
            spare[j] = (spare[j] if axis else 0.0) + new * new
    for j in range(len(spare)):
        spare[j] = 1.0 / np.sqrt(spare[j] if spare[j] > 1.0 else 1.0)
    for axis in range(len(p)):
        for j in range(len(spare)):
            p[axis, j] *= spare[j]


@summing
def _pass_rows(
    thread: int, threads: int, kind: int, active: ndarray, sigma: float, theta: float, per_mu: ndarray,
    y: ndarray, base: ndarray, r: ndarray, joins: ndarray, p: ndarray,
    factors: ndarray, rows: ndarray, table: ndarray, ahead: ndarray, sums: ndarray,
) -> None:  # fmt: skip
    """A step takes both halves of the iteration row by row, so that the images leave memory only once."""
    _, count, axes, k = p.shape
    slopes, spare = np.empty((axes, k)), np.empty((3, k))
    pull, squares, products = spare[0], spare[1], spare[2]
    blocks = sums.shape[2]
    first, stop = len(active) * blocks * thread // threads, len(active) * blocks * (thread + 1) // threads
    # In an image that it shares, the thread before this one reads r in these rows, and writes p above.
    waiting = first % blocks * BLOCK + ahead[0] if first % blocks else 0
    for task in range(first, stop):
        image, block = active[task // blocks], task % blocks
        gap = misfit = variation = cut_variation = 0.0
        for row in range(block * BLOCK, min(block * BLOCK + BLOCK, count)):
            waits = row < waiting and task // blocks == first // blocks
            if kind == CATCH_UP and not waits:
                return
            moved, flows = r[image, row], p[image, row]
            factor, steps = factors[axes, image, row], table[rows[axes, image, row]]
            if kind != CATCH_UP:
                _slopes(base, r, per_mu[image], image, row, factors, rows, table, ahead, slopes)
            if kind == STEP:
                _ascend(flows, sigma * factor, steps, slopes, squares)
                if waits:
                    continue
            _pull(p, image, row, factors, rows, table, ahead, pull)
            if kind < MEASURE:
                for j in range(k):
                    moved[j] -= theta * (moved[j] + pull[j])
                continue

            _dots(slopes, slopes, squares)
            _dots(flows, slopes, products)
            given, level, unit, highest = y[image, row], base[image, row], per_mu[image], HIGH_JUMP * axes
            for j in range(k):
                error, length = (level[j] - given[j]) * unit + moved[j], np.sqrt(squares[j])
                slack = length * (1.0 - ROUNDING) - products[j]
                gap += 0.5 * (error + pull[j]) * (error + pull[j]) + (slack if slack > 0.0 else 0.0)
                misfit += 0.5 * error * error
                variation += length
                cut_variation += length if length < highest else highest
            if kind == MEASURE:
                continue

            _dots(flows, flows, products)
            bits, flat = joins[image, row], products
            for j in range(k):
                step, bits[j] = factor * steps[j], 0
                flat[j] = (
                    1.0 if (products[j] < 1.0 - FLAT) | (squares[j] * step * step < FLAT * FLAT) else 0.0
                )
            for axis in range(axes):
                scale, w, slope = factors[axis, image, row], table[rows[axis, image, row]], slopes[axis]
                for j in range(k if ahead[axis] else k - 1):
                    # Beside stronger edges the p of a very weak one stays small, so its jump must be too.
                    bits[j] |= (abs(slope[j]) < flat[j] * scale * w[j] * scale * w[j]) << axis
        sums[0, image, block], sums[1, image, block] = gap, misfit
        sums[2, image, block], sums[3, image, block] = variation, cut_variation


@threaded
def _pass_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        _pass_rows(np.intp(thread), threads, *arguments)
