"""Faint tubes around the axis, which would pass for stripes.

No bin of such a tube's shadow stands out from the stripes. But the whole shadow does, since its shape is
known: a peak at each wall, on both sides of the axis, with a long tail inwards.
"""

from itertools import product

import numpy as np

from proxlab.apps.reconstruct.defects import running_median
from proxlab.apps.reconstruct.steady import TINY, Steady, running_mean, second_difference
from proxlab.apps.reconstruct.stripes import (
    FREEDOM,
    Variances,
    learned_variances,
    stripes_of,
    usual_variances,
)

WALLS = (3, 5, 8, np.inf)
"""The thicknesses that are tried, in bins. The last makes a solid cylinder."""
APART = 8
"""No tube is sought within this many bins of another, or of a strong edge."""
STEP, TAIL = 0.5, 24
"""In bins: the spacing of the radii that are tried, and how much of the tail the search looks at."""
MOST_TUBES = 3
SIGMAS = 4.5
"""A tube counts if its contrast is this many times its error. Chance gives about 3 among all the radii."""
BY_CHANCE = 3.0
"""Taking out a true tube may leave stripes that are this much less likely."""
STRONG_STRIPE, STRONG_EDGE = 4.0, 8.0
"""In sizes of the usual stripes. Anything stronger needs no search to be recognised."""
PEERS = 128
"""A radius is ranked against this many on either side, since the stripes' size varies over the detector."""


def without_tubes(steady: Steady) -> Steady:
    if np.isnan(steady.axis):
        return steady
    usual = usual_variances(steady)
    learned = learned_variances(steady, usual)
    is_stripe = learned.offsets(steady.curvature) ** 2 > STRONG_STRIPE**2 * usual.stripe
    is_edge = running_mean(learned.object - usual.object > STRONG_EDGE**2 * usual.stripe, APART) > 0
    variances = Variances(*np.where([is_stripe, is_edge], learned, usual))

    def likeness(curvature: np.ndarray) -> np.ndarray:
        """Its product with a shadow is how alike the two are, in units of their errors."""
        return variances.offsets(curvature) / variances.stripe

    def unlikelihood(steady: Steady) -> float:
        """Of the stripes that are left to explain, by Student's t."""
        return float(np.log1p(stripes_of(steady) ** 2 / (FREEDOM * usual.stripe)).sum())

    bins = len(steady.curvature)
    radii = np.arange(0, max(steady.axis, bins - steady.axis), STEP)
    is_free = (_folded(is_edge, steady.axis, radii) == 0) & (radii > min(WALLS))
    for _ in range(MOST_TUBES):
        if not is_free.any():
            break
        measured = likeness(steady.curvature)
        guess = radii[np.argmax(is_free * _ranks(_folded(measured, steady.axis, radii)))]
        is_free &= np.abs(radii - guess) > APART
        tried = product((guess - STEP, guess, guess + STEP), WALLS)
        shadows = np.stack([_disc(bins, steady.axis, r) - _disc(bins, steady.axis, r - w) for r, w in tried])
        curvatures = second_difference(shadows)
        precisions = np.sum(shadows * [likeness(each) for each in curvatures], 1).clip(min=TINY)
        contrasts = shadows @ measured / precisions
        best = np.argmax(squared_sigmas := contrasts**2 * precisions)
        rest = steady._replace(curvature=steady.curvature - contrasts[best] * curvatures[best])
        # The tail of a strong edge can pass for a tube too, but taking that out leaves more stripes.
        if squared_sigmas[best] > SIGMAS**2 and unlikelihood(rest) < unlikelihood(steady) + BY_CHANCE:
            steady = rest
    return steady


def _folded(values: np.ndarray, axis: float, radii: np.ndarray) -> np.ndarray:
    """The sum of the two sides of the axis."""
    return np.interp([axis - radii, axis + radii], np.arange(len(values)), values, left=0, right=0).sum(0)


def _ranks(folded: np.ndarray) -> np.ndarray:
    """How well a wall fits at each radius. The shadow of a wall hardly depends on its radius."""
    depth = np.arange(0, TAIL, STEP)
    fading = np.cos(np.pi / 2 * depth / TAIL) ** 2
    shadows = [(np.sqrt(depth) - np.sqrt(np.maximum(depth - wall, 0))) * fading for wall in WALLS]
    fits = np.abs([np.convolve(folded, shadow)[: len(folded)] for shadow in shadows])
    return np.max(fits / (running_median(fits, PEERS) + TINY), 0)


def _disc(bins: int, axis: float, radius: float) -> np.ndarray:
    """The shadow of a disc of value 1 on the axis, averaged over each bin."""
    radius = max(radius, TINY)
    sines = np.clip((np.arange(bins + 1) - 0.5 - axis) / radius, -1, 1)
    return radius**2 * np.diff(sines * np.sqrt(1 - sines**2) + np.arcsin(sines))
