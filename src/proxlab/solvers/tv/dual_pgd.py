"""Projected gradient on the dual of the analysis form, and its network."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.linear import Dense, Operator
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.tv.adaptive import DeepLayer
from proxlab.solvers.tv.line_search import Direction, minimum_in_box
from proxlab.solvers.tv.pgd import ProximalGradient
from proxlab.solvers.tv.searching import Searching
from proxlab.solvers.tv.weights import GradientStep


class DualPGD(ProximalGradient):
    """B = Ψ = A†ᵀDᵀ, the prox clips v to ±μ, and u = A†(x − Ψv). From v = 0, which is u = A†x."""

    serves: ClassVar[tuple[type[Regression], ...]] = (TVRegression,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        require(self.start == "pinv", "a dual solver can only start from A†x")

    def design(self, problem: TVRegression) -> Operator:
        rank, (k,) = int(torch.linalg.matrix_rank(problem.operator.matrix)), problem.shape
        require(
            rank == k,
            f"a dual solver needs A of full column rank, but A has rank {rank} and {k} columns: "
            "it would converge to the wrong point",
        )
        return Dense(problem.operator.pinv.matrix.T.diff())

    def initial(self, problem: TVRegression) -> Tensor:
        return problem.x.new_zeros(len(problem), problem.shape[0] - 1)

    def prox(self, problem: TVRegression, y: Tensor, step: GradientStep) -> Tensor:
        bound = (step.gains[0] * problem.mu)[:, None]
        return y.clamp(-bound, bound)

    def estimate(self, problem: TVRegression, v: Tensor) -> Tensor:
        return problem.operator.pinv(problem.x - self.operator_for(problem)(v))


class LPGDDual(Searching, DualPGD):
    """v ← clip(Wx x + Wv v, a learned multiple of μ)."""

    def updates(self, problem: Regression) -> Iterator[Tensor]:
        return self.best_once_deep(problem, super().updates(problem))

    def search_from(self, problem: Regression, v: Tensor, layers: list[DeepLayer]) -> Iterator[Tensor]:
        mu = problem.mu[:, None]  # the plain layers have learned boxes of their own
        return super().search_from(problem, v.clamp(-mu, mu), layers)

    def penalty(self, problem: Regression, v: Tensor) -> Tensor:
        return torch.zeros_like(problem.mu)

    def line_minimum(self, problem: Regression, v: Tensor, line: Direction, slope: Tensor) -> Tensor:
        return minimum_in_box(slope, line.curvature, problem.mu, v, line.move)

    def deep_prox(self, problem: Regression, y: Tensor, multiple: Tensor, near: Tensor) -> Tensor:
        return super().deep_prox(problem, y, torch.ones_like(multiple), near)  # a box ignores the step
