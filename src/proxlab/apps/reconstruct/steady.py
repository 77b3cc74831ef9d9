"""What every view shows in the same bin, and how much of that is the detector's.

The object's curvature along the detector comes and goes as it turns, while a stripe's stays. Arrays here
have one entry a bin, and a sinogram is (views, bins) with the views in the order of their angles.
"""

from typing import NamedTuple

import numpy as np

from proxlab.apps.reconstruct.defects import FOURTH_DIFFERENCE, ON_AXIS, running_median

ARCS = 8
"""The error of a mean over the views is read from the scatter of this many arcs of them."""
NEARBY, AROUND, REGION = 2, 7, 32
"""How many bins on either side share a view's roughness, the object's error, and the stripes' size."""
SMOOTHEST = 0.3
"""No view counts as smoother than this share of its bin's lower quartile, or a few would decide alone."""
STEPS = 8
FREEDOM = 3.0
"""Stripes follow Student's t with this many degrees of freedom: a few are far stronger than the rest."""
ONE_SIDED = 0.05
"""The share of an unexplained squared curvature that is left to the object, whatever the other side shows."""
UNSEEN = 0.3
"""Where the other side of the axis is off the detector, it is taken to show this share."""
LOPSIDED = 4.0
"""What exceeds this multiple of the other side's is taken for a stripe at first."""
WIRE = 15.0
"""On the axis, a spike of over this many times the stripes' size is a wire."""
FAINT = 1e-4
"""Sizes are kept above this share of their peers, so that noiseless data divide by no zero."""
ROUNDING, TINY = 1e-6, 1e-60


class Steady(NamedTuple):
    curvature: np.ndarray
    """The second difference that the views share."""
    deviations: np.ndarray
    """(arcs, bins): each arc's departure from it, scaled so that its mean square is the squared error."""
    axis: float
    """The bin of the rotation axis, or NaN if its two sides are not to be compared."""

    @classmethod
    def of(cls, x: np.ndarray, axis: float, factor: np.ndarray | None = None) -> "Steady":
        """A mean over the views that trusts each where it is smooth.

        With a `factor` shaped like x, it is the curvature that grows in proportion to that factor.
        """
        curvature = second_difference(x)
        rest, tiny = curvature - np.median(curvature, 0), (ROUNDING * np.abs(x).max()) ** 2 + TINY
        for _ in range(2):
            roughness = running_mean(running_mean(rest**2, NEARBY).T, 1).T
            weights = 1 / (roughness + SMOOTHEST * np.quantile(roughness, 0.25, 0) + tiny)
            weights /= weights.mean(0)
            steady = (weights * curvature).mean(0)
            rest = curvature - steady
            if factor is not None:
                centred = factor - (weights * factor).mean(0)
                weights *= centred / ((weights * centred**2).mean(0) + tiny)
                steady = (weights * rest).mean(0)
                rest -= steady * centred
        arcs = in_groups(weights * rest, ARCS)
        return cls(steady, arcs / np.sqrt(len(arcs) - 1), axis)

    def mirrored(self, values: np.ndarray, unseen: float = 0.0) -> np.ndarray:
        """The values on the other side of the axis, or `unseen` times their own where there are none."""
        bins = np.arange(len(values))
        opposite = np.interp(2 * self.axis - bins, bins, values, left=np.nan, right=np.nan)
        return np.where(np.isnan(opposite), unseen * values, opposite)

    def evidence(self) -> np.ndarray:
        """How many times its error each bin's jaggedness is, unless the other side of the axis has it too."""
        jagged = second_difference(self.curvature)
        variance = running_mean((second_difference(self.deviations) ** 2).mean(0), NEARBY)
        variance += (FAINT * np.abs(self.curvature).max()) ** 2 + TINY
        one_sided = (jagged - self.mirrored(jagged)) ** 2 / (variance + self.mirrored(variance))
        return np.sqrt(np.minimum(jagged**2 / variance, one_sided))

    def size(self) -> np.ndarray:
        """The spread of the usual stripes around each bin. What both sides of the axis share is left out."""
        jagged = second_difference(self.curvature)
        one_sided = (jagged - self.mirrored(jagged, -1)) / 2**0.5
        return running_median(np.abs([jagged, one_sided]), REGION).min(0) / FOURTH_DIFFERENCE

    def stripes(self, sharp: bool = True) -> np.ndarray:
        """The likeliest offsets, by least squares that learn each bin's variances as they go.

        The curvature is that of the stripes plus that of the object. The object's part is about as large as
        the arcs' scatter, except at an edge that is centred on the axis, which shows on both sides of it.
        `sharp` says that the bins are fine enough to tell such an edge from a spike.
        """
        usual = self.size() ** 2 + (FAINT * np.abs(self.curvature).max()) ** 2 + TINY
        # Stripes are hard to tell from the object only where they are smooth, so that is the error to know.
        scatter = 3 * (running_mean(self.deviations, 1) ** 2).mean(0)
        error = running_mean(scatter, AROUND) + FAINT * usual

        # Two strong stripes may face each other by chance. Unlike an edge, they are spikes with no tail.
        spikes = self._spikes(usual, error) if sharp else np.zeros(len(usual))
        rest, opposite = self._unexplained(spikes, NEARBY)
        strong = spikes**2 + running_mean(np.maximum(rest - LOPSIDED * opposite, 0), NEARBY)
        offsets = self._fitted(usual + sharp * strong, error + np.minimum(rest, opposite))
        for _ in range(STEPS):
            rest, opposite = self._unexplained(offsets, 1)
            edges = np.sqrt(rest * opposite) + ONE_SIDED * rest
            offsets = self._fitted((FREEDOM * usual + offsets**2) / (FREEDOM + 1), error + edges)
        return offsets

    def _spikes(self, usual: np.ndarray, error: np.ndarray) -> np.ndarray:
        offsets = self._fitted(usual, error)
        spikes = offsets - running_median(offsets, NEARBY)
        off_axis = np.abs(np.arange(len(spikes)) - self.axis) > ON_AXIS
        return np.where(off_axis | (spikes**2 <= WIRE**2 * usual), spikes, 0)

    def _unexplained(self, offsets: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
        """The squared curvature that these offsets leave around each bin, and around its mirror image."""
        rest = running_mean((self.curvature - second_difference(offsets)) ** 2, reach)
        return rest, self.mirrored(rest, UNSEEN)

    def _fitted(self, variance: np.ndarray, error: np.ndarray) -> np.ndarray:
        """argmin Σ (D²s − curvature)²/error + Σ s²/variance, whose matrix has five diagonals."""
        from scipy.linalg import solveh_banded  # a clean scan need not wait for this import

        weights = np.pad(1 / error[1:-1], 1)
        products = [0, 0, 1], [0, -2, -2], [1, 4, 1]  # of D²'s taps with those 2, 1 and 0 bins before
        diagonals = np.stack([np.convolve(weights, taps, "same") for taps in products])
        diagonals[-1] += 1 / variance
        return solveh_banded(diagonals, np.convolve(weights * self.curvature, [1, -2, 1], "same"))


def second_difference(values: np.ndarray) -> np.ndarray:
    """Along the last axis, and 0 at its ends."""
    result = np.zeros_like(values)
    result[..., 1:-1] = np.diff(values, 2)
    return result


def running_mean(values: np.ndarray, reach: int) -> np.ndarray:
    """Along the last axis, over `reach` entries on either side, mirrored at the ends."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(reach, reach)], "reflect")
    return np.mean([padded[..., k : k + values.shape[-1]] for k in range(2 * reach + 1)], 0)


def in_groups(x: np.ndarray, most: int) -> np.ndarray:
    """The means of at most this many runs of neighbouring views."""
    return np.stack([run.mean(0, dtype=float) for run in np.array_split(x, min(most, len(x)))])
