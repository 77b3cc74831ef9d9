"""Operators that keep some of an image's pixels, or some of its frequencies. The rest are 0."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from proxlab.ops.linear import Operator


@dataclass(frozen=True, eq=False)
class Mask(Operator):
    kept: Tensor
    """(h, w), of 0 and 1."""

    def __call__(self, u: Tensor) -> Tensor:
        return u * self.kept

    def adjoint(self, r: Tensor) -> Tensor:
        return r * self.kept

    def damped_inverse(self, r: Tensor, damping: Tensor) -> Tensor:
        return self.adjoint(r) / (1 + damping)

    @cached_property
    def squared_norm(self) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class MaskedFourier(Mask):
    """Complex images (n, 2, h, w) to their orthonormal transform (n, h, w, 2), in the order of `fft2`."""

    def __call__(self, u: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.fft2(from_channels(u), norm="ortho")) * self.kept[..., None]

    def adjoint(self, r: Tensor) -> Tensor:
        spectrum = torch.complex(r[..., 0] * self.kept, r[..., 1] * self.kept)
        return to_channels(torch.fft.ifft2(spectrum, norm="ortho"))


def as_channels(images: Tensor) -> Tensor:
    """(n, c, h, w), also for images of one channel."""
    return images[:, None] if images.ndim == 3 else images


def to_channels(images: Tensor) -> Tensor:
    """Complex (n, h, w) or (n, c, h, w) as real (n, 2c, h, w): all real parts, then all imaginary ones."""
    return torch.cat([as_channels(images.real), as_channels(images.imag)], 1)


def from_channels(u: Tensor) -> Tensor:
    return torch.complex(*u.chunk(2, 1)).squeeze(1)
