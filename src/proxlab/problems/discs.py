"""The scanner and the acrylic discs of the Helsinki Tomography Challenge 2022. Lengths are in mm.

The physics was fitted to the solid disc and to the disc `ta`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from proxlab.ops.radon import Radon
from proxlab.ops.segmentation import matthews_correlation, otsu_threshold
from proxlab.problems.tomography import Tomography

SOURCE_DISTANCE, DETECTOR_DISTANCE, BINS, BIN_SIZE = 410.66, 553.74, 560, 0.2
SIZE, PIXEL = 512, BIN_SIZE * SOURCE_DISTANCE / DETECTOR_DISTANCE
"""The grid of the challenge's segmentations. A pixel is a bin at the axis."""
VIEW_STEP = 0.5
"""In degrees."""
RADIUS = 34.86
ATTENUATION, HARDENING = 0.0431, 1.78e-4
"""A ray through L mm of acrylic reads ATTENUATION·L − HARDENING·L² more than one through air."""
AIR_BINS = 12
"""At each end of the detector. No disc's shadow reaches them."""


@dataclass(frozen=True, eq=False)
class DiscScan(Tomography):
    """x is each ray's length in acrylic, in pixels, so an image is 1 in acrylic and 0 in air."""

    def quality(self, estimate: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """As in the challenge, negative values count as 0."""
        positive = estimate.clamp(min=0)
        solid = positive > self.per_image(otsu_threshold(positive))
        return super().quality(estimate, truth) | {"mcc": matthews_correlation(solid, truth > 0.5)}


def linearised(radon: Radon, readings: Tensor) -> DiscScan:
    """Removes the air's level, and undoes the beam's hardening."""
    ends = AIR_BINS * radon.bins // BINS
    air = torch.cat([readings[..., :ends], readings[..., -ends:]], 2)
    above_air = readings - air.mean((1, 2), keepdim=True)
    root = (ATTENUATION**2 - 4 * HARDENING * above_air).clamp(min=0).sqrt()
    return DiscScan(radon, 2 * above_air / (ATTENUATION + root) / pixel_size(radon))


def as_disc_scan(problem: Tomography) -> DiscScan:
    """Any other `Tomography` must hold the readings over a pixel's width in mm, as `reconstruct` poses it."""
    if isinstance(problem, DiscScan):
        return problem
    return linearised(problem.operator, problem.x * pixel_size(problem.operator))


def without_hardening(problem: Tomography) -> Tomography:
    """What such a problem would hold if acrylic attenuated all of a ray as it does the first millimetre."""
    return Tomography(problem.operator, ATTENUATION * as_disc_scan(problem).x)


def helsinki_scanner(degrees: Tensor, size: int = SIZE, bins: int = BINS) -> Radon:
    """Fewer pixels or bins cover the same field and detector."""
    pixel = PIXEL * SIZE / size
    width = PIXEL * BINS / bins / pixel
    return Radon(size, degrees.double().deg2rad(), bins, width, (bins - 1) / 2, SOURCE_DISTANCE / pixel)


def centred_arc(arc: float) -> Tensor:
    """The views of an arc whose middle is at 0°."""
    steps = round(arc / VIEW_STEP)
    return (torch.arange(steps + 1, dtype=torch.float64) - steps / 2) * VIEW_STEP


def pixel_size(radon: Radon) -> float:
    return SOURCE_DISTANCE * radon.vergence
