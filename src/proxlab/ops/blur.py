"""Filters on images with mirrored edges. The cosine transform diagonalises them, and DᵀD too."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import torch
from torch import Tensor

from proxlab.ops.linear import Operator


def frequencies(n: int) -> Tensor:
    return torch.arange(n, dtype=torch.float64) * (math.pi / n)


@cache
def _cosines(n: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The orthonormal DCT-II, one frequency a row."""
    waves = torch.outer(frequencies(n), torch.arange(n, dtype=torch.float64) + 0.5).cos()
    return torch.nn.functional.normalize(waves).to(device, dtype)


def to_cosines(images: Tensor) -> Tensor:
    rows, columns = (_cosines(side, images.device, images.dtype) for side in images.shape[-2:])
    return rows @ images @ columns.T


def from_cosines(spectra: Tensor) -> Tensor:
    rows, columns = (_cosines(side, spectra.device, spectra.dtype) for side in spectra.shape[-2:])
    return rows.T @ spectra @ columns


def filtered(images: Tensor, gains: Tensor) -> Tensor:
    return from_cosines(gains * to_cosines(images))


@dataclass(frozen=True, eq=False)
class Blur(Operator):
    """A convolution with a symmetric kernel, given by its gain (h, w) at each frequency."""

    gains: Tensor

    @classmethod
    def gaussian(cls, sigma: float, h: int, w: int) -> "Blur":
        """Of standard deviation `sigma` pixels; 0 is the identity.

        The kernel is the discrete Gaussian, the heat kernel of the grid, whose gain is never zero.
        """
        return cls(torch.exp(-0.5 * sigma**2 * laplacian_gains(h, w)))

    def __call__(self, u: Tensor) -> Tensor:
        return filtered(u, self.gains)

    def adjoint(self, r: Tensor) -> Tensor:
        return self(r)

    def damped_inverse(self, r: Tensor, damping: Tensor) -> Tensor:
        return filtered(r, self.gains / (self.gains.square() + damping))

    def safely_whitened(self, r: Tensor, damping: Tensor) -> Tensor:
        return filtered(r, 1 / (self.gains.square() + damping))

    @cached_property
    def squared_norm(self) -> float:
        return float(self.gains.square().max())

    @cached_property
    def pinv(self) -> "Blur":
        """Frequencies that the blur leaves at the level of rounding error count as lost."""
        floor = self.gains.numel() * torch.finfo(self.gains.dtype).eps * self.gains.abs().max()
        return Blur(torch.where(self.gains.abs() > floor, 1 / self.gains, 0))


def laplacian_gains(h: int, w: int) -> Tensor:
    """The eigenvalues of DᵀD."""
    return (2 - 2 * frequencies(h).cos())[:, None] + (2 - 2 * frequencies(w).cos())
