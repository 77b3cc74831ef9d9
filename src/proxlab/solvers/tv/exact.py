"""Certified solutions: which method a problem gets first, and which finish the signals that it leaves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from proxlab.ops.arrays import in_parts
from proxlab.ops.linear import Dense
from proxlab.ops.matrix_free import of_array
from proxlab.problems.tv import MatrixFreeRegression, Regression, TVRegression
from proxlab.problems.tv2d import ImageRegression
from proxlab.solvers.base import Solver, last
from proxlab.solvers.tv import lasso
from proxlab.solvers.tv.image_optimum import certified_images
from proxlab.solvers.tv.pgd import ProximalGradient

MAX_ACTIVE_SET_LENGTH = 8192
"""Beyond this k the Gram matrix would pass 512 MB."""
WORKING_SET_ENTRIES = 2**23
"""A working set holds one response for each of its jumps: at most this many entries, if A is no array."""
MAX_ITERATIONS = 20_000
BLOCK_ENTRIES = 2**17
"""Signals are solved in blocks of this many entries, which bounds memory and stays in cache."""


class Solution(NamedTuple):
    u: Any
    gap: Any
    """An upper bound on P(u) − P*: absolute, in float64."""
    converged: Any
    """Whether the gap is at most tol·P(u), plus rounding error."""


@torch.no_grad()
def optimum(problem: Regression, tol: float | None = None, start: Tensor | None = None) -> Solution:
    tol = problem.tolerance if tol is None else tol
    if isinstance(problem, ImageRegression):
        return Solution(*certified_images(problem, tol))
    start = None if start is None else start.nan_to_num(0.0, 0.0, 0.0)
    if isinstance(problem, TVRegression) and problem.shape[0] > MAX_ACTIVE_SET_LENGTH and problem.x.is_cpu:
        problem = MatrixFreeRegression(of_array(problem.operator.matrix), problem.x, problem.mu)
    if isinstance(problem, MatrixFreeRegression):
        return _by_products(problem, tol, start)
    if isinstance(problem, TVRegression) and problem.shape[0] <= MAX_ACTIVE_SET_LENGTH:
        solution = _in_blocks(_by_gram, problem, tol, start, fewest=64)
        if start is not None:  # a wild start can cost digits
            return _finish(problem, solution, lambda rest, _: optimum(rest, tol))
    else:
        solution = _certify(problem, problem.start("zero") if start is None else start, tol)
    return solution if solution.converged.all() else _by_momentum(problem, solution, tol)


def _by_gram(problem: TVRegression, tol: float, start: Tensor | None) -> Solution:
    solution = _certify(problem, lasso.on_all_jumps(problem, start), tol)
    return _finish(problem, solution, lambda rest, u: _certify(rest, lasso.polished(rest, u), tol))


def _by_products(problem: MatrixFreeRegression, tol: float, start: Tensor | None) -> Solution:
    """Segments suit a banded A. Any other A gets a working set first, and so do many short signals."""
    operator, (k,) = problem.operator, problem.shape
    u = problem.level[:, None].repeat(1, k)
    if start is not None:
        start = start - start[:, :1] if problem.jumps.hides_level else start
        helps = (problem.objective(start) < problem.objective(u)) & ~problem.flat
        u[helps] = start[helps]
    if not len(problem):
        return _certify(problem, u, tol)
    too_long = operator.matrix is None and k > MAX_ACTIVE_SET_LENGTH
    if too_long or (len(problem) < k and operator.band is not None):
        return _in_blocks(_by_segments, problem, tol, u, fewest=1)
    solution = _in_blocks(_by_working_set, problem, tol, u, fewest=64)
    return _finish(problem, solution, lambda rest, u: _in_blocks(_by_segments, rest, tol, u, fewest=1))


def _by_working_set(problem: MatrixFreeRegression, tol: float, start: Tensor) -> Solution:
    matrix, (m, k) = problem.operator.matrix, problem.operator.shape
    if matrix is None:
        most = min(k, WORKING_SET_ENTRIES // max(m, k))
        return _certify(problem, lasso.on_working_set(problem, start, most), tol)
    if k > MAX_ACTIVE_SET_LENGTH:
        return _certify(problem, lasso.on_working_set(problem, start, MAX_ACTIVE_SET_LENGTH), tol)
    # Once a third of the jumps are in play, the whole Gram matrix is quicker.
    solution = _certify(problem, lasso.on_working_set(problem, start, k // 3), tol)
    return _finish(
        problem, solution, lambda rest, _: _by_gram(TVRegression(Dense(matrix), rest.x, rest.mu), tol, None)
    )


def _by_segments(problem: MatrixFreeRegression, tol: float, start: Tensor) -> Solution:
    from proxlab.solvers.tv.segments import on_segments  # imports scipy

    # Conjugate gradients on many signals at once would serve the largest alone.
    parts = in_parts(len(problem), 1 if problem.operator.band is None else len(problem))
    return _certify(problem, torch.cat([on_segments(problem[rows], start[rows], tol) for rows in parts]), tol)


def _by_momentum(problem: Regression, solution: Solution, tol: float) -> Solution:
    """Rounds of restarted `apgd`, each twice as long, on the signals that are still uncertified."""
    solver = ProximalGradient(depth=25, momentum=True, restart=True)
    solver.setup(problem)
    u, left = solution.u.clone(), MAX_ITERATIONS
    while left > 0 and not solution.converged.all():
        rows = ~solution.converged
        rest = problem[rows]
        u[rows] = last(solver.descend(rest, u[rows], solver.steps(rest)))
        solution = _redo(solution, _certify(rest, u[rows], tol))
        left -= solver.depth
        solver.depth = min(2 * solver.depth, 1600)
    return solution


def _in_blocks(
    method: Callable[..., Solution], problem: Regression, tol: float, start: Tensor | None, fewest: int
) -> Solution:
    n, size = len(problem), max(BLOCK_ENTRIES // max(problem.x.shape[1], *problem.shape), fewest)
    if n <= size:
        return method(problem, tol, start)
    u = problem.x.new_empty(n, *problem.shape)
    solution = Solution(u, u.new_empty(n), u.new_empty(n, dtype=torch.bool))
    for rows in in_parts(n, size):
        block = method(problem[rows], tol, None if start is None else start[rows])
        for whole, part in zip(solution, block, strict=True):
            whole[rows] = part
    return solution


def _certify(problem: Regression, u: Tensor, tol: float) -> Solution:
    objective, gap = problem.certificate(u)
    converged = gap <= tol * objective
    return Solution(u, gap, converged if converged.all() else gap <= tol * objective + problem.rounding())


def _finish(problem: Regression, solution: Solution, method: Callable[[Any, Tensor], Solution]) -> Solution:
    """Give `method` the signals that are not yet certified, with their estimates."""
    if solution.converged.all():
        return solution
    rows = ~solution.converged
    return _redo(solution, method(problem[rows], solution.u[rows]))


def _redo(solution: Solution, rest: Solution) -> Solution:
    """Put `rest` in the place of the unconverged signals, wherever its gap is smaller."""
    rows = (~solution.converged).nonzero()[:, 0]
    better = ~(rest.gap >= solution.gap[rows]) & rest.gap.isfinite()
    for whole, part in zip(solution, rest, strict=True):
        whole[rows[better]] = part[better]
    return solution


class Exact(Solver):
    """The certified optimum, in one step."""

    serves: ClassVar[tuple[type[Regression], ...]] = (Regression,)

    def iterates(self, problem: Regression) -> Iterator[Tensor]:
        yield optimum(replace(problem)).u  # a copy, so that the clock sees what the problem has cached
