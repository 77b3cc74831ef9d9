"""What every view shows in the same bin, and whether that is more than the object could cause.

The object's curvature along the detector comes and goes as it turns, while a stripe's stays. Arrays here
have one entry a bin, and a sinogram is (views, bins) with the views in the order of their angles.
"""

from typing import NamedTuple

import numpy as np

from proxlab.apps.reconstruct.defects import FOURTH_DIFFERENCE, running_median

ARCS = 8
"""The error of a mean over the views is read from the scatter of this many arcs of them."""
NEARBY, REGION = 2, 32
"""How many bins on either side share a view's roughness, and the stripes' size."""
SMOOTHEST = 0.3
"""No view counts as smoother than this share of its bin's lower quartile, or a few would decide alone."""
FAINT = 1e-4
"""Sizes are kept above this share of their peers, so that noiseless data divide by no zero."""
AXIS_DOUBT, FINER = 4, 4
"""Symmetry is sought within this many bins of the axis, in this many steps for each half of a bin."""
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

    def symmetry(self) -> float:
        """How well the bins mirror each other about the best axis near this one. A perfect match gives 1.

        The finest detail is left out, since it depends on where an edge falls within its bin.
        """
        bins, detail = len(self.curvature), second_difference(self.curvature)
        for _ in range(3):
            detail = running_mean(detail, 1)
        axis, doubt = ((bins - 1) / 2, bins / 4) if np.isnan(self.axis) else (self.axis, AXIS_DOUBT)
        compared = np.abs(np.arange(bins) - axis) <= max(min(axis, bins - axis), REGION)
        limit = np.quantile(np.abs(detail[compared]), 0.75)  # a few strong edges must not decide
        detail = compared * detail.clip(-limit, limit)
        # A convolution with itself matches each mirror image. The longer inverse tries axes between bins.
        matches = FINER * np.fft.irfft(np.fft.rfft(detail, 2 * bins) ** 2, 2 * bins * FINER)
        near = np.abs(np.arange(len(matches)) / (2 * FINER) - axis) <= doubt
        return float(matches[near].max() / (detail @ detail + TINY))

    def size(self) -> np.ndarray:
        """The spread of the usual stripes around each bin. What both sides of the axis share is left out."""
        jagged = second_difference(self.curvature)
        one_sided = (jagged - self.mirrored(jagged, -1)) / 2**0.5
        return running_median(np.abs([jagged, one_sided]), REGION).min(0) / FOURTH_DIFFERENCE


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
