"""ADMM on the split w = Du."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.problems.tv import TVRegression
from proxlab.solvers.regression import RegressionSolver

USUAL_PENALTY = 2.0


class ADMM(RegressionSolver):
    """w ← ST(Du + v, μ/β); v ← v + Du − w; u ← (AᵀA + βDᵀD)⁻¹(Aᵀx + βDᵀ(w − v)).

    β is `penalty` times the mean eigenvalue of AᵀA.
    """

    penalty: float

    def __init__(self, *, penalty: float | None = USUAL_PENALTY, **options: Any) -> None:
        super().__init__(**options)
        self.setting("penalty", penalty, start=USUAL_PENALTY)

    def setup(self, problem: TVRegression) -> None:
        self.beta = self.penalty * float(problem.operator.gram.diagonal().mean())
        require(self.beta > 0, "A is zero")
        system, d = problem.operator.gram_with_differences(self.beta)
        inverse = torch.linalg.pinv(system, hermitian=True)  # singular if A·1 = 0
        self.from_x = torch.nn.Buffer(problem.operator.matrix @ inverse, persistent=False)
        self.from_split = torch.nn.Buffer(self.beta * d @ inverse, persistent=False)

    def updates(self, problem: TVRegression) -> Iterator[Tensor]:
        u, bias = problem.start(self.start), problem.x @ self.from_x
        v, bound = torch.zeros_like(u[:, 1:]), problem.mu[:, None] / self.beta
        for _ in range(self.depth):
            shifted = u.diff() + v
            v = shifted.clamp(-bound, bound)  # and w = shifted − v
            u = torch.addmm(bias, shifted - 2 * v, self.from_split)
            yield u
