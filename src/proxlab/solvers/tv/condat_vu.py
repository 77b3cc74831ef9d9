"""The primal-dual method of Condat and Vũ, and the analysis LISTA that unrolls it."""

from collections.abc import Iterator
from typing import Any, ClassVar

from torch import Tensor

from proxlab.ops.linear import Operator, diff_adjoint
from proxlab.problems.tv import TVRegression
from proxlab.solvers.network import Network
from proxlab.solvers.regression import FirstOrder

USUAL_DUAL_STEP = 0.125
"""With this σ, τ is the gradient method's own step, 1/ρ."""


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


class AnalysisLISTA(Network, CondatVu):
    """Thresholds act on Du, so no prox-TV is needed. Each layer also learns τ, σ and a multiple of μ."""
