"""Where the rotation axis projects to on the detector.

`source` is a fan's distance from the axis in bins, or None for a parallel beam.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from proxlab.apps.reconstruct.defects import stripe_size
from proxlab.apps.reconstruct.mirror import EXACTLY, best_mirror, is_match, opposite_errors
from proxlab.apps.reconstruct.sketch import SHORT, STEPS, Sketch, is_cut_off, is_limited, spread
from proxlab.apps.reconstruct.turn import as_parallel
from proxlab.ops.arrays import evenly
from proxlab.solvers.tuning import walk_downhill

OPPOSITE = 1.5
"""Views within this many degrees of opposite are roughly mirror images."""
SNAP = 0.2
"""An axis found within this many bins of the detector's middle is taken to be there."""
FINE_CELLS, RESOLVED = 128, 0.2
"""Axes are compared on a sketch of this many bins, which tells them apart from this share of one."""
SEARCH_STEPS = 60
"""TV steps for each trial of a search. After fewer, the misfit is too ragged to place its lowest point."""
LIMITED_STEP = 3
"""In cells. On a limited arc the misfit changes so slowly with the axis that a search needs long steps."""
MOST_VIEWS = 360
"""Centres of mass are taken from no more views than this."""
REBINNINGS = 3
"""A fan's rays are made parallel about the last estimate of the axis, this many times at most."""
MOST_DOUBT = 0.02
"""Centres of mass are no guide if they leave the axis in doubt by this share of the detector."""
FAINT, PLAIN = 0.02, 0.1
"""The object reaches a bin that holds the first share of the mean view's peak, or the second in any view."""
CURVE_POINTS = 61
UNTOLD = "the detector's middle: the views cannot tell"


class Search(NamedTuple):
    """The error that an estimate has minimised, for a user to look at."""

    measure: str
    centers: np.ndarray
    errors: np.ndarray


class Axis(NamedTuple):
    center: float
    """In bins, counted from 0."""
    source: str
    doubt: float = 0.5
    """How many bins it may be off."""
    search: Search | None = None


def find_axis(x: Tensor, degrees: np.ndarray, source: float | None = None) -> Axis:
    """The axis that sinograms (slices, views, bins) share. Held-out views decide where estimates differ."""
    bins = x.shape[-1]
    found, is_short = estimates(x, degrees, source), is_limited(degrees, SHORT)
    if is_short and not found:
        return Axis((bins - 1) / 2, UNTOLD, bins)
    found = found or [_by_search(x, degrees, source)]
    axis, other = found[0], found[-1]
    if abs(other.center - axis.center) > RESOLVED * max(1, bins / FINE_CELLS):
        sketch = sketch_for_axes(x, degrees, source)
        if sketch.beats(sketch.error(degrees, other.center), sketch.error(degrees, axis.center)):
            axis = other
    middle = axis._replace(center=(bins - 1) / 2)
    distance, limited = abs(axis.center - middle.center), is_limited(degrees)
    if (axis.doubt if limited else distance) > 1:
        middle = middle._replace(source=UNTOLD)
    if distance <= min(max(SNAP, axis.doubt), 0.5):
        return middle
    if distance > axis.doubt:
        return axis
    if is_short:
        return middle
    sketch = sketch_for_axes(x, degrees, source)
    errors = sketch.error(degrees, axis.center), sketch.error(degrees, middle.center)
    return axis if (sketch.beats if limited else sketch.is_below)(*errors) else middle


def sketch_for_axes(x: Tensor, degrees: np.ndarray, source: float | None) -> Sketch:
    """A limited arc gets a coarser one: it takes many more steps, and tells little more on a fine one."""
    if is_limited(degrees):
        return Sketch(x, degrees, source=source, details=True)
    return Sketch(x, degrees, FINE_CELLS, source=source)


def estimates(x: Tensor, degrees: np.ndarray, source: float | None = None) -> list[Axis]:
    """The axis by centres of mass and by opposite views, where the scan allows each. The better is first."""
    mean, whole = x.mean(0).numpy(), not is_cut_off(x.mean(0))
    if source is None:
        return _parallel_estimates(mean, degrees, whole)
    center = (x.shape[-1] - 1) / 2
    for _ in range(REBINNINGS):
        found = _parallel_estimates(*as_parallel(mean, degrees, center, source), whole)
        if not found or abs(found[0].center - center) < 1:
            break
        center = found[0].center
    return found


def _parallel_estimates(x: np.ndarray, degrees: np.ndarray, whole: bool) -> list[Axis]:
    """`whole` says that every view sees all of the object."""
    if len(degrees) < 2:
        return []
    bins, found = x.shape[1], []
    if whole and len(degrees) > 3:
        axis = _by_mass(x, degrees)
        # Where the moments of a limited arc are in doubt, a search has nothing more to go by.
        if is_limited(degrees) or (0 <= axis.center <= bins - 1 and axis.doubt < max(2, MOST_DOUBT * bins)):
            found.append(axis._replace(center=float(np.clip(axis.center, 0, bins - 1))))
    errors, miss, pairs = opposite_errors(x, degrees)
    center, tried = best_mirror(errors), np.flatnonzero(np.isfinite(errors))
    if miss <= OPPOSITE and is_match(errors, pairs):
        near = evenly(tried[np.abs(tried / 2 - center) <= _curve_reach(bins)], CURVE_POINTS)
        mirror = Axis(center, "from opposite views", SNAP, Search("mirror error", near / 2, errors[near]))
        # An uneven background pulls the centres of mass, but hardly moves a match of opposite views. So the
        # match leads if it is exact, or differs by more than its miss can shift a point on the image's rim.
        excused = 0.5 + math.radians(miss) * bins / 2
        leads = miss <= EXACTLY or any(abs(other.center - center) > excused for other in found)
        found.insert(0 if leads else len(found), mirror)
    return found


def _curve_reach(bins: int) -> float:
    """How many bins a `Search` shows on either side of its axis."""
    return bins / 20 + 2


def shadow_of(x: np.ndarray, margin: int | None = None) -> np.ndarray:
    """The sinogram with only the bins that the object reaches. A faint background would pull like mass."""
    bins, size = np.arange(x.shape[1]), np.abs(x)
    seen = bins[(np.abs(x.mean(0)) >= FAINT * size.mean(0).max()) | (size.max(0) >= PLAIN * size.max())]
    margin = x.shape[1] // 50 + 2 if margin is None else margin
    inside = (bins >= seen.min() - margin) & (bins <= seen.max() + margin)
    return (x - (x[:, ~inside].mean() if (~inside).any() else 0)) * inside


def _by_mass(x: np.ndarray, degrees: np.ndarray) -> Axis:
    """Each view's centre of mass lies at center + a·cosθ + b·sinθ. The doubt is three standard errors."""
    views = spread(degrees, MOST_VIEWS)
    x, angles, bins = shadow_of(x[views].astype(float)), np.radians(degrees[views]), np.arange(x.shape[1])
    with np.errstate(all="ignore"):
        centres = np.nan_to_num(x @ bins / x.sum(1), nan=-1, posinf=-1, neginf=-1)
    design = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], 1)
    solve = np.linalg.pinv(design)
    scatter = np.linalg.norm(centres - design @ (solve @ centres)) / math.sqrt(len(x) - 3)
    center, profile, leverage = float(solve[0] @ centres), x.mean(0), np.linalg.norm(solve[0])
    # Stripes pull every view alike, so the scatter does not show them.
    shadow = np.flatnonzero(profile)
    pull = stripe_size(profile[shadow]) * np.linalg.norm(shadow - center) / max(abs(profile.sum()), 1e-30)
    doubt = 3 * math.hypot(scatter * leverage, pull)
    if is_limited(degrees):
        # Nor does it show beam hardening and drift, which a short piece of a sinusoid follows. They move
        # about as much mass within a view as they add to it, and no number of views averages them away.
        masses = x.sum(1)
        moved = masses.std() / max(abs(masses.mean()), 1e-30) * len(shadow) / 2
        doubt += moved * np.abs(solve[0]).sum()

    centers = center + np.linspace(-1, 1, CURVE_POINTS) * _curve_reach(len(bins))
    errors = np.hypot(scatter, (centers - center) / (leverage * math.sqrt(len(x) - 3)))
    search = Search("scatter of the centres of mass", centers, errors)
    return Axis(center, "from the views' centres of mass", doubt, search)


def _by_search(x: Tensor, degrees: np.ndarray, source: float | None) -> Axis:
    """For an arc with no opposite views: walk downhill on a coarse sketch, then on a finer one.

    The search follows the misfit of a non-negative image, which moves less from trial to trial than the
    error on a few held-out views does.
    """
    bins, limited = x.shape[-1], is_limited(degrees)
    sketch_of = partial(Sketch, x, degrees, steps=STEPS if limited else SEARCH_STEPS, source=source)
    coarse = sketch_of(details=limited)
    # The arc's two ends may be far from opposite, so their mirror axis is only a guess.
    mirror = best_mirror(opposite_errors(x.mean(0).numpy(), degrees)[0])
    guess = float(np.clip(mirror, bins / 4, 3 * bins / 4))
    center = min([coarse.middle, guess], key=partial(coarse.error, degrees))
    finer = [sketch_of(FINE_CELLS)] if bins > FINE_CELLS and not limited else []
    misfits: dict[float, float] = {}
    for sketch in coarse, *finer:
        misfits.clear()
        step = sketch.factor * (LIMITED_STEP if limited else 0.5)

        def error(steps: int, sketch: Sketch = sketch, start: float = center, step: float = step) -> float:
            trial = start + steps * step
            misfits[trial] = sketch.misfit(degrees, trial, negative=sketch.is_details)
            return misfits[trial] ** 2

        center += walk_downhill(error, reach=12 if sketch is coarse else 2) * step
    search = Search("misfit", *np.array(sorted(misfits.items())).T)
    return Axis(float(np.clip(center, 0, bins - 1)), "from the smallest misfit", bins, search)
