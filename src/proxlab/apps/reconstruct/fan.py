"""Telling a fan beam from a parallel one, by the rays that a scan of over 180° measures twice.

In a fan, the ray at the angle γ from the central one comes back 180° + 2γ later, at −γ. Parallel rays
all have γ = 0. Two rays along one line are called twins here.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from proxlab.apps.reconstruct.axis import by_mirror
from proxlab.apps.reconstruct.sketch import CLEARLY, in_cells, spread

HALF_ANGLES = np.geomspace(1, 40, 14)
"""The fans that are tried: degrees from the central ray to the detector's end."""
CELLS, MOST_VIEWS = 128, 360
FEWEST_RAYS = 100
"""A fan is judged only if this many rays have a twin."""
AVERAGED = 6.0
"""Views are averaged over this many degrees."""


def fan_angle(x: np.ndarray, degrees: np.ndarray) -> float | None:
    """The whole angle of the fan that makes twin rays agree clearly better than a parallel beam does."""
    if np.ptp(degrees) <= 180:
        return None
    x = in_cells(x, CELLS)
    center, _ = by_mirror(x, degrees)
    # Noise would hide a faint object's disagreement, so neighbouring views and cells are averaged.
    order = np.argsort(degrees, kind="stable")
    window = max(1, int(AVERAGED * len(degrees) / np.ptp(degrees)))
    x, degrees = (sliding_window_view(each[order], window, 0).mean(-1) for each in (x, degrees))
    x, center = (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 4, center - 1
    views = spread(degrees, MOST_VIEWS)
    offsets = np.arange(0.5, min(center, x.shape[1] - 1 - center))
    turn = _Turn(degrees[views], _columns(x[views], center - offsets))
    rays = _columns(x[views], center + offsets)

    def disagreement(half_angle: float) -> np.ndarray:
        gamma = np.degrees(np.arctan(offsets / (x.shape[1] / 2) * math.tan(math.radians(half_angle))))
        differences = rays - turn.at(degrees[views, None] + 180 + 2 * gamma)
        # What a column shows all the way round is a stripe or a tilt. A shorter arc's mean is NaN.
        return (differences - np.nan_to_num(differences.mean(0))) ** 2

    parallel = disagreement(0)
    floor = 1e-6 * np.mean(x**2)  # without noise, a round object agrees to rounding error with any fan
    # Twins must also agree better than two views at random, whose squared difference is twice the variance.
    variance = rays.var(0).mean()
    best, best_ratio = None, CLEARLY**2
    for half_angle in np.r_[HALF_ANGLES, -HALF_ANGLES]:  # the sign is the sense of rotation
        fan = disagreement(half_angle)
        shared = np.isfinite(fan + parallel)
        if shared.sum() >= FEWEST_RAYS:
            error = fan[shared].mean()
            ratio = (error + floor) / (parallel[shared].mean() + floor)
            if ratio < best_ratio and error < variance:
                best, best_ratio = 2 * abs(float(half_angle)), ratio
    return best


def _columns(x: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(positions, np.arange(x.shape[1]), view) for view in x])


class _Turn:
    """Views as a function of any angle, which is NaN where none is near."""

    def __init__(self, degrees: np.ndarray, x: np.ndarray) -> None:
        widest = AVERAGED + 3 * np.median(np.diff(degrees))
        angles, first = np.unique(degrees % 360, return_index=True)
        self.angles = np.r_[angles[-1] - 360, angles, angles[0] + 360]
        self.x = x[np.r_[first[-1], first, first[0]]]
        self.covered = np.diff(self.angles) <= widest

    def at(self, degrees: np.ndarray) -> np.ndarray:
        """For one angle a ray, (views, columns)."""
        place = np.interp(degrees % 360, self.angles, np.arange(len(self.angles)))
        before, columns = np.minimum(place.astype(int), len(self.angles) - 2), np.arange(self.x.shape[1])
        share = place - before
        values = (1 - share) * self.x[before, columns] + share * self.x[before + 1, columns]
        return np.where(self.covered[before], values, np.nan)
