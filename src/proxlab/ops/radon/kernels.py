"""The strip projector without a stored matrix, compiled for the CPU.

A row of pixels is handled in two passes: its entries are computed with SIMD, then scattered or gathered.
"""

import math
import threading

import numpy as np
import torch
from numba import prange
from torch import Tensor

from proxlab.ops.jit import jit
from proxlab.ops.radon.strips import Strips
from proxlab.ops.threads import threads_for

FAST = {"nsz", "arcp", "contract", "nnan", "ninf"}

_one_at_a_time = threading.Lock()
"""Training on a GPU projects from two threads, and numba without OpenMP would abort the process."""


def project(radon: Strips, u: Tensor) -> Tensor:
    shadows, margin, turned = _geometry(radon)
    padded = u.new_zeros(len(u), radon.views, radon.bins + 2 * margin)
    images = torch.stack([u, u.mT]).numpy()
    with _one_at_a_time:
        _project(images, turned, shadows, radon.taps, padded.numpy(), _threads(radon, radon.views))
    return padded[..., margin:-margin].contiguous()


def back_project(radon: Strips, r: Tensor) -> Tensor:
    shadows, margin, turned = _geometry(radon)
    padded = torch.nn.functional.pad(r, (margin, margin)).contiguous()
    images = r.new_zeros(2, len(r), radon.size, radon.size)
    with _one_at_a_time:
        _back_project(
            padded.numpy(), turned, shadows, radon.taps, images.numpy(), _threads(radon, radon.size)
        )
    return images[0] + images[1].mT


def _threads(radon: Strips, parts: int) -> int:
    return threads_for(parts, radon.size**2 * radon.views)


def _geometry(radon: Strips) -> tuple[np.ndarray, int, np.ndarray]:
    """For each view, the numbers that `_row_entries` needs; the detector's margin; and which views turn.

    A view that turns sees the image transposed, so that neighbours in a row seldom write to the same bin.
    The margin is wide enough for every shadow, so the kernels check no bounds.
    """
    cos, sin = np.cos(radon.angles.numpy()), np.sin(radon.angles.numpy())
    turned = np.abs(cos) > np.abs(sin)
    overhang = radon.shadow_radius / radon.bin_width - min(radon.center, radon.bins - 1 - radon.center)
    margin = max(math.ceil(overhang), 0) + 2 * radon.taps + 2

    def plane(at_axis: float, by_x: np.ndarray, by_y: np.ndarray) -> list[np.ndarray]:
        """A linear function's value at the first pixel, and its steps from row to row and along a row."""
        start = at_axis - (radon.size - 1) / 2 * (by_x + by_y)
        return [start, np.where(turned, by_y, by_x), np.where(turned, by_x, by_y)]

    s = plane(0, cos / radon.bin_width, sin / radon.bin_width)
    depth = plane(1, -sin * radon.vergence, cos * radon.vergence)
    axis = np.full_like(cos, margin + radon.center + 0.5)  # bin k spans [k, k + 1]
    return (
        np.stack([axis, *s, *depth, np.full_like(cos, radon.depth_weighted)], 1),
        margin,
        turned.astype(np.intp),
    )


@jit(fastmath=FAST, inline="always")
def _share_before(t: np.float32, wide: np.float32, narrow: np.float32, bend: np.float32) -> np.float32:
    """`wide` times the share of a pixel's trapezoid that lies before t > 0."""
    rising, falling = min(t, narrow), min(max(t - wide, np.float32(0)), narrow)
    return (rising * rising - falling * falling) * bend + min(max(t, narrow), wide) - narrow + falling


@jit(fastmath=FAST, error_model="numpy")
def _row_entries(
    shadow: np.ndarray, i: int, first: np.ndarray, shapes: np.ndarray, entries: np.ndarray
) -> int:
    """For each pixel of row i, its first bin and its entries from there on. Returns the taps in use."""
    axis, s_across, s_along, depth_across, depth_along = shadow[0], shadow[2], shadow[3], shadow[5], shadow[6]
    s, depth = shadow[1] + i * s_across, shadow[4] + i * depth_across
    lead, wide, narrow, bend, height, rest = shapes[0], shapes[1], shapes[2], shapes[3], shapes[4], shapes[5]
    last = np.int32(0)
    for j in range(len(first)):
        scale = 1 / (depth + np.int32(j) * depth_along)
        middle = (s + np.int32(j) * s_along) * scale
        across = np.float32(abs(s_across - middle * depth_across) * scale)
        along = np.float32(abs(s_along - middle * depth_along) * scale)
        left = axis + middle - np.float32(0.5) * (across + along)
        whole = np.int32(left)
        first[j], lead[j] = whole, left - whole
        wide[j], narrow[j] = max(across, along), min(across, along)
        rest[j] = scale if shadow[7] else 1
    for j in range(len(first)):
        last = max(last, np.int32(lead[j] + wide[j] + narrow[j]))
        rest[j] *= np.sqrt(wide[j] * wide[j] + narrow[j] * narrow[j])
        bend[j], height[j] = np.float32(0.5) / (narrow[j] + np.float32(1e-12)), rest[j] / wide[j]
    last = min(last, len(entries) - 1)
    before = entries[last]
    before[:] = 0
    for tap in range(last):
        entry, edge = entries[tap], np.float32(tap + 1)
        for j in range(len(first)):
            share = height[j] * _share_before(edge - lead[j], wide[j], narrow[j], bend[j])
            entry[j], before[j] = share - before[j], share
    for j in range(len(first)):
        before[j] = rest[j] - before[j]
    return last + 1


@jit(parallel=True, nogil=True)
def _project(
    images: np.ndarray, turned: np.ndarray, shadows: np.ndarray, taps: int, out: np.ndarray, threads: int
) -> None:
    for thread in prange(threads):
        for view in range(thread, len(shadows), threads):
            _project_view(images[turned[view]], shadows[view], taps, out[:, view])


@jit(fastmath=FAST)
def _project_view(images: np.ndarray, shadow: np.ndarray, taps: int, out: np.ndarray) -> None:
    n, size, _ = images.shape
    first, shapes = np.empty(size, np.uint32), np.empty((6, size), np.float32)
    entries = np.zeros((taps, size), np.float32)
    # One sum for each tap keeps a pixel's writes from waiting on its neighbour's.
    sums = np.zeros((n, taps, out.shape[1]), out.dtype)
    for i in range(size):
        used = _row_entries(shadow, i, first, shapes, entries)
        for sample in range(n):
            row = images[sample, i]
            for tap in range(0, used - 2, 3):
                e0, e1, e2 = entries[tap], entries[tap + 1], entries[tap + 2]
                s0, s1, s2 = sums[sample, tap], sums[sample, tap + 1], sums[sample, tap + 2]
                for j in range(size):
                    k, value = first[j], row[j]
                    s0[k] += e0[j] * value
                    s1[k] += e1[j] * value
                    s2[k] += e2[j] * value
            for tap in range(used - used % 3, used):
                e0, s0 = entries[tap], sums[sample, tap]
                for j in range(size):
                    s0[first[j]] += e0[j] * row[j]
    for sample in range(n):
        for tap in range(taps):
            for k in range(tap, out.shape[1]):
                out[sample, k] += sums[sample, tap, k - tap]


@jit(parallel=True, nogil=True)
def _back_project(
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
    first, shapes = np.empty(size, np.uint32), np.empty((6, size), np.float32)
    entries = np.zeros((taps, size), np.float32)
    for view in range(len(shadows)):
        for i in range(top, bottom):
            used = _row_entries(shadows[view], i, first, shapes, entries)
            for sample in range(len(r)):
                row, rays = out[turned[view], sample, i], r[sample, view]
                for tap in range(0, used - 2, 3):
                    e0, e1, e2 = entries[tap], entries[tap + 1], entries[tap + 2]
                    r0, r1, r2 = rays[tap:], rays[tap + 1 :], rays[tap + 2 :]
                    for j in range(size):
                        k = first[j]
                        row[j] += e0[j] * r0[k] + e1[j] * r1[k] + e2[j] * r2[k]
                for tap in range(used - used % 3, used):
                    e0, r0 = entries[tap], rays[tap:]
                    for j in range(size):
                        row[j] += e0[j] * r0[first[j]]
