"""Conjugate-gradient steps, for each sample of a batch on its own."""

from collections.abc import Callable

import torch
from torch import Tensor

SOLVED = 1e-8
"""A sample whose squared residual has fallen by this factor takes no more steps: the rest is rounding."""


def conjugate_gradients(
    normal: Callable[[Tensor], Tensor], b: Tensor, steps: int, tol: float | None = None
) -> Tensor:
    """Towards the v with normal(v) = b, from 0, for a symmetric positive definite `normal`.

    The step sizes are constants to autograd, which then differentiates a fixed linear filter of b.
    With `tol` it stops once every residual has fallen by that factor, and so waits for a GPU.
    """
    v, residual, direction = torch.zeros_like(b), b, b
    energy = _dot(b, b)
    solved = (SOLVED if tol is None else tol**2) * energy
    for step in range(steps):
        if tol is not None and not (energy > solved).any():
            break
        product = normal(direction)
        size = torch.where(energy > solved, energy / _dot(direction, product), 0)
        v = v + size * direction
        if step + 1 < steps:
            residual = residual - size * product
            before, energy = energy, _dot(residual, residual)
            direction = residual + torch.where(before > solved, energy / before, 0) * direction
    return v


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a.detach() * b.detach()).sum(tuple(range(1, a.ndim)), keepdim=True)
