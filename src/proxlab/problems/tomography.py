"""Tomography: recover images from noisy sinograms, and score them against the truth."""

from dataclasses import dataclass

from torch import Tensor

from proxlab.ops.radon import Radon
from proxlab.ops.ssim import ssim
from proxlab.problems.base import Problem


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
