"""The parallel beam's strip projector, in numba. Every pixel of a view has the same shadow.

A row of pixels is handled in two passes: its entries are computed with SIMD, then scattered or gathered.
Simulated data are known by a hash of their values, so a change in rounding here strands saved runs.
"""

import numpy as np
from numba import prange

from proxlab.ops.jit import jit
from proxlab.ops.radon.strips import Strips

FAST = {"nsz", "arcp", "contract", "nnan", "ninf"}
SPARE_BINS = 2


def geometry(
    radon: Strips, cos: np.ndarray, sin: np.ndarray, turned: np.ndarray, margin: int
) -> tuple[np.ndarray, int]:
    """For each view: where the first pixel's shadow starts, and its shift from row to row and along a row."""
    start = margin + radon.center + (1 - np.abs(cos) - np.abs(sin) - (radon.size - 1) * (cos + sin)) / 2
    return np.stack([start, np.where(turned, sin, cos), np.where(turned, cos, sin)], 1), radon.taps


@jit(fastmath=FAST, inline="always")
def _share_before(t: np.float32, wide: np.float32, narrow: np.float32, bend: np.float32) -> np.float32:
    """`wide` times the share of a pixel's trapezoid that lies before t > 0."""
    rising, falling = min(t, narrow), min(max(t - wide, np.float32(0)), narrow)
    return (rising * rising - falling * falling) * bend + min(max(t, narrow), wide) - narrow + falling


@jit(fastmath=FAST, error_model="numpy")
def _row_entries(
    shadow: np.ndarray, i: int, first: np.ndarray, lead: np.ndarray, entries: np.ndarray
) -> None:
    """For each pixel of row i, its first bin and its entries from there on (taps, size)."""
    start, along = shadow[0] + i * shadow[1], shadow[2]
    wide, narrow = np.float32(abs(along)), np.float32(abs(shadow[1]))
    bend, height = np.float32(0.5 / (narrow + 1e-12)), np.float32(1 / wide)
    for j in range(len(first)):
        left = start + np.int32(j) * along
        whole = np.int32(left)
        first[j], lead[j] = whole, left - whole
    taps = len(entries)
    # The last tap holds what is left of the shadow.
    rest = entries[taps - 1]
    for j in range(len(first)):
        rest[j] = 1
    for tap in range(taps - 1):
        entry, edge = entries[tap], np.float32(tap + 1)
        for j in range(len(first)):
            beyond = np.float32(1) - height * _share_before(edge - lead[j], wide, narrow, bend)
            entry[j], rest[j] = rest[j] - beyond, beyond


@jit(parallel=True, nogil=True)
def project(
    images: np.ndarray, turned: np.ndarray, shadows: np.ndarray, taps: int, out: np.ndarray, threads: int
) -> None:
    for thread in prange(threads):
        for view in range(thread, len(shadows), threads):
            _project_view(images[turned[view]], shadows[view], taps, out[:, view])


@jit(fastmath=FAST)
def _project_view(images: np.ndarray, shadow: np.ndarray, taps: int, out: np.ndarray) -> None:
    n, size, _ = images.shape
    first, lead = np.empty(size, np.uint32), np.empty(size, np.float32)
    entries = np.zeros((taps, size), np.float32)
    # One sum for each tap keeps a pixel's writes from waiting on its neighbour's.
    sums = np.zeros((n, taps, out.shape[1]), out.dtype)
    for i in range(size):
        _row_entries(shadow, i, first, lead, entries)
        for sample in range(n):
            row = images[sample, i]
            for tap in range(0, taps - 2, 3):
                e0, e1, e2 = entries[tap], entries[tap + 1], entries[tap + 2]
                s0, s1, s2 = sums[sample, tap], sums[sample, tap + 1], sums[sample, tap + 2]
                for j in range(size):
                    k, value = first[j], row[j]
                    s0[k] += e0[j] * value
                    s1[k] += e1[j] * value
                    s2[k] += e2[j] * value
            for tap in range(taps - taps % 3, taps):
                e0, s0 = entries[tap], sums[sample, tap]
                for j in range(size):
                    s0[first[j]] += e0[j] * row[j]
    for sample in range(n):
        for tap in range(taps):
            for k in range(tap, out.shape[1]):
                out[sample, k] += sums[sample, tap, k - tap]


@jit(parallel=True, nogil=True)
def back_project(
    r: np.ndarray, turned: np.ndarray, shadows: np.ndarray, taps: int, out: np.ndarray, threads: int
) -> None:
    size = out.shape[2]
    for thread in prange(threads):
        _back_project_rows(
            r, turned, shadows, taps, out, thread * size // threads, (thread + 1) * size // threads
        )


@jit(fastmath=FAST)
def _back_project_rows(
    r: np.ndarray, turned: np.ndarray, shadows: np.ndarray, taps: int, out: np.ndarray, top: int, bottom: int
) -> None:
    size = out.shape[2]
    first, lead = np.empty(size, np.uint32), np.empty(size, np.float32)
    entries = np.zeros((taps, size), np.float32)
    for view in range(len(shadows)):
        for i in range(top, bottom):
            _row_entries(shadows[view], i, first, lead, entries)
            for sample in range(len(r)):
                row, rays = out[turned[view], sample, i], r[sample, view]
                for tap in range(0, taps - 2, 3):
                    e0, e1, e2 = entries[tap], entries[tap + 1], entries[tap + 2]
                    r0, r1, r2 = rays[tap:], rays[tap + 1 :], rays[tap + 2 :]
                    for j in range(size):
                        k = first[j]
                        row[j] += e0[j] * r0[k] + e1[j] * r1[k] + e2[j] * r2[k]
                for tap in range(taps - taps % 3, taps):
                    e0, r0 = entries[tap], rays[tap:]
                    for j in range(size):
                        row[j] += e0[j] * r0[first[j]]
