"""The damped projection onto all hyperplanes at once, in a Fourier approximation."""

import math

import torch
from torch import Tensor

from proxlab.ops.arrays import fast_length
from proxlab.ops.radon import Radon
from proxlab.ops.record import per_record

BANDS = 3
"""Of frequencies along the detector: from those that one view measures alone to those that all share."""
RELAXATION = 1.7
"""Empirical. A longer step than the projection's converges faster, as long as this stays below 2."""
PADDING = 1.25
"""A view is padded to at least this times its length, so that filtering wraps little around its ends."""
CHORD_MARGIN = 1 / 8
"""Of the image's side, added to each chord. Rays that graze the image would otherwise get a huge gain."""


class Block:
    """u − AᵀK(Au − x), where K ≈ (AAᵀ + diag(damping))⁻¹.

    Along the detector AAᵀ acts like chord·c(f), where c counts the views that share the frequency f. In each
    of a few bands c is nearly constant and the inverse is diagonal, so each ray of each image can have a
    damping of its own: K = Σ B·diag(1/(c·chord + damping))·B. K is scaled so that
    0 ⪯ AᵀKA ⪯ relaxation·I, which makes the step averaged for a relaxation below 2.
    """

    period = 1

    def __init__(self, radon: Radon, x: Tensor, damping: Tensor, relaxation: float = RELAXATION) -> None:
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


@per_record
def _bands(radon: Radon) -> tuple[Tensor, Tensor]:
    """Each band's filter (BANDS, 1, frequencies) and its stand-in for AAᵀ (BANDS, views, bins)."""
    device = radon.angles.device
    least = PADDING * radon.bins + 1
    length = 2 ** math.ceil(math.log2(least)) if radon.is_small else fast_length(least)
    f = torch.fft.rfftfreq(length, radon.bin_width, device=device)
    most, sharing = radon.views + 1, views_sharing(radon, f)
    band = torch.arange(BANDS, device=device)[:, None, None]
    # The bands' values of c rise geometrically, and each frequency is shared between the two nearest.
    centres = most ** (band / (BANDS - 1))
    partition = (1 - (sharing.log() / math.log(most) * (BANDS - 1) - band).abs()).clamp(min=0)
    filters = (partition * centres / sharing).sqrt()
    chords = radon.chords + CHORD_MARGIN * radon.size
    # A ray's own chord where c is 1, and about c·size where many views overlap.
    gram = (chords**2 + (centres**2 - 1) * radon.size**2).sqrt() / radon.bin_width
    # These are estimates, so an iteration finds the factor that makes ‖AᵀKA‖ at most 1.
    norm = radon.weighted_squared_norm(lambda r: _weigh(r, filters, 1 / gram), random_image(radon))
    return filters, gram * norm


def views_sharing(radon: Radon, f: Tensor) -> Tensor:
    """c(f). In the image's spectrum, views lie πf/views apart and are each 1/size wide."""
    return (1 + (radon.views / (math.pi * radon.size * f)) ** 2).sqrt().clamp(max=radon.views + 1)


def random_image(radon: Radon) -> Tensor:
    """Where the search for a norm starts: it has a part in every direction, the smooth ones most."""
    noise = torch.randn(1, radon.size, radon.size, generator=torch.Generator().manual_seed(0))
    return noise.to(radon.angles.device) + 1
