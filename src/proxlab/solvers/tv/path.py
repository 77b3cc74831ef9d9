"""`tv_path`: the solutions for many lams, and the lam that best predicts held-out measurements."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.arrays import as_tensor
from proxlab.ops.linear import Dense
from proxlab.ops.torch_operator import is_differentiated
from proxlab.ops.tv.prox import require_tol
from proxlab.problems.given import Given
from proxlab.problems.splitting import VALIDATION_EVERY
from proxlab.problems.tv import MatrixFreeRegression, Regression, TVRegression, require_lam
from proxlab.solvers.tv.derivative import with_derivative
from proxlab.solvers.tv.exact import Solution, optimum

FOLD_TOLERANCE = 1e-4
"""The relative gap of the solutions that only predict held-out measurements."""


class Path(NamedTuple):
    """The first axis of each array counts the lams, in the order given, and the next the signals."""

    u: Any
    gap: Any
    converged: Any
    mu: Any
    errors: Any = None
    """With `choose`: the mean absolute error of each signal's held-out measurements."""
    best: int | None = None
    """With `choose`: the index of the lam with the least error over all signals."""
    lam: float | None = None
    """With `choose`: that lam."""


def tv_path(A: Any, x: Any, lams: Any, tol: float | None = None, choose: bool = False) -> Path:
    """`solve_tv` at each of `lams` times each signal's λmax, each from the solution at the next larger lam.

    A, x and tol are as for `solve_tv`; `.u` is (len(lams), n, k).
    choose: also pick the lam whose solutions best predict measurements that were held out of them.
    """
    require_tol(tol or 0)
    require(isinstance(choose, bool), f"choose={choose} must be True or False")
    given, shares = Given.of(A, x, 0.0), as_tensor(lams, "lams").double()
    require(
        shares.ndim == 1 and len(shares),
        f"lams must be a list of numbers, not of shape {tuple(shares.shape)}",
    )
    for lam in shares.tolist():
        require_lam(lam)
    if is_differentiated(shares):
        given = replace(given, kind=as_tensor(x, "x"))
    problem, followed = given.problem, given.followed
    require(
        not choose or problem.x.shape[1:].numel() >= 2,
        "choose=True needs 2 measurements a signal or more, to hold some out",
    )
    mus = torch.outer(shares.to(problem.x.device), followed.lam_max())
    order = shares.argsort(descending=True).tolist()
    u = problem.x.new_empty(len(mus), len(problem), *problem.shape)
    gap, converged = torch.empty_like(mus), torch.empty_like(mus, dtype=torch.bool)
    for index, posed, solution in _solutions(problem, mus.detach(), order, tol):
        u[index] = with_derivative(solution.u, posed, replace(followed, mu=mus[index]))
        gap[index], converged[index] = solution.gap, solution.converged
    path = Path(*(given.for_user(values, axis=1) for values in (u, gap, converged, mus)))
    if not choose:
        return path
    errors = _held_out_errors(problem, mus.detach(), order)
    best = min(order, key=errors.sum(1).tolist().__getitem__)  # of equals, the largest lam
    return path._replace(errors=given.for_user(errors, axis=1), best=best, lam=float(shares[best]))


def _solutions(
    problem: Regression, mus: Tensor, order: list[int], tol: float | None
) -> Iterator[tuple[int, Regression, Solution]]:
    start = None
    for index in order:
        posed = replace(problem, mu=mus[index])
        solution = optimum(posed, tol, start)
        start = solution.u
        yield index, posed, solution


def _held_out_errors(problem: Regression, mus: Tensor, order: list[int]) -> Tensor:
    """Each measurement is held out once, with every fifth one.

    Squares would be ruled by the few that fall on a jump, whose side no other measurement may tell.
    """
    errors, folds = torch.zeros_like(mus), _folds(problem.x.shape[1:]).to(mus.device)
    for fold in folds.unique():
        held = folds == fold
        known, share = _without(problem, held)
        # The noise's pull on a jump, which mu must resist, grows as the root of the number of measurements.
        for index, _, solution in _solutions(known, mus * share**0.5, order, FOLD_TOLERANCE):
            missed = (problem.x - problem.operator(solution.u)) * held
            errors[index] += missed.abs().flatten(1).sum(1)
    return errors / folds.numel()


def _folds(shape: torch.Size) -> Tensor:
    """The fold of each measurement of a sample. No two neighbours share one, along any axis."""
    places = torch.meshgrid(*map(torch.arange, shape), indexing="ij")
    return torch.stack([step * place for step, place in enumerate(places, 1)]).sum(0) % VALIDATION_EVERY


def _without(problem: Regression, held: Tensor) -> tuple[Regression, float]:
    """The problem without the `held` measurements, and the share of its measurements that it still has."""
    kept = ~held
    share = float(kept.double().mean())
    if isinstance(problem, TVRegression):
        return replace(problem, operator=Dense(problem.operator.matrix[kept]), x=problem.x[:, kept]), share
    if isinstance(problem, MatrixFreeRegression):
        return replace(problem, operator=problem.operator.with_rows(kept), x=problem.x * kept), share
    # A blur with holes is no blur, so a held-out pixel takes the mean of its neighbours instead.
    shifts = [(shift, axis) for shift in (-1, 1) for axis in range(-held.ndim, 0)]
    known = problem.x * kept
    total, count = (torch.stack([part.roll(*shift) for shift in shifts]).sum(0) for part in (known, kept))
    return replace(problem, x=torch.where(held, total / count.clamp(min=1), problem.x)), 1.0
