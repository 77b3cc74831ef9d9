"""Anisotropic prox-TV over several axes, by sweeps of the exact 1-D prox.

y − u is split into what the variation along each axis takes from y: p for the last axis, and a q for each
of the others. A sweep solves for one of them exactly, given the rest. The q's have restarted momentum
(Chambolle and Pock, "A remark on accelerated block coordinate descent", 2015). With q̄ for a q with its
momentum, an iteration is

    u = prox along rows of y − Σq̄;  then for each other axis:  v = u + q̄,  u = prox along it of v,  q = v − u.
"""

import math
from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray

from proxlab.ops.jit import jit
from proxlab.ops.threads import run_on, threads_for
from proxlab.ops.tv.prox_edges import Edges
from proxlab.ops.tv.prox_kernels import inlined, prox_row, summing, threaded
from proxlab.ops.tv.prox_method import HIGH_JUMP, LARGEST_MU, ROUNDING, Measures, Solved
from proxlab.ops.tv.prox_regions import average

STRIP = 32
"""Lines in one task. Those across the rows are gathered this many at a time, which uses whole cache lines."""
NANOSECONDS_A_PIXEL = 10
WIDE_RANGE = 1000
"""In units of mu. An image whose values span more than this has its empty ranges closed before solving."""
SURE_JUMP = 4 * HIGH_JUMP
"""In units of mu, for each axis. The prox never closes such a jump, and it still counts as high."""

# Counting references to each line would take a tenth of a sweep's time. So a sweep can allocate nothing.
sweeping = jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False)


class Sweeps:
    check_every = 2  # a check costs about half an iteration
    averages_from = 0

    def __init__(self, given: ndarray, mu: ndarray, spread: ndarray, edges: Edges, out: Solved) -> None:
        self.given, self.edges, self.out = given, edges, out
        n, axes = len(given), tuple(edges.axes)
        wide = np.flatnonzero((spread > WIDE_RANGE * mu) & (mu > 0) & np.isfinite(mu))
        self.moves = {
            image: _empty_ranges_closed(given[image], SURE_JUMP * len(axes) * mu[image]) for image in wide
        }
        y = given.copy()
        for image, (origin, target) in self.moves.items():
            y[image] = (y[image] - origin) + target
        # Centred and scaled, so that an offset costs no digits and no square overflows.
        self.mean = y.mean(axes, keepdims=True)
        y -= self.mean
        largest = np.maximum(y.max(axes, keepdims=True), -y.min(axes, keepdims=True))
        self.scale = np.maximum(largest, np.finfo(float).tiny)
        y /= self.scale
        self.y, self.idle, self.mu = y, mu == 0, np.minimum(mu / self.scale.ravel(), LARGEST_MU)
        self.floor = ROUNDING * np.einsum("ni,ni->n", y.reshape(n, -1), y.reshape(n, -1))

        # `carried` takes u from one sweep to the next, and `pushed` is Σq̄. With two axes they can be one
        # plane, which stays in cache, and then u is only written when it is to be checked.
        self.u, self.pushed = out.dual, np.zeros(y.shape)
        self.carried = self.pushed if len(axes) == 2 else self.u
        self.along_rows = self._sweep_arguments(axes[-1], (n, y[0].size // y.shape[-1], y.shape[-1]), y)
        self.t, self.in_rows, self.across, self.uphill = np.ones(n), edges.in_rows(), [], []
        for axis in axes[:-1]:
            slabs, k, width = math.prod(y.shape[1:axis]), y.shape[axis], math.prod(y.shape[axis + 1 :])
            # q, line by line, and its lead q̄ − q, for which a few digits are enough.
            q, lead = np.zeros((n, slabs, width, k)), np.zeros((n, slabs, width, k), np.float32)
            uphill = np.zeros((n, slabs * -(-width // STRIP)))
            self.across.append((*self._sweep_arguments(axis, (n, slabs, k, width), self.u), q, lead, uphill))
            self.uphill.append(uphill)

    def _sweep_arguments(self, axis: int, view: tuple[int, ...], own_plane: ndarray) -> tuple:
        """What both kinds of sweep take. They work along axis 2 of planes of the shape `view`."""
        factors, table, rows = self.edges.along(axis, self.edges.weights[axis - 1])
        lines = view[:2] + view[3:]
        mu = (self.mu[:, None] * factors.reshape(len(factors), -1)).reshape(lines)
        planes = [plane.reshape(view) for plane in (self.out.joins, self.pushed, self.carried, own_plane)]
        return axis, mu, table, rows.reshape(lines), *planes

    def step(self, active: ndarray, checking: bool) -> None:
        last_t = np.where(sum(part.sum(1) for part in self.uphill) > 0, 1.0, self.t)
        self.t = (1 + np.sqrt(1 + 4 * last_t**2)) / 2
        push, pixels = (last_t - 1) / self.t, len(active) * self.y[0].size
        threads = threads_for(pixels // STRIP, NANOSECONDS_A_PIXEL * pixels)
        room = _room(threads, 1, self.y.shape[-1])
        run_on(threads, _sweep_rows, _rows_threaded, active, checking, *self.along_rows, *room)
        for axis, arguments in enumerate(self.across, 1):
            keep = checking or axis < len(self.across)
            room = _room(threads, min(STRIP, math.prod(self.y.shape[axis + 1 :])), self.y.shape[axis])
            run_on(threads, _sweep_across, _across_threaded, active, checking, keep, push, *arguments, *room)
        if checking and self.edges.any_cut:
            for bit, weights in enumerate(self.edges.weights):
                self.out.joins[:] &= ~((weights == 0).astype(np.uint8) << bit)

    def measure(self, active: ndarray, averaged: bool) -> Measures:
        """Once the regions are right, the average over them is far better than u; until then it is worse."""
        if averaged:
            average(self.u, self.out.joins, active, self.out.u)
        shape, sums = (len(self.y), -1, self.y.shape[-1]), np.empty((4, len(active)))
        planes = [plane.reshape(shape) for plane in (self.y, self.u, self.out.u if averaged else self.u)]
        _measure(active, self.mu, *planes, *self.in_rows, sums)
        return Measures._make([*sums, self.floor[active]])

    def finish(self, averaged: ndarray) -> None:
        u, dual, _, _ = self.out
        for image in np.flatnonzero(~averaged):
            u[image] = self.u[image]
        unmoved = u == self.y if self.edges.any_cut else None
        np.subtract(self.y, self.u, out=dual)
        dual *= self.scale
        u *= self.scale
        u += self.mean
        for image, (origin, target) in self.moves.items():
            u[image] = (u[image] - target) + origin
        # What no edge pulls on keeps its last digit.
        u[self.idle] = self.given[self.idle]
        if unmoved is not None:
            np.copyto(u, self.given, where=unmoved)


def _room(threads: int, lines: int, k: int) -> tuple[ndarray, ndarray]:
    """For each thread, lines before and after their prox, and its work space.

    The padding keeps the lines of a power-of-two image out of each other's cache sets.
    """
    return np.empty((threads, 2, lines, k + 8)), np.empty((threads, k + 8, 4))


def _empty_ranges_closed(y: ndarray, sure_jump: float) -> tuple[Any, Any]:
    """Sort the values into clusters that lie far apart, and move those to `sure_jump` from one another.

    Returns, for each pixel, the lowest value of its cluster before the move and after.
    A jump that is sure to stay pulls on its two sides with the same force, however high it is. So moving
    the clusters changes nothing in y − u, and an outlier no longer costs the other pixels their digits.
    """
    values = np.sort(y, axis=None)
    ends = np.flatnonzero(np.diff(values) > sure_jump)
    if not len(ends):
        return 0.0, 0.0
    lowest, highest = values[np.r_[0, ends + 1]], values[np.r_[ends, -1]]
    widths = highest - lowest + sure_jump
    cluster = np.searchsorted(lowest, y, side="right") - 1
    return lowest[cluster], (widths.cumsum() - widths)[cluster]


# The tasks of a sweep are interleaved over the threads, as neighbours cost alike.


@sweeping
def _sweep_rows(
    thread: int, threads: int, active: ndarray, checking: bool,
    axis: int, mu: ndarray, table: Any, rows: ndarray, joins: ndarray, pushed: ndarray, carried: ndarray,
    y: ndarray, spare: ndarray, works: ndarray,
) -> None:  # fmt: skip
    _, count, k = y.shape
    line, levels = spare[thread, 0, 0, :k], spare[thread, 1, 0, :k]
    work, strips = works[thread], -(-count // STRIP)
    for task in range(thread, len(active) * strips, threads):
        image, first = active[task // strips], task % strips * STRIP
        for row in range(first, min(first + STRIP, count)):
            given, taken, out = y[image, row], pushed[image, row], carried[image, row]
            for j in range(k):
                line[j] = given[j] - taken[j]
            prox_row(line, mu[image, row], table, rows[image, row], levels, work)
            for j in range(k):
                out[j] = levels[j]
            if checking:
                bits = joins[image, row]
                for j in range(k - 1):
                    bits[j] = (levels[j] == levels[j + 1]) << (axis - 1)
                bits[k - 1] = 0


@inlined
def _scatter(lines: ndarray, count: int, plane: ndarray, first: int, add: bool) -> None:
    for i in range(len(plane)):
        for line in range(count):
            at = i, np.uintp(first + line)
            plane[at] = plane[at] + lines[line, i] if add else lines[line, i]


@sweeping
def _sweep_across(
    thread: int, threads: int, active: ndarray, checking: bool, keep: bool, push: ndarray,
    axis: int, mu: ndarray, table: Any, rows: ndarray, joins: ndarray, pushed: ndarray, carried: ndarray,
    u: ndarray, q: ndarray, lead: ndarray, uphill: ndarray, spare: ndarray, works: ndarray,
) -> None:  # fmt: skip
    """`uphill` gets ⟨q̄ − new q, new q − q⟩ of each strip: positive where momentum pointed uphill."""
    _, slabs, k, width = u.shape
    lines, solved, work, strips = spare[thread, 0], spare[thread, 1], works[thread], -(-width // STRIP)
    for task in range(thread, len(active) * slabs * strips, threads):
        image, strip = active[task // (slabs * strips)], task % (slabs * strips)
        slab, first = strip // strips, strip % strips * STRIP
        count, momentum, slope = min(STRIP, width - first), push[image], 0.0
        source = carried[image, slab]
        for i in range(k):
            for line in range(count):
                lines[line, i] = source[i, np.uintp(first + line)]
        for line in range(count):
            at = image, slab, first + line
            v, levels, old, ahead = lines[line, :k], solved[line, :k], q[at], lead[at]
            for i in range(k):
                v[i] += old[i] + ahead[i]
            prox_row(v, mu[at], table, rows[at], levels, work)
            for i in range(k):
                new = v[i] - levels[i]
                step = new - old[i]
                slope += (ahead[i] - step) * step
                next_lead = np.float32(momentum * step)
                old[i], ahead[i], v[i] = new, next_lead, new + next_lead
        uphill[image, strip] = slope
        _scatter(lines, count, pushed[image, slab], first, axis > 1)
        if keep:
            _scatter(solved, count, u[image, slab], first, False)
        if checking:
            for i in range(k - 1):
                bits = joins[image, slab, i, first:]
                for line in range(count):
                    bits[line] |= (solved[line, i] == solved[line, i + 1]) << (axis - 1)


@threaded
def _rows_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        _sweep_rows(np.intp(thread), threads, *arguments)


@threaded
def _across_threaded(threads: int, arguments: tuple) -> None:
    for thread in prange(threads):
        _sweep_across(np.intp(thread), threads, *arguments)


@summing
def _measure(
    active: ndarray, mu: ndarray, y: ndarray, u: ndarray, estimate: ndarray,
    factors: ndarray, rows: ndarray, table: ndarray, ahead: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """The `Measures` of the estimate, at the dual point y − u."""
    _, count, k = y.shape
    for place in range(len(active)):
        image = active[place]
        misfit = slack = variation = cut_variation = 0.0
        highest = HIGH_JUMP * len(ahead) * mu[image]
        for row in range(count):
            given, iterate, here = y[image, row], u[image, row], estimate[image, row]
            for j in range(k):
                error, change = given[j] - here[j], iterate[j] - here[j]
                misfit += 0.5 * error * error
                slack += 0.5 * change * change - here[j] * (given[j] - iterate[j])
            for axis in range(len(ahead)):
                factor = mu[image] * factors[axis, image, row]
                if factor > 0.0:
                    w = table[rows[axis, image, row]]
                    there = estimate[image, row + ahead[axis], 0 if ahead[axis] else 1 :]
                    for j in range(len(there)):
                        jump = abs(there[j] - here[j])
                        variation += factor * w[j] * jump
                        cut_variation += factor * w[j] * (jump if jump < highest else highest)
        out[0, place], out[1, place] = slack + variation, misfit - slack
        out[2, place], out[3, place] = misfit, cut_variation
