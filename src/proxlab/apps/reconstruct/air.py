"""The level, tilt and curve that a drifting beam or a stale flat field adds, read from the margins.

Sinograms here are (views, bins). A clean scan must come through unchanged, so every estimate is
dropped or shrunk unless it stands out from its own error. A view's mass is the sum of its line integrals,
and a contrast is the unit that `contrast_of` gives.
"""

from typing import NamedTuple

import numpy as np

from proxlab.apps.reconstruct.defects import stripe_size
from proxlab.apps.reconstruct.sketch import in_cells
from proxlab.io.gaps import interpolated

CELLS = 64
"""The margins are searched in about this many cells across the detector, whatever its resolution."""
SHADOW = 0.02
"""The object's shadow begins where a view leaves its edge's value by this share of its height."""
STEEPEST, CUT_OFF = 0.75, 6.0
"""Slopes of a margin towards the middle, in contrasts a detector's width. Air stays under the first, and a
disc that is wider than the detector reaches the second."""
UNSTEADY = 0.2
"""Between two margins of air every view holds the same mass. If it varies by this many contrasts, they
are flat parts of an object that is wider than the detector."""
CROSSED, OFTEN = 0.01, 0.08
"""The object may cross a margin if that changes by this many contrasts, in this share of the views."""
BOWL_MARGIN = 0.06
"""A curve is fitted only if both margins have this share of the detector."""
SIGMAS = 3.0
"""An estimate stands out if it is this many times its error."""


class Air(NamedTuple):
    level: np.ndarray
    """Of each view, at the detector's middle."""
    tilt: np.ndarray
    """Of each view, from the detector's first bin to its last."""
    curve: float = 0.0
    """What all views gain at the detector's two ends, along a parabola."""

    def removed_from(self, x: np.ndarray) -> np.ndarray:
        if not (self.level.any() or self.tilt.any() or self.curve):
            return x
        place = np.linspace(-0.5, 0.5, x.shape[1], dtype=np.float32)
        level, tilt = (values[:, None].astype(np.float32) for values in (self.level, self.tilt))
        return x - level - tilt * place - self.curve * (2 * place) ** 2


class Margin(NamedTuple):
    """The flat stretch at one end of each view. Every array has one entry a view."""

    found: np.ndarray
    value: np.ndarray
    position: np.ndarray
    """From -½ at the detector's first bin to ½ at its last."""
    step: np.ndarray
    """The mean of the stretch's inner half, less that of its outer half."""
    stride: np.ndarray
    """The position of the inner half, less that of the outer half."""
    stripe_error: float
    """The error that stripes give a typical view's value. More views do not average it away."""

    def rise(self, tilt: np.ndarray | float) -> np.ndarray:
        """The step that the beam's tilt does not explain, in the views that have a stretch."""
        return (self.step - tilt * self.stride)[self.found]

    def is_air(self, tilt: np.ndarray | float, contrast: float) -> bool:
        if self.found.mean() <= 0.5:
            return False
        strides = np.abs(self.stride[self.found])
        # Each half is narrower than the stretch, so their difference has twice its error.
        slope, error = np.median(self.rise(tilt) / strides), 2 * self.stripe_error / np.median(strides)
        return bool(slope - error <= STEEPEST * contrast and slope + SIGMAS * error <= CUT_OFF * contrast)


def contrast_of(x: np.ndarray) -> float:
    """How far a typical view lies, on average, from the straight line between its ends."""
    return float(np.median(np.abs(_above_chord(x)).mean(1)))


def air_of(x: np.ndarray, contrast: float) -> Air:
    """All 0 if the margins hold no air.

    `contrast` is that of the stack's strongest slice, so that a slice of air alone is seen to be flat.
    """
    none = Air(np.zeros(len(x)), np.zeros(len(x)))
    curved = none._replace(curve=_curve(x))
    lines = _lines(curved.removed_from(x), contrast)
    return none if lines is None else Air(*lines, curved.curve)


def _lines(x: np.ndarray, contrast: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Each view's level and tilt."""
    stripes = stripe_size(x.mean(0, dtype=float))
    left, right = _margin(x, -1, stripes), _margin(x[:, ::-1], 1, stripes)
    both = left.found & right.found
    tilt = interpolated((right.value - left.value) / np.maximum(right.position - left.position, 0.1), ~both)
    margins = [margin for margin in (left, right) if margin.is_air(tilt, contrast)]
    if len(margins) < 2 or not both.any():
        # The object may leave air on one side only, which gives a level but no tilt.
        lower = min(left, right, key=lambda margin: np.median(margin.value))
        if not lower.is_air(0.0, contrast):
            return None
        margins, tilt = [lower], np.zeros(len(x))
    count = np.sum([margin.found for margin in margins], 0)
    level = np.sum([m.found * (m.value - tilt * m.position) for m in margins], 0) / np.maximum(count, 1)
    means = x.mean(1, dtype=float)
    masses = (means - level)[count > 0]
    if len(margins) == 2 and _scatter(masses) > UNSTEADY * contrast:
        return None
    trusted = (count > 0) & ~_takes_mass(means, level, count > 0)

    # A faint part of the object shows as a rise across the margin, and so do noise and stripes.
    rises = [margin.rise(tilt) for margin in margins]
    bias = max(0.0, *(rise.mean() - 2 * m.stripe_error for rise, m in zip(rises, margins, strict=True)))
    stripe_error = max(margin.stripe_error for margin in margins)
    noise = float(np.mean([rise.std() for rise in rises]))
    # Where the object comes and goes at the detector's ends, its flat parts pass for a drifting beam.
    if _unsettles_mass(means, level, trusted, contrast) or _is_crossed([left, right], level, tilt, contrast):
        level = _floor([left, right], means, contrast)
        return (level, np.zeros(len(x))) if level.any() else None
    return (
        _significant(interpolated(level, ~trusted), noise, bias, stripe_error),
        _significant(interpolated(tilt, ~(trusted & both)), 2 * noise, 2 * bias, 1.5 * stripe_error),
    )


def _unsettles_mass(means: np.ndarray, level: np.ndarray, known: np.ndarray, contrast: float) -> bool:
    """A true level adds to a view's mass, so without it the views agree better."""
    before, after = (_wandering(values[known]) for values in (means, means - level))
    return after > before + CROSSED * contrast


def _is_crossed(margins: list[Margin], level: np.ndarray, tilt: np.ndarray, contrast: float) -> bool:
    """Whether the air seems to wander over the views, while a margin is often too steep to be air."""
    if max(_wandering(level), _wandering(tilt)) <= CROSSED * contrast:
        return False
    for margin in margins:
        rise = margin.step - tilt * margin.stride
        noise = _scatter(np.diff(rise)) + margin.stripe_error
        if np.mean(np.abs(rise - np.median(rise)) > CROSSED * contrast + SIGMAS * noise) > OFTEN:
            return True
    return False


def _wandering(values: np.ndarray) -> float:
    """The spread of values over the scan, less twice what their flicker from view to view would give."""
    flicker = np.mean(np.diff(values, append=values[-1]) ** 2) / 2
    return float(np.sqrt(max(values.var() - 2 * flicker, 0)))


def _floor(margins: list[Margin], means: np.ndarray, contrast: float) -> np.ndarray:
    """Each view's level, read from its lower margin alone."""
    lower = np.minimum(*(margin.value for margin in margins))
    masses = means - lower
    if _scatter(masses) < min(_scatter(means) / 2, SHADOW * contrast):  # the beam drifts
        return interpolated(lower, masses < np.median(masses) - SIGMAS * _scatter(masses))
    # The lowest margins share one value if they are air, and not if they are the object's.
    lowest, level, highest = np.quantile(lower, [0.02, 0.1, 0.25])
    doubt = SHADOW * contrast + SIGMAS * max(margin.stripe_error for margin in margins)
    return np.full(len(lower), level if highest - lowest < doubt < abs(level) else 0.0)


def _scatter(values: np.ndarray) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def _curve(x: np.ndarray) -> float:
    """A beam that has narrowed since its flat field leaves a bowl, which would swallow a faint object.

    It counts if wide margins fall inwards along one parabola. A hump is left alone: it may be the object.
    """
    profile = np.median(_above_chord(x), 0)
    scatter = np.median(np.abs(np.diff(profile, 2))) / 2
    place, air = np.linspace(-1, 1, len(profile)), np.zeros(len(profile), bool)
    # Each margin is the outer two thirds of the stretch before the profile rises again.
    for inwards in np.arange(len(profile) // 2), -1 - np.arange(len(profile) // 2):
        risen = profile[inwards] > np.minimum.accumulate(profile[inwards]) + 2 * SIGMAS * scatter
        margin = inwards[: 2 * (risen.argmax() if risen.any() else len(risen)) // 3]
        if len(margin) < max(BOWL_MARGIN * len(profile), 4):
            return 0.0
        air[margin] = True
    parabola, covariance = np.polyfit(place[air], profile[air], 2, cov=True)
    is_parabola = np.std(profile[air] - np.polyval(parabola, place[air])) <= SIGMAS * scatter
    return float(parabola[0]) if is_parabola and parabola[0] > 2 * SIGMAS * covariance[0, 0] ** 0.5 else 0.0


def _above_chord(x: np.ndarray) -> np.ndarray:
    """Each view in cells, less the straight line between its ends."""
    cells = in_cells(x, CELLS, at_least=True)
    return cells - np.linspace(cells[:, 0], cells[:, -1], cells.shape[1]).T


def _margin(x: np.ndarray, side: int, stripes: float) -> Margin:
    """The stretch that starts at the first bin of x. `side` is -1 for the left end and 1 for the right."""
    cells = in_cells(x, CELLS, at_least=True)
    height = np.median(np.ptp(cells, axis=1))
    cell_stripes = stripes * (cells.shape[1] / x.shape[1]) ** 0.5
    noise = np.median(np.abs(np.diff(cells[:, 1] - cells[:, 0]))) + cell_stripes
    searched = cells[:, : cells.shape[1] // 2]
    shaded = np.abs(searched - searched[:, :1]) > SHADOW * height + SIGMAS * noise
    width = np.where(shaded.any(1), shaded.argmax(1), searched.shape[1])
    # The stretch stops well short of the shadow, whose first cells are too faint to notice.
    half = np.maximum(width // 3, 1)
    sums, views = np.cumsum(searched, 1), np.arange(len(x))
    outer = sums[views, half - 1] / half
    inner = sums[views, 2 * half - 1] / half - outer
    stride = -side * half / cells.shape[1]
    stripe_error = float(cell_stripes / np.sqrt(2 * np.median(half)))
    return Margin(width >= 2, (inner + outer) / 2, side / 2 + stride, inner - outer, stride, stripe_error)


def _takes_mass(mean: np.ndarray, level: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The views whose flat margin is the object's, as with a wide plate seen face on.

    Every view sees the same mass, so a true level brings a view's mass closer to that of the others.
    """
    mass = np.median((mean - level)[known])
    with_own, with_usual = np.abs(mean - level - mass), np.abs(mean - np.median(level[known]) - mass)
    return with_own > with_usual + SIGMAS * np.median(with_own[known])


def _significant(values: np.ndarray, noise: float, bias: float, stripe_error: float) -> np.ndarray:
    """The mean if it stands out, plus the changes from view to view, shrunk as in a Wiener filter."""
    mean, variance, views = values.mean(), values.var(), len(values)
    steady = mean if abs(mean) > SIGMAS * (noise / views**0.5 + max(bias, stripe_error)) else 0.0
    error = noise**2 + bias**2
    if variance <= error:
        return np.full(views, steady)
    return steady + (1 - error / variance) * (values - mean)
