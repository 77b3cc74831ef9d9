"""The damped projection onto all hyperplanes at once, in a Fourier approximation."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from proxlab.ops.radon import Radon

BANDS = 3


class Block:
    """u − AᵀK(Au − x), where K ≈ (AAᵀ + diag(damping))⁻¹.

    Along the detector AAᵀ acts like chord·c(f), where c counts the views that share the frequency f. In each
    of a few bands c is nearly constant and the inverse is diagonal, so each ray of each image can have a
    damping of its own: K = Σ B·diag(1/(c·chord + damping))·B. K is scaled so that
    0 ⪯ AᵀKA ⪯ relaxation·I, which makes the step averaged for a relaxation below 2.
    """

    period = 1

    def __init__(self, radon: Radon, x: Tensor, damping: Tensor, relaxation: float = 1.7) -> None:
        """`damping` broadcasts to (n, BANDS, views, bins)."""
        self.radon, self.x = radon, x
        filters, gram = _bands(radon)
        self.filters = filters.to(x)
        self.gains = (1 / (gram.to(x) / relaxation + damping)).expand(len(x), -1, -1, -1)

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int = 0) -> Tensor:
        return u - self.radon.adjoint(self.weigh(self.radon(u) - self.x[rows], rows))

    def weigh(self, r: Tensor, rows: Tensor | slice) -> Tensor:
        """Kr."""
        return _weigh(r, self.filters, self.gains[rows])


def _weigh(r: Tensor, filters: Tensor, gains: Tensor) -> Tensor:
    length, bins = 2 * (filters.shape[-1] - 1), r.shape[-1]
    bands = torch.fft.irfft(torch.fft.rfft(r, length)[:, None] * filters)[..., :bins]
    return torch.fft.irfft((torch.fft.rfft(bands * gains, length) * filters).sum(1))[..., :bins]


@lru_cache(maxsize=8)
def _bands(radon: Radon) -> tuple[Tensor, Tensor]:
    """Each band's filter (BANDS, 1, frequencies) and its stand-in for AAᵀ (BANDS, views, bins)."""
    device = radon.angles.device
    f = torch.fft.rfftfreq(2 ** math.ceil(math.log2(1.25 * radon.bins + 1)), radon.bin_width, device=device)
    most = radon.views + 1
    sharing = (1 + (radon.views / (math.pi * radon.size * f)) ** 2).sqrt().clamp(max=most)
    band = torch.arange(BANDS, device=device)[:, None, None]
    centres = most ** (band / (BANDS - 1))
    partition = (1 - (sharing.log() / math.log(most) * (BANDS - 1) - band).abs()).clamp(min=0)
    filters = (partition * centres / sharing).sqrt()
    gram = ((radon.chords + radon.size / 8) ** 2 + (centres**2 - 1) * radon.size**2).sqrt() / radon.bin_width
    start = torch.randn(1, radon.size, radon.size, generator=torch.Generator().manual_seed(0)).to(device)
    return filters, gram * radon.weighted_squared_norm(lambda r: _weigh(r, filters, 1 / gram), start + 1)
