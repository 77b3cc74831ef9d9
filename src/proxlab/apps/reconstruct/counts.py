"""Whether values that come with no flat field are counts, and the air's level that then stands in for one.

Sinograms here are (views, bins).
"""

import logging
from collections.abc import Iterable

import numpy as np

from proxlab.apps.reconstruct.air import CELLS, air_of
from proxlab.apps.reconstruct.cleaning import untouched
from proxlab.apps.reconstruct.defects import running_median, sampled
from proxlab.apps.reconstruct.sketch import in_cells
from proxlab.errors import require
from proxlab.io.gaps import interpolated

log = logging.getLogger(__name__)

MOST_NEGATIVE = 0.01
"""Counts are not below 0, but for this share of faulty ones."""
DEEPEST = 20.0
"""No measured line integral is larger, unless it has been scaled."""
CLEAR_SHADOW = 0.05
"""In line integrals of a wide slab, the edges may exceed the mean by up to this share of it."""
LIT = 0.1
"""An edge is in the beam if it has this share of the brightest value."""
KINK, SMOOTH_CELLS, AGREEING = 0.25, 2, 0.9
"""A shadow begins with this share of the sharpest bend, so many cells in, in this share of the views."""
WRAP, WRAPPED_VIEWS = 0.7, 0.1
"""No edge of an object steps over this share of all that the integers can hold, in so many of the views."""


def looks_like_counts(x: np.ndarray) -> bool:
    """An object casts a shadow in counts, and a hump in line integrals. Refuses what may be either."""
    x = sampled(x)
    if np.mean(x < 0) > MOST_NEGATIVE:
        return False
    profile = running_median(np.median(x, 0), 2)
    edge, mean = max(1, len(profile) // 50), profile.mean()
    edges = profile[:edge].mean(), profile[-edge:].mean()
    depth = min(edges) - mean
    if depth > (CLEAR_SHADOW * mean if mean < DEEPEST else 0):
        return True
    # The beam may dim towards the edges, or the object may cover one of them.
    cells = in_cells(running_median(x, 2)[:, 1:-1], CELLS, at_least=True)  # the filter bends a slope's ends
    if not (_falls_into_shadow(cells) or _falls_into_shadow(cells[:, ::-1])):
        if max(edges) > max(LIT * profile.max(), DEEPEST):
            log.warning("the values are taken for line integrals: if they are raw counts, set flat=")
        return False
    require(
        depth > 0 or np.array_equal(x, x.round()),
        "the values may be raw counts, or line integrals of a wide object with a hole: "
        "set flat=, input=counts or input=line_integrals",
    )
    return True


def _falls_into_shadow(cells: np.ndarray) -> bool:
    """Whether the views begin bright and smooth, and first bend downwards."""
    bends = np.diff(cells, 2)[:, : cells.shape[1] // 2]
    first = (np.abs(bends) >= KINK * np.abs(bends).max(1, keepdims=True)).argmax(1)
    falls = (first >= SMOOTH_CELLS) & (bends[np.arange(len(bends)), first] < 0)
    return bool(np.mean(falls & (cells[:, 0] > LIT * cells.max(1))) >= AGREEING)


def require_no_wrap(raw: np.ndarray) -> None:
    """Counts that overflow their integers, or that are unsigned but stored as signed, leap by their range."""
    if raw.dtype.kind == "f":
        return
    x, limits = running_median(sampled(raw), 1).astype(float), np.iinfo(raw.dtype)
    x[np.isin(x, [0, limits.min, limits.max])] = np.nan  # masked or saturated bins leap too
    leaps = np.abs(np.diff(x)) > WRAP * (limits.max - limits.min)
    require(
        leaps.any(1).mean() < WRAPPED_VIEWS,
        f"the values leap from one end of {raw.dtype.name}'s range to the other, so they have "
        "wrapped around: save them in a type that holds them, such as float32",
    )


def air_levels(sinograms: Iterable[np.ndarray], contrast: float) -> np.ndarray | None:
    """The air's value at each slice's margins, or at its neighbours'. None if no slice has air there."""
    levels = []
    for x in sinograms:
        filled, usable, _ = untouched(sampled(x))
        # With every value above 1, a level of 0 can only mean that there is no air.
        floor = filled[usable].min(initial=np.inf) - 1
        level = air_of(filled[usable] - floor, contrast).level
        levels.append(np.median(level) + floor if level.any() else np.nan)
    unknown = np.isnan(levels)
    return None if unknown.all() else interpolated(np.array(levels), unknown)
