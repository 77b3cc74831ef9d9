"""What the Helsinki scanner reads of a disc. Its faults range from half to twice what was measured."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from proxlab.data.imaging.draws import Draws
from proxlab.problems.discs import ATTENUATION, HARDENING, RADIUS

NOISE = 0.0041
"""In air. It grows as for counted photons."""
THROUGH_CENTRE = 2.15
"""What a solid disc reads at most."""


def readings_of(lengths: Tensor, random: torch.Generator) -> Tensor:
    """For the rays' lengths in acrylic, (n, views, bins), in mm."""
    views, bins = lengths.shape[1:]
    normal = Draws(lengths, random).normal

    def smooth(rows: int, columns: int) -> Tensor:
        return interpolate(normal(rows, columns)[:, None], (views, bins), mode="bicubic")[:, 0]

    severity = (0.4 * normal()).clamp(-0.7, 0.7).exp()
    share = lengths / (2 * RADIUS)
    miscalibration = 0.009 * normal() + 0.009 * normal() * share + 0.015 * normal() * share * (1 - share)
    ideal = (ATTENUATION * lengths - HARDENING * lengths.square()) * (1 + severity * miscalibration)

    # The detector blurs the light, spreads a little of it far, and is not quite centred; the axis wobbles.
    frequency = 2 * math.pi * torch.fft.rfftfreq(bins, device=lengths.device)
    blur, glare = 0.55 * (0.25 * normal()).exp(), 0.006 * normal().abs()
    spread = (1 - glare) * (-((blur * frequency) ** 2) / 2).exp() + glare * (-12 * frequency).exp()
    shift = severity * (0.15 * normal() + 0.06 * smooth(2 + views // 90, 1)[..., :1])
    light = torch.fft.irfft(torch.fft.rfft((-ideal).exp()) * torch.polar(spread, shift * frequency), bins)

    # What surrounds the disc scatters light, differently at each angle.
    scatter = 0.0011 * smooth(2 + views // 120, 3) + 0.0005 * smooth(2 + views // 40, 9)
    readings = -(light + severity * scatter).clamp(min=0.02).log()
    stripes = normal(1, bins) * (0.001 + 0.002 * readings / THROUGH_CENTRE)
    drift = 0.001 * normal(views) + 0.002 * smooth(2, 4)
    noise = NOISE * (0.15 * normal()).exp() * (readings / 2).exp() * normal(views, bins)
    return readings + severity * (stripes + drift) + noise
