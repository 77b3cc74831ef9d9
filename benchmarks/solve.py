"""solve_tv, certifying a relative gap of 1e-9, beside apgd reaching 1e-6 with no certificate. Seconds."""

from collections.abc import Iterator
from functools import partial

import torch
from timing import best_seconds, show_ratio

from proxlab import solve_tv
from proxlab.data.fmri.bold_simulated import BoldSimulated
from proxlab.data.tv.simulated import Simulated
from proxlab.problems.tv import TVRegression
from proxlab.solvers.base import last
from proxlab.solvers.tv.pgd import ProximalGradient


def apgd(A: torch.Tensor, x: torch.Tensor, mu: torch.Tensor, depth: int, start: str) -> Iterator:
    problem, solver = TVRegression.of(A, x, mu), ProximalGradient(depth=depth, momentum=True, start=start)
    solver.setup(problem)
    return solver.iterates(problem)


def compare(name: str, problem: TVRegression) -> None:
    arguments = problem.operator.matrix, problem.x, problem.mu
    solution = solve_tv(*arguments)
    assert solution.converged.all()
    target = (1 + 1e-6) * problem.objective(solution.u)
    # apgd is told in advance its better start, and the step at which every signal is there.
    depth, start = 100_000, "pinv"
    for candidate in ("zero", "pinv"):
        for step, u in enumerate(apgd(*arguments, depth, candidate), 1):
            if (problem.objective(u) <= target).all():
                depth, start = step, candidate
                break
    ours, theirs = best_seconds(
        partial(solve_tv, *arguments), lambda: last(apgd(*arguments, depth, start)), rounds=2
    )
    show_ratio(name, ours, f"apgd, {depth} steps", theirs, 10)


def main() -> None:
    for lam in (0.1, 0.8):
        compare(f"solve_tv 1000x8, lam {lam}", Simulated(lam=lam).splits.test.problem)
    for scale in ("signal", "dataset"):
        data = BoldSimulated(lam=0.1, lam_scale=scale)
        compare(f"solve_tv 8000x250, lam 0.1 of {scale}", data.splits.test.problem)


if __name__ == "__main__":
    main()
