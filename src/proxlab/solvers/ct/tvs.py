"""TV superiorisation: a feasibility method, nudged towards a smaller total variation."""

import math
from collections.abc import Iterator

from torch import Tensor

from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.projections import Drop
from proxlab.solvers.imaging.fixed_point import ALL
from proxlab.solvers.imaging.gradient import divergence, gradient

SMOOTHING = 1e-3


class TVSuperiorisation(Solver):
    """u ← P(u − αβᵏ·g/‖g‖), with g the gradient of smoothed TV, α = weight and β = exp(−decay)."""

    serves = (Tomography,)
    weight: float
    decay: float

    def __init__(self, *, depth: int, weight: float | None = None, decay: float | None = None) -> None:
        super().__init__(depth=depth)
        self.setting("weight", weight, start=0.4)
        self.setting("decay", decay, start=0.05)

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        project, u = Drop(problem.operator, problem.x), problem.blank()
        for k in range(self.depth):
            slopes = gradient(u)
            descent = divergence(slopes / (slopes.square().sum(0) + SMOOTHING**2).sqrt())
            length = self.weight * math.exp(-self.decay * k)
            u = project(
                u + length * descent / descent.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12), ALL, k
            )
            yield u
