"""Tomography: recover images from noisy sinograms, and score them against the truth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.ops.radon import Radon
from proxlab.problems.base import Problem

SSIM_WINDOW = 7


@dataclass(frozen=True, eq=False)
class Tomography(Problem):
    """x is (n, views, bins), and a solution is (n, size, size)."""

    operator: Radon

    def blank(self) -> Tensor:
        return self.x.new_zeros(len(self), self.operator.size, self.operator.size)

    def quality(self, estimate: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return {"psnr": psnr(estimate, truth), "ssim": ssim(estimate, truth)}


def psnr(estimate: Tensor, truth: Tensor) -> Tensor:
    """In dB for each image, for a data range of 1. Capped at 200 dB, so that a perfect image stays finite."""
    return -10 * (estimate.double() - truth.double()).square().mean((1, 2)).clamp(min=1e-20).log10()


def ssim(estimate: Tensor, truth: Tensor) -> Tensor:
    """Wang et al.'s index for each image with scikit-image's defaults, for a data range of 1."""
    a, b = estimate.double(), truth.double()
    moments = torch.stack([a, b, a * a + b * b, a * b], 1)
    for window in (SSIM_WINDOW, 1), (1, SSIM_WINDOW):
        moments = avg_pool2d(moments, window, stride=1)
    mean_a, mean_b, squares, product = moments.unbind(1)
    unbiased = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    variances = unbiased * (squares - mean_a**2 - mean_b**2)
    covariance = unbiased * (product - mean_a * mean_b)
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return (luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean((1, 2))
