"""F-FPN for any CT scan: the network of the shipped model `general`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.problems.imaging import Imaging
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging.ffpn import FFPN, Anchor
from proxlab.solvers.imaging.multiscale import Multiscale
from proxlab.solvers.imaging.unet import GUIDES

SCAN_GUIDES = 4
"""Beside `ffpn`'s: the noise of the whole sinogram, the bins' width, and two for a missing wedge."""
DENSITIES, BIN_WIDTHS, VARIANCES = (0.1, 8.0), (0.45, 2.0), (1e-4, 1e3)
"""Guides are kept within what training meets. The data step still gets the true values."""
ANCHOR = Anchor(step=40, strength=0.1)
"""A missing wedge, or very few views of a clean object, fills in slowly, so images may move for longer."""


class AnyScanFFPN(FFPN):
    """`ffpn` with a larger U-Net that is told more about the scan, and that starts from FBP."""

    serves = (Tomography,)
    regulariser: Multiscale

    def __init__(self, *, depth: int, tol: float = 5e-4, anderson: int = 5, widths: Sequence[int]) -> None:
        super().__init__(depth=depth, tol=tol, anderson=anderson, regulariser={"widths": widths})
        self.block = self.regulariser.block

    def _regulariser_for(self, option: Any) -> Multiscale:
        return Multiscale(guides=GUIDES + SCAN_GUIDES, **option)

    def require_trained_for(self, problem: Imaging, trained_on: Imaging) -> None:
        require(isinstance(problem, Tomography), "the model was trained for CT")

    def first(self, problem: Imaging) -> Tensor:
        return problem.start().clamp(min=0)

    def anchor_for(self, problem: Imaging) -> Anchor:
        return ANCHOR

    def guides(self, problem: Any, variance: Tensor) -> Tensor:
        radon, usual = problem.operator, super().guides(problem, variance)
        usual[:, 1].clamp_(*map(math.log, DENSITIES))
        noise = (variance.mean((1, 2)) + VARIANCES[0]).clamp(max=VARIANCES[1]).log() / 4
        # The mean of the doubled directions is 0 for even views, and points across the middle of an arc.
        wedge = [part(2 * radon.angles).mean().to(noise).expand_as(noise) for part in (torch.cos, torch.sin)]
        width = torch.full_like(noise, math.log(min(max(radon.bin_width, BIN_WIDTHS[0]), BIN_WIDTHS[1])))
        scan = torch.stack([noise, width, *wedge], 1)[..., None, None]
        return torch.cat([usual, scan.expand(-1, -1, *usual.shape[-2:])], 1)
