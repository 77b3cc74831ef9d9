"""Where the rotation axis projects to on the detector."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from proxlab.apps.reconstruct.defects import stripe_size
from proxlab.apps.reconstruct.sketch import Sketch, is_cut_off
from proxlab.solvers.tuning import walk_downhill

OPPOSITE, EXACTLY = 1.5, 0.05
"""Views within this many degrees of opposite are mirror images, roughly or exactly."""
MOST_PAIRS = 64
LEAST_OVERLAP = 0.08
"""Mirror images are compared on at least this share of the detector."""
SNAP = 0.2
"""An axis found within this many bins of the detector's middle is taken to be there."""
FINE_CELLS = 128
"""Axes are compared on a sketch of this many bins."""


class Axis(NamedTuple):
    center: float
    """In bins, counted from 0."""
    source: str
    doubt: float = 0.5
    """How many bins it may be off."""


def find_axis(x: Tensor, degrees: np.ndarray) -> Axis:
    """The axis that sinograms (slices, views, bins) share. Held-out views decide where estimates differ."""
    bins = x.shape[-1]
    found = estimates(x, degrees) or [_by_search(x, degrees)]
    axis, other = found[0], found[-1]
    if abs(other.center - axis.center) > max(SNAP, bins / 1000):
        sketch = Sketch(x, degrees, FINE_CELLS)
        if sketch.beats(sketch.error(degrees, other.center), sketch.error(degrees, axis.center)):
            axis = other
    middle = (bins - 1) / 2
    distance = abs(axis.center - middle)
    if distance <= min(max(SNAP, axis.doubt), 0.5):
        return axis._replace(center=middle)
    if distance <= axis.doubt:
        sketch = Sketch(x, degrees)
        if not sketch.is_below(sketch.error(degrees, axis.center), sketch.error(degrees, middle)):
            return axis._replace(center=middle)
    return axis


def estimates(x: Tensor, degrees: np.ndarray) -> list[Axis]:
    """The axis by centres of mass and by opposite views, where the scan allows each. The better is first."""
    mean, bins = x.mean(0).double(), x.shape[-1]
    found = []
    if not is_cut_off(mean) and len(degrees) > 3:
        axis = _by_mass(mean.numpy(), np.radians(degrees))
        if 0 <= axis.center <= bins - 1 and axis.doubt < max(2, bins / 50):
            found.append(axis)
    center, miss = by_mirror(mean.numpy(), degrees)
    if miss <= OPPOSITE:
        # An uneven background pulls the centres of mass, but hardly moves the match of two true opposites.
        found.insert(0 if miss <= EXACTLY else len(found), Axis(center, "from opposite views", SNAP))
    return found


def shadow_of(x: np.ndarray, margin: int | None = None) -> np.ndarray:
    """The sinogram with only the bins that the object reaches. A faint background would pull like mass."""
    bins, size = np.arange(x.shape[1]), np.abs(x)
    # A bin is reached if it holds a little in the mean view, or more in any one.
    seen = bins[(np.abs(x.mean(0)) >= 0.02 * size.mean(0).max()) | (size.max(0) >= 0.1 * size.max())]
    margin = x.shape[1] // 50 + 2 if margin is None else margin
    inside = (bins >= seen.min() - margin) & (bins <= seen.max() + margin)
    return (x - (x[:, ~inside].mean() if (~inside).any() else 0)) * inside


def _by_mass(x: np.ndarray, angles: np.ndarray) -> Axis:
    """Each view's centre of mass lies at center + a·cosθ + b·sinθ. The doubt is three standard errors."""
    x = shadow_of(x)
    with np.errstate(all="ignore"):
        centres = np.nan_to_num(x @ np.arange(x.shape[1]) / x.sum(1), nan=-1, posinf=-1, neginf=-1)
    design = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], 1)
    solve = np.linalg.pinv(design)
    scatter = np.linalg.norm(centres - design @ (solve @ centres)) / math.sqrt(len(x) - 3)
    center, profile = float(solve[0] @ centres), x.mean(0)
    # Stripes pull every view alike, so the scatter does not show them.
    shadow = np.flatnonzero(profile)
    pull = stripe_size(profile[shadow]) * np.linalg.norm(shadow - center) / max(abs(profile.sum()), 1e-30)
    doubt = 3 * math.hypot(scatter * np.linalg.norm(solve[0]), pull)
    return Axis(center, "from the views' centres of mass", doubt)


def by_mirror(x: np.ndarray, degrees: np.ndarray) -> tuple[float, float]:
    """The axis about which the most nearly opposite views mirror each other, and their miss of 180°."""
    turn = degrees % 360
    order = turn.argsort()
    after = np.searchsorted(turn[order], (turn + 180) % 360)
    partner = order[np.stack([after % len(turn), after - 1])]
    miss = np.abs((turn[partner] - turn) % 360 - 180)
    side, views = np.nonzero(miss <= miss.min() + EXACTLY)
    pairs = slice(None, None, math.ceil(len(views) / MOST_PAIRS))
    errors = mirror_errors(x[views[pairs]], x[partner[side, views][pairs]])
    k = int(errors.argmin())
    # A parabola through the smallest error and its neighbours places the axis between bins.
    left, at, right = errors[k - 1 : k + 2]
    is_dip = at < min(left, right) and math.isfinite(left + right)
    shift = (left - right) / (2 * (left - 2 * at + right)) if is_dip else 0
    return float(k + shift) / 2, float(miss.min())


def mirror_errors(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Entry k is how far the views a are from b mirrored about bin k/2: 0 if equal, 1 if unrelated.

    The error is relative to the variance of the bins that overlap, or air against air would always win.
    """
    bins = a.shape[1]

    def convolved(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Entry k sums one[i]·other[k − i] over i and over the views."""
        spectra = np.fft.rfft(one.astype(float), 2 * bins) * np.fft.rfft(other.astype(float), 2 * bins)
        return np.fft.irfft(spectra.sum(0))[:-1]

    ones = np.ones_like(a)
    count, squares = convolved(ones, ones), convolved(a * a + b * b, ones)
    variance = squares - convolved(a + b, ones) ** 2 / (2 * count)
    tiny = 1e-4 * variance.max() + 1e-300
    errors = (squares - 2 * convolved(a, b) + tiny) / (variance + tiny)
    return np.where(count > len(a) * max(LEAST_OVERLAP * bins, 3.5), errors, np.inf)


def _by_search(x: Tensor, degrees: np.ndarray) -> Axis:
    """For an arc with no opposite views: walk downhill on a coarse sketch, then on a finer one.

    The search follows the misfit of a non-negative image, which moves less from trial to trial than the
    error on a few held-out views does.
    """
    bins, coarse = x.shape[-1], Sketch(x, degrees)
    # The arc's two ends may be far from opposite, so their mirror axis is only a guess.
    guess = float(np.clip(by_mirror(x.mean(0).numpy(), degrees)[0], bins / 4, 3 * bins / 4))
    center = min([coarse.middle, guess], key=partial(coarse.error, degrees))
    finer = [Sketch(x, degrees, FINE_CELLS)] if bins > FINE_CELLS else []
    for sketch in coarse, *finer:

        def error(steps: int, sketch: Sketch = sketch, start: float = center) -> float:
            return sketch.misfit(degrees, start + steps * sketch.factor / 2, negative=False) ** 2

        center += walk_downhill(error, reach=12 if sketch is coarse else 2) * sketch.factor / 2
    return Axis(float(np.clip(center, 0, bins - 1)), "from the smallest misfit", bins / 16)
