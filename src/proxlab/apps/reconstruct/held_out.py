"""How well images predict views that were held out of them, in a norm that ranks them as PSNR would."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from proxlab.ops.radon.redundancy import view_gaps
from proxlab.problems.imaging import held_out_residuals
from proxlab.problems.tomography import Tomography

SHORTEST_ARC = 150
"""In degrees. No held-out view looks into a missing wedge, so none can show what a model invents there."""


def arc_of(angles: Tensor) -> float:
    """The half circle less the widest gap between views, in degrees."""
    return round(180 - math.degrees(view_gaps(angles)[0].max()), 3)


def held_out_error(
    folds: list[tuple[Tomography, Tomography]], solve: Callable[[Tomography], Tensor]
) -> float:
    """The `image_error` of all slices together, for a peak of 1. It is never quite 0."""
    peak = folds[0][0].x.abs().max()
    return float(image_error(held_out_residuals(folds, solve) / peak).sum()) + 1e-30


def image_error(residuals: Tensor) -> Tensor:
    """Each sinogram's mean square after half a ramp filter.

    By the Fourier slice theorem this is the image's squared error, up to a factor and the noise's own share.
    Line integrals as they are would all but hide the error in the details.
    """
    frequencies = torch.fft.rfftfreq(residuals.shape[-1], device=residuals.device)
    spectrum = torch.view_as_real(torch.fft.rfft(residuals, norm="ortho"))
    return (spectrum.square().sum(-1) * frequencies).mean((1, 2))
