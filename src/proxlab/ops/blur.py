"""Filters on images and volumes with mirrored edges. The cosine transform diagonalises them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.cosines import by_products, laplacian_gains
from proxlab.ops.linear import Operator


@dataclass(frozen=True, eq=False)
class Blur(Operator):
    """A convolution with a symmetric kernel, given by its gain at each frequency: (h, w) or (d, h, w)."""

    gains: Tensor

    @classmethod
    def gaussian(cls, sigma: float, *shape: int) -> "Blur":
        """Of standard deviation `sigma` pixels; 0 is the identity.

        The kernel is the discrete Gaussian, the heat kernel of the grid, whose gain is never zero.
        """
        return cls(torch.exp(-0.5 * sigma**2 * laplacian_gains(*shape)))

    def filtered(self, images: Tensor, gains: Tensor) -> Tensor:
        """Never by FFT: data are made with this, and their fingerprint depends on how it rounds."""
        dims = self.gains.ndim
        return by_products(gains * by_products(images, dims, inverse=False), dims, inverse=True)

    def __call__(self, u: Tensor) -> Tensor:
        return self.filtered(u, self.gains)

    def adjoint(self, r: Tensor) -> Tensor:
        return self(r)

    def damped_inverse(self, r: Tensor, damping: Tensor) -> Tensor:
        return self.filtered(r, self.gains / (self.gains.square() + damping))

    def safely_whitened(self, r: Tensor, damping: Tensor) -> Tensor:
        return self.filtered(r, 1 / (self.gains.square() + damping))

    @cached_property
    def squared_norm(self) -> float:
        return float(self.gains.square().max())

    @cached_property
    def pinv(self) -> "Blur":
        """Frequencies that the blur leaves at the level of rounding error count as lost."""
        floor = self.gains.numel() * torch.finfo(self.gains.dtype).eps * self.gains.abs().max()
        return Blur(torch.where(self.gains.abs() > floor, 1 / self.gains, 0))

    @cached_property
    def laplacian(self) -> Tensor:
        """The gains of DᵀD at this size."""
        return laplacian_gains(*self.gains.shape).to(self.gains.device)

    @cached_property
    def inverse_laplacian(self) -> Tensor:
        """The gains of its pseudo-inverse."""
        return torch.where(self.laplacian > 0, 1 / self.laplacian, 0)

    def resized(self, shape: tuple[int, ...]) -> "Blur":
        """The same kernel, for images of another size."""
        return self if shape == self.gains.shape else _gaussian(self._sigma, shape, self.gains.device)

    @cached_property
    def _sigma(self) -> float:
        """Checkpoints and fingerprints hold the gains alone, so it is read back from the second of them."""
        lowest = self.gains.flatten()[1:2].log() / self.laplacian.flatten()[1:2]
        sigma = math.sqrt(2 * abs(float(lowest.sum())))
        is_gaussian = self.equals(Blur.gaussian(sigma, *self.gains.shape))
        require(is_gaussian, f"only a Gaussian blur can be resized: this one needs {tuple(self.gains.shape)}")
        return sigma


@lru_cache(maxsize=1)
def _gaussian(sigma: float, shape: tuple[int, ...], device: torch.device) -> Blur:
    """A model is often called on one image after another, all of one size."""
    return Blur.gaussian(sigma, *shape).to(device)
