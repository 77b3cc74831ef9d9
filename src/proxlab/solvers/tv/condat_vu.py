"""The primal-dual method of Condat and Vũ, and the analysis LISTA that unrolls it."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from proxlab.ops.linear import Dense, Operator, diff_adjoint
from proxlab.problems.tv import EPS, Regression, TVRegression
from proxlab.solvers.regression import FirstOrder
from proxlab.solvers.tv.adaptive import Adaptive, DeepLayer

USUAL_DUAL_STEP = 0.125
"""With this σ, τ is the gradient method's own step, 1/ρ."""
FOLLOWING, LEAST_ROUGHNESS = 0.5, 0.01
"""Before training, a deep layer's σ falls as this power of the roughness, which has this floor."""


class CondatVu(FirstOrder):
    """u′ = u − τ(Aᵀ(Au − x) + Dᵀv); v ← clip(v + σD(2u′ − u), ±μ).

    σ is `dual_step` times ρ, and τ is just under the limit 1/τ − σ‖D‖² > ρ/2, with ‖D‖² < 4.
    """

    gains: ClassVar[int] = 3
    dual_step: float

    def __init__(self, *, dual_step: float | None = USUAL_DUAL_STEP, **options: Any) -> None:
        super().__init__(**options)
        self.setting("dual_step", dual_step, start=USUAL_DUAL_STEP)

    def step_size(self, design: Operator) -> float:
        return 0.99 / (design.squared_norm * (0.5 + 4 * self.dual_step))

    def updates(self, problem: TVRegression) -> Iterator[Tensor]:
        sigma = self.dual_step * self.operator_for(problem).squared_norm
        u = previous = problem.start(self.start)
        v = u.new_zeros(len(u), u.shape[1] - 1)
        # The dual step comes first, so that the first layer already sees μ and the last wastes none.
        for step in self.steps(problem):
            threshold, dual, primal = step.gains
            bound = threshold * problem.mu[:, None]
            v = (v + sigma * dual * (2 * u - previous).diff()).clamp(-bound, bound)
            previous, u = u, step.descend(u) - self.tau * primal * diff_adjoint(v)
            yield u


class AnalysisLISTA(Adaptive, CondatVu):
    """Thresholds act on Du, so no prox-TV is needed. Each layer also learns τ, σ and a multiple of μ.

    A deep layer has (AᵀA + σDᵀD)⁻¹ in the place of τ, and a σ for each signal: larger as u is flatter.
    It learns σ's size, how much σ follows the flatness, how far to look ahead, and a multiple of the step.
    """

    deep_starts = tuple((log_size, 0.0, 0.0, 0.0) for log_size in (-2.0, -1.0, 0.0, 1.0))
    deep_share = 1 / 6

    def build(self, problem: Regression) -> None:
        super().build(problem)
        if self.depth > self.plain_depth:
            A: Any = self._design
            self.curvature = float(A.gram.diagonal().mean())
            basis, shares = _common_basis(A, self.curvature)
            self.basis, self.shares = nn.Buffer(basis, persistent=False), nn.Buffer(shares, persistent=False)

    def updates(self, problem: TVRegression) -> Iterator[Tensor]:
        return self.best_once_deep(problem, self._every_update(problem))

    def _every_update(self, problem: TVRegression) -> Iterator[Tensor]:
        for u in super().updates(problem):
            yield u
        if layers := self.deep_layers():
            yield from self._deep_updates(problem, u, layers)

    def _deep_updates(self, problem: TVRegression, u: Tensor, layers: list[DeepLayer]) -> Iterator[Tensor]:
        A, mu, previous, v = self.operator_for(problem), problem.mu[:, None], u, None
        # The jump whose pull on the misfit equals mu. A flat signal has none, and any will do.
        usual_jump = torch.where(mu > 0, mu, 1.0) / self.curvature
        for layer in layers:
            log_size, following, ahead, log_step = layer.numbers
            gradient = A.adjoint(A(u) - problem.x)
            v = gradient.cumsum(1)[:, :-1] if v is None else v  # the dual point for which u would be optimal
            roughness = problem.variation(u)[:, None] / (u.shape[1] * usual_jump) + LEAST_ROUGHNESS
            sigma = log_size.exp() * roughness ** -(FOLLOWING + following)
            v = (v + self.curvature * sigma * torch.lerp(u, previous, -1 - ahead).diff()).clamp(-mu, mu)
            pull = (gradient + diff_adjoint(v)) @ self.basis / (1 + (sigma - 1) * self.shares)
            previous, u = u, u - log_step.exp() * pull @ self.basis.T
            yield u


def _common_basis(A: Dense, beta: float) -> tuple[Tensor, Tensor]:
    """V and s with Vᵀ(AᵀA + βDᵀD)V = I and VᵀβDᵀDV = diag(s). A level that A cannot see is left out."""
    system, d = A.gram_with_differences(beta)
    values, vectors = torch.linalg.eigh(system)
    seen = values > len(system) * EPS * values[-1]
    whitening = vectors[:, seen] / values[seen].sqrt()
    shares, turn = torch.linalg.eigh(beta * (d @ whitening).T @ (d @ whitening))
    return whitening @ turn, shares.clamp(0, 1)
