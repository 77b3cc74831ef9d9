"""Isotropic prox-TV over several axes, by primal-dual steps whose sizes follow a schedule.

With K = weights·D, and in units of mu, an iteration is

    p = p + σ·K(y + r), shrunk into the unit ball at each pixel;  r = r − θ·(r + Kᵀp).

σ grows and θ falls as in Zhu and Chan, "An efficient primal-dual hybrid gradient algorithm for total
variation image restoration", 2008. The unknown is r = u − y, which is never large. Only differences of
neighbours in y enter, so neither an offset nor an outlier costs any digits.
"""

import math
from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import helper
from proxlab.ops.threads import run_on, threads_for
from proxlab.ops.tv.prox_edges import Edges
from proxlab.ops.tv.prox_kernels import summing, threaded
from proxlab.ops.tv.prox_method import HIGH_JUMP, LARGEST_MU, ROUNDING, Measures, Solved
from proxlab.ops.tv.prox_regions import average

STEP, CATCH_UP, MEASURE = range(3)
"""The passes over the images. CATCH_UP ends a STEP, at the pixels where the shares of two threads meet."""
FIRST_SIGMA, SIGMA_GROWTH = 1.6, 0.5
"""For ‖K‖ = 1. Zhu and Chan's σ grows by 0.64, which takes longer to reach a tight tolerance."""
MARGIN = 0.85
"""How close σθ comes to 4 − 2θ, beyond which the iteration is unstable."""
RUN = 1024
"""The most pixels in one task."""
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
        n, shape, pixels, tiny = len(y), y.shape[1:], y[0].size, np.finfo(float).tiny
        mu = np.minimum(mu, LARGEST_MU * np.maximum(spread, tiny))
        self.y, self.out, self.sigma = y, out, FIRST_SIGMA
        self.r, self.averages = out.u, out.dual
        self.mu, self.per_mu = mu.reshape(-1, *[1] * len(shape)), 1 / np.maximum(mu, tiny)

        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        # Runs are cut so that a stride forwards or back takes all their pixels out of the image, or none.
        ends = np.array(sorted({*range(0, pixels, RUN), pixels, *strides, *(pixels - s for s in strides)}))
        has_next = np.full(shape, 2 ** len(shape) - 1, np.uint8)
        for axis in range(len(shape)):
            has_next.swapaxes(0, axis)[-1:] -= 1 << axis
        self.grid = strides, ends, has_next.ravel(), _weights_and_steps(edges) if edges.weighted else None
        self.p, self.sums = np.zeros((n, len(shape), pixels)), np.zeros((4, n, len(ends) - 1))

    def step(self, active: ndarray, checking: bool) -> None:
        self._pass(STEP, active, self.y, self.r, self.out.joins)
        self.sigma += SIGMA_GROWTH

    def measure(self, active: ndarray, averaged: bool) -> Measures:
        joins = self.out.joins
        self._pass(MEASURE, active, self.y, self.r, joins)
        if averaged:
            average(self.y + self.mu * self.r, joins, active, self.averages)
            self._pass(MEASURE, active, self.averages, np.zeros(self.r.shape), np.empty_like(joins))
        gap, misfit, variation, cut_variation = self.sums[:, active].sum(2)
        floor = np.where(self.mu[active].ravel() > 0, ROUNDING * (misfit + cut_variation), np.inf)
        return Measures(gap, misfit + variation - gap, misfit, cut_variation, floor)

    def finish(self, averaged: ndarray) -> None:
        u = self.r
        u *= self.mu
        u += self.y
        u[averaged] = self.averages[averaged]

    def _pass(self, kind: int, active: ndarray, base: ndarray, r: ndarray, joins: ndarray) -> None:
        """The estimate is base + mu·r. Measuring it writes its flat regions to `joins`."""
        planes = [plane.reshape(len(r), -1) for plane in (self.y, base, r, joins)]
        work = NANOSECONDS_A_PIXEL * len(active) * self.p.shape[2]
        threads = threads_for(len(active) * self.sums.shape[2], work)
        theta = 4 * MARGIN / (self.sigma + 2 * MARGIN)
        # The strides go in as separate numbers, since a prange loop takes no tuple within a tuple.
        strides, *grid = self.grid
        arguments = active, self.sigma, theta, self.per_mu, *planes, self.p, *grid, self.sums, *strides
        run_on(threads, _pass_runs, _pass_threaded, kind, *arguments)
        if kind == STEP and threads > 1:
            run_on(threads, _pass_runs, _pass_threaded, CATCH_UP, *arguments)


def _weights_and_steps(edges: Edges) -> ndarray:
    """(n, axes + 1, pixels). A step is 1 over the largest absolute row sum of KKᵀ at the pixel's edges."""
    by_axis = list(zip(edges.axes, edges.weights, strict=True))
    at_pixel = sum(w + np.roll(w, 1, axis) for axis, w in by_axis)
    largest = np.array(1 / STEEPEST)
    for axis, w in by_axis:
        largest = np.maximum(largest, w * (at_pixel + np.roll(at_pixel, -1, axis)))
    planes = [np.broadcast_to(plane, edges.shape) for plane in (*edges.weights, 1 / largest)]
    return np.ascontiguousarray(np.stack(planes, 1)).reshape(edges.shape[0], len(planes), -1)


# The kernels see an image as one flat row. `strides` is a tuple, so numba compiles them for its length: the
# loops over the axes unroll, and those over the pixels become SIMD. Unsigned indices are needed for that too.


@inlined
def _weight(weights: Any, image: int, plane: int, i: int, otherwise: float) -> float:
    if weights is None:
        return otherwise
    return weights[np.uintp(image), np.uintp(plane), np.uintp(i)]


@inlined
def _difference(base: ndarray, r: ndarray, per_mu: float, i: int, stride: int, stop: int) -> float:
    """Of base/mu + r, from pixel i of a run that ends at `stop`. It means nothing if i has no next pixel."""
    here, there = np.uintp(i), np.uintp(i + (stride if stop + stride <= len(r) else 0))
    rise = (base[there] - base[here]) * per_mu
    rise = rise if rise < STEEPEST else STEEPEST
    return (rise if rise > -STEEPEST else -STEEPEST) + (r[there] - r[here])


@inlined
def _pull(p: ndarray, weights: Any, image: int, i: int, strides: tuple, start: int) -> float:
    """Kᵀp, at pixel i of a run that begins at `start`. p is 0 where there is no edge."""
    total = 0.0
    for axis in range(len(strides)):
        inside = start >= strides[axis]
        last = i - (strides[axis] if inside else 0)
        inflow = _weight(weights, image, axis, last, 1.0) * p[axis, np.uintp(last)]
        outflow = _weight(weights, image, axis, i, 1.0) * p[axis, np.uintp(i)]
        total += (1.0 if inside else 0.0) * inflow - outflow
    return total


@summing
def _pass_runs(
    thread: int, threads: int, kind: int, active: ndarray, sigma: float, theta: float, units: ndarray,
    ys: ndarray, bases: ndarray, rs: ndarray, joins: ndarray, ps: ndarray,
    ends: ndarray, has_next: ndarray, weights: Any, sums: ndarray, *strides: int,
) -> None:  # fmt: skip
    """A step takes both halves of the iteration run by run, so that the images leave memory only once."""
    runs, axes = len(ends) - 1, len(strides)
    first, last = len(active) * runs * thread // threads, len(active) * runs * (thread + 1) // threads
    # In an image that it shares, the thread before this one reads r up to here, and writes the p before.
    waiting = ends[first % runs] + strides[0] if first % runs else 0
    for task in range(first, last):
        image, run = active[task // runs], task % runs
        y, base, r, p, per_mu = ys[image], bases[image], rs[image], ps[image], units[image]
        start, stop = ends[run], ends[run + 1]
        waits = start < waiting and task // runs == first // runs
        if kind == STEP:
            for i in range(start, stop):
                at, squares = np.uintp(i), 0.0
                size = sigma * _weight(weights, image, axes, i, 0.25 / axes)
                for axis in range(len(strides)):
                    rise = _difference(base, r, per_mu, i, strides[axis], stop)
                    rise *= size * _weight(weights, image, axis, i, 1.0)
                    p[axis, at] = new = p[axis, at] + (rise if has_next[at] & (1 << axis) else 0.0)
                    squares += new * new
                shrink = 1.0 / np.sqrt(squares if squares > 1.0 else 1.0)
                for axis in range(len(strides)):
                    p[axis, at] *= shrink
        if kind == (CATCH_UP if waits else STEP):
            for i in range(start, stop):
                r[np.uintp(i)] -= theta * (r[np.uintp(i)] + _pull(p, weights, image, i, strides, start))
        if kind != MEASURE:
            continue

        gap = misfit = variation = cut_variation = 0.0
        bits, highest = joins[image], float(HIGH_JUMP * axes)
        for i in range(start, stop):
            at, slopes, flows, along, closed = np.uintp(i), 0.0, 0.0, 0.0, 0
            for axis in range(len(strides)):
                w = _weight(weights, image, axis, i, 1.0)
                rise = _difference(base, r, per_mu, i, strides[axis], stop)
                slope = w * (rise if has_next[at] & (1 << axis) else 0.0)
                slopes, flows = slopes + slope * slope, flows + p[axis, at] * p[axis, at]
                along += p[axis, at] * slope
                # Beside stronger edges the p of a very weak one stays small, so its jump must be too.
                closed |= (abs(rise) < w) << axis
            error, length = (base[at] - y[at]) * per_mu + r[at], np.sqrt(slopes)
            left, slack = error + _pull(p, weights, image, i, strides, start), length * (1 - ROUNDING) - along
            gap += 0.5 * left * left + (slack if slack > 0.0 else 0.0)
            misfit += 0.5 * error * error
            variation += length
            cut_variation += length if length < highest else highest
            flat = (flows < 1.0 - FLAT) | (length * _weight(weights, image, axes, i, 0.25 / axes) < FLAT)
            bits[at] = has_next[at] & (closed if flat else 0)
        sums[0, image, run], sums[1, image, run] = gap, misfit
        sums[2, image, run], sums[3, image, run] = variation, cut_variation


@threaded
def _pass_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        _pass_runs(np.intp(thread), threads, *arguments)
