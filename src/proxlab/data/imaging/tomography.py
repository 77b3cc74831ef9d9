"""What the CT data sets share: the simulated scanner."""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split
from proxlab.data.imaging.base import TRAIN, ImagingData, require_views
from proxlab.errors import is_number, require
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.radon.strips import NEAREST_SOURCE
from proxlab.problems.tomography import Tomography
from proxlab.settings import usual_arc

NOISE_FACTORS = (0.2, 3.0)
"""A varied batch has between these times the data set's noise, evenly on a logarithmic scale."""
EVEN_NOISE_SHARE = 0.25
"""This share of the varied batches has the same noise on every ray."""
ATTENUATION = 5.0
"""Of a ray across a whole image of value 1, for counting photons: that of 25 cm of water, at 0.2 a cm."""


class TomographyData(ImagingData):
    """Images measured from `views` directions over `arc` degrees as x = Au·(1 + noise·n), n standard normal.

    With `photons`, each ray instead counts what is left of that many. `source_distance`, in image widths from
    the axis, makes the beam a fan. For other physics, a subclass replaces `operator` or overrides `measure`.
    Training follows both.
    """

    poses = Tomography
    even_noise = False
    settling = 0.01  # as for the shipped models

    def __init__(
        self,
        *,
        size: int,
        views: int,
        noise: float,
        seed: int,
        arc: float | None = None,
        photons: float | None = None,
        source_distance: float | None = None,
    ) -> None:
        super().__init__(size=size, noise=noise, seed=seed)
        require_views(views)
        require(
            source_distance is None
            or (is_number(source_distance) and NEAREST_SOURCE <= source_distance <= 1e6),
            f"data.source_distance={source_distance} must be from {NEAREST_SOURCE} to 1e6 image widths",
        )
        arc = usual_arc(source_distance) if arc is None else arc
        require(is_number(arc) and 1 <= arc <= 360, f"data.arc={arc} must be from 1 to 360 degrees")
        require(
            photons is None or (is_number(photons) and 1 <= photons <= 1e12),
            f"data.photons={photons} must be from 1 to 1e12",
        )
        self.arc, self.photons, self.source_distance = arc, photons, source_distance
        self.operator = self.scanner(size, views)

    def scanner(self, size: int, views: int, bins: int | None = None) -> Radon:
        """The detector spans the image's shadow, by default with bins about a pixel wide."""
        radon = replace(Radon.standard(size, views, bins), angles=even_angles(views) * (self.arc / 180))
        if self.source_distance is None:
            return radon
        fan = replace(radon, source_distance=float(self.source_distance * size))
        bins = bins or 2 * math.ceil(fan.shadow_radius) + 1
        return replace(fan, bins=bins, bin_width=2 * fan.shadow_radius / bins, center=(bins - 1) / 2)

    def measure(self, images: Tensor, rng: np.random.Generator) -> Split:
        if self.photons is None:
            return Split(simulate(self.operator, images, self.noise, rng, self.even_noise), images)
        return Split(count_photons(self.operator, images, self.photons, rng), images)

    def setup(self, stage: str) -> None:
        _ = self._measures_its_batches  # before a second thread begins to draw batches

    def varied(self, batch: Split, factor: float, rng: np.random.Generator) -> Split:
        """A training batch as `measure` sees it from `factor` times the views, with another noise level.

        Sinograms that `measure` did not make have physics that it does not know, and stay as they are.
        """
        if not self._measures_its_batches:
            return batch
        variant = self.with_scan(factor, np.exp(rng.uniform(*np.log(NOISE_FACTORS))))
        variant.even_noise = rng.random() < EVEN_NOISE_SHARE or self.even_noise
        assert batch.truth is not None
        return variant.measure(batch.truth, rng)

    def with_scan(self, more_views: float, louder: float) -> Self:
        """A copy that measures with these multiples of the views and of the noise."""
        if more_views not in self._scanners:
            angles = resampled(self.operator.angles, max(1, round(more_views * self.operator.views)))
            self._scanners[more_views] = replace(self.operator, angles=angles)
        variant = copy(self)
        variant.operator = self._scanners[more_views]
        variant.noise, variant.photons = self.noise * louder, self.photons and self.photons / louder**2
        return variant

    @cached_property
    def _scanners(self) -> dict[float, Radon]:
        return {}

    @cached_property
    def _measures_its_batches(self) -> bool:
        """Tried on a copy whose `measure` gives a constant, which must reach the batch unchanged.

        A flag would not do: a user's subclass may override `draw` or `batches` without setting it.
        """

        def constant(images: Tensor, rng: np.random.Generator) -> Split:
            x = torch.full((len(images), self.operator.views, self.operator.bins), math.pi)
            return Split(Tomography(self.operator, x), images)

        trial = copy(self)
        trial.measure = constant  # type: ignore[method-assign]
        return bool((next(trial.batches(1, self.random(TRAIN))).problem.x == math.pi).all())


def resampled(angles: Tensor, views: int) -> Tensor:
    """Another number of views over the same directions: none falls outside the arc, or into a gap in it."""
    for half_turns in (1, 2):
        if torch.allclose(angles, half_turns * even_angles(len(angles)).to(angles)):
            return half_turns * even_angles(views)
    given = angles.sort().values
    places = torch.linspace(0, len(given) - 1, views, dtype=given.dtype)
    below, above = given[places.floor().long()], given[places.ceil().long()]
    in_gap = above - below > 2 * given.diff().median()
    return torch.where(in_gap, given[places.round().long()], below.lerp(above, places.frac()))


def count_photons(radon: Radon, images: Tensor, photons: float, rng: np.random.Generator) -> Tomography:
    """Line integrals from Poisson counts. A ray that counts none is given half a photon."""
    clean, per_pixel = radon.by_strips(images), ATTENUATION / radon.size
    counts = rng.poisson(photons * np.exp(-per_pixel * clean.double().numpy(force=True))).clip(min=0.5)
    return Tomography(radon, torch.from_numpy(np.log(photons / counts) / per_pixel).to(clean))


def simulate(
    radon: Radon, images: Tensor, noise: float, rng: np.random.Generator, even: bool = False
) -> Tomography:
    """Noise in proportion to each ray's value or, if `even`, to the mean of all rays."""
    clean = radon.by_strips(images)
    level = clean.mean((1, 2), keepdim=True) if even else clean
    normal = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
    return Tomography(radon, clean + noise * level * normal)
