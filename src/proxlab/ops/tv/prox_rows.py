"""The exact prox of each row of a matrix: on arrays, and as a torch operator."""

import math
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from proxlab.errors import InputError, require
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.threads import run_on, threads_for
from proxlab.ops.torch_operator import TorchOperator
from proxlab.ops.tv import prox_kernels as kernels
from proxlab.ops.tv.prox_derivative import Derivative
from proxlab.ops.tv.prox_device import cuda_kernels

NANOSECONDS_AN_ENTRY = 3
SHORTEST_PIECE = 2**15
PATCH = 0.02
"""The share of a piece that the patch across a seam covers."""


def require_weights(mu: ndarray, weights: Sequence[ndarray]) -> None:
    require((mu >= 0).all(), "mu must be zero or more, and not NaN")
    for values in weights:
        valid = values.min(initial=0) >= 0 and values.max(initial=0) < math.inf
        require(valid, "weights must be zero or more, and neither NaN nor infinite")


def prox_array_rows(y: ndarray, mu: ndarray, checked: bool, weights: Sequence[ndarray]) -> ndarray:
    """y is contiguous (n, k), and mu float64 (n,). `weights` is empty, or has one array for (n, k − 1) edges.

    A row with a bad value is refused if `checked`, and else comes back as NaN.
    Each kernel is called only if there is work for it, since its first call compiles it.
    """
    threads = threads_for(len(y), NANOSECONDS_AN_ENTRY * y.size)
    if weights or y.shape[1] > kernels.SHORT:
        return _any_rows(y, mu, checked, weights, threads)
    u = np.empty_like(y)
    if run_on(threads, kernels.short_rows, kernels.short_threaded, y, mu, u):
        left = np.isnan(u[:, 0])
        u[left] = _any_rows(y[left], mu[left], checked, [], threads)
    return u


def _any_rows(y: ndarray, mu: ndarray, checked: bool, weights: Sequence[ndarray], threads: int) -> ndarray:
    (n, k), u, table = y.shape, np.empty_like(y), None
    if weights:
        if checked:
            require_weights(mu, weights)
        (table,) = weights
        table = np.require(table if table.shape[1] == k - 1 else table.repeat(k - 1, 1), float, ["C", "W"])
        mu = np.minimum(mu, sys.float_info.max)  # so that a weight of 0 cuts its edge at any mu
    if table is None or n != 1 or not _in_pieces(y, mu, table, u):
        _whole_rows(y, mu, table, u, threads)
    if checked and np.isnan(u[:, 0]).any():
        require_weights(mu, [])
        raise InputError("y holds NaN or infinity")
    return u


def _whole_rows(y: ndarray, mu: ndarray, weights: ndarray | None, u: ndarray, threads: int) -> None:
    (n, k), shared = y.shape, weights is None or len(weights) == 1
    arguments = y, mu, weights, shared, u, np.empty(n, np.intp), np.empty(n)
    if run_on(threads, kernels.scan_rows, kernels.scan_threaded, *arguments):
        run_on(threads, kernels.funnel_rows, kernels.funnel_threaded, *arguments, np.empty((threads, k, 4)))


def _in_pieces(y: ndarray, mu: ndarray, weights: ndarray, u: ndarray) -> bool:
    """Solve one long row as a piece a thread, with a patch across each seam. Says whether that worked.

    Where two solutions jump the same way, their duals agree. So one followed by the other is still exact,
    if the jump from the one to the other goes that way too.
    """
    k = y.shape[1]
    count = min(torch.get_num_threads(), k // SHORTEST_PIECE)
    if count < 2:
        return False
    ends, reach = [k * piece // count for piece in range(count + 1)], int(PATCH * k / count)
    patches = {seam: np.empty_like(u[:, : 2 * reach]) for seam in ends[1:-1]}
    jobs = [(start, u[:, start:stop]) for start, stop in pairwise(ends)]
    jobs += [(seam - reach, patch) for seam, patch in patches.items()]

    def solve(start: int, out: ndarray) -> None:
        stop = start + out.shape[1]
        _whole_rows(y[:, start:stop], mu, weights[:, start : stop - 1], out, 1)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(solve, *zip(*jobs, strict=True)))
    for seam, (patch,) in patches.items():
        around = u[0, seam - reach : seam + reach]
        way = np.sign(np.diff(patch))
        agree = way * np.sign(np.diff(around)) > 0
        onto = np.flatnonzero(agree & (way * (patch[1:] - around[:-1]) >= 0)) + 1
        off = np.flatnonzero(agree & (way * (around[1:] - patch[:-1]) >= 0)) + 1
        if not (len(onto) and len(off) and onto[0] < reach < off[-1]):
            return False
        around[onto[0] : off[-1]] = patch[onto[0] : off[-1]]
    return True


class _Prox(TorchOperator):
    schema = "prox_tv(Tensor y, Tensor mu, bool checked, Tensor[] weights) -> Tensor"

    def compute(self, *arguments: Any) -> Tensor:
        y, mu, checked, weights = arguments
        if not weights and (on_gpu := cuda_kernels(y)):
            u = on_gpu.forward(y.detach().contiguous(), mu.detach().contiguous())
            if not (checked and u[:, 0].isnan().any()):  # else the CPU's path names the cause
                return u
        rows, mus, *edges = [for_cpu_kernel("prox_tv", part) for part in (y, mu, *weights)]
        return torch.from_numpy(prox_array_rows(rows, mus, checked, edges)).to(y.device)

    def allocate(self, *arguments: Any) -> Tensor:
        return arguments[0].new_empty(arguments[0].shape)

    def keep(self, ctx: Any, arguments: tuple, results: Tensor) -> tuple[Tensor, ...]:
        _, mu, _, *weights = arguments
        return results, mu, *weights

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple:
        u, mu, *weights = ctx.saved_tensors
        if not weights:
            return *_pull_back(u, mu, *gradients), None
        grad_y, grad_mu, *grad_weights = Derivative.of_rows(u, mu, weights).pull_back(*gradients)
        return grad_y, grad_mu, None, *grad_weights

    def jvp(self, ctx: Any, kept: list[Tensor], *tangents: Tensor) -> Tensor:
        (u, mu, *weights), (dy, dmu, _, *dweights) = kept, tangents
        return Derivative.of_rows(u, mu, weights).push_forward(dy, dmu, dweights)


class _PullBack(TorchOperator):
    """`Derivative.pull_back` without weights, as one kernel, for the speed of training.

    It is linear in `grad_u`, and constant in u and mu while the segments stay.
    """

    schema = "prox_tv_backward(Tensor u, Tensor mu, Tensor grad_u) -> (Tensor, Tensor)"

    def compute(self, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        if on_gpu := cuda_kernels(arguments[0]):
            return on_gpu.backward(*(part.detach().contiguous() for part in arguments))
        u, mu, grad_u = [for_cpu_kernel("prox_tv", part) for part in arguments]
        grad_y, grad_mu, device = np.empty_like(u), np.empty(len(u)), arguments[0].device
        threads = threads_for(len(u), NANOSECONDS_AN_ENTRY * u.size)
        run_on(threads, kernels.pull_back_rows, kernels.pull_back_threaded, u, mu, grad_u, grad_y, grad_mu)
        return torch.from_numpy(grad_y).to(device), torch.from_numpy(grad_mu).to(device)

    def allocate(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return tuple(part.new_empty(part.shape) for part in arguments[:2])

    def keep(self, ctx: Any, arguments: tuple, results: Any) -> tuple[Tensor, ...]:
        return arguments[:2]

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (u, mu), (dy, dmu) = ctx.saved_tensors, gradients
        du = Derivative.of_rows(u, mu, []).push_forward(dy, dmu, [])
        return torch.zeros_like(u), torch.zeros_like(mu), du

    def jvp(self, ctx: Any, kept: list[Tensor], *tangents: Tensor) -> tuple[Tensor, Tensor]:
        return self(*kept, tangents[-1])


prox_rows, _pull_back = _Prox(), _PullBack()
