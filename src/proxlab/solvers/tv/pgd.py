"""Proximal gradient descent on the analysis form, with or without momentum, and LPGD-Taut."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.problems.tv import Regression, dot, per_sample
from proxlab.solvers.regression import FirstOrder
from proxlab.solvers.tv.searching import Searching
from proxlab.solvers.tv.weights import GradientStep


class ProximalGradient(FirstOrder):
    """v ← prox(v − τBᵀ(Bv − x)). Here v = u, B = A and the prox is prox-TV at τμ; subclasses change form.

    `momentum` is Nesterov's. `restart` drops it for a signal whenever it points uphill.
    """

    serves: ClassVar[tuple[type[Regression], ...]] = (Regression,)

    def __init__(self, *, momentum: bool = False, restart: bool = False, **options: Any) -> None:
        super().__init__(**options)
        flags = isinstance(momentum, bool) and isinstance(restart, bool)
        require(flags, "solver.momentum and solver.restart must be true or false")
        require(momentum or not restart, "solver.restart=true needs solver.momentum=true")
        self.momentum, self.restart = momentum, restart

    def initial(self, problem: Any) -> Tensor:
        return problem.start(self.start)

    def weight(self, problem: Regression, step: GradientStep) -> Tensor:
        return self.tau * step.gains[0] * problem.mu

    def prox(self, problem: Any, y: Tensor, step: GradientStep) -> Tensor:
        return problem.prox(y, self.weight(problem, step))

    def estimate(self, problem: Any, v: Tensor) -> Tensor:
        return v

    def updates(self, problem: Any) -> Iterator[Tensor]:
        for v in self.descend(problem, self.initial(problem), self.steps(problem)):
            yield self.estimate(problem, v)

    def descend(self, problem: Any, v: Tensor, steps: Iterable[GradientStep]) -> Iterator[Tensor]:
        ahead = v
        t: Any = 1.0
        for step in steps:
            previous, v = v, self.prox(problem, step.descend(ahead), step)
            yield v
            if self.restart:
                t = torch.where(per_sample(dot(ahead - v, v - previous), v) > 0, v.new_ones(()), t)
            if self.momentum:
                t, last_t = (1 + (1 + 4 * t * t) ** 0.5) / 2, t
                ahead = torch.lerp(v, previous, (1 - last_t) / t)
            else:
                ahead = v


class LPGDTaut(Searching, ProximalGradient):
    """u ← prox-TV(Wx x + Wu u, a learned multiple of μ), with the exact prox and its derivative."""
