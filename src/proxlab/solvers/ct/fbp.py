"""Filtered back-projection."""

from collections.abc import Iterator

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
