"""The noise of a sinogram, read from its roughness along the detector."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

ORDER = 6
"""Differences of this order remove nearly all of the signal."""
UPDATES, CLIP = 12, 3**2
"""How often the fit is refined, and the most variances that one difference counts for in it (3σ)."""
SCORING_STEP = 2 / 3
"""A full step would overshoot from the start, whose variances are about four times too small."""
FITTED_RAYS = 2**17
"""Two numbers are fitted, so a large sinogram gives only some of its views."""
FLOOR = 1e-10
"""The least variance, for a peak of 1."""
STARVED, CLEARLY_BETTER = 2.0, 0.02
"""The law of photon counts is taken if the darkest ray keeps under e⁻² of them, and its deviance is lower by
this much a ray. Short of that, the two laws differ little."""
MOST_CLIPPED = 0.012
"""Noise alone passes 3σ in 0.3% of the rays. Far more than that are edges, which follow no law of counts."""


def noise_variance(x: Tensor) -> Tensor:
    """Each ray's variance: a + b·x², or a·exp(b·x) as for counted photons, fitted to each sinogram of x."""
    peak = x.abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(x.dtype).tiny ** 0.25)
    x = x / peak
    if x.shape[-1] <= ORDER:
        return (1e-2 * peak).square().expand_as(x)
    power = avg_pool1d(x.square(), ORDER + 1, 1, ORDER // 2, count_include_pad=False)
    stride = math.ceil(x.shape[1:].numel() / FITTED_RAYS)
    rough = (x[:, ::stride].diff(ORDER).square() / math.comb(2 * ORDER, ORDER)).flatten(1)[:, None]
    level = power[:, ::stride, ORDER // 2 : -ORDER // 2].flatten(1)[:, None]
    # Rays that are exactly 0, as beside a simulated object, say nothing about the others.
    lit = (level > 0).to(x.dtype)
    a, b = _quadratic(rough, level, lit)
    log_a, rate = _exponential(rough, level.sqrt(), lit)
    by_counts = (log_a + rate * level.sqrt()).exp()
    gain = _mean(_deviance(rough, a + b * level) - _deviance(rough, by_counts), lit)
    counted = (
        (rate > STARVED) & (gain > CLEARLY_BETTER) & (_mean(rough > CLIP * by_counts, lit) < MOST_CLIPPED)
    )
    variance = torch.where(counted, power.sqrt().mul_(rate).add_(log_a).exp_(), a + b * power)
    # Noise cannot far exceed what was measured, which matters in noiseless air beside a sharp edge.
    return (variance.minimum(9 * power) + FLOOR) * peak.square()


def root_mean_square(x: Tensor) -> Tensor:
    """Of each sinogram, in float64."""
    return x.double().square().mean((1, 2)).sqrt()


def _quadratic(rough: Tensor, level: Tensor, lit: Tensor) -> tuple[Tensor, Tensor]:
    """a and b, each (n, 1, 1), of the likeliest variance a + b·level. The arguments are (n, 1, rays)."""
    terms = torch.cat([lit, level], 1)
    fit = rough.mean(2, keepdim=True) / terms.mean(2)[:, None].clamp(min=FLOOR) / 2
    for _ in range(UPDATES):
        # The likelihood's multiplicative update; clipping discounts sharp edges.
        precision = 1 / (fit @ terms + FLOOR)
        excess = (rough * precision).clamp(max=CLIP)
        fit = fit * ((excess * precision) @ terms.mT) / (precision @ terms.mT).clamp(min=FLOOR)
    return fit[..., :1], fit[..., 1:]


def _exponential(rough: Tensor, value: Tensor, lit: Tensor) -> tuple[Tensor, Tensor]:
    """The same for the variance exp(a + b·value), by Fisher's scoring from a line through log(rough)."""
    terms = torch.cat([lit, value], 1)
    normal = terms @ terms.mT + 1e-3 * torch.eye(2, device=terms.device)
    # Unlike `solve`, this does not wait for a GPU in order to check for errors.
    to_line = torch.linalg.solve_ex(normal, terms).result.mT
    fit = (rough + FLOOR).log() @ to_line
    for _ in range(UPDATES // 2):
        fit = fit + SCORING_STEP * ((rough / (fit @ terms).exp()).clamp(max=CLIP) - 1) @ to_line
    return fit[..., :1], fit[..., 1:]


def _deviance(rough: Tensor, variance: Tensor) -> Tensor:
    return (variance + FLOOR).log() + (rough / (variance + FLOOR)).clamp(max=CLIP)


def _mean(values: Tensor, lit: Tensor) -> Tensor:
    return (values * lit).sum(2, keepdim=True) / lit.sum(2, keepdim=True).clamp(min=1)
