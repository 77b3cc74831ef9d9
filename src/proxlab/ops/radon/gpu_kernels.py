"""The strip projector in Triton. Both directions gather, so they need no atomics and repeat exactly.

A program sums one part of the work for BLOCK rays or pixels, and for a group of LANES samples. The samples of
a group are innermost in memory, so they share one load and one computation of each entry.
Positions on the detector are in bins from the axis. Only the kind of beam is compiled in.
"""

# Triton would read annotations as types to compile for.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs

import triton
import triton.language as tl

kernel = triton.jit(do_not_specialize=["n", "size", "views", "bins", "taps", "share"])


@triton.jit
def _shadow(x, y, cos, sin, bin_width, vergence, gain, FAN: tl.constexpr):
    """Where the trapezoid of the pixel at (x, y) starts, its two widths, and its height.

    `gain` is `Strips.depth_weighted`, as 0 or 1.
    """
    middle, magnification, slope = x * cos + y * sin, 1.0, 0.0
    if FAN:  # else the shape is the same for all pixels, and the compiler lifts it out of the loops
        magnification = 1 / (1 + (y * cos - x * sin) * vergence)
        middle = middle * magnification
        slope = middle * vergence
    scale = magnification * (1 / bin_width)
    across, along = tl.abs(cos + slope * sin) * scale, tl.abs(sin - slope * cos) * scale
    wide, narrow = tl.maximum(across, along), tl.minimum(across, along)
    left = middle * (1 / bin_width) - (wide + narrow) * 0.5
    height = tl.sqrt(wide * wide + narrow * narrow) / wide
    return left, wide, narrow, height * (1 + gain * (magnification - 1))


@triton.jit
def _area_before(t, wide, narrow):
    """Of a trapezoid of height 1 on [0, wide + narrow], with ramps `narrow` long."""
    rising = tl.minimum(tl.maximum(t, 0.0), narrow)
    falling = tl.minimum(tl.maximum(t - wide, 0.0), narrow)
    level = tl.minimum(tl.maximum(t, narrow), wide) - narrow
    return (rising - falling) * (rising + falling) * (0.5 / (narrow + 1e-12)) + level + falling


@triton.jit
def _crossing(edge, cos, sin, vergence, turned):
    """The ray that ends at `edge` crosses the row at r, both in pixels, at offset + r·slope."""
    by_x, by_y = cos + edge * vergence * sin, sin - edge * vergence * cos
    along = tl.where(turned, by_x, by_y)
    return edge / along, -tl.where(turned, by_y, by_x) / along


@triton.jit
def _store(out, total, item, items, n, LANES: tl.constexpr):
    """`out` is (parts, n, items)."""
    sample = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :]
    row = tl.program_id(2).to(tl.int64) * n + sample
    tl.store(out + row * items + item, total, (item < items) & (sample < n))


@kernel
def project(
    images, out, directions, n, size, views, bins, taps, share, bin_width, center, vergence, gain,
    BLOCK: tl.constexpr, LANES: tl.constexpr, FAN: tl.constexpr,
):  # fmt: skip
    """Each ray walks over `share` rows. `images` is (groups, 2, size, size, LANES), the second transposed."""
    rays = views.to(tl.int64) * bins
    ray = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    view = tl.minimum(ray // bins, views - 1)
    cos, sin = tl.load(directions + view), tl.load(directions + views + view)
    edge = (ray % bins).to(tl.float32) - (center + 0.5)
    # A ray that runs along the rows walks over the transposed image instead.
    tilt = (edge + 0.5) * bin_width * vergence
    turned = tl.abs(cos + tilt * sin) > tl.abs(sin - tilt * cos)
    offset_a, slope_a = _crossing(edge * bin_width, cos, sin, vergence, turned)
    offset_b, slope_b = _crossing((edge + 1) * bin_width, cos, sin, vergence, turned)
    # Pixels this far beside the strip touch it. The last term covers taking a pixel's rays to be parallel.
    reach = (1 + tl.maximum(tl.abs(slope_a), tl.abs(slope_b))) * 0.5 + taps * bin_width * vergence
    half = (size - 1) * 0.5
    widest = tl.abs(offset_a - offset_b) + tl.abs(slope_a - slope_b) * half + 2 * reach
    touched = tl.minimum(tl.max(tl.ceil(widest)), size).to(tl.int32)

    image = (tl.program_id(1).to(tl.int64) * 2 + turned.to(tl.int64)) * size
    total = tl.zeros((BLOCK, LANES), tl.float32)
    top = tl.program_id(2) * share
    for i in range(top, tl.minimum(top + share, size)):
        r = i - half
        start = tl.minimum(offset_a + r * slope_a, offset_b + r * slope_b) - reach + half
        first = tl.minimum(tl.maximum(tl.floor(start) + 1, 0.0), size).to(tl.int32)
        row = images + (image + i) * size * LANES + tl.arange(0, LANES)[None, :]
        for step in range(touched):
            j = first + step
            values = tl.load(row + j * LANES, j < size, 0.0)
            c = tl.minimum(j, size - 1) - half
            x, y = tl.where(turned, c, r), tl.where(turned, r, c)
            left, wide, narrow, height = _shadow(x, y, cos, sin, bin_width, vergence, gain, FAN)
            area = _area_before(edge + 1 - left, wide, narrow) - _area_before(edge - left, wide, narrow)
            total += height * area * values
    _store(out, total, ray, rays, n, LANES)


@kernel
def back_project(
    sinograms, out, directions, n, size, views, bins, taps, share, bin_width, center, vergence, gain,
    BLOCK: tl.constexpr, LANES: tl.constexpr, FAN: tl.constexpr,
):  # fmt: skip
    """Each pixel gathers from `share` views. `sinograms` is (groups, views, bins, LANES)."""
    pixel = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    half = (size - 1) * 0.5
    x, y = tl.minimum(pixel // size, size - 1).to(tl.float32) - half, (pixel % size).to(tl.float32) - half
    total = tl.zeros((BLOCK, LANES), tl.float32)
    top = tl.program_id(2) * share
    for view in range(top, tl.minimum(top + share, views)):
        cos, sin = tl.load(directions + view), tl.load(directions + views + view)
        left, wide, narrow, height = _shadow(x, y, cos, sin, bin_width, vergence, gain, FAN)
        first = tl.floor(left + (center + 0.5)).to(tl.int32)
        row = sinograms + (tl.program_id(1).to(tl.int64) * views + view) * bins * LANES
        before = tl.zeros((BLOCK, 1), tl.float32)
        for tap in range(taps):
            k = first + tap
            values = tl.load(row + k * LANES + tl.arange(0, LANES)[None, :], (k >= 0) & (k < bins), 0.0)
            area = _area_before(k - (center + 0.5) + 1 - left, wide, narrow)
            total += height * (area - before) * values
            before = area
    _store(out, total, pixel, size.to(tl.int64) * size, n, LANES)
