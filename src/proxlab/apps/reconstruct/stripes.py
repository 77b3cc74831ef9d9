"""The likeliest stripes, by least squares that learn each bin's variances as they go.

A steady curvature is that of the stripes plus that of the object. The object's part is about as large as the
scatter among the views, except at an edge that is centred on the axis, which shows on both sides of it.
"""

from typing import NamedTuple

import numpy as np

from proxlab.apps.reconstruct.defects import ON_AXIS, running_median
from proxlab.apps.reconstruct.steady import FAINT, NEARBY, TINY, Steady, running_mean, second_difference

AROUND = 7
"""The object's error is averaged over this many bins on either side."""
STEPS = 8
FREEDOM = 3.0
"""Stripes follow Student's t with this many degrees of freedom: a few are far stronger than the rest."""
ONE_SIDED = 0.05
"""The share of an unexplained squared curvature that is left to the object, whatever the other side shows."""
UNSEEN = 0.3
"""Where the other side of the axis is not seen, it is taken to show this share."""
LOPSIDED = 4.0
"""What exceeds this multiple of the other side's is taken for a stripe at first."""
BROADER = 3.0
"""Bands are smooth, so their variance is about this many times what their jaggedness shows."""
WIRE = 15.0
"""On the axis, a spike of over this many times the stripes' size is a wire."""


class Variances(NamedTuple):
    """One for each bin."""

    stripe: np.ndarray
    """Of its offset."""
    object: np.ndarray
    """Of the object's steady curvature there."""

    def offsets(self, curvature: np.ndarray) -> np.ndarray:
        """argmin Σ (D²s − curvature)²/object + Σ s²/stripe, whose matrix has five diagonals."""
        from scipy.linalg import solveh_banded  # a clean scan need not wait for this import

        weights = np.pad(1 / self.object[1:-1], 1)
        products = [0, 0, 1], [0, -2, -2], [1, 4, 1]  # of D²'s taps with those 2, 1 and 0 bins before
        diagonals = np.stack([np.convolve(weights, taps, "same") for taps in products])
        diagonals[-1] += 1 / self.stripe
        return solveh_banded(diagonals, np.convolve(weights * curvature, [1, -2, 1], "same"))


def stripes_of(steady: Steady, sharp: bool = True) -> np.ndarray:
    """`sharp` says that the bins are fine enough to tell an edge from a strong stripe by its shape."""
    return learned_variances(steady, usual_variances(steady), sharp).offsets(steady.curvature)


def usual_variances(steady: Steady) -> Variances:
    """Those of a scan with no strong stripe and no steady edge."""
    stripe = steady.size() ** 2 + (FAINT * np.abs(steady.curvature).max()) ** 2 + TINY
    # Stripes are hard to tell from the object only where they are smooth, so that is the error to know.
    scatter = 3 * (running_mean(steady.deviations, 1) ** 2).mean(0)
    return Variances(stripe, running_mean(scatter, AROUND) + FAINT * stripe)


def learned_variances(steady: Steady, usual: Variances, sharp: bool = True) -> Variances:
    def unexplained(offsets: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
        """The squared curvature that is left around each bin, and around its mirror image."""
        rest = running_mean((steady.curvature - second_difference(offsets)) ** 2, reach)
        return rest, steady.mirrored(rest, UNSEEN)

    usual = usual if sharp else usual._replace(stripe=BROADER * usual.stripe)
    # Two strong stripes may face each other by chance. Unlike an edge, they are spikes with no tail.
    spikes = sharp * _spikes(steady, usual)
    rest, opposite = unexplained(spikes, NEARBY)
    strong = spikes**2 + running_mean(np.maximum(rest - LOPSIDED * opposite, 0), NEARBY)
    variances = Variances(usual.stripe + sharp * strong, usual.object + np.minimum(rest, opposite))
    for _ in range(STEPS):
        offsets = variances.offsets(steady.curvature)
        rest, opposite = unexplained(offsets, 1)
        edges = np.sqrt(rest * opposite) + ONE_SIDED * rest
        variances = Variances((FREEDOM * usual.stripe + offsets**2) / (FREEDOM + 1), usual.object + edges)
    return variances


def _spikes(steady: Steady, usual: Variances) -> np.ndarray:
    offsets = usual.offsets(steady.curvature)
    spikes = offsets - running_median(offsets, NEARBY)
    off_axis = np.abs(np.arange(len(spikes)) - steady.axis) > ON_AXIS
    return np.where(off_axis | (spikes**2 <= WIRE**2 * usual.stripe), spikes, 0)
