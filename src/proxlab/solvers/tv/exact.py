"""Certified solutions: an active set where it applies, and restarted momentum for whatever is left."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.arrays import as_tensor, like, require_one_layout
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.linear import Dense
from proxlab.ops.threads import threads_for
from proxlab.ops.tv import active_set
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.base import Solver, last
from proxlab.solvers.saved import Model
from proxlab.solvers.tv.pgd import ProximalGradient

MAX_ACTIVE_SET_LENGTH = 8192
"""Beyond this k the Gram matrix would pass 512 MB."""
MAX_ITERATIONS = 20_000
BLOCK_ENTRIES = 2**17
"""Signals are solved in blocks of this many entries, which bounds memory and stays in cache."""


class Solution(NamedTuple):
    u: Any
    gap: Any
    """An upper bound on P(u) − P*: absolute, in float64."""
    converged: Any
    """Whether the gap is at most tol·P(u), plus rounding error."""


def solve_tv(A: Any, x: Any, mu: Any, tol: float = 1e-9, warm_start: Any = None) -> Solution:
    """argmin over u of ½‖x − Au‖² + mu‖Du‖₁ for each signal, with a certificate.

    A: (m, k). x: (n, m), tensor or array; the results are the same kind, in float64. mu: a number or (n,).
    warm_start: estimates (n, k), or a model from `load`. It changes the time, never the answer.
    """
    require(tol >= 0, f"tol={tol} must be zero or more")
    problem, batch = TVRegression.of(A, x, mu), np.shape(x)[:-1]
    start = None
    if isinstance(warm_start, Model):
        trained_for = warm_start.template.operator
        require(
            isinstance(trained_for, Dense) and problem.operator.equals(Dense(trained_for.matrix)),
            "the model was trained for another A",
        )
        start = warm_start.solver.to(problem.x.device)(problem)
    elif warm_start is not None:
        require_one_layout(warm_start, "warm_start", *problem.shape)
        start, shape = as_tensor(warm_start, "warm_start").detach().to(problem.x), (*batch, *problem.shape)
        require(start.shape == shape, f"warm_start has shape {tuple(start.shape)}, not {shape}")
        start = start.reshape(len(problem), *problem.shape)
    u, gap, converged = optimum(problem, tol, start)
    return Solution(
        like(x, u.reshape(*batch, *problem.shape)), like(x, gap.view(batch)), like(x, converged.view(batch))
    )


@torch.no_grad()
def optimum(problem: Regression, tol: float | None = None, start: Tensor | None = None) -> Solution:
    tol = problem.tolerance if tol is None else tol
    start = None if start is None else start.nan_to_num(0.0, 0.0, 0.0)
    if isinstance(problem, TVRegression) and problem.shape[0] <= MAX_ACTIVE_SET_LENGTH:
        solution = _in_blocks(problem, tol, start)
        if start is not None and not solution.converged.all():  # a wild start can cost digits
            return _redo(solution, optimum(problem[~solution.converged], tol))
    else:
        solution = _certify(problem, problem.start("zero") if start is None else start, tol)
    return solution if solution.converged.all() else _by_momentum(problem, solution, tol)


def _in_blocks(problem: TVRegression, tol: float, start: Tensor | None) -> Solution:
    n, size = len(problem), max(BLOCK_ENTRIES // max(problem.operator.matrix.shape), 64)
    if n <= size:
        solution = _certify(problem, _by_active_set(problem, start), tol)
        if solution.converged.all():
            return solution
        rest = problem[~solution.converged]
        return _redo(solution, _certify(rest, _polish(rest, solution.u[~solution.converged]), tol))
    u = problem.x.new_empty(n, *problem.shape)
    solution = Solution(u, u.new_empty(n), u.new_empty(n, dtype=torch.bool))
    for first in range(0, n, size):
        rows = slice(first, first + size)
        block = _in_blocks(problem[rows], tol, None if start is None else start[rows])
        for whole, part in zip(solution, block, strict=True):
            whole[rows] = part
    return solution


def _certify(problem: Regression, u: Tensor, tol: float) -> Solution:
    objective, gap = problem.certificate(u)
    converged = gap <= tol * objective
    return Solution(u, gap, converged if converged.all() else gap <= tol * objective + problem.rounding())


def _redo(solution: Solution, rest: Solution) -> Solution:
    """Put `rest` in the place of the unconverged signals, wherever its gap is smaller."""
    rows = (~solution.converged).nonzero()[:, 0]
    better = ~(rest.gap >= solution.gap[rows]) & rest.gap.isfinite()
    for whole, part in zip(solution, rest, strict=True):
        whole[rows[better]] = part[better]
    return solution


def _by_active_set(problem: TVRegression, start: Tensor | None) -> Tensor:
    """With the first entry of u eliminated, its jumps solve a lasso on the jump responses B."""
    jumps = problem.operator.jumps
    gram = for_cpu_kernel("active_set", jumps.gram)
    c = for_cpu_kernel("active_set", problem.centred() @ jumps.responses)
    z = np.empty_like(c) if start is None else for_cpu_kernel("active_set", start.diff())
    mu = for_cpu_kernel("active_set", problem.mu)
    arguments = gram, c, mu, z, min(jumps.responses.shape), start is not None
    threads = threads_for(len(c), 30 * c.size)
    if threads == 1:
        active_set.solve_rows(*arguments)
    else:
        active_set.solve_threaded(*arguments, threads)
    steps = torch.from_numpy(z).to(problem.x.device)
    if not problem.mu.all():  # or rounding error would make jumps in a flat signal
        steps[problem.flat] = 0
    return jumps.signal(problem.level, steps)


def _polish(problem: TVRegression, u: Tensor) -> Tensor:
    """Newton's step on each support, from the true residual: at a tiny mu the Gram matrix loses digits."""
    jumps, z = problem.operator.jumps, u.diff()
    slopes = (problem.x - problem.operator(u)) @ jumps.responses - problem.mu[:, None] * z.sign()
    for row, slope in zip(z, slopes, strict=True):
        on = row.nonzero()[:, 0]
        row[on] += torch.linalg.solve_ex(jumps.gram[on][:, on], slope[on]).result
    return jumps.signal(problem.level, z)


def _by_momentum(problem: Regression, solution: Solution, tol: float) -> Solution:
    """Rounds of restarted `apgd`, each twice as long, on the signals that are still uncertified."""
    solver = ProximalGradient(depth=25, momentum=True, restart=True)
    solver.setup(problem)
    u, left = solution.u.clone(), MAX_ITERATIONS
    while left > 0 and not solution.converged.all():
        rows = ~solution.converged
        rest = problem[rows].strict()
        u[rows] = last(solver.descend(rest, u[rows], solver.steps(rest)))
        solution = _redo(solution, _certify(rest, u[rows], tol))
        left -= solver.depth
        solver.depth = min(2 * solver.depth, 1600)
    return solution


class Exact(Solver):
    """The certified optimum, in one step."""

    serves: ClassVar[tuple[type[Regression], ...]] = (Regression,)

    def iterates(self, problem: Regression) -> Iterator[Tensor]:
        yield optimum(replace(problem)).u  # a copy, so that the clock sees what the problem has cached
