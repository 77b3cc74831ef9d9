"""The derivative of a solution. While its constant regions and the signs of its jumps stay the same, their
levels solve PᵀAᵀ(x − Au) = mu·PᵀDᵀsign(Du), where the columns of P mark the regions.
"""

import warnings
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from proxlab.ops.conjugate_gradients import conjugate_gradients
from proxlab.ops.linear import Product
from proxlab.ops.torch_operator import is_differentiated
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
        starts = np.flatnonzero(np.diff(self.regions.numpy().ravel(), prepend=-1))
        levels = band.on_segments(starts, b.numel()).solve(self._sums(b).numpy())
        v = torch.from_numpy(levels)[self.regions]
        return v - v[:, :1] if self.pinned else v

    @cached_property
    def regions(self) -> Tensor:
        """The region of each entry of u, numbered through the whole batch."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        u = self.u.numpy(force=True)
        index, pairs = np.arange(u.size).reshape(u.shape), []
        # Least squares keeps no two entries together, not even equal ones, unless A is too wide to tell.
        together = per_sample(self.problem.mu > 0, self.u).numpy(force=True) | (
            self.problem.x.numel() < u.size
        )
        for axis in range(1, u.ndim):
            equal = (np.diff(u, axis=axis) == 0) & together
            pairs.append([np.delete(index, end, axis)[equal] for end in (0, -1)])
        ends = np.concatenate(pairs, axis=1)
        links = coo_array((np.ones(ends.shape[1], bool), ends), (u.size, u.size))
        labels = connected_components(links, directed=False)[1].reshape(u.shape)
        return torch.from_numpy(labels).long().to(self.u.device)

    def _sums(self, values: Tensor) -> Tensor:
        sums = values.new_zeros(int(self.regions.max()) + 1)
        return sums.index_add_(0, self.regions.flatten(), values.flatten())

    def _by_conjugate_gradients(self, b: Tensor) -> Tensor:
        operator, shares = self.problem.operator, 1 / self._sums(torch.ones_like(b))
        if self.pinned:
            shares[self.regions[:, 0]] = 0

        def means(values: Tensor) -> Tensor:
            return (self._sums(values) * shares)[self.regions]

        def normal(v: Tensor) -> Tensor:
            return means(operator.adjoint(operator(v)))

        labels, b = self.regions.flatten(1), means(b)
        most_regions = int((labels.amax(1) - labels.amin(1)).max()) + 1
        v = conjugate_gradients(normal, b, min(STEPS_A_REGION * most_regions, MOST_STEPS), TOLERANCE)
        if not ((normal(v) - b).flatten(1).norm(dim=1) <= ACCEPTED * b.flatten(1).norm(dim=1)).all():
            warnings.warn(
                "a gradient of solve_tv is inexact: A hardly determines that solution", stacklevel=2
            )
        return v
