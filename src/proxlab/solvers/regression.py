"""What the solvers of TV regression share."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from proxlab.errors import require, require_choice
from proxlab.ops.linear import Operator
from proxlab.problems.tv import Regression, TVRegression, per_sample
from proxlab.solvers.base import Solver
from proxlab.solvers.tv.weights import GradientStep, StepSize


class RegressionSolver(Solver):
    """Subclasses write `updates`. `start` is `pinv` (u⁰ = A†x) or `zero`."""

    serves: ClassVar[tuple[type[Regression], ...]] = (TVRegression,)

    def __init__(self, *, depth: int, start: str = "pinv") -> None:
        super().__init__(depth=depth)
        require_choice("solver.start", start, ("pinv", "zero"))
        self.start = start

    def updates(self, problem: Any) -> Iterator[Tensor]:
        raise NotImplementedError

    def iterates(self, problem: Regression) -> Iterator[Tensor]:
        if not problem.flat.any():
            return self.updates(problem)
        # A flat signal has mu = 0, so nothing would pull an estimate towards the constant.
        return (
            torch.where(per_sample(problem.flat, u), per_sample(problem.level, u), u)
            for u in self.updates(problem)
        )


class FirstOrder(RegressionSolver):
    """An update rule around a gradient step on ½‖x − Bv‖². The algorithm repeats one fixed layer."""

    gains: ClassVar[int] = 1
    """How many multipliers the rule reads from each step."""

    def design(self, problem: Any) -> Operator:
        """B."""
        return problem.operator

    def step_size(self, design: Operator) -> float:
        return 1 / design.squared_norm

    def setup(self, problem: Regression) -> None:
        self._design = self.design(problem)
        require(self._design.squared_norm > 0, "A is zero, or u has no jumps to solve for")
        self.tau = self.step_size(self._design)
        self.build(problem)
        self.to(problem.x.device)

    def build(self, problem: Regression) -> None:
        self.layer: nn.Module = StepSize(self._design, self.tau, self.gains).fixed()

    def operator_for(self, problem: Regression) -> Operator:
        self._design = self._design.to(problem.x.device)
        return self._design

    def steps(self, problem: Regression) -> Iterator[GradientStep]:
        return repeat(self.layer(self.operator_for(problem), problem.x), self.depth)
