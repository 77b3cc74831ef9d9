"""A few projected steps on the dual variable of TV, for images (n, *shape) with any number of axes.

Edges have the shape (n, axes, *shape), with a 0 at the end of each line. The CPU runs compiled kernels, and
other devices the same steps in torch.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.ops.linear import differences, differences_adjoint
from proxlab.ops.tv import dual_steps_kernels as kernels

SLOTS = 3
"""A step reads two earlier moves and writes a third."""
WORTH_A_THREAD = 2**18
"""Pixels times steps: about as long as a thread takes to start."""


def dual_steps(u: Tensor, p: Tensor, bound: Tensor, rule: Tensor) -> tuple[Tensor, Tensor]:
    """The move Δ of p after some steps from Δ = 0, and DᵀΔ. Differentiable in every argument.

    A step is Δ ← keep·Δ + momentum·(the Δ before) + D(pull·u − stiffness·DᵀΔ), clipped to |p + Δ| ≤ bound.
    `bound` is (n,), and `rule` (n, steps, 4) holds those four coefficients.
    """
    return (_Compiled.apply if u.is_cpu else in_torch)(u, p, bound, rule)


def in_torch(u: Tensor, p: Tensor, bound: Tensor, rule: Tensor) -> tuple[Tensor, Tensor]:
    bound = bound.view(-1, *[1] * u.ndim)
    low, high, source = -bound - p, bound - p, torch.zeros_like(u)
    move = old = torch.zeros_like(p)
    for keep, momentum, pull, stiffness in rule.permute(1, 2, 0).reshape(-1, 4, *bound.shape):
        slopes = differences(pull[:, 0] * u - stiffness[:, 0] * source)
        old, move = move, (keep * move + momentum * old + slopes).clamp(low, high)
        source = differences_adjoint(move)
    return move, source


class _Compiled(torch.autograd.Function):
    """The backward pass repeats the steps, so training keeps none of them in memory."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(*inputs)
        move, source = inputs[1].new_empty(inputs[1].shape), inputs[0].new_empty(inputs[0].shape)
        moves, sources = _flat(move, 2), _flat(source, 1)

        def run(image: int, arguments: tuple, trail: np.ndarray) -> None:
            kernels.run(*arguments, trail, moves[image], sources[image])

        _for_each_image(run, inputs, SLOTS)
        return move, source

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_move: Tensor, grad_source: Tensor) -> tuple[Tensor, ...]:
        inputs = ctx.saved_tensors
        grads = tuple(given.new_zeros(given.shape) for given in inputs)
        arriving = _flat(grad_move + differences(grad_source), 2)
        grad_u, grad_p, grad_bound, grad_rule = _arrays(*grads)

        def pull_back(image: int, arguments: tuple, trail: np.ndarray) -> None:
            scratch = np.zeros_like(grad_u[image]), np.zeros_like(grad_p[image])
            kernels.run(*arguments, trail, trail[-1], scratch[0])
            own = arriving[image], grad_u[image], grad_p[image], grad_rule[image]
            grad_bound[image] = kernels.pull_back(*arguments, trail, trail[-1], *own, *scratch)

        _for_each_image(pull_back, inputs, grad_rule.shape[1])
        return grads


def _for_each_image(work: Callable[[int, tuple, np.ndarray], None], inputs: tuple, slots: int) -> None:
    """Call `work` with an image's number, the first arguments of a kernel, and a trail of `slots` moves."""
    u, p, bound, rule = _arrays(*inputs)
    shape = inputs[0].shape[1:]
    strides = np.array([math.prod(shape[axis:]) for axis in range(len(shape) + 1)])
    threads = max(min(len(u), torch.get_num_threads(), u.size * rule.shape[1] // WORTH_A_THREAD), 1)
    trails = inputs[1].new_empty(threads, slots, *p.shape[1:]).numpy()  # torch aligns it to a cache line

    def share(thread: int) -> None:
        for image in range(thread, len(u), threads):
            work(image, (u[image], p[image], bound[image], rule[image], strides), trails[thread])

    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(share, range(1, threads))
        share(0)
        list(others)


def _arrays(u: Tensor, p: Tensor, bound: Tensor, rule: Tensor) -> tuple[np.ndarray, ...]:
    return _flat(u, 1), _flat(p, 2), _flat(bound, 0), _flat(rule, 2)


def _flat(tensor: Tensor, first_axis: int) -> np.ndarray:
    return tensor.detach().contiguous().flatten(first_axis).numpy()
