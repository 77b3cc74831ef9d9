"""How well images predict views that were held out of them, in a norm that ranks them as PSNR would."""

import math

import torch
from torch import Tensor

from proxlab.ops.radon.redundancy import view_gaps

SHORTEST_ARC = 150
"""In degrees. No held-out view looks into a missing wedge, so none can show what a model invents there."""


def arc_of(angles: Tensor) -> float:
    """The half circle less the widest gap between views, in degrees."""
    return round(180 - math.degrees(view_gaps(angles)[0].max()), 3)


def image_error(residuals: Tensor) -> Tensor:
    """Each sinogram's mean square after half a ramp filter.

    By the Fourier slice theorem this is the image's squared error, up to a factor and the noise's own share.
    Line integrals as they are would all but hide the error in the details.
    """
    frequencies = torch.fft.rfftfreq(residuals.shape[-1], device=residuals.device)
    spectrum = torch.view_as_real(torch.fft.rfft(residuals, norm="ortho"))
    return (spectrum.square().sum(-1) * frequencies).mean((1, 2))
