"""What a real scanner adds to line integrals: noise of three laws, blur, stripes and beam hardening."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.data.imaging.draws import Draws
from proxlab.ops.radon.noise import root_mean_square

USUAL_NOISE, NOISE_SPREAD, MOST_NOISE = 0.013, 1.1, 0.12
"""As a share of the signal. Its logarithm is normal, with this standard deviation."""
CLEAN_SHARE = 0.1
"""These scans have a hundredth of the noise."""
PROPORTIONAL_SHARE, EVEN_SHARE = 0.35, 0.2
"""Of the scans, by their noise's law. The others count photons."""
DARKEST = (0.3, 8.0)
"""The range of −log(transmission) along the darkest ray."""
BLURRED_SHARE, STRIPED_SHARE, HARDENED_SHARE = 0.25, 0.2, 0.15
MOST_HARDENING = 0.04
"""The share of its value that the darkest ray may lose."""


def with_faults(clean: Tensor, random: torch.Generator) -> Tensor:
    """Each sinogram of (n, views, bins) gets faults of its own."""
    draws = Draws(clean, random)
    peak = clean.amax((1, 2), keepdim=True).clamp(min=1e-6)
    hardened = clean * (1 - draws.chance(HARDENED_SHARE) * draws.uniform(0, MOST_HARDENING) * clean / peak)
    signal, dimmed = (root_mean_square(x).clamp(min=1e-6).to(x)[:, None, None] for x in (clean, hardened))
    # No scan can show a loss that all rays share.
    hardened = hardened * signal / dimmed

    share = (USUAL_NOISE * (NOISE_SPREAD * draws.normal()).exp()).clamp(max=MOST_NOISE)
    level = signal * torch.where(draws.chance(CLEAN_SHARE), share / 100, share)
    law, normal = draws.uniform(), draws.normal(*clean.shape[1:])
    gaussian = level * normal * torch.where(law < PROPORTIONAL_SHARE, clean / signal, 1)
    per_length = draws.uniform(*map(math.log, DARKEST)).exp() / peak
    counted = _counting_noise(hardened * per_length, level * per_length, random) / per_length
    noise = torch.where(law < PROPORTIONAL_SHARE + EVEN_SHARE, gaussian, counted)

    # A scintillator spreads each photon's light, and so the noise too. An object's blur is in the object.
    spread = draws.chance(BLURRED_SHARE) * draws.uniform(0, 1 / 4)
    noise = noise + spread * pad(noise, (1, 1), mode="replicate").diff(2)
    stripes = draws.chance(STRIPED_SHARE) * draws.uniform(0, 0.3) * level * draws.normal(1, clean.shape[2])
    return hardened + noise + stripes


def _counting_noise(attenuation: Tensor, level: Tensor, random: torch.Generator) -> Tensor:
    """From as many photons as give about this root mean square. A ray that counts none is given a half."""
    variance = attenuation.double().exp()
    expected = variance.mean((1, 2), keepdim=True) / level.double().square() / variance
    expected = expected.clamp(max=1e9)  # CUDA draws counts as 32-bit integers
    return (expected / torch.poisson(expected, random).clamp(min=0.5)).log().float()
