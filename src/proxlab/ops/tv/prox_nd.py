"""prox-TV over several axes, iterated to a duality gap: on arrays, and as a torch operator.

An image is whatever follows the first axis of a stack, with any number of axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from proxlab.errors import DivergedError, InputError, require
from proxlab.ops.arrays import in_parts
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.torch_operator import TorchOperator
from proxlab.ops.tv.prox_anisotropic import Sweeps
from proxlab.ops.tv.prox_derivative import Derivative, IsotropicDerivative, average
from proxlab.ops.tv.prox_edges import Edges
from proxlab.ops.tv.prox_isotropic import PrimalDual
from proxlab.ops.tv.prox_method import Method, Solved
from proxlab.ops.tv.prox_regions import MAX_AXES, label_tensor
from proxlab.ops.tv.prox_rows import require_weights

MAX_ITERATIONS = {"anisotropic": 20_000, "isotropic": 200_000}
"""An isotropic iteration takes about a tenth of the time."""
SHARP_TOL = {"anisotropic": 1e-9, "isotropic": 1e-12}
"""A derivative needs the flat regions, which settle long after the objective. So it solves again, to this."""
STRICT_TOL = 1e-8
"""That solve has a tenth of the iterations, unless the user's own `tol` is below this."""
MAX_PIXELS = 2**28
GROUP_PIXELS = 2**16
"""Small images are iterated together up to this many pixels, which stay in cache."""


def checked_images(
    y: Tensor, shape: Sequence[int], mu: Tensor, weights: list[Tensor], isotropic: bool, tol: float
) -> Tensor:
    """The prox of the images of this `shape` at the end of y, as a stack. Bad input is refused."""
    require(len(shape) <= MAX_AXES, f"dim may name up to {MAX_AXES} axes")
    if math.prod(shape) > MAX_PIXELS:
        raise InputError(
            f"an image of {'×'.join(map(str, shape))} is over the limit of {MAX_PIXELS:,} pixels"
        )
    iterations = MAX_ITERATIONS["isotropic" if isotropic else "anisotropic"]
    u, _, _ = _prox(y.reshape(-1, *shape).double(), mu, isotropic, float(tol), iterations, True, weights)
    return u.to(y.dtype)


def prox_images(y: Tensor, mu: Tensor, tol: float, iterations: int) -> tuple[Tensor, Tensor]:
    """Unchecked, for solvers: the anisotropic prox of y (n, ...) at mu (n,), and which images reached `tol`.

    An image that is not finite gives NaN.
    """
    u, _, converged = _prox(y.double(), mu.double(), False, float(tol), iterations, False, [])
    return u.to(y.dtype), converged


def solve(
    y: ndarray,
    mu: ndarray,
    tol: float,
    iterations: int,
    weights: Sequence[ndarray] = (),
    isotropic: bool = False,
    checked: bool = False,
) -> Solved:
    """The same for float64 arrays. An image's result depends neither on the others nor on the threads.

    `weights` is empty, or has an array for each axis of an image, with as many axes as y, that broadcasts
    to the differences along it. If `checked`, images that are not finite are refused.
    """
    y = np.require(y, float, ["C", "W"])
    low, high = y.min(tuple(range(1, y.ndim))), y.max(tuple(range(1, y.ndim)))
    valid = np.isfinite(low) & np.isfinite(high) & (mu >= 0)
    require(not checked or valid.all(), "y holds NaN or infinity")
    solved = Solved(np.zeros(y.shape), np.empty(y.shape), np.zeros(y.shape, np.uint8), np.zeros(len(y), bool))
    with np.errstate(invalid="ignore", over="ignore"):
        for group in in_parts(len(y), GROUP_PIXELS // math.prod(y.shape[1:])):
            images, out = y[group], Solved(*(part[group] for part in solved))
            edges = Edges([part if len(part) == 1 else part[group] for part in weights], images.shape)
            strength, spread = mu[group] * edges.largest, high[group] - low[group]
            method = (PrimalDual if isotropic else Sweeps)(images, strength, spread, edges, out)
            out.converged[:] = _iterate(method, valid[group], tol, iterations)
    solved.u[~valid] = solved.dual[~valid] = np.nan
    return solved


def _iterate(method: Method, valid: ndarray, tol: float, iterations: int) -> ndarray:
    """Returns which images need no more iterations."""
    active, averaged, check = np.flatnonzero(valid), np.zeros(len(valid), bool), method.check_every
    for iteration in range(1, iterations + 1):
        if not len(active):
            break
        checking = iteration in (check, iterations)
        method.step(active, checking)
        if checking:
            if iteration >= method.averages_from:
                averaged[active] = method.measure(active, True).within(tol)
                active = active[~averaged[active]]
            active = active[~method.measure(active, False).within(tol)]
            check += max(method.check_every, check // 4)
    method.finish(averaged)
    return ~np.isin(np.arange(len(valid)), active)


class _Prox(TorchOperator):
    """On the CPU, wherever the tensors are. Returns u, its `joins`, and which images converged."""

    schema = (
        "prox_tv_nd(Tensor y, Tensor mu, bool isotropic, float tol, int iterations, bool checked, "
        "Tensor[] weights) -> (Tensor, Tensor, Tensor)"
    )

    def compute(self, *arguments: Any) -> tuple[Tensor, ...]:
        y, mu, isotropic, tol, iterations, checked, weights = arguments
        name = "prox_tv2d" if y.ndim == 3 else "prox_tv"
        images, mus, *edges = [for_cpu_kernel(name, part) for part in (y, mu, *weights)]
        if checked:
            require_weights(mus, edges)
        u, _, joins, converged = solve(images, mus, tol, iterations, edges, isotropic, checked)
        if checked and not converged.all():
            raise DivergedError(
                f"the {y.ndim - 1}-D prox did not reach tol={tol:g} in {iterations} iterations"
            )
        return tuple(torch.from_numpy(part).to(y.device) for part in (u, joins, converged))

    def allocate(self, *arguments: Any) -> tuple[Tensor, ...]:
        y = arguments[0]
        return (
            y.new_empty(y.shape),
            y.new_empty(y.shape, dtype=torch.uint8),
            y.new_empty(y.shape[0], dtype=torch.bool),
        )

    def keep(self, ctx: Any, arguments: tuple, results: tuple) -> tuple[Tensor, ...]:
        y, mu, ctx.isotropic, ctx.tol, _, ctx.checked, *weights = arguments
        return *results[:2], y, mu, *weights

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple:
        grad_y, grad_mu, *grad_weights = _derivative(ctx, *ctx.saved_tensors).pull_back(gradients[0])
        return grad_y, grad_mu, None, None, None, None, *grad_weights

    def jvp(self, ctx: Any, kept: list[Tensor], *tangents: Tensor) -> tuple[Tensor, None, None]:
        dy, dmu, _, _, _, _, *dweights = tangents
        return _derivative(ctx, *kept).push_forward(dy, dmu, dweights), None, None


def _derivative(ctx: Any, u: Tensor, joins: Tensor, y: Tensor, mu: Tensor, *weights: Tensor) -> Derivative:
    kind = "isotropic" if ctx.isotropic else "anisotropic"
    if ctx.checked and ctx.tol > SHARP_TOL[kind]:
        iterations = MAX_ITERATIONS[kind] // (1 if ctx.tol < STRICT_TOL else 10)
        u, joins, _ = _prox(y, mu, ctx.isotropic, SHARP_TOL[kind], iterations, False, list(weights))
    regions = label_tensor(joins)
    arguments = average(u, regions), mu, weights, regions
    return IsotropicDerivative(*arguments, ctx.tol) if ctx.isotropic else Derivative(*arguments)


_prox = _Prox()
