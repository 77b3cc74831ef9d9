"""Derivatives of every order for prox-TV, of signals and of images alike.

The prox is piecewise linear. While its flat regions stay the same, u moves by J·dy + v·dmu, where J
averages over each region and v = −J·Dᵀsign(Du). Neither J nor v depends on y or mu there, so a second
derivative only has to differentiate these two products.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Kernel = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""From u (n, ...), mu (n,) and a gradient g in u, to J·g and vᵀg."""


def is_differentiated(*tensors: Tensor) -> bool:
    """Whether autograd follows any of them, backwards or forwards."""
    backwards = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return backwards or any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


def pull_back(kernel: Kernel, u: Tensor, mu: Tensor, grad_u: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients in y and mu, themselves differentiable."""
    if is_differentiated(u, mu, grad_u):
        return _PullBack.apply(kernel, u, mu, grad_u)
    return kernel(u, mu, grad_u)


def push_forward(kernel: Kernel, u: Tensor, mu: Tensor, dy: Tensor, dmu: Tensor) -> Tensor:
    """J·dy + v·dmu."""
    levels = u.detach()
    slopes = torch.stack([_variation_slope(levels, axis) for axis in range(1, u.ndim)]).sum(0)
    # At mu = 0 the kernel's J is the identity, but v still averages over ties. Any other mu gives that.
    v, _ = kernel(levels, torch.ones_like(mu), -slopes.to(dy.device))
    along_y, _ = pull_back(kernel, u, mu, dy)
    return along_y + v * dmu.to(v).view(-1, *[1] * (u.ndim - 1))


def _variation_slope(u: Tensor, axis: int) -> Tensor:
    """Dᵀsign(Du), for the differences D along one axis."""
    edge = torch.zeros_like(u.narrow(axis, 0, 1))
    return -u.diff(dim=axis).sign().diff(dim=axis, prepend=edge, append=edge)


class _PullBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, u: Tensor, mu: Tensor, grad_u: Tensor) -> tuple[Tensor, Tensor]:
        ctx.kernel = kernel
        ctx.save_for_backward(u, mu)
        ctx.save_for_forward(u, mu)
        return kernel(u, mu, grad_u)

    @staticmethod
    def backward(ctx: Any, dy: Tensor, dmu: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        u, mu = ctx.saved_tensors
        return None, torch.zeros_like(u), torch.zeros_like(mu), push_forward(ctx.kernel, u, mu, dy, dmu)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple[Tensor, Tensor]:
        u, mu = ctx.saved_tensors
        return pull_back(ctx.kernel, u, mu, tangents[-1])
