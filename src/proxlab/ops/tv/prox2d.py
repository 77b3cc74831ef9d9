"""Anisotropic prox-TV over the last two axes, with its derivative.

Rows and columns take turns at the exact 1-D prox, with restarted momentum on the dual (Chambolle and
Pock, "A remark on accelerated block coordinate descent", 2015), until a duality gap is small enough.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import DivergedError, require
from proxlab.ops.arrays import as_tensor, in_parts, like, one_a_signal
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.threads import threads_for
from proxlab.ops.tv import prox2d_kernels as kernels
from proxlab.ops.tv.prox_derivative import is_differentiated, pull_back, push_forward

MAX_ITERATIONS = 20_000
MAX_PIXELS = 2**28
GROUP_PIXELS = 2**16
"""Small images are iterated together up to this many pixels, which stay in cache."""
ROUNDING = 16 * np.finfo(float).eps
WIDE_RANGE = 1000
"""In units of mu. An image whose values span more than this has its empty ranges closed before solving."""
SURE_JUMP = 4 * kernels.HIGH_JUMP
"""In units of mu. The prox never closes such a jump, and `kernels.excess` still counts it as high."""


class Solved(NamedTuple):
    u: np.ndarray
    regions: np.ndarray
    """Constant on each connected region of the solution; at a small tolerance it is usually u itself."""
    dual: np.ndarray
    """Dᵀp for some p with |p| ≤ mu; y − u in the limit."""
    converged: np.ndarray


def prox_tv2d(y: Any, mu: Any, tol: float = 1e-6) -> Any:
    """argmin over u of ½‖y − u‖² + mu·Σ|differences of neighbours in a row or a column|, for each image.

    y: (..., h, w), a tensor or an array; the result is the same kind, float32 for float32 and else float64.
    mu: a number, or one for each image, (...). Differentiable in y and mu, to any order.
    tol: the objective ends within this share of its minimum, by a duality gap. Outliers do not loosen it.
    """
    images = as_tensor(y, "y")
    require(images.ndim >= 2, f"y must have at least two axes, not shape {tuple(images.shape)}")
    weights, (h, w) = one_a_signal(mu, images.flatten(-2)), images.shape[-2:]
    require(h * w <= MAX_PIXELS, f"an image of {h}×{w} is over the limit of {MAX_PIXELS:,} pixels")
    require((weights >= 0).all(), "mu must be zero or more, and not NaN")
    require(np.isfinite(images.numpy(force=True)).all(), "y holds NaN or infinity")
    require(tol >= 0, f"tol={tol} must be zero or more")
    if not images.numel():
        return like(y, images * 1)
    u, converged = prox_images(images.reshape(-1, h, w), weights, tol, MAX_ITERATIONS)
    if not converged.all():
        raise DivergedError(f"the 2-D prox did not reach tol={tol:g} in {MAX_ITERATIONS} iterations")
    return u.view(images.shape) if is_differentiated(u) else like(y, u.view(images.shape))


def prox_images(y: Tensor, mu: Tensor, tol: float, iterations: int) -> tuple[Tensor, np.ndarray]:
    """Unchecked, for solvers: the prox of y (n, h, w) at mu (n,), and which images reached `tol`.

    An image that is not finite gives NaN.
    """
    u, converged = _Prox.apply(y.double(), mu.double(), tol, iterations)
    return u.to(y.dtype), converged


def solve(y: np.ndarray, mu: np.ndarray, tol: float, iterations: int) -> Solved:
    """For a float64 stack. An image's result depends neither on the others nor on the number of threads."""
    solved = Solved(np.empty(y.shape), np.empty(y.shape), np.empty(y.shape), np.empty(len(y), bool))
    with np.errstate(invalid="ignore", over="ignore"):
        for group in in_parts(len(y), GROUP_PIXELS // (y.shape[1] * y.shape[2])):
            _solve_group(y[group], mu[group], tol, iterations, Solved(*(part[group] for part in solved)))
    return solved


def _solve_group(given: np.ndarray, mu: np.ndarray, tol: float, iterations: int, out: Solved) -> None:
    wide = np.flatnonzero((np.ptp(given, axis=(1, 2)) > WIDE_RANGE * mu) & (mu > 0))
    y = given.copy() if len(wide) else given
    moves = {image: _empty_ranges_closed(given[image], mu[image]) for image in wide}
    for image, (origin, target) in moves.items():
        y[image] = (y[image] - origin) + target
    _iterate(y, mu, tol, iterations, out)
    for image, (origin, target) in moves.items():
        out.u[image] = (out.u[image] - target) + origin


def _empty_ranges_closed(y: np.ndarray, mu: float) -> tuple[Any, Any]:
    """Sort the values into clusters that lie far apart, and move those to SURE_JUMP from one another.

    Returns, for each pixel, the lowest value of its cluster before the move and after.
    A jump that is sure to stay pulls on its two sides with the force mu, however high it is. So moving
    the clusters changes nothing in y − u, and an outlier no longer costs the other pixels their digits.
    """
    values = np.sort(y, axis=None)
    ends = np.flatnonzero(np.diff(values) > SURE_JUMP * mu)
    if not len(ends):
        return 0.0, 0.0
    lowest, highest = values[np.r_[0, ends + 1]], values[np.r_[ends, -1]]
    widths = highest - lowest + SURE_JUMP * mu
    cluster = np.searchsorted(lowest, y, side="right") - 1
    return lowest[cluster], (widths.cumsum() - widths)[cluster]


def _iterate(given: np.ndarray, mu: np.ndarray, tol: float, iterations: int, out: Solved) -> None:
    n, h, w = given.shape
    # Centred and scaled, so that an offset costs no digits and no square overflows.
    mean = given.mean((1, 2), keepdims=True)
    y = np.subtract(given, mean, order="C")
    scale = np.maximum(np.maximum(y.max((1, 2)), -y.min((1, 2))), np.finfo(float).tiny)[:, None, None]
    y /= scale
    mu = np.minimum(mu / scale.ravel(), h * w)  # no image of this scale has a larger λmax
    floor = ROUNDING * np.einsum("nij,nij->n", y, y)

    state, uphill = np.zeros((n, 6, h, w)), np.zeros((n, -(-w // kernels.STRIP)))
    t, excess = np.ones(n), np.empty((n, 2))
    active, check = np.arange(n), 2
    for iteration in range(1, iterations + 1):
        last_t = np.where(uphill.sum(1) > 0, 1.0, t)
        t = (1 + np.sqrt(1 + 4 * last_t**2)) / 2
        checking = iteration in (check, iterations)
        arguments = y, mu, (last_t - 1) / t, state, uphill, active, checking
        threads = threads_for(len(active) * uphill.shape[1], 10 * len(active) * h * w)
        for axis in (1, 2):
            if threads == 1:
                kernels.sweep(*arguments, axis, 0, 1)
            else:
                kernels.sweep_threaded(*arguments, axis, threads)
        if checking:
            kernels.certify(y, mu, state, active, float(tol), excess)
            active = active[(excess.min(1) > floor)[active]]
            check += max(2, check // 4)  # a check costs about half an iteration
            if not len(active):
                break

    u, out.regions[:] = state[:, kernels.U], state[:, kernels.FLAT]
    np.multiply(y - u, scale, out=out.dual)
    np.add(np.where((excess[:, 0] > floor)[:, None, None], u, out.regions) * scale, mean, out=out.u)
    out.u[mu == 0] = given[mu == 0]
    out.converged[:] = ~np.isin(np.arange(n), active)


def _backward(regions: Tensor, mu: Tensor, grad_u: Tensor) -> tuple[Tensor, Tensor]:
    grad_y, grad_mu = np.empty(grad_u.shape), np.empty(len(mu))
    kernels.pull_back(*(for_cpu_kernel("prox_tv2d", part) for part in (regions, mu, grad_u)), grad_y, grad_mu)
    return torch.from_numpy(grad_y).to(grad_u.device), torch.from_numpy(grad_mu).to(mu.device)


class _Prox(torch.autograd.Function):
    """On the CPU, wherever the tensors are."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, mu: Tensor, tol: float, iterations: int) -> tuple[Tensor, np.ndarray]:
        solved = solve(for_cpu_kernel("prox_tv2d", y), for_cpu_kernel("prox_tv2d", mu), tol, iterations)
        u = torch.from_numpy(solved.u).to(y.device)
        ctx.regions = torch.from_numpy(solved.regions)
        ctx.save_for_backward(mu)
        ctx.save_for_forward(mu)
        return u, solved.converged

    @staticmethod
    def backward(ctx: Any, grad_u: Tensor, _: None) -> tuple[Tensor, Tensor, None, None]:
        return *pull_back(_backward, ctx.regions, ctx.saved_tensors[0], grad_u), None, None

    @staticmethod
    def jvp(ctx: Any, dy: Tensor, dmu: Tensor, *_: None) -> tuple[Tensor, None]:
        return push_forward(_backward, ctx.regions, ctx.saved_tensors[0], dy, dmu), None
