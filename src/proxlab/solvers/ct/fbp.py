"""Filtered back-projection."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from proxlab.errors import require_choice
from proxlab.ops.radon.filters import WINDOWS, filtered_back_projection
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver


class FBP(Solver):
    serves = (Tomography,)
    cutoff: float

    def __init__(self, *, depth: int = 1, window: str = "hann", cutoff: float | None = 1.0) -> None:
        super().__init__(depth=depth)
        require_choice("solver.window", window, WINDOWS)
        self.window = window
        self.setting("cutoff", cutoff, start=0.7)

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        yield filtered_back_projection(problem.operator, problem.x, self.window, self.cutoff)

    def claim(self, problem: Tomography, u: Tensor) -> tuple[Tomography, Tensor]:
        """What it leaves in the corners, which the detector does not sweep, means nothing."""
        radon = problem.operator
        reach = (max(radon.center, radon.bins - 1 - radon.center) + 0.5) * radon.bin_width
        reach /= math.hypot(1, reach * radon.vergence)  # a fan's outermost ray passes nearer to the axis
        axis = torch.arange(radon.size, device=u.device) - (radon.size - 1) / 2
        return problem, u * (axis[:, None] ** 2 + axis**2 <= reach**2)
