"""One filter along the detector that nearly inverts AAᵀ: the dual step of `tv` on large problems.

It needs a quarter of the FFTs of the block projection, because all rays of an image share one damping.
"""

import torch
from torch import Tensor

from proxlab.ops.arrays import fast_length
from proxlab.ops.radon import Radon
from proxlab.ops.radon.block import PADDING, random_image, views_sharing
from proxlab.ops.record import per_record

END, END_POWER = 1 / 16, 1 / 4
"""Views fade over this share of the detector at each end, as this power of the distance. The filter would
see an abrupt end as a sharp edge, and the step would have to be three times shorter for its sake."""
SAFETY = 1.2
"""The norm's estimate was at most this far too low, on arcs of 60° to 360° and on offset detectors."""


class Whitening:
    """A K with K⁻¹ ⪰ AAᵀ + damping, for one damping a sample, (n, 1, 1)."""

    def __init__(self, radon: Radon, damping: Tensor) -> None:
        fade, gram = _spectrum(radon)
        self.fade, self.gains = fade.to(damping), 1 / (gram.to(damping) + damping)

    def __call__(self, r: Tensor, rows: Tensor | slice) -> Tensor:
        return _filtered(r, self.fade, self.gains[rows])


def _filtered(r: Tensor, fade: Tensor, gains: Tensor) -> Tensor:
    spectra = torch.fft.rfft(r * fade, 2 * (gains.shape[-1] - 1))
    return torch.fft.irfft(spectra.mul_(gains))[..., : len(fade)].mul_(fade)


@per_record
def _spectrum(radon: Radon) -> tuple[Tensor, Tensor]:
    """Each bin's fade, and a bound on AAᵀ at each frequency."""
    device = radon.angles.device
    middles = torch.arange(radon.bins, device=device) + 0.5
    fade = (torch.minimum(middles, radon.bins - middles) / (END * radon.bins)).clamp(max=1) ** END_POWER
    f = torch.fft.rfftfreq(fast_length(PADDING * radon.bins), radon.bin_width, device=device)
    # A pixel and a bin each blur a view. Beyond the pixels' own limit of ½, their blur repeats.
    blur = (f.clamp(max=0.5).sinc() * (f * radon.bin_width).sinc()) ** 2
    shape = views_sharing(radon, f) * blur
    norm = radon.weighted_squared_norm(lambda r: _filtered(r, fade, 1 / shape), random_image(radon))
    return fade, SAFETY * norm * shape
