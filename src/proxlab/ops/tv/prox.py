"""prox-TV along the last axis, for arrays and tensors, with its derivative."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import InputError, require
from proxlab.ops.arrays import as_array, as_tensor, one_a_signal, require_one_layout
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.threads import threads_for
from proxlab.ops.tv import prox_kernels as kernels
from proxlab.ops.tv.prox_derivative import is_differentiated, pull_back, push_forward
from proxlab.ops.tv.prox_device import cuda_kernels


def prox_tv(y: Any, mu: Any) -> Any:
    """argmin over u of ½‖y − u‖² + mu·Σ|u[i+1] − u[i]|, exactly, for each signal along the last axis.

    y: (..., k), a tensor or an array; the result is the same kind, float32 for float32 and else float64.
    mu: a number, or one for each signal, (...). Differentiable in y and mu, to any order.
    """
    require_one_layout(y, "y")
    on_tensors = isinstance(y, Tensor) or isinstance(mu, Tensor)
    signals: Any = as_tensor(y, "y") if on_tensors else as_array(y, "y")
    require(signals.ndim >= 1, "y must have at least one axis")
    weights = one_a_signal(mu, signals)
    if 0 in signals.shape:
        return signals * 1
    rows = signals.reshape(-1, signals.shape[-1])
    u: Any = prox_tensor_rows(rows, weights) if on_tensors else prox_array_rows(rows, weights)
    if (u[:, 0].isnan() if on_tensors else np.isnan(u[:, 0])).any():
        require((weights >= 0).all(), "mu must be zero or more, and not NaN")
        raise InputError("y holds NaN or infinity")
    u = u.reshape(signals.shape)
    return u.numpy() if on_tensors and not isinstance(y, Tensor) and not is_differentiated(u) else u


def prox_array_rows(y: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """Unchecked: y is contiguous (n, k), mu is float64 (n,), and a bad row comes back as NaN."""
    u = np.empty_like(y)
    threads = threads_for(len(y), 3 * y.size)
    if threads == 1:
        kernels.prox_rows(y, mu, u)
    else:
        kernels.prox_threaded(y, mu, u, threads)
    return u


def prox_tensor_rows(y: Tensor, mu: Tensor) -> Tensor:
    """The same for tensors, and differentiable. Solvers call this: to them a NaN is divergence."""
    y, mu = y.contiguous(), mu.double().contiguous()
    if is_differentiated(y, mu):
        return _Prox.apply(y, mu)
    return _forward(y, mu)


def _forward(y: Tensor, mu: Tensor) -> Tensor:
    if on_gpu := cuda_kernels(y):
        return on_gpu.forward(y.detach(), mu.detach())
    u = prox_array_rows(for_cpu_kernel("prox_tv", y), for_cpu_kernel("prox_tv", mu))
    return torch.from_numpy(u).to(y.device)


def _backward(u: Tensor, mu: Tensor, grad_u: Tensor) -> tuple[Tensor, Tensor]:
    if on_gpu := cuda_kernels(u):
        return on_gpu.backward(u.detach(), mu.detach(), grad_u.contiguous())
    levels, weights, pull = (for_cpu_kernel("prox_tv", part) for part in (u, mu, grad_u))
    grad_y, grad_mu = np.empty_like(levels), np.empty(len(levels))
    arguments = levels, weights, pull, grad_y, grad_mu
    threads = threads_for(len(levels), 3 * levels.size)
    if threads == 1:
        kernels.pull_back_rows(*arguments)
    else:
        kernels.pull_back_threaded(*arguments, threads)
    return torch.from_numpy(grad_y).to(u.device), torch.from_numpy(grad_mu).to(u.device)


class _Prox(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, mu: Tensor) -> Tensor:
        u = _forward(y, mu)
        ctx.save_for_backward(u, mu)
        ctx.save_for_forward(u, mu)
        return u

    @staticmethod
    def backward(ctx: Any, grad_u: Tensor) -> tuple[Tensor, Tensor]:
        u, mu = ctx.saved_tensors
        return pull_back(_backward, u, mu, grad_u)

    @staticmethod
    def jvp(ctx: Any, dy: Tensor, dmu: Tensor) -> Tensor:
        u, mu = ctx.saved_tensors
        return push_forward(_backward, u, mu, dy, dmu)
