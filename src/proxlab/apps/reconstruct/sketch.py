"""A small copy of a scan, on which rival explanations can be tried in a moment."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.defects import stripe_size
from proxlab.apps.reconstruct.held_out import arc_of
from proxlab.ops.arrays import evenly
from proxlab.ops.radon import BandLimited
from proxlab.ops.radon.noise import noise_variance
from proxlab.ops.radon.strips import NEAREST_SOURCE
from proxlab.problems.imaging import held_out_residuals
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import last
from proxlab.solvers.imaging.tv import TV, USUAL_WEIGHT

FEWEST_VIEWS, MOST_VIEWS = 12, 60
"""With fewer, no image predicts a held-out view, so no explanation can be told from another."""
STEPS = 20
"""TV steps for each trial. They start from FBP, and the ranking of candidates settles long before they do."""
BEYOND = 1.4
"""The image of an object that is cut off is this many times wider than the detector's reach."""
CLEARLY = 0.75
"""A rival wins if its error beyond the noise is under this share of the other's."""
BEYOND_CHANCE = 0.25
"""It must also lower the squared error by this share of the noise's, about three times what chance does."""
STRIPE_LEAK = 0.05
"""Stripes bend the image, so they can move even an error that ignores them, by this share of their square."""
OWN_ERROR = 0.001
"""The share of the signal that a sketch misses however right it is. It counts as noise."""
LIMITED, SHORT = 135, 100
"""Arcs in degrees. Under the first, moving the axis mostly just moves the image. Under the second, a wrong
axis or sense of rotation changes a sketch's error less than beam hardening does."""
CUT, CUT_SIGMAS = 0.05, 4
"""A view is cut off if its end holds this share of the peak, beyond so many times the noise."""
COVERED = 0.1
"""An end of the detector is covered if it usually holds this share of a view's peak."""
BACKGROUND = 4
"""A view's background is its mean over this many cells on either side."""
NOISE_GAIN = (70 / 256) ** 0.5
"""What is left of white noise after `_smoothed` twice, whose taps are then (1, 4, 6, 4, 1)/16."""


class Sketch:
    """Sinograms (slices, views, bins) on at most `cells` bins. Centres stay in the scan's own bins.

    `ignore_stripes` leaves what all views share out of every error. That says nothing about their angles,
    but it is how a wrong axis or sign shows on a round object. `source` is a fan's distance, in bins.

    `details` takes the smooth background out of the views if the object covers the detector. No sketch is
    wide enough for such an object's bulk, and failing at it would drown what the geometry changes.
    """

    def __init__(
        self,
        x: Tensor,
        degrees: np.ndarray,
        cells: int = 64,
        steps: int = STEPS,
        ignore_stripes: bool = False,
        source: float | None = None,
        details: bool = False,
    ) -> None:
        self.steps, self.ignore_stripes, self.source = steps, ignore_stripes, source
        self.factor = math.ceil(x.shape[-1] / cells)
        self.views = spread(degrees, MOST_VIEWS)
        self.middle, self.is_cut_off = (x.shape[-1] - 1) / 2, is_cut_off(x.mean(0))
        self.is_details = details and covers_detector(x.mean(0))
        # Coarse pixels cannot draw a sharp edge, and their error would hide the geometry's.
        x = x[:, self.views]
        self.x = _smoothed(avg_pool1d(x, self.factor))
        if self.is_details:
            self.x -= avg_pool1d(pad(self.x, (BACKGROUND, BACKGROUND), "replicate"), 2 * BACKGROUND + 1, 1)
        self.variance = noise_variance(x).mean((1, 2), keepdim=True) / self.factor
        variance = noise_variance(_changes(x)) / self.factor if ignore_stripes else self.variance
        self.signal, self.noise = _size(self.x), NOISE_GAIN * float(variance.double().mean().sqrt())
        stripes = NOISE_GAIN * stripe_size(x.mean((0, 1)).numpy())
        self.leak = STRIPE_LEAK * stripes**2 / self.factor if ignore_stripes else 0.0
        self.variety = _size(_changes(self.x))
        """The error of predicting every view by their mean, which needs no angles."""

    def error(self, degrees: np.ndarray, center: float, negative: bool = True) -> float:
        """The root mean square error on held-out views, for these angles of all the scan's views."""
        problem = self.problem(degrees, center)
        return self._counted(held_out_residuals(problem.folds(1), lambda known: self.image(known, negative)))

    def misfit(self, degrees: np.ndarray, center: float, negative: bool = True) -> float:
        """The same on the views that the image was made from."""
        problem = self.problem(degrees, center)
        return self._counted(problem.operator(self.image(problem, negative)) - problem.x)

    def _counted(self, residuals: Tensor) -> float:
        return _size(_changes(residuals) if self.ignore_stripes else residuals)

    def is_below(self, theirs: float, ours: float) -> bool:
        """Whether the error `theirs` is below `ours` by more than chance."""
        return ours**2 - theirs**2 > BEYOND_CHANCE * self._noise_in(theirs) + self.leak

    def beats(self, theirs: float, ours: float) -> bool:
        """Whether it is also clearly below, given that noise is a part of both."""
        noise = self._noise_in(theirs)
        return self.is_below(theirs, ours) and theirs**2 - noise < CLEARLY**2 * (ours**2 - noise)

    def _noise_in(self, error: float) -> float:
        """Squared. Sharp edges inflate the estimate of the noise, but it cannot exceed a whole error."""
        return max(min(self.noise, error), OWN_ERROR * self.signal) ** 2

    def image(self, problem: Tomography, negative: bool) -> Tensor:
        weight = USUAL_WEIGHT / problem.scale().clamp(min=1e-30)
        # A missing wedge slows TV down, which must not count against a short arc.
        arc = float(problem.operator.angles.max() - problem.operator.angles.min())
        steps = round(self.steps * (math.pi / min(max(arc, math.pi / 2), math.pi)) ** 2)
        solver = TV(depth=steps, tol=0, weight=1.0, negative=negative)
        return last(solver.weighted(problem, weight, self.variance))

    def problem(self, degrees: np.ndarray, center: float, beyond: float = BEYOND) -> Tomography:
        bins, center = self.x.shape[-1], merged_place(center, self.factor)
        width = 2 * max(center + 0.5, bins - 0.5 - center)
        if self.is_cut_off and is_limited(degrees):  # a rival axis must not win by getting a wider image
            width = bins
        size = math.ceil((beyond if self.is_cut_off else 1) * width)
        angles = torch.from_numpy(np.radians(degrees[self.views]))
        source = self.source and self.source / self.factor
        if source:
            size = min(size, int(source / NEAREST_SOURCE))
        return Tomography(BandLimited(size, angles, bins, 1.0, center, source), self.x)


def relative_misfit(x: Tensor, degrees: np.ndarray, center: float, source: float | None = None) -> float:
    """A sketch's misfit, as a share of its signal."""
    sketch = Sketch(x, degrees, source=source)
    return sketch.misfit(degrees, center) / max(sketch.signal, 1e-30)


def spread(degrees: np.ndarray, most: int) -> np.ndarray:
    """At most this many views, evenly picked and in the order of their angles."""
    return evenly(np.argsort(degrees, kind="stable"), most)


def in_cells(x: np.ndarray, count: int, at_least: bool = False) -> np.ndarray:
    """A sinogram (views, bins) with its bins averaged into at most `count` cells, or `at_least` so many."""
    width = max(1, x.shape[1] // count) if at_least else math.ceil(x.shape[1] / count)
    return x[:, : x.shape[1] // width * width].reshape(len(x), -1, width).mean(2, dtype=float)


def is_cut_off(
    x: Tensor, views: list[int] | slice = slice(None), ends: tuple[bool, bool] = (True, True)
) -> bool:
    """Whether the object reaches past one of these `ends` of the detector, in one of these `views`."""
    noise = (x[:, [0, -1]] - x[:, [1, -2]]).abs().median()
    return bool(ends_of(x[views])[:, list(ends)].abs().max() > CUT * x.abs().max() + CUT_SIGMAS * noise)


def is_limited(degrees: np.ndarray, arc: float = LIMITED) -> bool:
    """Whether all the views' directions lie within this arc."""
    return arc_of(torch.from_numpy(np.radians(degrees))) < arc


def covers_detector(x: Tensor) -> bool:
    """Whether the object reaches past both ends of the detector in most views."""
    ends, peak = ends_of(x).abs().median(0).values, x[:: len(x) // MOST_VIEWS + 1].abs().amax(1).median()
    return bool(ends.min() > COVERED * peak) and is_cut_off(x)


def ends_of(x: Tensor) -> Tensor:
    """The value at each end of each view, (..., 2). It is the median of a few bins: one may be faulty."""
    count = max(2, x.shape[-1] // 200)
    return torch.stack([x[..., :count], x[..., -count:]], -2).quantile(0.5, -1)


def _changes(x: Tensor) -> Tensor:
    """Each view less the mean view."""
    return x - x.mean(1, keepdim=True)


def _smoothed(x: Tensor) -> Tensor:
    """Along the detector, with the taps (1, 2, 1)/4."""
    return avg_pool1d(avg_pool1d(pad(x, (1, 1), "replicate"), 2, 1), 2, 1)


def _size(residuals: Tensor) -> float:
    """Smoothed first: what changes from bin to bin is mostly noise."""
    return float(_smoothed(residuals).double().square().mean().sqrt())
