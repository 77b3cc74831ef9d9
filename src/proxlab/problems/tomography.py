"""Tomography: the imaging problem of a CT scanner."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.radon import BandLimited, Radon
from proxlab.ops.radon.block import Block
from proxlab.ops.radon.filters import filtered_back_projection, streak_free_image, view_gaps
from proxlab.ops.radon.noise import noise_variance
from proxlab.ops.radon.whitening import Whitening
from proxlab.problems.imaging import Imaging, Metric, Step, mean_of_mass

VIEW_RANGE = (1 / 2, 3)
"""Training covers this many times the views of its data."""
FOLDS = 6
"""One view in this many is held out."""
SEARCH_WORK, FEWEST_SEARCHED = 24_000_000, 30
"""A search on held-out views drops views until it has this many pairs of a pixel and a view, or these few."""
SEARCHED_DENSITY = 1 / 6
"""A large image keeps this many views for each pixel of its side. With fewer, streaks would decide."""
WEIGHT_FACTOR, WEIGHT_POWER = 1.25, 0.38
"""TV's best weight is about factor·precision^power. This was fitted on a foam, a chest, a photograph and
the Shepp-Logan head, from 45 and 225 views of 256 bins with 1e3 to 1e6 photons. Its mean loss was 0.2 dB."""
RIPPLE = 3e-3
"""The Fourier projector's error beside an object is this share of the sinogram's peak, over √size."""
VARIANCE_FLOOR, USUAL_PRECISION, USUAL_VIEWS = 0.05, 10, 1 / 4
"""They bring a network's guides near 1 for 128 pixels, 30 views and 1.5% noise, where a ray's variance is
0.1 to 3. The floor keeps rays through air from outweighing all others; the views are per pixel of the side.
The shipped weights were trained with these values."""


@dataclass(frozen=True, eq=False)
class Tomography(Imaging):
    """x is (n, views, bins), and a solution is (n, size, size). The noise is read from x."""

    operator: Radon

    anchoring = 0.0  # the shipped models converge without it

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.operator.size, self.operator.size

    @property
    def results_version(self) -> int:
        """0.1.0 gave large scans the projector, the steps and the weights of small ones."""
        return 1 if self.operator.is_small else 2

    def variance(self, scale: Tensor) -> Tensor:
        x = self.x / self.per_measurement(scale)
        variance = noise_variance(x)
        if self.operator.uses_fourier:  # it cannot match the exact zeros of a simulation, and must not try
            return variance.maximum((RIPPLE * x.amax((1, 2), keepdim=True)) ** 2 / self.operator.size)
        return variance

    def rough_inverse(self, r: Tensor) -> Tensor:
        return filtered_back_projection(self.operator, r)

    def start(self) -> Tensor:
        return streak_free_image(self.operator, self.x)

    def scale(self, start: Tensor | None = None) -> Tensor:
        return mean_of_mass(filtered_back_projection(self.operator, self.x, cutoff=0.5)).flatten()

    def data_step(self, damping: Tensor) -> Step:
        return Block(self.operator, self.x, damping)

    def dual_metric(self, damping: Tensor) -> Metric:
        if not self.operator.is_small:
            return Whitening(self.operator, damping.amax((1, 2), keepdim=True) / 2)
        # The block's filters mix rays, so it takes the largest damping. Their gain grows with the views,
        # and this empirical factor leaves room for it.
        largest = (0.4 + 0.3 * self.operator.views**0.25) * damping.amax((1, 2))
        return Block(self.operator, self.x, largest.reshape(-1, 1, 1, 1), relaxation=1.0).weigh

    def precision(self, variance: Tensor) -> Tensor:
        total = self.operator.adjoint(1 / (variance + VARIANCE_FLOOR))
        return (total.clamp(min=1e-2) / USUAL_PRECISION)[:, None]

    @property
    def density(self) -> float:
        return self.operator.views / self.operator.size / USUAL_VIEWS

    def held_out_folds(self) -> list[tuple[Self, Self]]:
        """From few enough views to be quick. A small problem has few rays to judge by, and time for two."""
        radon = self.operator
        if radon.views < FOLDS:
            return []
        work = len(self) * radon.size**2 * radon.views
        fewest = max(FEWEST_SEARCHED, int(SEARCHED_DENSITY * radon.size))
        stride = min(math.ceil(work / SEARCH_WORK), max(radon.views // fewest, 1))
        period = math.pi if radon.source_distance is None else 2 * math.pi  # after which rays recur
        thinned = self.from_views((radon.angles % period).argsort(stable=True)[::stride])
        return thinned.folds(2 if work < SEARCH_WORK and radon.is_small else 1)

    def expected_weight(self, variance: float) -> float | None:
        radon = self.operator
        precision = radon.views / radon.bin_width / variance
        return None if radon.is_small else WEIGHT_FACTOR * precision**WEIGHT_POWER

    def folds(self, count: int) -> list[tuple[Self, Self]]:
        """Views are held out by their position, so that rival geometries hold out the same ones."""
        position = torch.arange(self.operator.views, device=self.x.device) % FOLDS
        # The first view is never held out: it would have to be extrapolated.
        return [
            (self.from_views(position != fold), self.from_views(position == fold))
            for fold in range(1, FOLDS, FOLDS // count)
        ]

    def from_views(self, chosen: Tensor) -> Self:
        radon = replace(self.operator, angles=self.operator.angles[chosen])
        if not self.operator.is_small:  # however few the views, they keep the projector of the whole
            radon = BandLimited(**radon.contents())
        return replace(self, operator=radon, x=self.x[:, chosen])

    def require_like(self, trained_on: Self) -> None:
        """Training varies the number of views and the noise, but not the size, the detector or the arc."""
        require(isinstance(trained_on, Tomography), "the model was not trained for CT")
        here, there = self.operator, trained_on.operator
        if here.equals(there):
            return
        fewest, most = (max(round(factor * there.views), 1) for factor in VIEW_RANGE)
        # Twice the even spacing of these views, and little more than that of the fewest in training.
        allowed_gap = min(2 / here.views, 1.1 / fewest) * math.pi
        gap = _widest_gap(here)
        spread = gap <= allowed_gap
        views_needed = f"evenly spread views, but these leave a gap of {math.degrees(gap):.0f}°"
        if _widest_gap(there) > 2 * math.pi / there.views:  # it was trained with a missing wedge
            missed = _farthest(there.angles, here.angles)
            spread = missed <= allowed_gap / 2
            views_needed = (
                f"the directions of its training, but these miss one by {math.degrees(missed):.0f}°"
            )
        needs = {
            f"size={there.size}, not {here.size}": here.size == there.size,
            f"bins about {there.bin_width:.2g} pixels wide, not {here.bin_width:.2g}": (
                abs(here.bin_width / there.bin_width - 1) < 0.1
            ),
            "a detector that spans the image's width about the axis": (
                _reach(here) >= 0.9 * min(here.size / 2, _reach(there))
            ),
            _beam(there): abs(here.vergence - there.vergence) <= 0.1 * there.vergence,
            f"{fewest} to {most} views, not {here.views}": fewest <= here.views <= most,
            views_needed: spread,
        }
        unmet = [need for need, met in needs.items() if not met]
        require(not unmet, f"the model needs {'; '.join(unmet)}: check size= and detector=, or use solver=tv")


def _beam(radon: Radon) -> str:
    distance = radon.source_distance
    return "a parallel beam" if distance is None else f"a source about {distance:.0f} pixels from the axis"


def _widest_gap(radon: Radon) -> float:
    return float(view_gaps(radon.angles)[0].max())


def _farthest(wanted: Tensor, given: Tensor) -> float:
    """The largest angle from a wanted direction to the nearest given one. Opposite views count as one."""
    apart = (wanted.cpu()[:, None] - given.cpu()) % math.pi
    return float(torch.minimum(apart, math.pi - apart).amin(1).max())


def _reach(radon: Radon) -> float:
    """From the axis to the nearer end of the detector, in pixels."""
    return (min(radon.center, radon.bins - 1 - radon.center) + 0.5) * radon.bin_width
