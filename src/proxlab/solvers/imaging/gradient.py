"""Forward differences of images along their last two axes, and the adjoint."""

import torch
from torch import Tensor


def gradient(u: Tensor) -> Tensor:
    """(2, *u.shape), with zeros in the last row and column."""
    g = u.new_zeros(2, *u.shape)
    torch.sub(u[..., 1:, :], u[..., :-1, :], out=g[0, ..., :-1, :])
    torch.sub(u[..., 1:], u[..., :-1], out=g[1, ..., :-1])
    return g


def divergence(g: Tensor) -> Tensor:
    """Minus the adjoint of `gradient`, for a field that ends in zeros as a gradient does."""
    u = g[0] + g[1]
    u[..., 1:, :] -= g[0, ..., :-1, :]
    u[..., 1:] -= g[1, ..., :-1]
    return u
