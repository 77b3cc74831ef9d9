"""Whether prox-TV can stay on a tensor's device. Where it cannot, the CPU's kernels do the work."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

log = logging.getLogger(__name__)

FEW_ROWS, LONG_ROW = 128, 1000
"""A GPU gives each row one slow thread, so the CPU is quicker with a few long ones."""


def cuda_kernels(rows: Tensor) -> ModuleType | None:
    """`prox_cuda`, if it works for rows like these and is worth it."""
    if not rows.is_cuda or (len(rows) < FEW_ROWS and rows.shape[-1] > LONG_ROW):
        return None
    return _tried_kernels(rows.device, rows.dtype)


@cache
def _tried_kernels(device: torch.device, dtype: torch.dtype) -> ModuleType | None:
    # numba's own CUDA target cannot compile the kernels.
    if find_spec("numba_cuda") is None:
        log.info("prox-TV runs on the CPU; proxlab's cuda extra would keep it on the GPU")
        return None
    try:
        kernels = import_module("proxlab.ops.tv.prox_cuda")
        _check(kernels, device, dtype)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the driver, the toolkit and the compiler each raise types of their own
        log.warning(
            "prox-TV runs on the CPU, since its CUDA kernel fails: %.200s", " ".join(str(error).split())
        )
        return None
    return kernels


def _check(kernels: ModuleType, device: torch.device, dtype: torch.dtype) -> None:
    """Compile both kernels and try them on a step, whose sides of two entries each move by mu/2."""
    y, grad_u = torch.tensor([[[0, 0, 3, 3]], [[1, 0, 0, 0]]], dtype=dtype, device=device)
    mu = torch.ones(1, dtype=torch.float64, device=device)
    u = kernels.forward(y, mu)
    found = [values.tolist() for values in (u, *kernels.backward(u, mu, grad_u))]
    if found != [[[0.5, 0.5, 2.5, 2.5]], [[0.5, 0.5, 0, 0]], [0.5]]:
        raise ArithmeticError("it gives a wrong answer")
