"""A sinogram as a function of any angle and any place on the detector, and a fan's rays as parallel ones.

A fan's ray at the angle γ from the central one, in the view at θ, is the parallel ray of the view at θ − γ
that passes the axis at the source's distance times sin γ.
"""

import math

import numpy as np

WIDEST_GAP = 3
"""Views are interpolated across gaps of up to this many usual steps."""
FINEST_STEP = 1.0
"""Parallel views are made no closer than this many degrees."""


class Turn:
    def __init__(self, x: np.ndarray, degrees: np.ndarray, bridged: float = 0.0) -> None:
        """x is (views, bins). A gap between views may be `bridged` degrees wider than usual."""
        angles, views = np.unique(degrees % 360, return_index=True)
        self.angles = np.r_[angles[-1] - 360, angles, angles[0] + 360]
        self.x, self.views = x, np.r_[views[-1], views, views[0]]
        gaps = np.diff(self.angles)
        self.step = float(np.median(np.diff(np.unique(degrees))))
        self.covered = gaps <= bridged + WIDEST_GAP * self.step

    def at(self, degrees: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For angles and bins that broadcast. NaN where no view is near; past the detector, its end."""
        before, later = _between(degrees % 360, self.angles)
        left, right = _between(places, np.arange(self.x.shape[1]))
        first, second = (
            (1 - right) * self.x[view, left] + right * self.x[view, left + 1]
            for view in (self.views[before], self.views[before + 1])
        )
        return np.where(self.covered[before], (1 - later) * first + later * second, np.nan)


def ray_angles(offsets: np.ndarray, source: float | None) -> np.ndarray:
    """γ in degrees, for rays that lie these many bins from the central one."""
    return np.degrees(np.arctan(offsets / (source or math.inf)))


def as_parallel(
    x: np.ndarray, degrees: np.ndarray, center: float, source: float
) -> tuple[np.ndarray, np.ndarray]:
    """The whole parallel views that a fan's sinogram holds, about the same axis, and their angles."""
    turn = Turn(x, degrees)
    half = math.ceil(180 / max(turn.step, FINEST_STEP))  # so that each view has an exact opposite
    gamma = np.arcsin(np.clip((np.arange(x.shape[1]) - center) / source, -1, 1))
    offsets = np.clip(source * np.tan(gamma), -center, x.shape[1] - 1 - center)
    slants = ray_angles(offsets, source)
    # The first is the earliest that can be whole. Rounding must not put its outermost ray before the scan.
    wanted = degrees.min() - slants.min() + 1e-6 + np.arange(2 * half) * 180 / half
    views = turn.at(wanted[:, None] + slants, center + offsets)
    whole = np.isfinite(views).all(1)
    return views[whole], wanted[whole]


def _between(values: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of the point before each value, and the share of the way to the next."""
    place = np.interp(values, grid, np.arange(len(grid)))
    before = np.minimum(place.astype(int), len(grid) - 2)
    return before, place - before
