"""Where a disc lies, from the edges of its shadow. Even a short arc fixes all of its rim."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from proxlab.problems.disc_frame import framed
from proxlab.problems.discs import RADIUS, DiscScan, pixel_size

GRAZING = (2.0, 8.0)
"""The shadow's edge is where rays cross this much acrylic, in mm: clear of the noise, and short of a hole."""


def fitted_disc(scan: DiscScan) -> Tensor:
    """x and y of the centre, and the radius: (n, 3), in pixels."""
    radon, pixel, (least, most) = scan.operator, pixel_size(scan.operator), GRAZING
    shade = ((scan.x * pixel - least) / (most - least)).clamp(0, 1)
    before, after = ((1 - side.cummax(2).values).sum(2) for side in (shade, shade.flip(2)))
    edges = (torch.stack([before, radon.bins - after], 2).double() - 0.5 - radon.center) * radon.bin_width
    # A grazing ray's normal is the view's direction, less the ray's tilt in the fan.
    tilt = (edges * radon.vergence).atan()
    normal = radon.angles[:, None] - tilt
    outward = torch.arange(-1, 2, 2, device=edges.device).expand_as(edges)
    terms = torch.stack([normal.cos(), normal.sin(), outward], 3).flatten(1, 2)
    from_axis = (edges * tilt.cos()).flatten(1)[..., None]
    # Unlike `lstsq`, this does not wait for a GPU.
    fit = torch.linalg.solve_ex(terms.mT @ terms, terms.mT @ from_axis).result[..., 0].to(scan.x)
    fit[:, 2] += ((least + most) / 2) ** 2 / (8 * RADIUS) / pixel  # how deep such a chord lies
    return fit


@dataclass(frozen=True, eq=False)
class FittedScan(DiscScan):
    """A scan in the frame, with the disc that its own, finer bins showed."""

    disc: Tensor = field(kw_only=True)

    per_sample: ClassVar[tuple[str, ...]] = ("x", "disc")


def framed_with_its_disc(scan: DiscScan) -> tuple[FittedScan, float]:
    """As `framed`."""
    coarse, middle = framed(scan)
    x, y, radius = fitted_disc(scan).T * (pixel_size(scan.operator) / pixel_size(coarse.operator))
    cos, sin = math.cos(middle), math.sin(middle)
    disc = torch.stack([cos * x + sin * y, cos * y - sin * x, radius], 1)
    return FittedScan(coarse.operator, coarse.x, disc=disc), middle


def depth_in_disc(scan: DiscScan) -> Tensor:
    """How far inside the rim each pixel lies, (n, size, size), in pixels."""
    x, y, radius = (scan.disc if isinstance(scan, FittedScan) else fitted_disc(scan)).T[..., None, None]
    size = scan.operator.size
    axis = torch.arange(size, device=x.device) - (size - 1) / 2
    return radius - torch.hypot(axis[:, None] - x, axis - y)
