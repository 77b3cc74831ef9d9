"""The noise of a sinogram, read from its roughness along the detector."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

ORDER = 6
"""Differences of this order remove nearly all of the signal."""
UPDATES, CLIP = 12, 3**2
"""How often the fit is refined, and the most variances that one difference counts for in it (3σ)."""


def noise_variance(x: Tensor) -> Tensor:
    """Each ray's variance a + b·x², with a and b fitted to each sinogram of (n, views, bins)."""
    peak = x.abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(x.dtype).tiny ** 0.25)
    x = x / peak
    if x.shape[-1] <= ORDER:
        return (1e-2 * peak).square().expand_as(x)
    power = avg_pool1d(x.square(), ORDER + 1, 1, ORDER // 2, count_include_pad=False)
    rough = (x.diff(ORDER).square() / math.comb(2 * ORDER, ORDER)).flatten(1)
    level = power[..., ORDER // 2 : -ORDER // 2].flatten(1)
    # Rays that are exactly 0, as beside a simulated object, say nothing about the others.
    terms = torch.stack([(level > 0).to(x.dtype), level], 1)
    floor = 1e-10
    fit = (rough.mean(1, keepdim=True) / terms.mean(2).clamp(min=floor) / 2)[:, None]
    for _ in range(UPDATES):
        # The likelihood's multiplicative update; clipping discounts sharp edges.
        precision = 1 / (fit @ terms + floor)
        excess = (rough[:, None] * precision).clamp(max=CLIP)
        fit = fit * ((excess * precision) @ terms.mT) / (precision @ terms.mT).clamp(min=floor)
    # Noise cannot far exceed what was measured, which matters in noiseless air beside a sharp edge.
    return ((fit[..., :1] + fit[..., 1:] * power).minimum(9 * power) + floor) * peak.square()
