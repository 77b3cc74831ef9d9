"""ISTA and FISTA on the synthesis form u = Lz, and LISTA."""

from typing import ClassVar

import torch
from torch import Tensor

from proxlab.ops.linear import Operator
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.tv.pgd import ProximalGradient
from proxlab.solvers.tv.searching import Searching
from proxlab.solvers.tv.weights import GradientStep


def to_synthesis(u: Tensor) -> Tensor:
    """z = L⁻¹u: the first entry, then the jumps."""
    return u.diff(prepend=u.new_zeros(len(u), 1))


class ISTA(ProximalGradient):
    """B = AL, and the prox soft-thresholds every entry of z but the first."""

    serves: ClassVar[tuple[type[Regression], ...]] = (TVRegression,)

    def design(self, problem: TVRegression) -> Operator:
        return problem.operator.synthesis

    def initial(self, problem: TVRegression) -> Tensor:
        return to_synthesis(problem.start(self.start))

    def prox(self, problem: TVRegression, y: Tensor, step: GradientStep) -> Tensor:
        bound = self.weight(problem, step)[:, None]
        return torch.cat([y[:, :1], y[:, 1:] - y[:, 1:].clamp(-bound, bound)], 1)

    def estimate(self, problem: TVRegression, v: Tensor) -> Tensor:
        return v.cumsum(1)


class LISTA(Searching, ISTA):
    """z ← soft-threshold(Wx x + Wz z, a learned multiple of μ)."""

    def penalised(self, v: Tensor) -> Tensor:
        return v[:, 1:]
