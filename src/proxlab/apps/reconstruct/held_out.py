"""How well images predict views that were held out of them, in a norm that ranks them as PSNR would."""

import torch
from torch import Tensor


def image_error(residuals: Tensor) -> Tensor:
    """Each sinogram's mean square after half a ramp filter.

    By the Fourier slice theorem this is the image's squared error, up to a factor and the noise's own share.
    Line integrals as they are would all but hide the error in the details.
    """
    frequencies = torch.fft.rfftfreq(residuals.shape[-1], device=residuals.device)
    spectrum = torch.view_as_real(torch.fft.rfft(residuals, norm="ortho"))
    return (spectrum.square().sum(-1) * frequencies).mean((1, 2))
