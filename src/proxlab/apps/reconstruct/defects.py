"""Values that measure the detector or the shutter, not the object.

Sinograms here are (views, bins), with the views in the order of their angles. Each search gives a mask.
A zinger is a spike from a stray photon, and a view's mass is the sum of its line integrals.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from proxlab.ops.arrays import in_parts

SAMPLED_VIEWS, FEWEST_VIEWS = 128, 6
"""A column's behaviour is read from about this many views, and at least from this many."""
NEIGHBOURS = 8
"""A value is compared with this many bins on either side."""
STUCK = 0.02
"""A stuck column changes from view to view by less than this multiple of its neighbours' noise."""
CLIFF = 8.0
"""The step beside a stuck column is this many times the next steps."""
GROSS = 0.3
"""A column that is off by this share of the sinogram's range in most views is dead, however it changes."""
ON_AXIS = 2
"""Within this many bins of the axis, a column that stands out may be a wire."""
SIGMAS, FAINTEST_ZINGER = 8.0, 0.05
"""A zinger stands out by this many times its surroundings' roughness, and by this share of the range."""
FLICKER = 0.03
"""A wire's column jumps from view to view by less than this share of its height, beyond the noise."""
WIDE = 3
"""A second search compares bins this far apart. It finds zingers up to twice as wide, if they are GROSS."""
PARTS = 6
"""A column may die during the scan, so this many parts of the scan are also searched on their own."""
FOURTH_DIFFERENCE = 0.6745 * 70**0.5
"""The median size of a fourth difference of white noise, over the noise's spread."""
IN_CACHE = 32
"""This many views are filtered at a time, so that they stay in the processor's cache."""
BLOCKED = 0.5
"""A blocked view's mass is off by over this share of the usual mass."""


def running_median(values: np.ndarray, reach: int) -> np.ndarray:
    """Along the last axis, over `reach` entries on either side, mirrored at the ends."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(reach, reach)], "reflect")
    windows = sliding_window_view(padded, 2 * reach + 1, axis=-1)
    return np.partition(windows, reach, axis=-1)[..., reach]


def dead_columns(x: np.ndarray, axis: float) -> np.ndarray:
    """The bins that do not follow their neighbours: (bins,). `axis` is the bin of the rotation axis."""
    x = sampled(x)
    if len(x) < FEWEST_VIEWS:
        return np.zeros(x.shape[1], bool)
    dead = _far_off(x, axis) | _stuck(x)
    # Over a short arc, an edge of the object can show either sign of a dead column, but not both.
    for part in np.array_split(x, min(PARTS, len(x) // FEWEST_VIEWS)):
        if (stuck := _stuck(part) & ~dead).any():
            dead |= stuck & _far_off(part, axis)
    return dead


def _far_off(x: np.ndarray, axis: float) -> np.ndarray:
    expected = running_median(x, 3)
    distance = np.median(np.abs(x - expected), 0)
    noise = running_median(np.median(np.abs(np.diff(x, axis=0)), 0), NEIGHBOURS)
    far = distance > GROSS * np.median(np.ptp(expected, axis=1)) + SIGMAS * noise
    # Two real things stay in their bins and rise above the next ones: a wire on the axis, and the wall
    # of a tube around it. The wall is told by its tail towards the axis.
    profile = np.pad(np.median(x, 0), 3, "edge")
    has_tail = np.abs(profile[6:] - profile[:-6]) > GROSS * distance
    # A wire is steady. A column that counts next to nothing flickers, on the axis as anywhere.
    flicker = np.median(np.abs(np.diff(x, 2, axis=0)), 0)
    bins = np.arange(x.shape[1])
    is_wire = (np.abs(bins - axis) <= ON_AXIS) & (flicker <= 2 * SIGMAS * noise + FLICKER * distance)
    # And the last few bins are lower than the next ones wherever a strip of air is left there.
    is_inner = (bins >= 3) & (bins < len(bins) - 3)
    return far & np.where(np.median(x - expected, 0) < 0, is_inner, ~(has_tail | is_wire))


def _stuck(x: np.ndarray) -> np.ndarray:
    """Runs of columns that keep one value among noisy ones."""
    bins = x.shape[1]
    changes = np.sort(np.abs(np.diff(x, axis=0)), 0)
    noise, largest = changes[len(changes) // 4], changes[len(changes) * 4 // 5]
    stuck = np.zeros(bins, bool)
    for first, end in _runs(largest <= STUCK * np.median(noise)):
        outwards = [np.arange(bins)[:first][::-1][:4], np.arange(bins)[end:][:4]]
        sides = [side for side in outwards if len(side) == 4]
        if not sides or end - first > bins // 10:
            continue
        stuck[first:end] = largest[first:end].max() < STUCK * min(noise[side[0]] for side in sides)
        if len(sides) == 1:
            # At the detector's end it may be noiseless air. That gives way to a slope, a fault to a cliff.
            steps = np.median(np.abs(np.diff(x[:, [first, *sides[0]]])), 0)
            stuck[first:end] &= steps[0] > CLIFF * steps[1:].max()
    return stuck


def zingers(x: np.ndarray, step: float, stride: int) -> np.ndarray:
    """Spikes of up to 2·stride bins that one view alone shows. `step` is the views' spacing in radians."""
    spikes = np.vstack([x[part] - _median_of_five(x[part], stride) for part in in_parts(len(x), IN_CACHE)])
    extent = np.median(np.ptp(sampled(x) - sampled(spikes), axis=1))
    floor = max((FAINTEST_ZINGER if stride == 1 else GROSS) * extent, SIGMAS * np.abs(sampled(spikes)).mean())
    found = np.zeros(x.shape, bool)
    views, bins = np.unravel_index(np.flatnonzero(np.abs(spikes) > floor), x.shape)
    if len(views) == 0 or len(x) < 3:
        return found

    def around(values: np.ndarray, reach: int) -> np.ndarray:
        """For each spike, its own view and those before and after: (spikes, 3, 2·reach + 1)."""
        rows = _mirrored(views[:, None] + np.arange(-1, 2), len(x))
        columns = _mirrored(bins[:, None] + np.arange(-reach, reach + 1), x.shape[1])
        return values[rows[:, :, None], columns[:, None]]

    height, sign = np.abs(spikes[views, bins]), np.sign(spikes[views, bins])
    # Second differences of white noise have √6 times its spread.
    roughness = np.sqrt(np.mean(np.diff(around(x, NEIGHBOURS)[:, [0, 2]], 2) ** 2, 2) / 6).min(1)
    # A thin wire is a spike too, but the views on both sides show it within the distance that it can move.
    travel = min(int(step * x.shape[1] / 2) + 2, x.shape[1] // 4)
    echoes = (sign[:, None, None] * around(spikes, travel)).max(2)[:, [0, 2]].min(1)
    # A thin wall is a spike only when seen edge on, but it adds no mass: none nearby, and none to the view.
    nearby = around(x, 3 * travel) @ np.hanning(6 * travel + 1)
    adds_nearby = sign * (nearby[:, 1] - (nearby[:, 0] + nearby[:, 2]) / 2) > height / 2
    mass = x.sum(1, dtype=float)
    surplus = mass - running_median(mass, min(3, len(x) - 1))
    too_faint_to_weigh = height < SIGMAS / 2 * np.abs(surplus).mean()
    # A stray photon adds counts, so its spike points down. A faint one that points up is the object's.
    is_likely = (sign < 0) | (height > GROSS * extent)
    if stride > 1:  # an object has wide gaps too, but none that is deeper than its whole shadow
        is_likely = (sign < 0) & (height > extent)
    adds_to_view = np.where(too_faint_to_weigh, is_likely, np.abs(surplus[views]) > stride * height / 2)
    found[views, bins] = (height > SIGMAS * roughness) & (echoes < height / 3) & adds_nearby & adds_to_view
    return found


def blocked_views(x: np.ndarray, contrast: float, level: np.ndarray | float = 0.0) -> np.ndarray:
    """Runs of views whose mass leaps away from the others': (views,). `level` is the air taken out of x.

    An object wider than the detector changes its mass too, but gradually.
    """
    mass = x.mean(1, dtype=float)
    # A shutter over one half passes for a tilt, whose removal restores the mass but leaves large values.
    size = np.abs(x).mean(1)
    oddness = np.maximum(np.abs(mass - np.median(mass)), size - np.median(size))
    # Behind a shutter the logarithm of a few counts is all noise, and its margins give any level.
    roughness = np.median(np.abs(np.diff(sampled(x.T).T, 2)), 1)
    oddness += np.maximum(roughness - 2 * np.median(roughness), 0)
    oddness += (roughness > 4 * np.median(roughness)) * np.abs(level - np.median(level))
    limit = BLOCKED * max(np.median(size), contrast / 4)
    leaps = np.abs(np.diff(oddness, prepend=oddness[0], append=oddness[-1]))
    blocked = np.zeros(len(x), bool)
    for first, end in _runs(oddness > limit):
        blocked[first:end] = max(leaps[first], leaps[end]) > max(limit / 2, 10 * np.median(leaps))
    return blocked


def stripe_size(profile: np.ndarray) -> float:
    """The spread of the offsets that columns keep in every view, from the roughness of the mean view."""
    return float(np.median(np.abs(np.diff(profile, 4))) / FOURTH_DIFFERENCE) if len(profile) > 4 else 0.0


def _median_of_five(x: np.ndarray, stride: int = 1) -> np.ndarray:
    """`running_median(x, 2)` over every stride-th bin, by comparisons: many times faster than sorting."""
    padded = np.pad(x, [(0, 0), (2 * stride, 2 * stride)], "reflect")
    a, b, middle, c, d = (padded[:, k * stride : k * stride + x.shape[1]] for k in range(5))
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.clip(middle, np.minimum(low, high), np.maximum(low, high))


def sampled(x: np.ndarray) -> np.ndarray:
    return x[:: max(1, len(x) // SAMPLED_VIEWS)]


def _mirrored(index: np.ndarray, length: int) -> np.ndarray:
    return length - 1 - np.abs(length - 1 - np.abs(index))


def _runs(mask: np.ndarray) -> np.ndarray:
    """The first index of each run of True, and the index after its last: (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
