"""A solver and a data set that live outside proxlab."""

from collections.abc import Iterator

import torch

from proxlab import prox_tv
from proxlab.data.base import Splits
from proxlab.data.regression import RegressionData
from proxlab.ops.linear import Convolution
from proxlab.problems.tv import TVRegression
from proxlab.solvers.base import Solver


class HeavyBall(Solver):
    """u ← prox(u − τAᵀ(Au − x) + inertia·(u − u before), τμ)."""

    serves = (TVRegression,)

    def __init__(self, *, depth: int, inertia: float) -> None:
        super().__init__(depth=depth)
        self.inertia = inertia

    def iterates(self, problem: TVRegression) -> Iterator[torch.Tensor]:
        A, tau = problem.operator, 1 / problem.operator.squared_norm
        u = before = problem.start("pinv")
        for _ in range(self.depth):
            y = u - tau * A.adjoint(A(u) - problem.x) + self.inertia * (u - before)
            before, u = u, prox_tv(y, tau * problem.mu)
            yield u


class BlurredSteps(RegressionData):
    """Random steps, seen through a moving average."""

    def __init__(self, *, lam: float, width: int, seed: int) -> None:
        super().__init__(lam=lam)
        self.width, self.seed = width, seed

    def load(self) -> Splits:
        generator = torch.Generator().manual_seed(self.seed)
        jumps = torch.randn(200, 50, generator=generator).double()
        u = (jumps * (jumps.abs() > 1.5)).cumsum(1)
        A = Convolution.full(torch.ones(self.width).double() / self.width, 50)
        x = A(u) + 0.1 * torch.randn(A(u).shape, generator=generator)
        return self.split(A, x, n_train=100, truth=u)
