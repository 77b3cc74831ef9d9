"""The fan beam's strip projector, in numba. Every pixel has a shadow of its own shape.

For a run of pixels in a row, the shapes and then four entries each are computed with SIMD, and the four are
scattered or gathered as one vector. Wider shadows take further rounds.
"""

import numpy as np
from numba import prange

from proxlab.ops.jit import jit
from proxlab.ops.radon.four import add_four
from proxlab.ops.radon.parallel_kernels import FAST
from proxlab.ops.radon.strips import Strips

ZERO, TINY, HALF, ONE = np.float32(0), np.float32(1e-12), np.float32(0.5), np.float32(1)
"""A plain number would turn float32 into float64."""
RUN, ROWS = 256, 8
"""The pixels of a run and the rows of a tile, which fit the fastest cache."""
VECTOR = 32
"""The most pixels that one step of a SIMD loop takes."""
STRIDE = 4
"""Neighbours often share a bin, and one would wait for the other's write. So they scatter this far apart."""
SPARE_BINS = 6
"""The last round of four may reach past a shadow."""


def geometry(
    radon: Strips, cos: np.ndarray, sin: np.ndarray, turned: np.ndarray, margin: int
) -> tuple[np.ndarray]:
    """For each view: s in bins and the depth from the source as planes, the axis, and the entries' gain."""

    def plane(at_axis: float, by_x: np.ndarray, by_y: np.ndarray) -> list[np.ndarray]:
        """A linear function's value at the first pixel, and its steps from row to row and along a row."""
        start = at_axis - (radon.size - 1) / 2 * (by_x + by_y)
        return [start, np.where(turned, by_y, by_x), np.where(turned, by_x, by_y)]

    per_bin = radon.bin_width * radon.vergence
    s, depth = plane(0, cos, sin), plane(1, -sin * per_bin, cos * per_bin)
    axis = margin + radon.center + 0.5  # bin k spans [k, k + 1]
    fixed, growing = (0, radon.bin_width) if radon.depth_weighted else (radon.bin_width, 0)
    return (np.stack(np.broadcast_arrays(*s, *depth, axis, fixed, growing), 1),)


@jit(fastmath=FAST, inline="always")
def _whole_vectors(count: int) -> int:
    """Repeating the last pixel is quicker than a loop over the remainder."""
    return (count + VECTOR - 1) // VECTOR * VECTOR


@jit(fastmath=FAST, error_model="numpy")
def _shapes(planes: np.ndarray, i: int, start: int, count: int, first: np.ndarray, shapes: np.ndarray) -> int:
    """The shadows of `count` pixels in row i from `start`. Returns the most bins that one touches.

    Each gets its `first` bin and a column of `shapes`: that bin's edge, from the shadow's middle; half the
    widths of its top and of its base; and its height.
    """
    s_across, s_along, depth_across, depth_along = planes[1], planes[2], planes[4], planes[5]
    depth = planes[3] + i * depth_across + start * depth_along
    middle = (planes[0] + i * s_across + start * s_along) / depth
    # Positions are taken from the first pixel's, so that float32 holds them well.
    origin = np.int32(planes[6] + middle)
    fraction = np.float32(planes[6] + middle - origin)
    fixed, growing = np.float32(planes[7]), np.float32(planes[8])
    first_across, first_along = (
        np.float32(s_across - middle * depth_across),
        np.float32(s_along - middle * depth_along),
    )
    first_depth, tilt, recession = np.float32(depth), np.float32(depth_across), np.float32(depth_along)
    last, most = np.float32(count - 1), np.int32(0)
    for j in range(_whole_vectors(count)):
        steps = min(np.float32(np.int32(j)), last)
        magnification = ONE / (first_depth + steps * recession)
        shift = steps * first_along * magnification
        across, along = abs(first_across - shift * tilt), abs(first_along - shift * recession)
        base = HALF * magnification * (across + along)
        whole = np.floor(fraction + shift - base)
        edge = whole - (fraction + shift)
        first[j] = origin + np.int32(whole)
        shapes[0, j], shapes[1, j], shapes[2, j] = edge, HALF * magnification * abs(across - along), base
        gain = fixed + growing * magnification
        shapes[3, j] = gain * np.sqrt(across * across + along * along) / max(across, along)
        most = max(most, np.int32(base - edge))
    return int(most) + 1


@jit(fastmath=FAST, inline="always")
def _area_to(t: np.float32, top: np.float32, base: np.float32, bend: np.float32) -> np.float32:
    """Under a trapezoid of height 1, from its middle to t."""
    within = min(abs(t), base)
    on_ramp = max(within - top, ZERO)
    return np.copysign(within - on_ramp * on_ramp * bend, t)


@jit(fastmath=FAST, error_model="numpy")
def _four_entries(shapes: np.ndarray, count: int, tap: int, entries: np.ndarray) -> None:
    """Each pixel's entries from `tap` bins past its first, side by side."""
    for j in range(_whole_vectors(count)):
        edge, top, base, height = shapes[0, j] + np.float32(tap), shapes[1, j], shapes[2, j], shapes[3, j]
        bend = HALF / max(base - top, TINY)
        before = _area_to(edge, top, base, bend)
        for k in range(4):
            area = _area_to(edge + np.float32(k + 1), top, base, bend)
            entries[np.uintp(4 * j + k)], before = height * (area - before), area


@jit(inline="always")
def _workspace(like: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(RUN, np.uint32), np.empty((4, RUN), np.float32), np.empty(4 * RUN, like.dtype)


@jit(parallel=True, nogil=True)
def project(
    images: np.ndarray, turned: np.ndarray, planes: np.ndarray, out: np.ndarray, threads: int
) -> None:
    for thread in prange(threads):
        for view in range(thread, len(planes), threads):
            _project_view(images[turned[view]], planes[view], out[:, view])


@jit(fastmath=FAST)
def _project_view(images: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    (n, size, _), width = images.shape, out.shape[1]
    first, shapes, entries = _workspace(out)
    # Each bin has four sums of its own, so that a pixel's write does not overlap its neighbour's.
    sums, pixels = np.zeros(n * width * 4, out.dtype), images.reshape(-1)
    for i in range(size):
        for start in range(0, size, RUN):
            count = min(RUN, size - start)
            for tap in range(0, _shapes(planes, i, start, count, first, shapes), 4):
                _four_entries(shapes, count, tap, entries)
                for sample in range(n):
                    row, detector = (sample * size + i) * size + start, sample * width + tap
                    for phase in range(STRIDE):
                        for j in range(phase, count, STRIDE):
                            # numba checks the sign of every index that could be negative.
                            k, value = detector + first[np.uintp(j)], pixels[np.uintp(row + j)]
                            add_four(sums, 4 * k, entries, 4 * j, value, None)
    for sample in range(n):
        for k in range(width - 3):
            for tap in range(4):
                out[sample, k + tap] += sums[4 * (sample * width + k) + tap]


@jit(parallel=True, nogil=True)
def back_project(
    r: np.ndarray, turned: np.ndarray, planes: np.ndarray, out: np.ndarray, threads: int
) -> None:
    size = out.shape[2]
    for thread in prange(threads):
        for top in range(thread * ROWS, size, threads * ROWS):
            for start in range(0, size, RUN):
                for turn in range(2):
                    _back_project_tile(r, turned, turn, planes, top, start, out[turn])


@jit(fastmath=FAST)
def _back_project_tile(
    r: np.ndarray, turned: np.ndarray, turn: int, planes: np.ndarray, top: int, start: int, out: np.ndarray
) -> None:
    (n, size, _), width = out.shape, r.shape[2]
    rows, count = min(ROWS, size - top), min(RUN, size - start)
    first, shapes, entries = _workspace(out)
    sums, rays = np.zeros(n * rows * count * 4, out.dtype), r.reshape(-1)
    for view in range(len(planes)):
        if turned[view] != turn:
            continue
        of_view = planes[view]
        for i in range(rows):
            for tap in range(0, _shapes(of_view, top + i, start, count, first, shapes), 4):
                _four_entries(shapes, count, tap, entries)
                for sample in range(n):
                    row, detector = (sample * rows + i) * count, (sample * len(planes) + view) * width + tap
                    for j in range(count):
                        add_four(sums, 4 * (row + j), entries, 4 * j, rays, detector + first[j])
    for sample in range(n):
        for i in range(rows):
            for j in range(count):
                at = 4 * ((sample * rows + i) * count + j)
                out[sample, top + i, start + j] = sums[at] + sums[at + 1] + sums[at + 2] + sums[at + 3]
