"""The derivative of a solution. While its constant regions and the signs of its jumps stay the same, their
levels solve PᵀAᵀ(x − Au) = mu·PᵀDᵀsign(Du), where the columns of P mark the regions.
"""

import warnings
from functools import cached_property

import torch
from torch import Tensor

from proxlab.ops.conjugate_gradients import conjugate_gradients
from proxlab.ops.linear import Product, differences
from proxlab.ops.torch_operator import is_differentiated
from proxlab.ops.tv.prox_derivative import average, totals
from proxlab.ops.tv.prox_regions import as_joins, label_tensor
from proxlab.problems.tv import MatrixFreeRegression, Regression, SignalRegression, per_sample

TOLERANCE, ACCEPTED = 1e-13, 1e-6
"""The relative residual that conjugate gradients aim for, and the one above which they warn."""
STEPS_A_REGION, MOST_STEPS = 20, 20_000


def with_derivative(u: Tensor, problem: Regression, followed: Regression) -> Tensor:
    """The solution u of `problem`, as a function of the tensors in `followed`: its twin in autograd's graph.

    It takes a Newton step of length 0. As u is piecewise linear in x and mu, that gives their derivatives of
    every order. In A each such step gives one more order, and two are taken.
    """
    follows_operator = followed.operator is not problem.operator and torch.is_grad_enabled()
    if not (follows_operator or is_differentiated(followed.x, followed.mu)):
        return u
    with torch.enable_grad():
        free = u.detach().requires_grad_()
        (slope,) = torch.autograd.grad(problem.variation(free).sum(), free)
    inverse, operator = _InverseOnRegions(problem, u), followed.operator
    for _ in range(2 if follows_operator else 1):
        force = operator.adjoint(followed.x - operator(u)) - per_sample(followed.mu, u) * slope
        u = u + Product.apply(force - force.detach(), inverse, False)
    return u


class _InverseOnRegions:
    """b ↦ P(PᵀAᵀAP)⁻¹Pᵀb, which is its own adjoint. Nothing is computed until a b is not 0."""

    def __init__(self, problem: Regression, u: Tensor) -> None:
        self.problem, self.u = problem, u
        # Such a u starts at 0, so its first region cannot move.
        self.pinned = isinstance(problem, SignalRegression) and problem.jumps.hides_level

    def __call__(self, b: Tensor, _transposed: bool) -> Tensor:
        if not b.any():
            return torch.zeros_like(b)
        band = self.problem.operator.band if isinstance(self.problem, MatrixFreeRegression) else None
        if band is None:
            return self._by_conjugate_gradients(b)
        if self.pinned:
            b = torch.cat([-b[:, 1:].sum(1, keepdim=True), b[:, 1:]], 1)
        starts = self.firsts.flatten().nonzero()[:, 0].numpy()
        levels = band.on_segments(starts, b.numel()).solve(totals(b, self.regions)[self.firsts].numpy())
        v = torch.zeros_like(b).masked_scatter_(self.firsts, torch.from_numpy(levels)).gather(1, self.regions)
        return v - v[:, :1] if self.pinned else v

    @cached_property
    def regions(self) -> Tensor:
        """For each entry of u, (n, entries), the place of the first entry of its region."""
        slopes = differences(self.u.detach())
        # Least squares keeps no two entries together, not even equal ones, unless A is too wide to tell.
        together = per_sample(self.problem.mu > 0, slopes) | (self.problem.x.numel() < self.u.numel())
        joins = as_joins(((slopes == 0) & together).numpy(force=True))
        return label_tensor(torch.from_numpy(joins)).to(self.u.device)

    @cached_property
    def firsts(self) -> Tensor:
        """Whether each entry is the first of its region."""
        return self.regions == torch.arange(self.regions.shape[1], device=self.u.device)

    def _by_conjugate_gradients(self, b: Tensor) -> Tensor:
        operator, held = self.problem.operator, ((self.regions == 0) & self.pinned).view(b.shape)

        def means(values: Tensor) -> Tensor:
            return average(values, self.regions).masked_fill(held, 0)

        def normal(v: Tensor) -> Tensor:
            return means(operator.adjoint(operator(v)))

        b, most_regions = means(b), int(self.firsts.sum(1).max())
        v = conjugate_gradients(normal, b, min(STEPS_A_REGION * most_regions, MOST_STEPS), TOLERANCE)
        if not ((normal(v) - b).flatten(1).norm(dim=1) <= ACCEPTED * b.flatten(1).norm(dim=1)).all():
            warnings.warn(
                "a gradient of solve_tv is inexact: A hardly determines that solution", stacklevel=2
            )
        return v
