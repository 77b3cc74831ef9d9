"""prox-TV on CUDA tensors: the CPU's scalar kernels, one GPU thread a signal, on torch's stream."""

import warnings
from typing import Any

import torch
from numba import cuda
from torch import Tensor

from proxlab.ops.tv.prox_kernels import prox_row, pull_back_row

THREADS_A_BLOCK = 64


def prox_kernel(y: Any, mu: Any, u: Any, work: Any) -> None:
    row: int = cuda.grid(1)  # type: ignore[call-arg]
    if row < len(y):
        prox_row(y[row], mu[row], None, row, u[row], work[row])


def pull_back_kernel(u: Any, mu: Any, grad_u: Any, grad_y: Any, grad_mu: Any) -> None:
    row: int = cuda.grid(1)  # type: ignore[call-arg]
    if row < len(u):
        grad_mu[row] = pull_back_row(u[row], mu[row], grad_u[row], grad_y[row])


_prox, _pull_back = cuda.jit(prox_kernel), cuda.jit(pull_back_kernel)


def forward(y: Tensor, mu: Tensor) -> Tensor:
    u = torch.empty_like(y)
    _launch(_prox, y, mu, u, mu.new_empty(*y.shape, 4))
    return u


def backward(u: Tensor, mu: Tensor, grad_u: Tensor) -> tuple[Tensor, Tensor]:
    grad_y, grad_mu = torch.empty_like(u), torch.empty_like(mu)
    _launch(_pull_back, u, mu, grad_u.detach(), grad_y, grad_mu)
    return grad_y, grad_mu


def _launch(kernel: Any, *tensors: Tensor) -> None:
    rows, device = len(tensors[0]), tensors[0].device
    if rows:
        with cuda.gpus[device.index], warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # a small batch cannot fill a GPU
            stream = cuda.external_stream(torch.cuda.current_stream(device).cuda_stream)
            arrays = [cuda.as_cuda_array(tensor, sync=False) for tensor in tensors]
            kernel[-(-rows // THREADS_A_BLOCK), THREADS_A_BLOCK, stream](*arrays)
