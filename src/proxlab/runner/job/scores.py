"""What an iterate is worth, sample by sample. Solvers never see these objects."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import DivergedError
from proxlab.problems.tv import Regression
from proxlab.solvers.tv.exact import optimum


@dataclass(frozen=True)
class Optimum:
    objective: Tensor
    floor: Tensor
    """How far below `objective` an honest answer can be: its certificate, and rounding."""
    certified: Tensor

    @classmethod
    def of(cls, problem: Regression) -> "Optimum":
        solution = optimum(problem)
        u, gap, converged = map(torch.as_tensor, (solution.u, solution.gap, solution.converged))
        return cls(problem.objective(u), gap.clamp(min=0) + problem.rounding(), converged)


class Gap:
    """P(u) and P(u) − P*, in float64 whatever the solver works in; with a truth, the RMS of u − truth too."""

    def __init__(self, problem: Regression, best: Optimum, truth: Tensor | None = None) -> None:
        self.problem = problem
        known = truth is not None and truth.shape[1:] == problem.shape and truth.isfinite().all()
        self.truth = truth if known else None
        self.best = best.objective.to(problem.x.device)
        self.floor = best.floor.to(problem.x.device)

    def __call__(self, u: Tensor) -> dict[str, Tensor]:
        objective = self.problem.objective(u.double())
        gap = objective - self.best
        lowest, highest = map(float, torch.aminmax(gap + self.floor))
        if not highest < torch.inf:
            raise DivergedError("the objective is not finite")
        if lowest < 0:
            raise ArithmeticError(
                f"a gap of {gap.min():.3g} is negative beyond rounding: the optimum is wrong"
            )
        scores = {"objective": objective, "gap": gap}
        if self.truth is not None:
            scores["error"] = (u.double() - self.truth).flatten(1).square().mean(1).sqrt()
        return scores


class Quality:
    """The problem's image metrics, and ‖uₜ − uₜ₋₁‖ / ‖uₜ‖ from u₀ = 0."""

    def __init__(self, problem: Any, truth: Tensor | None) -> None:
        self.problem = problem
        self.truth = truth
        self.previous: Tensor | float = 0.0

    def __call__(self, u: Tensor) -> dict[str, Tensor]:
        current = u.flatten(1).to(torch.float64, copy=True)
        size = current.norm(dim=1)
        if not size.isfinite().all():
            raise DivergedError("the estimate is not finite")
        step_size = (current - self.previous).norm(dim=1) / size.clamp(min=1e-300)
        self.previous = current
        if self.truth is None:
            return {"step_size": step_size}
        return self.problem.quality(u, self.truth) | {"step_size": step_size}
